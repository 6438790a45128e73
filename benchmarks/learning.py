"""Trains and evaluates MAML through the command line, one fresh process a seed.

python benchmarks/learning.py point cheetah --out runs/benchmarks
"""

import argparse
from pathlib import Path

import numpy as np
from common import save, umrl_command

import umrl
from umrl.experiments.bench import Bench
from umrl.experiments.methods import untrained_learner
from umrl.experiments.statistics import mean_interval
from umrl.tasks.designed import make_family

# Flags for training, and for evaluation.
EXPERIMENTS = {
    "point-goal": ("point --tasks goal", "--episodes 120"),
    "point": ("point --discover diayn", ""),
    "cheetah": ("cheetah --discover diayn", ""),
    "ant": ("ant --discover diayn", ""),
}


def untrained(folder, evaluation):
    """MAML's adaptation rule from fresh weights: what is left without meta-training."""
    learner, asked = umrl.load(folder), evaluation["settings"]
    fresh = untrained_learner(learner.settings, learner.spec)
    initial = fresh.initial._replace(normalizer=learner.core.initial.normalizer)
    family = make_family(learner.settings.env, evaluation["family"])
    bench = Bench(learner.run.simulator(None), family, "test tasks", asked["count"], asked["seed"])
    curve = bench.run("", type(fresh)(initial, fresh.settings), evaluation["marks"])
    return [curve.after[mark].tolist() for mark in evaluation["marks"]]


def one_seed(name, seed, arguments):
    training, testing = (flags.split() for flags in EXPERIMENTS[name])
    folder = arguments.out / f"{name}-{seed}"
    if folder.exists():
        raise SystemExit(f"{folder} exists, and resuming it would not time the training")
    cost, seconds, memory = umrl_command("train", *training, "--seed", seed, "--out", folder)
    test = ["--count", arguments.count, "--seed", seed]
    evaluation, test_seconds, test_memory = umrl_command("evaluate", folder, *testing, *test)
    umrl.write_report(folder)
    returns = {method["name"]: method["returns"] for method in evaluation["methods"]}
    returns["untrained"] = untrained(folder, evaluation)
    ours = np.array(returns[cost["method"]])
    figures = {
        "seed": seed,
        "train_seconds": seconds,
        "evaluate_seconds": test_seconds,
        "peak_mb": max(memory, test_memory),
        "steps": [cost["discovery_steps"], cost["meta_steps"]],
        "scratch_rates": evaluation["scratch_rates"],
        "distance": evaluation["methods"][0].get("distance", [None])[-1],
    }
    for i, mark in enumerate(evaluation["marks"]):
        figures[f"after {mark}"] = {
            method: _describe(np.array(values[i]), ours[i]) for method, values in returns.items()
        }
    return figures


def _describe(returns, ours):
    lead, low, high = mean_interval(ours - returns)
    return f"{returns.mean():.2f} (lead {lead:.1f}, 95% {low:.1f} to {high:.1f})"


def medians(seeds):
    return {
        mark: {
            method: np.median([float(seed[mark][method].split()[0]) for seed in seeds]).round(2)
            for method in methods
        }
        for mark, methods in seeds[0].items()
        if mark.startswith("after")
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiments", nargs="+", choices=EXPERIMENTS)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seeds", type=int, nargs="+", default=[201, 202, 203])
    parser.add_argument("--count", type=int, default=20, help="test tasks a seed")
    arguments = parser.parse_args()
    for name in arguments.experiments:
        seeds = []
        for seed in arguments.seeds:
            seeds.append(one_seed(name, seed, arguments))
            save(name, {"tasks": arguments.count, "median": medians(seeds), "seeds": seeds})
