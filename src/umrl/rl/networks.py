"""Small networks that work on any leading axes. NumPy initialises them, which compiles nothing."""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax

from umrl.interfaces import Array, Episodes
from umrl.rl.products import rough_product
from umrl.spec import EnvSpec


class Mlp(eqx.Module):
    weights: list[Array]
    biases: list[Array]
    smooth: bool = eqx.field(static=True)  # tanh; otherwise ReLU
    rough: bool = eqx.field(static=True, default=False)

    def __call__(self, x: Array) -> Array:
        leading = x.shape[:-1]
        x = x.reshape(-1, x.shape[-1])
        hidden = zip(self.weights[:-1], self.biases[:-1], strict=True)
        for layer, (weight, bias) in enumerate(hidden):
            x = rough_product(x, weight) if self.rough and layer else x @ weight
            x = (jnp.tanh if self.smooth else jax.nn.relu)(x + bias)
        return (x @ self.weights[-1] + self.biases[-1]).reshape(*leading, -1)

    def roughly(self) -> Mlp:
        """For training: it may round between hidden layers, but never its inputs or outputs."""
        return replace(self, rough=True)


def make_mlp(
    rng: np.random.Generator,
    inputs: int,
    width: int,
    outputs: int,
    *,
    smooth: bool = False,
    output_gain: float = 1.0,
    layers: int = 2,
) -> Mlp:
    shapes = list(pairwise((inputs, *[width] * layers, outputs)))
    gains = (*[1.0] * layers, output_gain)
    weights = [
        rng.normal(0, gain / shape[0] ** 0.5, shape).astype(np.float32)
        for gain, shape in zip(gains, shapes, strict=True)
    ]
    return Mlp(weights, [np.zeros(size, np.float32) for _, size in shapes], smooth)


def blank_optimizer(optimizer: optax.GradientTransformation, weights: Any) -> optax.OptState:
    """The first state of an optimiser that starts from zeros, as Adam does."""
    shapes = jax.eval_shape(optimizer.init, weights)
    return jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), shapes)


def descend(loss: Callable[..., Array], network: Mlp, batches: Any, rate: Any) -> Mlp:
    """From a fresh Adam, one update of `loss(network, *batch)` for each of `batches`."""
    adam = optax.adam(rate)

    def update(state: tuple[Mlp, optax.OptState], batch: Array) -> tuple[Array, None]:
        change, optimizer = adam.update(jax.grad(loss)(state[0], *batch), state[1])
        return (optax.apply_updates(state[0], change), optimizer), None

    return jax.lax.scan(update, (network, adam.init(network)), batches)[0][0]


class Normalizer(eqx.Module):
    mean: Array
    std: Array

    def __call__(self, obs: Array) -> Array:
        # A feature far outside its usual range, such as distance run, must not drown the others.
        return jnp.clip((obs - self.mean) / self.std, -10, 10)

    @staticmethod
    def identity(size: int) -> Normalizer:
        return Normalizer(np.zeros(size, np.float32), np.ones(size, np.float32))


def moments(values: Array, valid: Array) -> tuple[Array, Array]:
    """Mean and standard deviation over the axes of `valid`, where it is true."""
    axes = tuple(range(valid.ndim))
    mask = jnp.expand_dims(valid, range(valid.ndim, values.ndim))
    count = valid.sum().clip(1)
    mean = jnp.where(mask, values, 0).sum(axes) / count
    # A second pass removes the rounding of the first, so that a constant has no spread.
    mean += jnp.where(mask, values - mean, 0).sum(axes) / count
    return mean, jnp.sqrt(jnp.where(mask, (values - mean) ** 2, 0).sum(axes) / count)


@jax.jit
def fit_normalizer(episodes: Episodes) -> Normalizer:
    return _standardise(episodes.next_obs, episodes.valid)


@jax.jit
def fit_change_normalizer(episodes: Episodes) -> Normalizer:
    return _standardise(episodes.next_obs - episodes.obs, episodes.valid)


def _standardise(values: Array, valid: Array) -> Normalizer:
    mean, std = moments(values, valid)
    return Normalizer(mean, jnp.where(std > 1e-6 * (jnp.abs(mean) + 1e-2), std, 1))


class Gaussian(NamedTuple):
    mean: Array
    log_std: Array

    def sample(self, noise: Array) -> Array:
        return self.mean + jnp.exp(self.log_std) * noise

    def log_prob(self, x: Array) -> Array:
        z = (x - self.mean) * jnp.exp(-self.log_std)
        return (-0.5 * z**2 - self.log_std - 0.5 * np.log(2 * np.pi)).sum(-1)

    def kl_to(self, other: Gaussian) -> Array:
        widening = other.log_std - self.log_std
        shift = (self.mean - other.mean) * jnp.exp(-other.log_std)
        return (widening + 0.5 * (jnp.exp(-2 * widening) + shift**2 - 1)).sum(-1)


class GaussianPolicy(eqx.Module):
    """An unsquashed Gaussian whose spread does not depend on the (normalised) observation."""

    mean: Mlp
    log_std: Array

    def __call__(self, obs: Array) -> Gaussian:
        return Gaussian(self.mean(obs), self.log_std)


def make_policy(
    rng: np.random.Generator, spec: EnvSpec, width: int, noise: float
) -> GaussianPolicy:
    mean = make_mlp(rng, spec.obs_size, width, spec.action_size, smooth=True, output_gain=0.01)
    return GaussianPolicy(mean, np.full(spec.action_size, np.log(noise), np.float32))
