"""What each part of the default method contributes on ant, with a quarter of the standard budgets.

python benchmarks/ablations.py training adapting --out runs/benchmarks
"""

import argparse
from dataclasses import replace
from pathlib import Path

from common import save
from default import HEADLINES, in_umrl, trained
from odd_rewards import ODD

from umrl.experiments.bench import Bench

BUDGETS = ["--discovery-steps=3000000", "--meta-steps=1500000"]
DISCOVERY = {
    "all observations alike": "--slow.focus=0",
    "no measure of control": "--no-slow.control",
    "ranges fixed": "--no-slow.refit",
    "no cost of posture": "--slow.poise=0",
    "one task an episode": "--ppo.change=0",
    "noise 0.6, not measured": "--ppo.noise=0.6",
}
META = {"noise does not fade": "--infer.calm=1", "weights not averaged": "--infer.average=1"}
ADAPTING = {
    "model not followed": {"model_episodes": 0},
    "no rehearsal": {"patience": 0},
    "search ends after 8 episodes": {"search_episodes": 8},
    "no fine-tuning": {"search_episodes": 10**6},
}
ODD_TASKS = 6
ODD_MARKS = {"joint": [20], "circle": [20, 100]}


def headlines(learner, seed):
    return {name: in_umrl(learner, name, seed) for name in HEADLINES["ant"]}


def training(whole, out, seed):
    yield "whole", headlines(whole, seed)
    for name, flag in DISCOVERY.items():
        yield name, headlines(trained(out, "ant", seed, *BUDGETS, flag)[0], seed)
    for name, flag in META.items():
        learner = trained(out, "ant", seed, *BUDGETS, flag, tasks_from=whole.run.folder.path)[0]
        yield name, headlines(learner, seed)


def adapting(learner, out, seed):
    core, env = learner.core, learner.run.simulator(None)
    for name, changes in {"whole": {}, **ADAPTING}.items():
        learner.core = replace(core, settings=core.settings.model_copy(update=changes))
        # The other parts start after the episodes that the headlines score.
        figures = headlines(learner, seed) if "model_episodes" in changes else {}
        for kind, marks in ODD_MARKS.items():
            bench = Bench(env, ODD[kind], "test tasks", ODD_TASKS, seed)
            after = bench.run("", learner.core, marks).after
            figures[kind] = {f"after {mark}": round(after[mark].mean(), 1) for mark in marks}
        yield name, figures


if __name__ == "__main__":
    parts = {"training": training, "adapting": adapting}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    for part in arguments.parts:
        whole = trained(arguments.out, "ant", arguments.seed, *BUDGETS)[0]
        rows = dict(parts[part](whole, arguments.out, arguments.seed))
        save(f"ablations-{part}", {"seed": arguments.seed, **rows})
