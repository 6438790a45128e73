"""Chooses the tasks on which a run is evaluated, and says which they are."""

from typing import NamedTuple

import numpy as np

from umrl.envs import GYMNASIUM, kind_of
from umrl.envs.rollout import Env, random_episodes
from umrl.errors import UmrlError
from umrl.experiments.learner import TrainedLearner
from umrl.experiments.methods import find_family
from umrl.interfaces import TaskFamily, extras_of
from umrl.seeding import stream
from umrl.tasks.designed import FAMILIES

PROBES = 16  # random episodes in which an environment may show that it has a reward


class Exam(NamedTuple):
    name: str
    title: str
    family: TaskFamily | None  # None for the environment's own reward
    env: Env


def choose_exam(learner: TrainedLearner, tasks: str | None) -> Exam:
    run, settings = learner.run, learner.settings
    name = tasks or run.methods.tasks or next(iter(FAMILIES.get(settings.env, [None])))
    if name == "env" or (name is None and kind_of(settings.env) == GYMNASIUM):
        env = run.simulator(learner.env, own_reward=True)
        if name or _has_reward(env):
            return Exam("env", "the environment's own reward", None, env)
    if name not in (None, "discovered"):
        assert name
        family = find_family(name, settings.env, learner.spec)
        return Exam(name, name, family, run.simulator(learner.env, extras=extras_of(family)))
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
