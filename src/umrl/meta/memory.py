"""The latest steps taken on a reward, with what they paid."""

from typing import NamedTuple

import numpy as np

from umrl.interfaces import Array, EnvSpec, Episodes

CAPACITY = 4000
STEPS_AN_EPISODE = 400


class Memory(NamedTuple):
    """Newest last."""

    pairs: Array  # [CAPACITY, 2, O]: each step's observation and next observation
    actions: Array  # [CAPACITY, A]
    rewards: Array  # [CAPACITY]
    stored: Array

    @staticmethod
    def blank(spec: EnvSpec) -> "Memory":
        shapes = (2, spec.obs_size), (spec.action_size,), ()
        pairs, actions, rewards = (np.zeros((CAPACITY, *shape), np.float32) for shape in shapes)
        return Memory(pairs, actions, rewards, np.zeros((), np.int32))

    def add(self, episode: Episodes, rewards: Array) -> "Memory":
        length = int(episode.lengths)
        steps = np.arange(0, length, -(-length // STEPS_AN_EPISODE))
        new = episode.path[steps[:, None] + np.arange(2)], episode.actions[steps], rewards[steps]
        pairs, actions, rewards = (
            np.concatenate([old[len(steps) :], rows], dtype=np.float32)
            for old, rows in zip(self[:3], new, strict=True)
        )
        stored = np.asarray(min(CAPACITY, self.stored + len(steps)), np.int32)
        return Memory(pairs, actions, rewards, stored)

    def filled(self) -> "Memory":
        rows = slice(CAPACITY - int(self.stored), None)
        return Memory(self.pairs[rows], self.actions[rows], self.rewards[rows], self.stored)
