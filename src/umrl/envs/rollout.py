"""The one rollout loop: a scan for environments written in JAX, a Python loop for the rest."""

import math
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Protocol, runtime_checkable

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial

from umrl.interfaces import Actor, Array, Episodes, Metrics
from umrl.spec import EnvSpec


class Step(NamedTuple):
    """One step of N simulations. Rows of simulations that were not running hold anything."""

    obs: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    unstable: np.ndarray
    extras: dict[str, np.ndarray]


class HostEnv(Protocol):
    @property
    def spec(self) -> EnvSpec: ...

    @property
    def max_parallel(self) -> int:
        """The most simulations to hold at once; a larger rollout runs in waves."""

    def reset(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Start `count` simulations from `rng` alone, with no trace of earlier episodes."""

    def step(self, actions: np.ndarray, running: np.ndarray) -> Step: ...


@runtime_checkable
class CompiledEnv(Protocol):
    """Hashable. Its episodes end early only by blowing up."""

    @property
    def spec(self) -> EnvSpec: ...

    def draw_starts(self, count: int, rng: np.random.Generator) -> Any:
        """On the host, whatever `start` needs."""

    def start(self, drawn: Any) -> tuple[Any, Array]:
        """The state of N simulations, and their observations."""

    def move(self, state: Any, actions: Array) -> tuple[Any, Array, Array]:
        """The same a step later, and which of them blew up."""


type Env = HostEnv | CompiledEnv


def rollout(
    env: Env,
    actor: Actor,
    shape: tuple[int, ...],
    rng: np.random.Generator,
    explore: bool = True,
    horizon: int | None = None,
) -> Episodes:
    """One episode for each index of `shape`. The actor sees observations [*shape, O]."""
    spec = replace(env.spec, horizon=horizon or env.spec.horizon)
    size = (spec.horizon, *shape, spec.action_size)
    noise = rng.standard_normal(size, np.float32) if explore else np.zeros(size, np.float32)
    steps = np.arange(spec.horizon, dtype=np.int32) if explore else None
    count = math.prod(shape)
    if isinstance(env, CompiledEnv):
        return _scan(env, actor, env.draw_starts(count, rng), noise, steps)
    flat, actor = Episodes.blank(spec, count), on_host(actor)
    for first in range(0, count, env.max_parallel):
        wave = slice(first, min(count, first + env.max_parallel))
        _loop(env, actor, noise, steps, rng, flat, wave)
    return _shaped(flat, shape)


def random_episodes(
    env: Env, count: int, rng: np.random.Generator, horizon: int | None = None
) -> Episodes:
    return rollout(env, Partial(_uniform), (count,), rng, horizon=horizon)


def tally(*batches: Episodes) -> Metrics:
    """What these episodes cost."""
    return {
        "env_steps": sum(int(np.asarray(batch.valid).sum()) for batch in batches),
        "episodes": sum(batch.unstable.size for batch in batches),
        "unstable": sum(int(np.asarray(batch.unstable).sum()) for batch in batches),
    }


def _uniform(obs: Array, noise: Array, step: Array) -> Array:
    return jax.lax.erf(noise / 2**0.5)


@partial(jax.jit, static_argnums=0)
def _scan(env: CompiledEnv, actor: Actor, starts: Any, noise: Array, steps: Array) -> Episodes:
    def step(carry: tuple[Any, Array, Array], now: tuple[Array, Array]) -> tuple[Any, Any]:
        state, obs, running = carry
        choices = _flat_choices(actor, obs, *now)
        state, next_obs, unstable = env.move(state, env.spec.to_action(choices))
        running &= ~unstable
        obs = jnp.where(running[:, None], next_obs, obs)
        return (state, obs, running), (obs, choices, running)

    state, first = env.start(starts)
    everyone = jnp.ones(len(first), bool)
    _, (later, choices, valid) = jax.lax.scan(step, (state, first, everyone), (noise, steps))
    path = jnp.concatenate([first[None], later])
    path, choices, valid = (x.swapaxes(0, 1) for x in (path, choices, valid))
    flat = Episodes(path, choices, env.spec.to_action(choices), valid, ~everyone, ~valid[:, -1], {})
    return _shaped(flat, noise.shape[1:-1])


def _shaped(flat: Episodes, shape: tuple[int, ...]) -> Episodes:
    return jax.tree.map(lambda x: x.reshape(*shape, *x.shape[1:]), flat)


def _flat_choices(actor: Actor, obs: Array, noise: Array, step: Array) -> Array:
    return actor(obs.reshape(*noise.shape[:-1], -1), noise, step).reshape(len(obs), -1)


def on_host(actor: Actor) -> Actor:
    """The compiled actor, from NumPy to NumPy. Observations [N, O] fill the noise's shape."""
    # Flattened once: walking the actor's modules at every step costs as much as running it.
    leaves, structure = jax.tree.flatten(actor)
    leaves = jax.device_put(leaves)
    return lambda obs, noise, step: np.asarray(_choose(structure, leaves, obs, noise, step))


@partial(jax.jit, static_argnums=0)
def _choose(structure: Any, leaves: list[Array], obs: Array, noise: Array, step: Array) -> Array:
    return _flat_choices(jax.tree.unflatten(structure, leaves), obs, noise, step)


def _loop(
    env: HostEnv,
    actor: Actor,
    noise: np.ndarray,
    steps: np.ndarray | None,
    rng: np.random.Generator,
    out: Episodes,
    wave: slice,
) -> None:
    """Simulate the episodes `wave` of `out`, in place."""
    everyone = np.zeros((len(out.path), env.spec.obs_size), np.float32)
    obs = everyone[wave]
    path, chosen, applied = (x[wave].swapaxes(0, 1) for x in (out.path, out.choices, out.actions))
    path[0] = obs[:] = env.reset(len(obs), rng)
    running, lengths, whole = np.ones(len(obs), bool), np.full(len(obs), len(noise)), True
    for t in range(len(noise)):
        chosen[t] = choices = actor(everyone, noise[t], None if steps is None else steps[t])[wave]
        applied[t] = actions = env.spec.to_action(choices)
        step = env.step(actions, running)
        for name, value in step.extras.items():
            if name not in out.extras:
                out.extras[name] = np.zeros((*out.valid.shape, *value.shape[1:]), value.dtype)
            out.extras[name][wave, t] = value
        stopping = step.unstable | step.terminated | step.truncated
        if whole := whole and not np.count_nonzero(stopping):
            path[t + 1] = obs[:] = step.obs
            continue
        real = running & ~step.unstable
        np.copyto(obs, step.obs, where=real[:, None])
        path[t + 1] = obs
        np.copyto(lengths, t + real, where=running & stopping)
        out.unstable[wave] |= running & step.unstable
        out.terminated[wave] |= real & step.terminated
        running &= ~stopping
        if not running.any():
            path[t + 2 :] = obs
            break
    out.valid[wave] = np.arange(len(noise)) < lengths[:, None]
