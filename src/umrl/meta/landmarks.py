"""Where episodes start, and the steps on which they have ended."""

from typing import NamedTuple

import numpy as np

from umrl.interfaces import Array, Episodes
from umrl.spec import EnvSpec

KEPT = 256
A_ROUND = 16  # at most, so that those kept span many rounds


class Landmarks(NamedTuple):
    """Newest first."""

    starts: Array  # [KEPT, O]
    endings: Array  # [KEPT, 2, O]: the observations before and after each terminating step
    counts: Array  # [2]: the rows of each that are filled

    @staticmethod
    def blank(spec: EnvSpec) -> Landmarks:
        starts, endings = (np.zeros((KEPT, *x, spec.obs_size), np.float32) for x in ((), (2,)))
        return Landmarks(starts, endings, np.zeros(2, np.int32))

    def add(self, episodes: Episodes, steps: Episodes, rng: np.random.Generator) -> Landmarks:
        found = episodes.path[:, 0], steps.path[steps.terminated]
        new = [rng.permutation(rows)[:A_ROUND] for rows in found]
        starts, endings = (np.concatenate(x)[:KEPT] for x in zip(new, self[:2], strict=True))
        counts = np.minimum(self.counts + np.array([len(rows) for rows in new]), KEPT)
        return Landmarks(starts, endings, counts.astype(np.int32))

    def filled(self) -> Landmarks:
        return Landmarks(self.starts[: self.counts[0]], self.endings[: self.counts[1]], self.counts)
