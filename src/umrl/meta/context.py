"""PEARL's encoder: each step is a Gaussian factor, and their product is the belief in a task.

A user's reward has its own scale and zero, so the encoder sees neither. What one reward says is
then little, and what it gained over the step before says more: which way is up.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from umrl.interfaces import Array, Episodes
from umrl.rl.networks import Gaussian, Mlp, Normalizer, make_mlp, moments
from umrl.settings import PearlSettings
from umrl.spec import EnvSpec

LEAST_VARIANCE = 1e-7
LEAST_MOVE = 0.02  # of a usual step; over less, a slope is mostly rounding


class Context(NamedTuple):
    """Steps of one task, along any axes."""

    obs: Array
    choices: Array
    next_obs: Array
    rewards: Array
    gains: Array  # over the reward before; 0 in an episode's first step
    valid: Array


def as_context(episodes: Episodes, rewards: Array, before: Array = None) -> Context:
    """`before` is the reward before each step, if that step is not in `episodes`."""
    if before is None:
        before = jnp.concatenate([rewards[..., :1], rewards[..., :-1]], -1)
    choices = episodes.choices.clip(-1, 1)
    return Context(
        episodes.obs, choices, episodes.next_obs, rewards, rewards - before, episodes.valid
    )


def product(means: Array, variances: Array, valid: Array) -> Gaussian:
    """Of the factors [N, Z] that are valid. With none, the prior, which is not itself a factor."""
    precisions = valid[:, None] / variances.clip(LEAST_VARIANCE)
    total = jnp.where(valid.any(), precisions.sum(0), 1)
    return Gaussian((precisions * means).sum(0) / total, -0.5 * jnp.log(total))


def _unit_size(values: Array, valid: Array) -> Array:
    """Scaled to a root mean square of 1 where valid, and 0 elsewhere."""
    values = jnp.where(valid, values, 0)
    size = jnp.sqrt((values**2).sum() / valid.sum().clip(1))
    return values / jnp.where(size > 0, size, 1)


class Encoder(NamedTuple):
    network: Mlp
    normalizer: Normalizer
    unit: Array  # [O]: the usual change in a step

    def __call__(self, context: Context) -> Gaussian:
        axes = context.valid.ndim
        context = jax.tree.map(lambda x: x.reshape(-1, *x.shape[axes:]), context)
        means, spreads = jnp.split(self.network(self.inputs(context)), 2, -1)
        return product(means, jax.nn.softplus(spreads), context.valid)

    def each(self, contexts: Context) -> Gaussian:
        """A belief for each task, along the first axis."""
        return jax.vmap(self.__call__)(contexts)

    def inputs(self, context: Context) -> Array:
        valid, change = context.valid, ((context.next_obs - context.obs) / self.unit).clip(-10, 10)
        length = jnp.sqrt((change**2).mean(-1)) + LEAST_MOVE
        heading, slope = change / length[:, None], _unit_size(context.gains / length, valid)
        level = _unit_size(context.rewards - moments(context.rewards, valid)[0], valid)
        rewards = [level, _unit_size(context.gains, valid), slope]
        step = [self.normalizer(context.next_obs), change, heading, slope[:, None] * heading]
        return jnp.concatenate([*step, context.choices, jnp.stack(rewards, -1)], -1)


def init_encoder(rng: np.random.Generator, spec: EnvSpec, settings: PearlSettings) -> Encoder:
    inputs, outputs = 4 * spec.obs_size + spec.action_size + 3, 2 * settings.latent
    network = make_mlp(rng, inputs, settings.encoder_width, outputs, layers=settings.layers)
    return Encoder(network, Normalizer.identity(spec.obs_size), np.ones(spec.obs_size, "f4"))
