"""The latest steps taken on a reward, with what they paid."""

from typing import NamedTuple

import numpy as np

from umrl.interfaces import Array, EnvSpec, Episodes

CAPACITY = 4000
STEPS_AN_EPISODE = 400
OPENINGS = 16


class Memory(NamedTuple):
    """Newest last."""

    pairs: Array  # [CAPACITY, 2, O]: each step's observation and next observation
    actions: Array  # [CAPACITY, A]
    rewards: Array  # [CAPACITY]
    stored: Array
    openings: Array  # [OPENINGS]: the first reward of the latest episodes, or NaN

    @staticmethod
    def blank(spec: EnvSpec) -> "Memory":
        shapes = (2, spec.obs_size), (spec.action_size,), ()
        pairs, actions, rewards = (np.zeros((CAPACITY, *shape), np.float32) for shape in shapes)
        openings = np.full(OPENINGS, np.nan, np.float32)
        return Memory(pairs, actions, rewards, np.zeros((), np.int32), openings)

    def add(self, episode: Episodes, rewards: Array) -> "Memory":
        length = int(episode.lengths)
        openings = np.append(self.openings[1:], np.float32(rewards[0]))
        steps = np.arange(0, length, -(-length // STEPS_AN_EPISODE))
        new = episode.pairs(steps), episode.actions[steps], rewards[steps]
        pairs, actions, rewards = (
            np.concatenate([old[len(steps) :], rows], dtype=np.float32)
            for old, rows in zip(self[:3], new, strict=True)
        )
        stored = np.asarray(min(CAPACITY, self.stored + len(steps)), np.int32)
        return Memory(pairs, actions, rewards, stored, openings)

    def filled(self) -> "Memory":
        rows = slice(CAPACITY - int(self.stored), None)
        return Memory(self.pairs[rows], self.actions[rows], self.rewards[rows], *self[3:])

    def luck(self, horizon: int) -> float:
        """How much a return may owe to something drawn for each episode, such as a target."""
        obs, next_obs = self.filled().pairs.swapaxes(0, 1)
        drawn = (obs == next_obs).all(0) & (np.ptp(obs, axis=0) > 0)
        return float(drawn.any() * horizon * np.nanstd(self.openings.astype(float)))
