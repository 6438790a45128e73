"""Update rates beside qdax and garage, at equal sizes, timed in turn in one run.

python benchmarks/updates.py --qdax PATH/TO/ITS/python --garage PATH/TO/ITS/python
"""

import argparse

import numpy as np
from common import beside_peer, save, seconds

from umrl.discovery import skills
from umrl.envs import make_env
from umrl.experiments.methods import make_discovery
from umrl.interfaces import Discovered
from umrl.meta import pearl
from umrl.presets import resolve
from umrl.tasks.designed import make_family

SKILL_SIZES = {
    "skills": {"width": 256, "batch": 256, "episodes": 250, "replay_steps": 50_000},
    "skills.updates_per_step": 1e-3,
    "discriminator": {"width": 256, "skills": 5, "blur": 0},
    "skills.shaping": False,
    "dads": {"width": 256, "discrete": 5, "fan": 0},
}


def after_a_round(trainer, env):
    rng = np.random.default_rng(0)
    return trainer.advance(trainer.init(rng), env, 0, rng)[0]


def skill_update(method, updates=300):
    """On ant's full state. What qdax does not offer is off: blur, shaping, importance weights."""
    settings = resolve("ant", {"discover": method, **SKILL_SIZES})
    env = make_env("ant", settings.sim)
    discovery = make_discovery(settings, env.spec)
    trainer = getattr(discovery, "trainer", discovery)
    state = after_a_round(trainer, env)
    return lambda: seconds(lambda: skills.train_chunk(trainer, state, updates, 0)) / updates


def pearl_update(updates=15):
    given = {"preset": "paper", "tasks": "velocity:3", "meta": "pearl"}
    settings = resolve("cheetah", given | {"pearl.updates_per_step": 1e-4})
    env, family = make_env("cheetah", settings.sim), make_family("cheetah", "velocity:3")
    state = after_a_round(pearl.Pearl(env.spec, Discovered(family), settings.pearl), env)
    arguments = state, family, updates, 0, settings.pearl
    return lambda: seconds(lambda: pearl.train_chunk(*arguments)) / updates


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--qdax", required=True, help="a Python that has qdax 0.5")
    parser.add_argument("--garage", required=True, help="a Python that has garage 2021.3")
    given = parser.parse_args()
    figures = {
        method: beside_peer(skill_update(method), given.qdax, "qdax_skills.py", method)
        for method in ("diayn", "dads")
    }
    figures["pearl"] = beside_peer(pearl_update(), given.garage, "garage_pearl.py")
    save("updates", figures)
