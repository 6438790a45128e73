"""Any Gymnasium environment with Box spaces, unchanged, as a reward-free batch."""

import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import gymnasium
import numpy as np

from umrl.envs.rollout import Step
from umrl.errors import UmrlError, describe
from umrl.interfaces import EnvSpec
from umrl.settings import MAX_HORIZON
from umrl.usercode import load_function, names_code

MAX_OBSERVATIONS = 1000


class GymEnv:
    max_parallel = 128  # each instance may hold megabytes

    def __init__(
        self, source: str | Callable[[], Any], horizon: int | None, own_reward: bool
    ) -> None:
        self._factory = _factory(source, horizon)
        self._own_reward = own_reward
        self._envs: list[Any] = []
        weakref.finalize(self, _close, self._envs)
        self._grow(1)
        self.spec = _spec(self._envs[0], horizon)
        self._action_space = self._envs[0].action_space

    def reset(self, count: int, rng: np.random.Generator) -> np.ndarray:
        self._grow(count)
        seeds = rng.integers(2**31, size=count).tolist()
        with _blaming_environment("reset"):
            first = [env.reset(seed=s)[0] for env, s in zip(self._envs, seeds, strict=False)]
            obs = np.array(first, np.float32).reshape(count, self.spec.obs_size)
        if not np.isfinite(obs).all():
            raise UmrlError("the environment's reset gave a non-finite observation; fix it")
        return obs

    def step(self, actions: np.ndarray, running: np.ndarray) -> Step:
        count, space = len(actions), self._action_space
        obs = np.zeros((count, self.spec.obs_size), np.float32)
        terminated, truncated = np.zeros((2, count), bool)
        rewards = np.zeros(count)
        actions = actions.astype(space.dtype).reshape(count, *space.shape)
        actions = actions.clip(space.low, space.high)  # float32 may round past a float64 bound
        with _blaming_environment("step"):
            for i in np.flatnonzero(running):
                seen, reward, terminated[i], truncated[i], _ = self._envs[i].step(actions[i])
                obs[i] = np.ravel(seen)
                if self._own_reward:
                    rewards[i] = np.asarray(reward).item()
        extras = {"reward": rewards} if self._own_reward else {}
        return Step(obs, terminated, truncated, np.asarray(~np.isfinite(obs).all(1)), extras)

    def _grow(self, count: int) -> None:
        while len(self._envs) < count:
            with _blaming_environment("factory"):
                env = self._factory()
            if not isinstance(env, gymnasium.Env):
                raise UmrlError(f"the factory gave a {type(env).__name__}; return a gymnasium.Env")
            if any(env.unwrapped is other.unwrapped for other in self._envs):
                raise UmrlError("the factory gave one environment twice; make a new one each call")
            self._envs.append(env)


def _factory(source: str | Callable[[], Any], horizon: int | None) -> Callable[[], Any]:
    if callable(source):
        return source
    if names_code(source):
        return load_function(source)
    if ":" not in source:  # "module:id" is registered only once its module is imported
        try:
            gymnasium.spec(source)
        except gymnasium.error.Error as error:
            raise UmrlError(
                f"unknown environment {source!r} ({error}); give point, cheetah, ant, a "
                "Gymnasium id or FILE.py:FACTORY"
            ) from error
    return partial(gymnasium.make, source, max_episode_steps=horizon)


def _spec(env: Any, horizon: int | None) -> EnvSpec:
    observations, actions = env.observation_space, env.action_space
    for kind, space in (("observation", observations), ("action", actions)):
        if not isinstance(space, gymnasium.spaces.Box):
            raise UmrlError(
                f"the {kind} space is {type(space).__name__}, and umrl needs a Box; wrap the "
                "environment (FlattenObservation, TransformAction) in a FILE.py:FACTORY"
            )
    if not actions.is_bounded() or not np.issubdtype(actions.dtype, np.floating):
        raise UmrlError(f"the action space is {actions}; give it finite, floating-point bounds")
    size = int(np.prod(observations.shape))
    if size > MAX_OBSERVATIONS:
        raise UmrlError(
            f"the observation has {size} values, over the limit of {MAX_OBSERVATIONS}; give a "
            "state vector, not an image"
        )
    horizon = horizon or (env.spec and env.spec.max_episode_steps)
    if not horizon:
        raise UmrlError("the environment has no time limit; give one with --sim.horizon")
    if horizon > MAX_HORIZON:
        raise UmrlError(
            f"the time limit {horizon} is over {MAX_HORIZON}; lower it with --sim.horizon"
        )
    low, high = (tuple(bound.ravel().tolist()) for bound in (actions.low, actions.high))
    return EnvSpec(tuple(f"obs_{i}" for i in range(size)), low, high, horizon)


@contextmanager
def _blaming_environment(part: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise UmrlError(f"the environment's {part} failed ({describe(error)}); fix it") from error


def _close(envs: list[Any]) -> None:
    for env in envs:
        env.close()
