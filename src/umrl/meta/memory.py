"""The latest steps taken on a reward, with what they paid."""

from typing import NamedTuple

import numpy as np

from umrl.interfaces import Array, Episodes
from umrl.spec import EnvSpec

CAPACITY = 4000
STEPS_AN_EPISODE = 400


class Memory(NamedTuple):
    """Newest last."""

    pairs: Array  # [CAPACITY, 2, O]: each step's observation and next observation
    actions: Array  # [CAPACITY, A]
    rewards: Array  # [CAPACITY]
    ended: Array  # [CAPACITY]: the step terminated its episode
    stored: Array

    @staticmethod
    def blank(spec: EnvSpec) -> Memory:
        shapes = (2, spec.obs_size), (spec.action_size,), ()
        pairs, actions, rewards = (np.zeros((CAPACITY, *shape), np.float32) for shape in shapes)
        return Memory(pairs, actions, rewards, np.zeros(CAPACITY, bool), np.zeros((), np.int32))

    def add(self, episode: Episodes, rewards: Array) -> Memory:
        length = int(episode.lengths)
        steps = np.arange(length - 1, -1, -length // STEPS_AN_EPISODE)[::-1]
        ended = episode.terminated & (steps == length - 1)
        new = episode.pairs(steps), episode.actions[steps], rewards[steps], ended
        pairs, actions, rewards, ended = (
            np.concatenate([old[len(steps) :], rows], dtype=old.dtype)
            for old, rows in zip(self[:4], new, strict=True)
        )
        stored = np.asarray(min(CAPACITY, self.stored + len(steps)), np.int32)
        return Memory(pairs, actions, rewards, ended, stored)

    def filled(self) -> Memory:
        rows = slice(CAPACITY - int(self.stored), None)
        return Memory._make([*(x[rows] for x in self[:4]), self.stored])
