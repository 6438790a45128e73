"""SUMR (Krantas, 2021): where DADS's skills ended, early and late in training, become goals."""

import warnings
from dataclasses import dataclass
from typing import ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import scipy

from umrl.discovery.snapshots import SnapshotDiscovery, SnapshotState
from umrl.errors import UmrlError, UmrlWarning
from umrl.interfaces import Array, Discovered, Episodes, Snapshots
from umrl.settings import SumrSettings


class Outcomes(eqx.Module):
    """A task is a value for each feature, and pays minus the L1 distance from it."""

    invented: ClassVar[bool] = True
    goals: Array  # [room, features]; the size is fixed, so that a saved one can be read into it
    count: Array  # how many of them are tasks
    features: tuple[int, ...] = eqx.field(static=True)
    on_the_way: bool = eqx.field(static=True)

    def sample(self, rng: np.random.Generator, count: int) -> Array:
        goals = np.asarray(self.goals)[: int(self.count)]
        if not self.on_the_way:
            return rng.choice(goals, count)
        # Skills learn to travel all at once, so their outcomes are either near or very far.
        centre = np.median(goals, axis=0)
        lengths = np.abs(goals - centre).sum(1, dtype=float) + 1e-30
        ways = rng.choice(goals - centre, count, p=lengths / lengths.sum())
        return centre + rng.random((count, 1), np.float32) ** 2 * ways

    def label(self, task: Array, episodes: Episodes) -> tuple[Array, Array]:
        distance = jnp.abs(episodes.next_obs[..., np.array(self.features)] - task).sum(-1)
        return -distance, jnp.zeros(distance.shape, bool)


@dataclass(frozen=True)
class Sumr(SnapshotDiscovery):
    sumr: SumrSettings

    def discovered(self, state: SnapshotState) -> Discovered:
        found, features = super().discovered(state), self.trainer.method.features
        assert found.snapshots is not None
        goals = self._goals(found, found.snapshots) if state.env_steps else found.snapshots.ends[0]
        room = np.resize(goals, (self.settings.count * len(state.skills), len(features)))
        count = np.asarray(len(goals), np.int32)
        return found._replace(tasks=Outcomes(room, count, features, self.sumr.on_the_way))

    def _goals(self, found: Discovered, snapshots: Snapshots) -> Array:
        ends = snapshots.ends[-1:] if self.sumr.last_only else snapshots.ends
        spread = (np.ptp(ends, axis=1) > 1e-6 * np.abs(ends).max(1)).any(-1)
        if not spread.any():
            raise UmrlError(
                "every skill ends at the same value of the features, so sumr has no goals to "
                "offer; name --features that actions can move, or raise --discovery-steps"
            )
        if not spread.all():
            message = (
                f"no goals from {(~spread).sum()} of the snapshots: their skills all end alike"
            )
            warnings.warn(message, UmrlWarning, stacklevel=2)
        goals = np.concatenate(ends[spread])
        if self.sumr.tasks is None:
            return goals
        if self.sumr.tasks != "auto":
            return spread_out(goals, self.sumr.tasks, 0)
        experience = jax.device_get(found.experience)
        taken = experience.lengths > 0
        stored = experience.path[taken, -1][:, list(self.trainer.method.features)]
        return spread_out(goals, len(goals), scatter(stored, found.experience_skills[taken]))


def scatter(ends: Array, skills: Array) -> float:
    """How far apart one skill ends on two tries: the median L1 gap to the most alike episode."""
    pairs = (
        scipy.spatial.KDTree(skills)
        .query(skills, k=min(2, len(skills)))[1]
        .reshape(len(skills), -1)
    )
    return float(np.median(np.abs(ends[pairs[:, 0]] - ends[pairs[:, -1]]).sum(-1)))


def spread_out(goals: Array, most: int, apart: float) -> Array:
    """Take the goal farthest from those already taken, while it is over `apart` from them all."""
    chosen, gaps = [len(goals) - 1], np.full(len(goals), np.inf)
    while len(chosen) < most:
        gaps = np.minimum(gaps, np.abs(goals - goals[chosen[-1]]).sum(-1))
        if gaps.max() <= apart and len(chosen) > 1:
            break
        chosen.append(int(gaps.argmax()))
    return goals[chosen]
