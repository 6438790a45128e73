"""Equal work beside each peer. A peer runs in its own Python, in turn with umrl."""

import itertools

import jax
import numpy as np
from common import beside_peer, seconds
from speed_limits import policy_rollout

from umrl.baselines.sac import SacLearner
from umrl.discovery import skills
from umrl.envs import make_env
from umrl.envs.rollout import random_episodes
from umrl.experiments.methods import make_discovery
from umrl.interfaces import Discovered
from umrl.meta import pearl
from umrl.meta.maml import Maml
from umrl.presets import resolve
from umrl.settings import MamlSettings, SimSettings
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


def maml_iteration(iterations=20):
    env, rng = make_env("point", SimSettings()), np.random.default_rng(0)
    settings = MamlSettings(tasks=20, episodes=20, outer_episodes=20, width=64)
    trainer = Maml(env.spec, Discovered(make_family("point", "goal")), settings)
    state, rounds = trainer.init(rng), itertools.count()

    def iterate(count):
        nonlocal state
        for index in itertools.islice(rounds, count):
            state, _ = trainer.advance(state, env, index, rng)
        return state

    return lambda: seconds(lambda: iterate(iterations)) / iterations


def sac_update():
    """The SAC control, which has the peer's sizes, on 1,000 steps of ant."""
    env, rng = make_env("ant", SimSettings()), np.random.default_rng(0)
    learner, episodes = SacLearner(env.spec, 5), random_episodes(env, 5, rng)
    arguments = jax.device_put((learner.start(rng), episodes, episodes.path[:, 1:, 0]))
    return lambda: seconds(lambda: learner.update(*arguments)) / episodes.valid.sum()


def step_with_policy(name):
    """With the physics of envpool's model: ant's file asks for RK4."""
    _, roll = policy_rollout(name, 256, {"integrator": "rk4"} if name == "ant" else {})
    return lambda: seconds(roll) / (256 * 200)


# For each peer's Python: a name, what makes our side, and the peer's script with its arguments.
WORK = {
    "qdax": [
        ("diayn", lambda: skill_update("diayn"), "qdax_skills.py", "diayn"),
        ("dads", lambda: skill_update("dads"), "qdax_skills.py", "dads"),
    ],
    "garage": [
        ("pearl", pearl_update, "garage_pearl.py"),
        ("maml", maml_iteration, "garage_maml.py"),
    ],
    "sbx": [("sac", sac_update, "sbx_sac.py")],
    "envpool": [
        ("cheetah", lambda: step_with_policy("cheetah"), "envpool_steps.py", "HalfCheetah-v5"),
        ("ant", lambda: step_with_policy("ant"), "envpool_steps.py", "Ant-v5"),
    ],
}


def beside(peer, python):
    return {name: beside_peer(ours(), python, *script) for name, ours, *script in WORK[peer]}
