"""A user's own reward: a Python function, or the environment's."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from umrl.errors import UmrlError, describe, unknown
from umrl.interfaces import Array, Episodes
from umrl.spec import EnvSpec
from umrl.tasks.labels import cut

type StepFunction = Callable[[Any, Any, Any], Any]
MAX_REWARD = 1e30  # sums of rewards must fit in float32


class Observation(np.ndarray):  # type: ignore[misc]
    """An array that also takes an observation's name as an index."""

    names: tuple[str, ...] = ()

    def __array_finalize__(self, source: Any) -> None:
        if np.shape(source) == self.shape:  # a copy keeps the names
            self.names = getattr(source, "names", ())

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, str):
            if index not in self.names:
                raise unknown("observation", index, self.names)
            index = self.names.index(index)
        return np.asarray(self)[index]

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()]  # what is computed from an observation has no names


def check_reward(value: Any, source: str) -> float:
    if not isinstance(value, float):
        array = np.asarray(value, object if isinstance(value, list | tuple) else None)
        if array.ndim:
            raise UmrlError(f"{source} an array of shape {array.shape}; give one number a step")
        if array.dtype.kind not in "biuf":
            raise UmrlError(f"{source} {value!r}; give one number a step")
    if not abs(value := float(value)) <= MAX_REWARD:
        raise UmrlError(f"{source} {value}; give a finite number, within {MAX_REWARD:g} of zero")
    return value


@dataclass(frozen=True)
class UserTask:
    """Labels episodes step by step, and calls nothing after an episode's ending."""

    spec: EnvSpec
    reward: StepFunction | None  # None for the environment's own
    ends: StepFunction | None = None

    def __call__(self, episodes: Episodes) -> tuple[Episodes, Array]:
        rewards, ended = np.zeros(episodes.valid.shape), np.zeros(episodes.valid.shape, bool)
        for episode in np.ndindex(episodes.terminated.shape):
            # Copies, so that a function which writes to its arguments harms nothing.
            obs, next_obs = (
                self._named(episodes.obs[episode]),
                self._named(episodes.next_obs[episode]),
            )
            actions = self.spec.native(np.array(episodes.actions[episode], float))
            for t in range(int(episodes.valid[episode].sum())):
                step, arguments = (*episode, t), (obs[t], actions[t], next_obs[t])
                if self.reward is None:
                    own = episodes.extras["reward"][step]
                    rewards[step] = check_reward(own, "the environment's reward was")
                else:
                    rewards[step] = _call(self.reward, "reward", arguments)
                if self.ends is not None and _call(self.ends, "ending", arguments):
                    ended[step] = True
                    break
        return cut(episodes._replace(extras={}), rewards, ended)[0], rewards

    def _named(self, rows: np.ndarray) -> list[Observation]:
        named = [row.view(Observation) for row in np.array(rows, float)]
        for row in named:
            row.names = self.spec.obs_names
        return named


def _call(function: StepFunction, role: str, arguments: tuple[Any, ...]) -> float:
    try:
        value = function(*arguments)
    except UmrlError:
        raise
    except Exception as error:
        raise UmrlError(
            f"the {role} function raised {describe(error)}; it must take (obs, action, next_obs) "
            "for one step and return a number"
        ) from error
    return check_reward(value, f"the {role} function returned")
