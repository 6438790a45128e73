"""METRA's measure of coverage on ant: square metres visited by 48 episodes of random skills.

python benchmarks/reach.py --out runs/benchmarks
"""

import argparse
from pathlib import Path

import numpy as np
from common import save
from default import trained
from jax.tree_util import Partial

from umrl.envs.rollout import random_episodes, rollout
from umrl.seeding import stream

EPISODES = 48


def square_metres(episodes):
    return len(np.unique(np.floor(episodes.path[..., :2]).reshape(-1, 2), axis=0))


def act(skills, tasks, obs, noise, step):
    return skills(tasks, obs, noise)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--steps", type=int, default=3_000_000)
    arguments = parser.parse_args()
    figures = {"seed": arguments.seed, "steps": arguments.steps}
    for method in ("slow", "metra"):
        flags = f"--discover={method}", f"--discovery-steps={arguments.steps}", "--meta-steps=1"
        learner, _ = trained(arguments.out, "ant", arguments.seed, *flags)
        found, env = learner.run.discovered(), learner.run.simulator(None)
        rng = stream(arguments.seed, "coverage")
        actor = Partial(act, found.skills, found.tasks.sample(rng, EPISODES))
        figures[method] = square_metres(rollout(env, actor, (EPISODES,), rng, False))
    figures["random actions"] = square_metres(random_episodes(env, EPISODES, rng))
    save("reach", figures)
