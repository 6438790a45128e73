"""Chooses the tasks on which a run is evaluated, and says which they are."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from umrl.envs import GYMNASIUM, kind_of
from umrl.envs.rollout import Env, random_episodes
from umrl.errors import UmrlError
from umrl.experiments.learner import TrainedLearner
from umrl.experiments.methods import find_family
from umrl.interfaces import TaskFamily, extras_of
from umrl.seeding import stream
from umrl.spec import EnvSpec
from umrl.tasks.designed import FAMILIES

PROBES = 16  # random episodes in which an environment may show that it has a reward


class Exam(NamedTuple):
    name: str
    title: str
    family: TaskFamily | None  # None for the environment's own reward
    env: Env


def common_exam(
    tasks: str | None, env: str, spec: EnvSpec, simulator: Callable[..., Env]
) -> Exam | None:
    """One that owes nothing to a run. `simulator` takes the keywords of `make_env`."""
    name = tasks or next(iter(FAMILIES.get(env, [None])))
    if name == "env" or (name is None and kind_of(env) == GYMNASIUM):
        paying = simulator(own_reward=True)
        if name or _has_reward(paying):
            return Exam("env", "the environment's own reward", None, paying)
    if name is None or name == "discovered":
        return None
    family = find_family(name, env, spec)
    return Exam(name, name, family, simulator(extras=extras_of(family)))


def choose_exam(learner: TrainedLearner, tasks: str | None) -> Exam:
    run, settings = learner.run, learner.settings
    simulator = partial(run.simulator, learner.env)
    if exam := common_exam(tasks or run.methods.tasks, settings.env, learner.spec, simulator):
        return exam
    if settings.discover is None:
        raise UmrlError("this run has no discovered tasks; leave --tasks unset, or name a family")
    found = run.discovered().tasks
    family = found.plain() if hasattr(found, "plain") else found
    distinct = len(np.unique(family.sample(stream(0, "survey"), 1000), axis=0))
    title = "held-out discovered tasks" if distinct > 900 else "discovered tasks, seen in training"
    return Exam("discovered", title, family, run.simulator(learner.env))


def _has_reward(env: Env) -> bool:
    episodes = random_episodes(env, PROBES, stream(0, "reward probe"))
    rewards = episodes.extras["reward"][episodes.valid]
    return bool(np.isfinite(rewards).all() and rewards.any())
