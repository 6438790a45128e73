"""Reward-free batched environments, and the one rollout loop."""

from collections.abc import Callable
from typing import Any

from umrl.envs.point import Point
from umrl.envs.rollout import Env
from umrl.errors import UmrlError
from umrl.settings import SimSettings

BODIES = ("cheetah", "ant")
BUILT_IN = ("point", *BODIES)
EnvSource = str | Callable[[], Any]


def make_env(
    source: EnvSource, sim: SimSettings, *, own_reward: bool = False, extras: tuple[str, ...] = ()
) -> Env:
    """`own_reward` opens the channel for the environment's reward, as the extra "reward".

    Training never opens it. `extras` names others to measure: ant has "contact".
    """
    if own_reward and source in BUILT_IN:
        raise UmrlError(f"{source} has no reward of its own; give a function or a task family")
    if sim.integrator and source not in BODIES:
        raise UmrlError("sim.integrator applies to cheetah and ant only; leave it unset")
    if extras and source != "ant":
        raise UmrlError("these tasks read contact forces, which need the built-in ant; drop --env")
    if source == "point":
        return Point(sim.horizon or 100)
    # Imported here, so that each kind of environment costs start-up time only when it is used.
    if source in BODIES:
        from umrl.envs.bodies import make_body

        return make_body(str(source), sim, contact="contact" in extras)
    from umrl.envs.gym import GymEnv

    return GymEnv(source, sim.horizon, own_reward)


def env_name(source: EnvSource) -> str:
    if isinstance(source, str):
        return source
    if not callable(source):
        raise UmrlError(
            f"env is a {type(source).__name__}; give a name, or a function that returns a "
            "gymnasium.Env"
        )
    function = getattr(source, "func", source)  # a partial
    return f"python:{getattr(function, '__qualname__', type(function).__name__)}"
