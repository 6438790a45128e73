"""What the benchmarks share: timing in fresh processes, and saving small result files."""

import argparse
import json
import os
import platform
import subprocess
import sys
import time
from importlib.metadata import version
from pathlib import Path

import jax
import numpy as np

RESULTS = Path(__file__).parent / "results"
REPEATS = 11
# pip installs libraries with their bytecode. Without it, every new process would compile JAX's
# source again, for 3 s.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# A process starts with its parent's peak memory, so a small one goes between.
METER = """import resource, subprocess, sys
subprocess.check_call(sys.argv[1:])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


def main(description, experiments):
    """Runs the named experiments, each a function of the folder for runs and of the seeds."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("experiments", nargs="+", choices=experiments)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seeds", type=int, nargs="+", default=[601, 602, 603])
    arguments = parser.parse_args()
    for name in arguments.experiments:
        experiments[name](arguments.out, arguments.seeds)


def seconds(work):
    started = time.perf_counter()
    jax.block_until_ready(work())
    return time.perf_counter() - started


def spread(values):
    return "{:.3g} ({:.3g} to {:.3g})".format(*np.percentile(values, [50, 0, 100]))


def beside_peer(ours, python, script, *arguments):
    """`ours` gives seconds. So does the peer's script, for each line that it reads."""
    command = [python, Path(__file__).with_name(script), *arguments]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as peer:

        def theirs():
            print(file=peer.stdin, flush=True)
            return float(next(x for x in peer.stdout if x.startswith("seconds")).split()[1])

        own, other = np.array([(ours(), theirs()) for _ in range(1 + REPEATS)])[1:].T  # warmed up
    return {"seconds": spread(own), "peer": spread(other), "times_faster": spread(other / own)}


def umrl_command(*arguments, cache=None):
    """Run the command line. Returns its JSON result, its seconds and its peak memory in MB.

    It compiles everything afresh, unless given a folder as its `cache`.
    """
    given = {"XDG_CACHE_HOME": str(cache)} if cache else {"JAX_ENABLE_COMPILATION_CACHE": "false"}
    command = [sys.executable, "-m", "umrl", *map(str, arguments), "--json"]
    started = time.perf_counter()
    output = subprocess.check_output(
        [sys.executable, "-c", METER, *command], env=os.environ | given
    )
    result, kilobytes = output.splitlines()
    return json.loads(result), round(time.perf_counter() - started, 1), int(kilobytes) // 1024


def save(name, figures):
    machine = {"cores": len(os.sched_getaffinity(0)), "python": platform.python_version()}
    machine |= {library: version(library) for library in ("jax", "mujoco")}
    RESULTS.mkdir(exist_ok=True)
    text = json.dumps({"machine": machine, **figures}, indent=1)
    (RESULTS / f"{name}.json").write_text(text + "\n")
    print(text)
