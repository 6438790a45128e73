"""What each part of the default method contributes on ant.

The parts of training are tried at a quarter of the standard budgets, and those of adapting on a
standard run. Those that ant leaves undecided are tried where they are meant to help.

python benchmarks/ablations.py training adapting undecided --out runs/benchmarks
"""

import argparse
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

from common import save
from default import HEADLINES, in_umrl, trained
from odd_rewards import ODD
from passer_by import PasserBy

import umrl
from umrl.experiments.bench import Bench
from umrl.experiments.statistics import mean_interval
from umrl.meta.inference import InferLearner
from umrl.meta.steering import Helm

BUDGETS = ["--discovery-steps=3000000", "--meta-steps=1500000"]
DISCOVERY = {
    "all observations alike": "--slow.focus=0",
    "no measure of control": "--no-slow.control",
    "ranges fixed": "--no-slow.refit",
    "no cost of posture": "--slow.poise=0",
    "one task an episode": "--ppo.change=0",
    "noise 0.6, not measured": "--ppo.noise=0.6",
}
META = {"noise does not fade": "--infer.calm=1"}
ODD_TASKS = 6


def keep_to_the_model(learner, state, following, rng):
    return state.guess.task if state.guess.aims else state.task


# Each part, the reward and episodes on which it is meant to help, and what takes it out.
ADAPTING = {
    "turn": ("heading", 5, patch.object(Helm, "try_turn", return_value=None)),
    "posture": ("height", 5, patch.object(Helm, "try_posture", return_value=None)),
    "route": ("circle", 20, patch.object(Helm, "try_route", return_value=None)),
    "rehearsal": ("joint", 5, patch.object(InferLearner, "_ready_to_rehearse", return_value=False)),
    "search": ("sparse goal", 20, patch.object(InferLearner, "_next_trial", keep_to_the_model)),
    "fine-tuning": ("circle", 100, patch("umrl.meta.inference.tune", lambda state, *_: state)),
}


def headlines(learner, seed):
    return {name: in_umrl(learner, name, seed) for name in HEADLINES["ant"]}


def training(out, seed):
    whole = trained(out, "ant", seed, *BUDGETS)[0]
    yield "whole", headlines(whole, seed)
    for name, flag in DISCOVERY.items():
        yield name, headlines(trained(out, "ant", seed, *BUDGETS, flag)[0], seed)
    for name, flag in META.items():
        learner = trained(out, "ant", seed, *BUDGETS, flag, tasks_from=whole.run.folder.path)[0]
        yield name, headlines(learner, seed)


def adapting(out, seed):
    learner = trained(out, "ant", seed)[0]
    core, env = learner.core, learner.run.simulator(None)
    for part, (kind, mark, removal) in ADAPTING.items():
        bench = Bench(env, ODD[kind], "test tasks", ODD_TASKS, seed)
        whole = bench.run("", core, [mark]).after[mark]
        with removal:
            without = bench.run("", core, [mark]).after[mark]
        figures = whole.mean(), without.mean(), *mean_interval(whole - without)[1:]
        text = "{:.1f}, without {:.1f} (gain 95% {:.1f} to {:.1f})".format(*figures)
        yield part, {f"{kind} after {mark}": text}
    learner.core = replace(core, settings=core.settings.model_copy(update={"model_episodes": 0}))
    yield "model not followed", headlines(learner, seed)


def undecided(out, seed):
    """Each figure is a pair: with the part, and without."""
    for each in range(seed, seed + 3):
        runs = (trained(out, "point", each, *flags)[0] for flags in ((), ["--ppo.change=0"]))
        yield f"change, point {each}", [in_umrl(run, "goal", each)["return"] for run in runs]
        whole = beside_passer_by(out / f"passer-by-{each}", each)
        with patch("umrl.discovery.slow.find_bystanders", return_value=([False] * 4, [])):
            without = beside_passer_by(out / f"passer-by-{each}-unfound", each)
        yield f"bystanders, passer-by {each}", [whole, without]
    runs = (trained(out, "Hopper-v5", seed, *flags)[0] for flags in ((), ["--no-slow.control"]))
    yield "control, hopper", [own_return(run, "Hopper-v5", 16, 5) for run in runs]


def own_return(learner, source, count, episodes):
    env = learner.run.simulator(source, own_reward=True)
    bench = Bench(env, None, "test tasks", count, learner.settings.seed)
    return round(bench.run("", learner.core, [episodes]).after[episodes].mean(), 2)


def beside_passer_by(folder, seed):
    """The return after one episode, with point's time limit and budgets."""
    given = {"discovery_steps": 400_000, "meta_steps": 700_000, "sim": {"horizon": 100}}
    return own_return(umrl.train(PasserBy, out=folder, seed=seed, **given), PasserBy, 8, 1)


if __name__ == "__main__":
    parts = {"training": training, "adapting": adapting, "undecided": undecided}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    for part in arguments.parts:
        rows = dict(parts[part](arguments.out, arguments.seed))
        save(f"ablations-{part}", {"seed": arguments.seed, **rows})
