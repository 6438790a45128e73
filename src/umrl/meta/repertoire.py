"""Sample steps of what the policy did on recent tasks. Any reward can label them."""

from typing import NamedTuple

import numpy as np

from umrl.interfaces import Array, Episodes
from umrl.spec import EnvSpec

SAMPLES = 24  # steps kept of an episode


class Repertoire(NamedTuple):
    """Newest first. A row that has not been filled has no length."""

    tasks: Array  # [L, task size]
    lengths: Array  # [L]: the horizon, unless the episode terminated
    pairs: Array  # [L, SAMPLES, 2, O]: each step's observation and next observation
    actions: Array  # [L, SAMPLES, A]

    @staticmethod
    def blank(spec: EnvSpec, size: int, task_size: int) -> Repertoire:
        shapes = (task_size,), (), (SAMPLES, 2, spec.obs_size), (SAMPLES, spec.action_size)
        return Repertoire(*(np.zeros((size, *shape), np.float32) for shape in shapes))

    def add(self, tasks: Array, episodes: Episodes, rng: np.random.Generator) -> Repertoire:
        rows = np.flatnonzero((episodes.lengths > 0) & ~episodes.unstable)
        lengths = episodes.lengths[rows]
        # At random within equal stretches: a fixed stride could fall in step with a gait.
        shares = (np.arange(SAMPLES) + rng.random((len(rows), SAMPLES))) / SAMPLES
        steps = (shares * lengths[:, None]).astype(int)
        new = (
            tasks[rows],
            np.where(episodes.terminated[rows], lengths, episodes.valid.shape[1]),
            episodes.pairs(rows[:, None], steps),
            episodes.actions[rows[:, None], steps],
        )
        merged = (np.concatenate([a, b], dtype=np.float32) for a, b in zip(new, self, strict=True))
        return Repertoire(*(x[: len(self.tasks)] for x in merged))

    def filled(self) -> Repertoire:
        return Repertoire(*(x[: max(1, np.count_nonzero(self.lengths))] for x in self))

    def constant(self) -> Array:
        """[O]: the observations that never vary."""
        return np.ptp(self.filled().pairs, axis=(0, 1, 2)) == 0

    def as_episodes(self) -> Episodes:
        """[L, SAMPLES] episodes of one step each. They have no choices."""
        actions, never = self.actions[:, :, None], np.zeros(self.actions.shape[:2], bool)
        return Episodes(self.pairs, 0 * actions, actions, ~never[..., None], never, never, {})

    def returns(self, rewards: Array) -> Array:
        """Each task's return, from the rewards of its sample steps."""
        return rewards.reshape(-1, SAMPLES).mean(1) * self.lengths
