"""What each part of the default method contributes, on a quarter of the standard budgets.

python benchmarks/ablations.py --out runs/benchmarks
"""

import argparse
from dataclasses import replace
from pathlib import Path

from common import save
from default import HEADLINES, in_umrl, trained
from odd_rewards import ODD

from umrl.experiments.evaluation import Bench

BUDGETS = {
    "ant": ["--discovery-steps=3000000", "--meta-steps=1500000"],
    "cheetah": ["--discovery-steps=1000000", "--meta-steps=1000000"],
}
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
    "model never followed": {"model_episodes": 0},
    "no rehearsal": {"patience": 0},
    "no search": {"search_episodes": 2},
    "no fine-tuning": {"search_episodes": 10**6},
}
ODD_TASKS = 8


def odd_returns(learner, seed, marks, names):
    env = learner.run.simulator(None)
    figures = {}
    for name in names:
        curve = Bench(env, ODD[name], "test tasks", ODD_TASKS, seed).run("", learner.core, marks)
        figures[name] = {mark: round(curve.after[mark].mean(), 1) for mark in marks}
    return figures


def scores(learner, seed, marks=(5,), odd=("heading", "joint")):
    env = learner.settings.env
    figures = {name: in_umrl(learner, name, seed) for name in HEADLINES[env]}
    return figures | (odd_returns(learner, seed, marks, odd) if env == "ant" else {})


def training(env, out, seed):
    whole = trained(out, env, seed, *BUDGETS[env])[0]
    yield "whole", scores(whole, seed)
    for name, flag in DISCOVERY.items():
        yield name, scores(trained(out, env, seed, *BUDGETS[env], flag)[0], seed)
    for name, flag in META.items():
        source = whole.run.folder.path
        learner = trained(out, env, seed, *BUDGETS[env], flag, tasks_from=source)[0]
        yield name, scores(learner, seed)


def adapting(env, out, seed):
    learner = trained(out, env, seed, *BUDGETS[env])[0]
    core = learner.core
    for name, changes in {"whole": {}, **ADAPTING}.items():
        learner.core = replace(core, settings=core.settings.model_copy(update=changes))
        yield name, scores(learner, seed, (20, 100), ("heading", "circle", "sparse goal"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--envs", nargs="+", choices=BUDGETS, default=[*BUDGETS])
    parser.add_argument("--parts", nargs="+", default=["training", "adapting"])
    arguments = parser.parse_args()
    for env in arguments.envs:
        for part in (training, adapting):
            if part.__name__ in arguments.parts:
                rows = dict(part(env, arguments.out, arguments.seed))
                save(f"ablations-{env}-{part.__name__}", {"seed": arguments.seed, **rows})
