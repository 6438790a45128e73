"""Instances of a Gymnasium environment in one process. Workers import this, so it has no JAX."""

import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import compress
from typing import Any

import gymnasium
import numpy as np

from umrl.envs.spaces import describe_spaces
from umrl.errors import UmrlError, describe
from umrl.settings import SimSettings
from umrl.usercode import load_function, names_code

type Factory = Callable[[], Any]
TERMINATED, TRUNCATED, REWARD = -3, -2, -1  # the columns of a step, after its observation


def make_factory(source: str | Callable[..., Any], sim: SimSettings) -> Factory:
    if callable(source):
        return partial(source, **sim.kwargs)
    if names_code(source):
        return partial(load_function(source), **sim.kwargs)
    if ":" not in source:  # "module:id" is registered only once its module is imported
        try:
            gymnasium.spec(source)
        except gymnasium.error.Error as error:
            raise UmrlError(
                f"unknown environment {source!r} ({error}); give point, cheetah, ant, a "
                "Gymnasium id (MODULE:ID if a package registers it), FILE.py:FACTORY or ROBOT.xml"
            ) from error
    kwargs: dict[str, Any] = {"max_episode_steps": sim.horizon} | sim.kwargs
    return partial(gymnasium.make, source, **kwargs)


class Instances:
    def __init__(self, factory: Factory, horizon: int | None, own_reward: bool) -> None:
        self._factory, self._own_reward = factory, own_reward
        self.envs: list[Any] = []
        weakref.finalize(self, _close, self.envs)
        self._grow(1)
        self.spec = describe_spaces(self.envs[0], horizon)
        self._actions = self.envs[0].action_space
        # The bounds of a float64 space may lie between float32 values.
        self._rounds_past_bounds = self.spec.first_action is None and self._actions.dtype != "f4"

    def reset(self, seeds: list[int]) -> np.ndarray:
        self._grow(len(seeds))
        self._table = np.zeros((len(seeds), self.spec.obs_size + 3))
        obs = self._table[:, :TERMINATED]
        with blaming_environment("reset"):
            for i, seed in enumerate(seeds):
                seen, _ = self.envs[i].reset(seed=seed)
                obs[i] = self.spec.flatten(seen)
        return obs.copy()

    def step(self, running: list[bool], actions: np.ndarray) -> np.ndarray:
        """A row for each instance: its observation, then the three named columns.

        The next step overwrites it. Small environments step in microseconds, so each call counts.
        """
        space, flatten, table = self._actions, self.spec.flatten, self._table
        obs = table[:, :TERMINATED]
        actions = self.spec.native(actions).astype(space.dtype)
        flat = (-1,) if self.spec.parts else obs.shape[1:]
        if self._rounds_past_bounds:
            actions = actions.clip(space.low, space.high)
        try:
            for i, env in compress(enumerate(self.envs), running):
                seen, reward, terminated, truncated, _ = env.step(actions[i])
                obs[i] = seen if getattr(seen, "shape", None) == flat else flatten(seen)
                if terminated or truncated:
                    table[i, TERMINATED:REWARD] = bool(terminated), bool(truncated)
                if self._own_reward:
                    table[i, REWARD] = np.asarray(reward, float).item()
        except Exception:
            with blaming_environment("step"):
                raise
        return table

    def step_bytes(self, running: list[bool], actions: bytes) -> bytes:
        """Pickling two arrays would take as long as several small steps."""
        rows = np.frombuffer(actions, np.float32).reshape(len(running), -1)
        return self.step(running, rows).tobytes()

    def sample(self) -> np.ndarray:
        """A short episode that is always the same, unless the environment is not."""
        rng, shape = np.random.default_rng(0), (20, 1, self.spec.action_size)
        seen = [self.reset([0])[0]]
        for action in self.spec.to_action(rng.uniform(-1, 1, shape).astype(np.float32)):
            seen.append(self.step([True], action)[0].copy())
            if seen[-1][[TERMINATED, TRUNCATED]].any() or not np.isfinite(seen[-1][:REWARD]).all():
                break
        return np.concatenate(seen)

    def _grow(self, count: int) -> None:
        while len(self.envs) < count:
            with blaming_environment("factory"):
                env = self._factory()
            if not isinstance(env, gymnasium.Env):
                raise UmrlError(f"the factory gave a {type(env).__name__}; return a gymnasium.Env")
            if any(env.unwrapped is other.unwrapped for other in self.envs):
                raise UmrlError("the factory gave one environment twice; make a new one each call")
            self.envs.append(env)


@contextmanager
def blaming_environment(part: str) -> Iterator[None]:
    try:
        yield
    except UmrlError:
        raise
    except Exception as error:
        raise UmrlError(f"the environment's {part} failed ({describe(error)}); fix it") from error


def _close(envs: list[Any]) -> None:
    for env in envs:
        env.close()
