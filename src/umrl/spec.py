"""What umrl knows of an environment, and how its own observations and actions map to vectors.

A *choice* is a policy's output, in units where [-1, 1] spans each actuator's range. An *action*
is what was applied: the choice, clipped and scaled to the actuator's own units. With Discrete
actions there is an entry for each, the largest choice wins, and the action is one-hot.
"""

from dataclasses import dataclass
from functools import cached_property, reduce
from operator import getitem
from typing import Any

import numpy as np

from umrl.errors import UmrlError

type Array = Any  # NumPy on the host, JAX inside compiled code
MAX_VALUES = 250_000_000  # in one batch of episodes or one replay buffer: 1 GB
MAX_OBSERVATIONS = 1000
MAX_ACTIONS = 100


@dataclass(frozen=True)
class Part:
    """One leaf of a Dict, Tuple or Discrete observation."""

    keys: tuple[int | str, ...]  # that lead to it
    size: int
    first: int | None = None  # of a Discrete one's values, which become one-hot

    def read(self, obs: Any) -> np.ndarray:
        value = reduce(getitem, self.keys, obs)
        if self.first is None:
            return np.reshape(value, self.size)
        one_hot = np.arange(self.first, self.first + self.size) == np.reshape(value, ())
        if not one_hot.any():
            raise ValueError(f"{value} is not one of its Discrete space's values")
        return one_hot


@dataclass(frozen=True)
class EnvSpec:
    obs_names: tuple[str, ...]
    action_low: tuple[float, ...]
    action_high: tuple[float, ...]
    horizon: int
    parts: tuple[Part, ...] = ()  # none if the observation is one array
    first_action: int | None = None  # of Discrete actions
    action_shape: tuple[int, ...] = (-1,)
    actuators: tuple[str, ...] = ()  # their names, if they have any
    control_period: float | None = None  # seconds a step, if known

    @property
    def obs_size(self) -> int:
        return len(self.obs_names)

    @property
    def action_size(self) -> int:
        return len(self.action_low)

    @property
    def action_names(self) -> tuple[str, ...]:
        numbers = np.arange(self.action_size) + (self.first_action or 0)
        return self.actuators or tuple(f"action_{number}" for number in numbers)

    @property
    def essentials(self) -> dict[str, Any]:
        """What two environments must share for a policy to pass between them."""
        names = "obs_names", "action_low", "action_high", "horizon", "first_action"
        return {name: getattr(self, name) for name in names}

    def values_in(self, episodes: int) -> int:
        return episodes * self.horizon * (self.obs_size + 2 * self.action_size)

    def check_size(self, episodes: int, what: str) -> None:
        """Refuse, before allocating, to hold too many episodes at once."""
        if (values := self.values_in(episodes)) > MAX_VALUES:
            raise UmrlError(
                f"{episodes:,} episodes of {self.horizon} steps hold {values:,} values, over the "
                f"limit of {MAX_VALUES:,}; lower {what} or sim.horizon"
            )

    def flatten(self, obs: Any) -> np.ndarray:
        """One observation, from the form in which the environment gives it."""
        if not self.parts:
            return np.asarray(obs).reshape(self.obs_size)
        return np.concatenate([part.read(obs) for part in self.parts])

    def native(self, actions: Array) -> Array:
        """Actions [..., A], in the form in which the environment takes them."""
        if self.first_action is not None:
            return actions.argmax(-1) + self.first_action
        shape = (self.action_size,) if self.action_shape == (-1,) else self.action_shape
        return actions.reshape((*actions.shape[:-1], *shape))

    def flat_actions(self, actions: np.ndarray) -> np.ndarray:
        """The reverse of `native`, for rows [N, A] or Discrete actions [N, 1]."""
        if self.first_action is None:
            return actions
        one_hot = actions == np.arange(self.action_size) + self.first_action
        if not (known := one_hot.any(1)).all():
            last = self.first_action + self.action_size - 1
            raise UmrlError(
                f"{actions[known.argmin(), 0]:g} is not an action; give a whole number from "
                f"{self.first_action} to {last}"
            )
        return one_hot.astype(np.float32)

    def to_action(self, choice: Array) -> Array:
        if self.first_action is not None:
            return (choice.argmax(-1)[..., None] == np.arange(self.action_size)).astype(np.float32)
        low, high, centre, radius = self._ranges
        return (choice * radius + centre).clip(low, high)

    def to_choice(self, action: Array) -> Array:
        _, _, centre, radius = self._ranges
        return (action - centre) / np.where(radius > 0, radius, 1)

    @cached_property
    def _ranges(self) -> tuple[Array, Array, Array, Array]:
        low, high = np.array([self.action_low, self.action_high], np.float32)
        return low, high, (high + low) / 2, (high - low) / 2


def check_counts(observations: int, actions: int) -> None:
    for count, limit, what in (
        (observations, MAX_OBSERVATIONS, "observation"),
        (actions, MAX_ACTIONS, "action"),
    ):
        if not 0 < count <= limit:
            raise UmrlError(
                f"the {what} has {count:,} values, and umrl takes 1 to {limit:,}; give it a "
                f"short vector of what matters"
            )


def distinct(names: list[str]) -> tuple[str, ...]:
    """A name that is already taken gets a number."""
    taken: dict[str, None] = {}
    for name in names:
        candidates = (f"{name}_{n}" if n > 1 else name for n in range(1, len(names) + 2))
        taken[next(x for x in candidates if x not in taken)] = None
    return tuple(taken)
