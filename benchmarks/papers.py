"""Reruns the papers' experiments, and copies their tables into the results.

python benchmarks/papers.py gupta-point gupta-cheetah --out runs/papers
"""

import argparse
import shutil
from pathlib import Path

from common import RESULTS

import umrl
from umrl.given import read_toml

EXPERIMENTS = {x.stem: x for x in sorted(Path(__file__).parent.parent.glob("experiments/*.toml"))}
KEPT = ("returns", "seeds", "costs", "checkpoints", "coverage", "failures")


def rerun(name, out, seeds):
    """The experiments on one environment share a folder, and so their runs."""
    file = EXPERIMENTS[name]
    env, tables = read_toml(file)["env"], RESULTS / name
    summary = umrl.compare(env, settings=file, out=out / env, seeds=seeds)
    shutil.rmtree(tables, ignore_errors=True)
    tables.mkdir()
    for table in KEPT:
        if summary["tables"][table]:
            shutil.copy(Path(summary["files"], "paper", f"{table}.csv"), tables)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiments", nargs="+", choices=EXPERIMENTS)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seeds", type=int, help="unset, the experiment's own number")
    arguments = parser.parse_args()
    for name in arguments.experiments:
        rerun(name, arguments.out, arguments.seeds)
