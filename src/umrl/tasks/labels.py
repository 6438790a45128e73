"""Turns a family's labels into rewards, and episodes cut at each task's own ending."""

import jax
import jax.numpy as jnp

from umrl.interfaces import Array, Episodes, TaskFamily


@jax.jit
def cut(episodes: Episodes, rewards: Array, ended: Array) -> tuple[Episodes, Array]:
    """Mask the steps after the first ending, which becomes a termination."""
    ended = ended & episodes.valid
    valid = episodes.valid & (ended.cumsum(-1) - ended == 0)
    steps = jnp.minimum(jnp.arange(episodes.path.shape[-2]), valid.sum(-1, keepdims=True))
    episodes = episodes._replace(
        path=jnp.take_along_axis(episodes.path, steps[..., None], -2),
        valid=valid,
        terminated=episodes.terminated | ended.any(-1),
        unstable=episodes.unstable & ~ended.any(-1),
    )
    return episodes, jnp.where(valid, rewards, 0)


@jax.jit
def label_each(family: TaskFamily, tasks: Array, episodes: Episodes) -> tuple[Episodes, Array]:
    """Task k labels its own episodes [k, E]."""
    return cut(episodes, *jax.vmap(family.label)(tasks, episodes))


@jax.jit
def label_pool(family: TaskFamily, tasks: Array, pool: Episodes) -> tuple[Episodes, Array]:
    """Every task labels the same episodes [E], giving [K, E]."""
    return jax.vmap(lambda task: cut(pool, *family.label(task, pool)))(tasks)
