"""The hand-designed families of the built-in environments. Only tests and `--tasks` use them."""

import math
from abc import abstractmethod
from typing import ClassVar

import equinox as eqx
import jax.numpy as jnp
import numpy as np

from umrl.errors import UmrlError, unknown
from umrl.interfaces import Array, Episodes

CONTROL_PERIOD = 0.05  # seconds a step, for cheetah and ant


class Designed(eqx.Module):
    invented: ClassVar[bool] = False
    axes: ClassVar[tuple[str, ...]]  # what `outcome` measures
    extras: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def sample(self, rng: np.random.Generator, count: int) -> Array: ...

    @abstractmethod
    def label(self, task: Array, episodes: Episodes) -> tuple[Array, Array]: ...

    @abstractmethod
    def outcome(self, episodes: Episodes) -> Array:
        """What each episode achieved, in the space of the tasks: [..., task size]."""


class Goal(Designed):
    """Be at a position."""

    axes = ("final x", "final y")
    success_radius: ClassVar[float]
    limit: float = eqx.field(static=True)

    def sample(self, rng: np.random.Generator, count: int) -> Array:
        return rng.uniform(-self.limit, self.limit, (count, 2)).astype(np.float32)

    def outcome(self, episodes: Episodes) -> Array:
        return episodes.path[..., -1, :2]


class PointGoal(Goal):
    success_radius = 0.05

    def label(self, task: Array, episodes: Episodes) -> tuple[Array, Array]:
        error = episodes.next_obs - task
        return -jnp.linalg.norm(error, axis=-1), (jnp.abs(error) < 0.01).all(-1)


class AntGoal(Goal):
    success_radius = 0.5

    def label(self, task: Array, episodes: Episodes) -> tuple[Array, Array]:
        distance = jnp.abs(episodes.next_obs[..., :2] - task).sum(-1)
        return _endless(-distance - 0.005 * _effort(episodes))


class ThesisGoal(AntGoal):
    """Beyond 4.05 m from the goal every step loses, so falling over at once can pay."""

    extras = ("contact",)

    def label(self, task: Array, episodes: Episodes) -> tuple[Array, Array]:
        rewards, height = super().label(task, episodes)[0], episodes.next_obs[..., 2]
        return rewards + 4.05 - 5e-4 * episodes.extras["contact"], (height < 0.2) | (height > 1)


class Moving(Designed):
    """Tasks about the velocity along the first observations."""

    def velocity(self, episodes: Episodes) -> Array:
        return (episodes.next_obs - episodes.obs)[..., : len(self.axes)] / CONTROL_PERIOD

    def outcome(self, episodes: Episodes) -> Array:
        return self.velocity(episodes).sum(-2) / episodes.lengths.clip(1)[..., None]


class Velocity(Moving):
    axes = ("mean velocity (m/s)",)
    limit: float = eqx.field(static=True)

    def sample(self, rng: np.random.Generator, count: int) -> Array:
        return rng.uniform(0, self.limit, (count, 1)).astype(np.float32)

    def label(self, task: Array, episodes: Episodes) -> tuple[Array, Array]:
        error = jnp.abs(self.velocity(episodes) - task)[..., 0]
        return _endless(-error - 0.05 * _effort(episodes))


class Direction(Moving):
    """Forward or back."""

    axes: ClassVar[tuple[str, ...]] = Velocity.axes

    def sample(self, rng: np.random.Generator, count: int) -> Array:
        return rng.choice([-1, 1], (count, 1)).astype(np.float32)

    def label(self, task: Array, episodes: Episodes) -> tuple[Array, Array]:
        return _endless(self.velocity(episodes) @ task - 0.05 * _effort(episodes))


class Heading(Direction):
    """Any direction on the plane."""

    axes = ("mean x velocity (m/s)", "mean y velocity (m/s)")

    def sample(self, rng: np.random.Generator, count: int) -> Array:
        angle = rng.uniform(0, 2 * np.pi, count)
        return np.stack([np.cos(angle), np.sin(angle)], -1).astype(np.float32)


def _effort(episodes: Episodes) -> Array:
    return (episodes.actions**2).sum(-1)


def _endless(rewards: Array) -> tuple[Array, Array]:
    return rewards, jnp.zeros(rewards.shape, bool)


# The first family of each environment holds its default test tasks.
FAMILIES: dict[str, dict[str, Designed]] = {
    "point": {"goal": PointGoal(0.5)},
    "cheetah": {"velocity": Velocity(2.0), "direction": Direction()},
    "ant": {"goal": AntGoal(3.0), "thesis-goal": ThesisGoal(3.0), "direction": Heading()},
}


def make_family(env: str, name: str) -> Designed:
    """`name` is a family, with an optional limit: goal, or goal:15."""
    if env not in FAMILIES:
        raise UmrlError(f"{env} has no hand-designed tasks; leave --tasks unset")
    kind, colon, argument = name.partition(":")
    if kind not in FAMILIES[env]:
        raise unknown(f"task family for {env}", kind, FAMILIES[env])
    family = FAMILIES[env][kind]
    if not colon:
        return family
    if not isinstance(family, Goal | Velocity):
        raise UmrlError(f"the family {kind} takes no limit; write just {kind}")
    try:
        limit = float(argument)
    except ValueError:
        limit = math.nan
    if not 0 < limit <= 1000:
        raise UmrlError(f"the limit in {name} must be over 0 and at most 1000, as in {kind}:3")
    return type(family)(limit)
