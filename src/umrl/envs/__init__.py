"""Reward-free batched environments, and the one rollout loop."""

from collections.abc import Callable
from os import PathLike
from typing import TYPE_CHECKING, Any

from umrl.errors import UmrlError
from umrl.settings import SimSettings
from umrl.usercode import names_code

if TYPE_CHECKING:
    from umrl.envs.rollout import Env

BODIES = ("cheetah", "ant")
type EnvSource = str | Callable[..., Any]
MJCF, GYMNASIUM = "MJCF files", "Gymnasium environments"
# The kinds of environment that read each setting. All read the horizon.
READERS = {
    "integrator": "cheetah and ant",
    **dict.fromkeys(["kwargs", "workers"], GYMNASIUM),
    **dict.fromkeys(["keyframe", "control_rate", "reset_noise"], MJCF),
    **dict.fromkeys(["bodies", "sites", "sensors"], MJCF),
}


def kind_of(source: EnvSource) -> str:
    if source == "point":
        return "point"
    if source in BODIES:
        return READERS["integrator"]
    file = isinstance(source, str) and source.lower().endswith((".xml", ".mjcf", ".mjz"))
    return MJCF if file and not names_code(str(source)) else GYMNASIUM


def make_env(
    source: EnvSource, sim: SimSettings, *, own_reward: bool = False, extras: tuple[str, ...] = ()
) -> Env:
    """`own_reward` opens the channel for the environment's reward, as the extra "reward".

    Training never opens it. `extras` names others to measure: ant has "contact".
    """
    kind = kind_of(source)
    if own_reward and kind != GYMNASIUM:
        raise UmrlError("this environment has no reward of its own; give a function or a family")
    if sim.physics == "mjx" and kind in ("point", GYMNASIUM):
        raise UmrlError("sim.physics applies to cheetah, ant and MJCF files only; leave it unset")
    for name in sim.model_dump(exclude_defaults=True):
        if READERS.get(name, kind) != kind:
            raise UmrlError(f"sim.{name} applies to {READERS[name]} only; leave it unset")
    if extras and source != "ant":
        raise UmrlError("these tasks read contact forces, which need the built-in ant; drop --env")
    # Imported here, so that each kind costs start-up time only when it is used.
    if source == "point":
        from umrl.envs.point import Point

        return Point(sim.horizon or 100)
    if source in BODIES:
        from umrl.envs.bodies import make_body

        return make_body(str(source), sim, contact="contact" in extras)
    if kind == MJCF:
        from umrl.envs.mjcf import Robot

        return Robot(str(source), sim)
    from umrl.envs.gym import GymEnv
    from umrl.envs.instances import make_factory

    return GymEnv(make_factory(source, sim), sim, own_reward)


def for_training(env: Any, sim: SimSettings) -> Env:
    """Only training takes enough episodes at once to gain from MJX."""
    if sim.physics != "mjx":
        return env
    from umrl.envs.mjx import MjxEnv

    return MjxEnv(env)


def as_source(env: Any) -> EnvSource:
    """A path becomes text."""
    if isinstance(env, str | PathLike):
        return str(env)
    if not callable(env):
        raise UmrlError(
            f"env is a {type(env).__name__}; give a name, a file, or a function that returns a "
            "gymnasium.Env"
        )
    return env
