"""A learned model of one step, which gradients can pass through where a simulator's cannot."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from umrl.interfaces import Array
from umrl.rl.networks import Mlp, Normalizer, make_mlp
from umrl.spec import EnvSpec

BATCH = 256
ADAM = optax.scale_by_adam()


class Dynamics(NamedTuple):
    network: Mlp
    normalizer: Normalizer
    unit: Array  # [O]: the usual change in a step

    def __call__(self, obs: Array, choices: Array) -> Array:
        """The next observation. A learned skill may move tens of units in a step."""
        return obs + self.unit * self.change(obs, choices)

    def change(self, obs: Array, choices: Array) -> Array:
        return self.network(jnp.concatenate([self.normalizer(obs), 2 * choices.clip(-1, 1)], -1))


def init_dynamics(rng: np.random.Generator, spec: EnvSpec) -> Dynamics:
    inputs = spec.obs_size + spec.action_size
    network = make_mlp(rng, inputs, min(256, 8 * inputs), spec.obs_size)
    return Dynamics(network, Normalizer.identity(spec.obs_size), np.ones(spec.obs_size, "f4"))


@jax.jit
def fit_dynamics(
    dynamics: Dynamics, optimizer: optax.OptState | None, pairs: Array, choices: Array, rate: Array
) -> tuple[Dynamics, optax.OptState, Array]:
    """An update for each batch of `pairs` [updates, BATCH, 2, O]. Also gives the mean error.

    `rate` is one step size, or one for each update.
    """

    def error(network: Mlp, pairs: Array, choices: Array) -> Array:
        obs, next_obs = pairs[:, 0], pairs[:, 1]
        change = (next_obs - obs) / jnp.where(dynamics.unit > 0, dynamics.unit, 1)
        miss = dynamics._replace(network=network).change(obs, choices) - change
        # Nearly absolute: impacts cannot be foreseen, and squared they would drown the rest.
        return jnp.hypot(miss, 0.1).mean()

    def update(
        state: tuple[Mlp, optax.OptState], batch: tuple[Array, Array, Array]
    ) -> tuple[tuple[Mlp, optax.OptState], Array]:
        loss, gradient = jax.value_and_grad(error)(state[0], *batch[:2])
        slope, optimizer = ADAM.update(gradient, state[1])
        return (jax.tree.map(lambda x, dx: x - batch[2] * dx, state[0], slope), optimizer), loss

    first = dynamics.network, optimizer or ADAM.init(dynamics.network)
    (network, optimizer), losses = jax.lax.scan(
        update, first, (pairs, choices, jnp.broadcast_to(rate, len(pairs)))
    )
    return dynamics._replace(network=network), optimizer, losses.mean()
