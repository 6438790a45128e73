"""The default method beside the controls, on rewards and bodies unlike those it was made on.

python benchmarks/unlike.py rewards bodies --out runs/benchmarks
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import save
from default import trained
from odd_rewards import ODD

from umrl.baselines.sac import SacLearner
from umrl.experiments.evaluation import TUNING_TASKS, Bench, run_controls
from umrl.experiments.statistics import mean_interval

BODIES = {"Pusher-v5": [], "Reacher-v5": [], "Swimmer-v5": ["--sim.horizon=200"]}


def sac_returns(out, name, test, marks):
    """SAC takes minutes a task and owes nothing to a run, so its returns are kept."""
    file = out / f"sac-{name}-{test.count}x{max(marks)}-{test.seed}.json"
    if not file.exists():
        after = test.run("", SacLearner(test.env.spec, max(marks)), marks).after
        file.write_text(json.dumps([after[mark].tolist() for mark in marks]))
    return dict(zip(marks, np.array(json.loads(file.read_text())), strict=True))


def against_controls(learner, name, family, marks, arguments):
    env = learner.run.simulator(None, own_reward=family is None)
    test = Bench(env, family, "test tasks", arguments.count, arguments.seed)
    tuning = Bench(env, family, "tuning tasks", TUNING_TASKS, arguments.seed)
    ours = test.run("", learner.core, marks).after
    controls = {
        control: {mark: curves[mark].after[mark] for mark in marks}
        for control, curves in run_controls(learner, test, tuning, marks, marks, False)[0].items()
    }
    few = replace(test, count=arguments.sac_count)
    controls["SAC"] = sac_returns(arguments.out, name, few, marks)

    def describe(mark, returns):
        lead, low, high = mean_interval(ours[mark][: len(returns)] - returns)
        return f"{returns.mean():.1f} (lead {lead:.1f}, 95% {low:.1f} to {high:.1f})"

    return {
        f"after {mark}": {"umrl": round(ours[mark].mean(), 1)}
        | {control: describe(mark, returns[mark]) for control, returns in controls.items()}
        for mark in marks
    }


def rewards(arguments):
    learner, _ = trained(arguments.out, "ant", arguments.seed)
    figures = {"seed": arguments.seed, "tasks": arguments.count, "for SAC": arguments.sac_count}
    for name, family in ODD.items():
        figures[name] = against_controls(learner, name, family, [5, 20, 100], arguments)
        save("unlike-rewards", figures)


def bodies(arguments):
    figures = {"seed": arguments.seed, "repeats": arguments.count, "for SAC": arguments.sac_count}
    for env, flags in BODIES.items():
        learner, figures[env] = trained(arguments.out, env, arguments.seed, *flags)
        figures[env] |= against_controls(learner, env, None, [5, 20], arguments)
        save("unlike-bodies", figures)


if __name__ == "__main__":
    experiments = {"rewards": rewards, "bodies": bodies}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiments", nargs="+", choices=experiments)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seed", type=int, default=301)
    parser.add_argument("--count", type=int, default=8, help="tasks of each kind")
    parser.add_argument("--sac-count", type=int, default=3, help="how many of them SAC gets")
    arguments = parser.parse_args()
    for experiment in arguments.experiments:
        experiments[experiment](arguments)
