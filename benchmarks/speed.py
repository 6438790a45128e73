"""Speed, as ratios between things timed in turn in one run.

python benchmarks/speed.py limits everyday [--garage PATH/TO/ITS/python]
"""

import argparse
import itertools
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import REPEATS, beside_peer, save, seconds, spread, umrl_command

import umrl
from umrl.envs import make_env
from umrl.envs.rollout import rollout
from umrl.experiments.adaptation import Adaptation
from umrl.experiments.methods import untrained_learner
from umrl.interfaces import Discovered
from umrl.meta.maml import Maml
from umrl.presets import resolve
from umrl.settings import MamlSettings, SimSettings
from umrl.tasks.designed import make_family


def rollouts(name, tasks, episodes):
    """A policy for each task, against bare stepping through the very same actions."""
    settings = resolve(name, {"discover": "diayn"})
    env, rng = make_env(name, settings.sim), np.random.default_rng
    actor = Adaptation(untrained_learner(settings, env.spec), tasks, rng(0)).actor(explore=True)
    taken = rollout(env, actor, (tasks, episodes), rng(1))
    actions = taken.actions.reshape(tasks * episodes, env.spec.horizon, -1).swapaxes(0, 1)
    actions = np.ascontiguousarray(actions, float)

    def bare():
        batch = env.batch
        control = batch.bind("ctrl")
        for action in actions:
            control[:] = action
            batch.step(nstep=env.substeps)

    ours, limit = [], []
    for _ in range(REPEATS):
        ours.append(seconds(lambda: rollout(env, actor, (tasks, episodes), rng(1))))
        env.reset(tasks * episodes, rng(1))
        limit.append(seconds(bare))
    return {
        "steps_per_second": round(taken.valid.sum() / np.median(ours)),
        "share_of_bare_batch": spread(np.divide(limit, ours)),
    }


def maml_iteration(garage):
    env, rng = make_env("point", SimSettings()), np.random.default_rng(0)
    settings = MamlSettings(tasks=20, episodes=20, outer_episodes=20, width=64)
    trainer = Maml(env.spec, Discovered(make_family("point", "goal")), settings)
    state, rounds = trainer.init(rng), itertools.count()

    def iterate(count):
        nonlocal state
        for index in itertools.islice(rounds, count):
            state, _ = trainer.advance(state, env, index, rng)
        return state

    figures = {"compile_seconds": round(seconds(lambda: iterate(2)), 1)}
    if not garage:
        return figures | {"seconds": spread([seconds(lambda: iterate(20)) / 20 for _ in range(5)])}
    return figures | beside_peer(
        lambda: seconds(lambda: iterate(20)) / 20, garage, "garage_maml.py"
    )


def everyday(folder):
    """Whole commands in fresh processes, then the same run from Python."""
    show_help = [sys.executable, "-m", "umrl", "--help"]
    runs = [umrl_command("run", "point", "--seed", s, "--out", folder / str(s)) for s in (1, 2, 3)]
    run, reward = folder / "1", folder / "reward.py"
    reward.write_text("def reward(obs, action, next_obs):\n    return -abs(next_obs[0] - 0.3)\n")
    figures = {
        "help": spread([seconds(lambda: subprocess.check_output(show_help)) for _ in range(5)]),
        "run_point": spread([taken for _, taken, _ in runs]),
        "run_point_peak_mb": max(memory for _, _, memory in runs),
        "report": umrl_command("report", run)[1],
    }
    learner, function = umrl.load(run), f"{reward}:reward"
    learner.adapt(function, 100)
    for episodes in (3, 100):
        flags = ["--reward", function, "--episodes", episodes, "--out", folder / f"n{episodes}"]
        figures[f"adapt_{episodes}_command"] = umrl_command("adapt", run, *flags)[1]
        warm = seconds(lambda episodes=episodes: learner.adapt(function, episodes))
        figures[f"adapt_{episodes}_python_compiled"] = round(warm, 2)
    return figures


def against_limits(garage):
    figures = {"maml_iteration": maml_iteration(garage)}
    for name, (tasks, episodes) in itertools.product(
        ("cheetah", "ant"), ((1, 20), (10, 15), (20, 20))
    ):
        figures[f"rollout_{name}_{tasks * episodes}"] = rollouts(name, tasks, episodes)
    return figures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=["limits", "everyday"])
    parser.add_argument("--garage", help="a Python that has garage 2021.3")
    arguments = parser.parse_args()
    if "limits" in arguments.parts:
        save("speed", against_limits(arguments.garage))
    if "everyday" in arguments.parts:
        with tempfile.TemporaryDirectory() as folder:
            save("everyday", {"seconds": everyday(Path(folder))})
