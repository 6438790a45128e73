"""What a reward's formula leaves unexplained, as a small network that holds near the real steps."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from umrl.interfaces import Array
from umrl.rl.networks import Mlp, Normalizer, descend, make_mlp

UPDATES, BATCH, WIDTH = 800, 64, 32


class Residual(NamedTuple):
    network: Mlp
    normalizer: Normalizer
    most: Array  # the largest miss, past which it never goes

    def __call__(self, steps: Array) -> Array:
        return self.most * jnp.tanh(self.network(self.normalizer(steps))[..., 0])


def fit_residual(steps: np.ndarray, misses: np.ndarray, rng: np.random.Generator) -> Residual:
    """`steps` [N, 2 O + 1] are as the formula sees them, and `misses` are its errors."""
    network = make_mlp(rng, steps.shape[1], WIDTH, 1, output_gain=0)
    spread = steps.std(0)
    normalizer = Normalizer(steps.mean(0), np.where(spread > 0, spread, 1))
    most, rows = np.float32(np.abs(misses).max()), rng.integers(len(steps), size=(UPDATES, BATCH))
    shares = (misses / (most or 1)).astype(np.float32)
    return Residual(_fit(network, normalizer, steps[rows], shares[rows]), normalizer, most)


@jax.jit
def _fit(network: Mlp, normalizer: Normalizer, steps: Array, shares: Array) -> Mlp:
    def loss(network: Mlp, steps: Array, shares: Array) -> Array:
        return jnp.abs(Residual(network, normalizer, 1)(steps) - shares).mean()

    return descend(loss, network, (steps, shares), optax.linear_schedule(1e-2, 0, UPDATES))
