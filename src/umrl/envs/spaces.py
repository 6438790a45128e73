"""From a Gymnasium environment's spaces to a spec, with a name for every observation."""

from collections.abc import Iterator
from numbers import Real
from typing import Any

import numpy as np
from gymnasium import spaces

from umrl.errors import UmrlError
from umrl.settings import MAX_HORIZON
from umrl.spec import MAX_OBSERVATIONS, EnvSpec, Part, check_counts, distinct


def describe_spaces(env: Any, horizon: int | None) -> EnvSpec:
    for name in ("observation_space", "action_space"):
        if not hasattr(env, name):
            raise UmrlError(f"the environment has no {name}; set it to a gymnasium space")
    observations, actions = env.observation_space, env.action_space
    parts = tuple(_parts(observations, ()))
    discrete = isinstance(actions, spaces.Discrete)
    if not (discrete or _is_continuous(actions)):
        raise UmrlError(
            f"the action space is {actions}; give a Box with finite, floating-point bounds, or a "
            "Discrete (gymnasium.wrappers.TransformAction can convert it)"
        )
    size = int(actions.n if discrete else np.prod(actions.shape))
    check_counts(sum(part.size for part in parts), size)
    low, high = (np.zeros(size), np.ones(size)) if discrete else (actions.low, actions.high)
    plain = isinstance(observations, spaces.Box | spaces.MultiBinary)
    names = [f"obs_{i}" for i in range(parts[0].size)] if plain else _names(parts)
    period = getattr(env.unwrapped, "dt", None)
    return EnvSpec(
        distinct(names),
        tuple(low.ravel().tolist()),
        tuple(high.ravel().tolist()),
        _horizon(env, horizon),
        parts=() if plain else parts,
        first_action=int(actions.start) if discrete else None,
        action_shape=actions.shape,
        control_period=float(period) if isinstance(period, Real) else None,
    )


def _is_continuous(space: Any) -> bool:
    floating = isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating)
    return floating and space.is_bounded()


def _parts(space: Any, keys: tuple[int | str, ...]) -> Iterator[Part]:
    where = f"the observation{''.join(f'[{key!r}]' for key in keys)}"
    if isinstance(space, spaces.Dict):
        for key, inner in space.items():
            yield from _parts(inner, (*keys, key))
    elif isinstance(space, spaces.Tuple | spaces.MultiDiscrete):
        for index in range(len(space)):
            yield from _parts(space[index], (*keys, index))
    elif isinstance(space, spaces.Discrete):
        yield Part(keys, int(space.n), int(space.start))
    elif isinstance(space, spaces.Box | spaces.MultiBinary):
        size = int(np.prod(space.shape))
        if len(space.shape) > 1 and (space.dtype == np.uint8 or size > MAX_OBSERVATIONS):
            raise UmrlError(
                f"{where} looks like an image, of shape {space.shape}; umrl learns from state "
                "vectors, so give positions and velocities instead"
            )
        yield Part(keys, size)
    else:
        raise UmrlError(
            f"{where} is a {type(space).__name__} space; give Box or Discrete, alone or in a Dict "
            "or Tuple (gymnasium.wrappers.FilterObservation can drop a part)"
        )


def _names(parts: tuple[Part, ...]) -> list[str]:
    names = []
    for part in parts:
        named = part.keys and isinstance(part.keys[0], str)
        stem = "_".join(map(str, part.keys if named else ("obs", *part.keys)))
        if part.first is not None:
            names += [f"{stem}_is_{part.first + i}" for i in range(part.size)]
        else:
            names += [stem] if part.size == 1 else [f"{stem}_{i}" for i in range(part.size)]
    return names


def _horizon(env: Any, given: int | None) -> int:
    horizon = given or (env.spec and env.spec.max_episode_steps)
    if not horizon:
        raise UmrlError("the environment has no time limit; give one with --sim.horizon")
    if horizon > MAX_HORIZON:
        raise UmrlError(
            f"the time limit {horizon} is over {MAX_HORIZON}; lower it with --sim.horizon"
        )
    return int(horizon)
