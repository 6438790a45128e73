"""Rollouts and whole training, as shares of what bare `mujoco.batch.Batch` manages."""

import itertools

import numpy as np
from common import REPEATS, seconds, spread, umrl_command

from umrl.envs import for_training, make_env
from umrl.envs.rollout import rollout
from umrl.experiments.adaptation import Adaptation
from umrl.experiments.methods import untrained_learner
from umrl.presets import resolve
from umrl.settings import SimSettings

rng = np.random.default_rng


def policy_rollout(name, count, sim):
    """The environment, and a function that takes the same `count` episodes of a 2x64 policy."""
    settings = resolve(name, {"discover": "diayn", "sim": sim})
    env = for_training(make_env(name, settings.sim), settings.sim)
    actor = Adaptation(untrained_learner(settings, env.spec), 1, rng(0)).actor(explore=True)
    return env, lambda: rollout(env, actor, (1, count), rng(1))


def bare_seconds(env, actions):
    """`actions` are [steps, simulations, A]."""
    env.reset(actions.shape[1], rng(1))
    control, actions = env.batch.bind("ctrl"), np.ascontiguousarray(actions, float)

    def step_through():
        for action in actions:
            control[:] = action
            env.batch.step(nstep=env.substeps)

    return seconds(step_through)


def share_of_bare(name, count):
    """Against bare stepping through the very same actions."""
    env, roll = policy_rollout(name, count, {})
    actions = roll().actions[0].swapaxes(0, 1)
    ours, bare = np.array([(seconds(roll), bare_seconds(env, actions)) for _ in range(REPEATS)]).T
    rate = round(count * env.spec.horizon / np.median(ours))
    return {"steps_per_second": rate, "share_of_bare_batch": spread(bare / ours)}


def rollouts():
    cases = itertools.product(("cheetah", "ant"), (25, 256))
    return {f"{count} of {name}": share_of_bare(name, count) for name, count in cases}


def training(out):
    """The default's whole command on ant, between timings of 256 ants under random actions."""
    env, actions = make_env("ant", SimSettings()), rng(0).uniform(-1, 1, (200, 256, 8))

    def bare_rates():
        return [200 * 256 / bare_seconds(env, actions) for _ in range(REPEATS)]

    before = bare_rates()
    summary, taken, memory = umrl_command("train", "ant", "--seed", 701, "--out", out / "ant")
    rate, bare = (summary["discovery_steps"] + summary["meta_steps"]) / taken, before + bare_rates()
    share = spread(np.divide(rate, bare))
    return {"seconds": taken, "peak_mb": memory, "steps_per_second": round(rate), "share": share}


def back_ends(counts):
    """MJX beside Batch on ant, on whatever device JAX has."""

    def figures(count, physics):
        _, roll = policy_rollout("ant", count, {"physics": physics})
        first, *later = (seconds(roll) for _ in range(3))
        rate, extra = round(200 * count / min(later)), round(first - min(later), 1)
        return {"steps_per_second": rate, "compile_seconds": extra}

    return {
        f"{count} in {physics}": figures(count, physics)
        for count, physics in itertools.product(counts, ("batch", "mjx"))
    }
