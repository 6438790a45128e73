"""Gymnasium environments: speed beside its vector environments, and growth with size.

python benchmarks/gymnasium_path.py vector growth --out runs/benchmarks
"""

import tempfile
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
from common import REPEATS, main, save, seconds, spread, umrl_command
from gymnasium.spaces import Box

from umrl.envs import make_env
from umrl.envs.rollout import on_host, rollout
from umrl.experiments.adaptation import Adaptation
from umrl.experiments.methods import untrained_learner
from umrl.presets import resolve

HORIZON = 100
UPRIGHT_OR_NOT = {"terminate_when_unhealthy": False}
CASES = {
    "Pendulum-v1": ({}, (16,)),
    "Reacher-v5": ({}, (16,)),
    "Ant-v5": (UPRIGHT_OR_NOT, (16, 64)),
}


def beside_vector_environments(name, kwargs, count):
    """The same compiled policy for all three. Only umrl also stores the episodes."""
    settings = resolve(name, {"meta": "maml", "sim": {"horizon": HORIZON, "kwargs": kwargs}})
    env, rng = make_env(name, settings.sim), np.random.default_rng(0)
    actor = Adaptation(untrained_learner(settings, env.spec), 1, rng).actor(explore=True)
    policy, make = on_host(actor), partial(gymnasium.make, name, HORIZON, **kwargs)
    noise = rng.standard_normal((HORIZON, 1, count, env.spec.action_size), np.float32)
    lean = {"copy": False}
    peers = {
        "sync": gymnasium.vector.SyncVectorEnv([make] * count, **lean),
        "async": gymnasium.vector.AsyncVectorEnv([make] * count, context="forkserver", **lean),
    }

    def theirs(vector):
        obs = vector.reset(seed=0)[0]
        for step, now in enumerate(noise):
            choices = policy(obs.astype(np.float32), now, np.int32(step))
            obs = vector.step(env.spec.to_action(choices))[0]

    def ours():
        rollout(env, actor, (1, count), rng)

    spent = 0
    while spent < 6:  # in which it finds how many processes to use
        spent += seconds(ours)
    works = [ours, *(partial(theirs, vector) for vector in peers.values())]
    # The second of two, so that none is timed in the caches that another has left.
    own, *others = np.array([[(x(), seconds(x))[1] for x in works] for _ in range(REPEATS)]).T
    for vector in peers.values():
        vector.close()
    rates = [round(count * HORIZON / np.median(taken)) for taken in (own, *others)]
    return dict(zip(["umrl", *peers], rates, strict=True)) | {
        "processes": env.processes,
        "times the better": spread(min(others, key=np.median) / own),
    }


def vector(out, seeds):
    figures = {
        f"{count} of {name}": beside_vector_environments(name, kwargs, count)
        for name, (kwargs, counts) in CASES.items()
        for count in counts
    }
    save("gymnasium-vector", figures)


class Drift(gymnasium.Env):
    """Any number of observations, and almost no cost of its own."""

    action_space = Box(-1, 1, (2,))

    def __init__(self, size):
        self.observation_space = Box(-np.inf, np.inf, (size,))
        self.mixing = np.random.default_rng(0).normal(size=(size, 2)).astype(np.float32)

    def reset(self, seed=None, options=None):
        self.state = np.zeros(len(self.mixing), np.float32)
        return self.state, {}

    def step(self, action):
        self.state = 0.99 * self.state + self.mixing @ action
        return self.state, -abs(float(self.state[0]) - 5), False, False, {}


def growth(out, seeds):
    """Each case has ten times the usual of one thing, and the same budgets."""
    diayn = ["--discover=diayn", "--skills.replay-steps"]
    cases = {
        "usual": (40, 200, []),
        "observations": (400, 200, []),
        "horizon": (40, 2000, []),
        "usual buffer": (40, 200, [*diayn, 200_000]),
        "buffer": (40, 200, [*diayn, 2_000_000]),
    }
    env, figures = f"{__file__}:Drift", {}
    budgets = ["--discovery-steps=60000", "--meta-steps=60000", "--sim.workers=1"]
    for name, (size, horizon, flags) in cases.items():
        with tempfile.TemporaryDirectory() as folder:
            run, sim = (
                Path(folder, "run"),
                [f"--sim.horizon={horizon}", f"--sim.kwargs=size={size}"],
            )
            figures[name] = {
                "train": umrl_command("train", env, "--out", run, *sim, *budgets, *flags)[1:]
            }
            if not flags:
                adapting = ["--env", env, "--reward=env", "--out", Path(folder, "policy")]
                figures[name]["adapt"] = umrl_command("adapt", run, *adapting)[1:]
    save("gymnasium-growth", {"seconds and MB": figures})


if __name__ == "__main__":
    main(__doc__, {"vector": vector, "growth": growth})
