"""The tasks r(s) = log D(z|s) of Gupta et al. (2018). A task z is a one-hot vector."""

from typing import ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from umrl.interfaces import Array, Episodes
from umrl.rl.networks import Mlp, Normalizer, make_mlp
from umrl.settings import DiscriminatorSettings


class Discriminator(eqx.Module):
    invented: ClassVar[bool] = True
    network: Mlp
    normalizer: Normalizer
    features: tuple[int, ...] = eqx.field(static=True)

    def log_probs(self, obs: Array) -> Array:
        return jax.nn.log_softmax(self.network(self.normalizer(obs)[..., np.array(self.features)]))

    def sample(self, rng: np.random.Generator, count: int) -> Array:
        return sample_one_hot(rng, count, len(self.network.biases[-1]))

    def label(self, task: Array, episodes: Episodes) -> tuple[Array, Array]:
        return self.log_probs(episodes.next_obs) @ task, jnp.zeros_like(episodes.valid)


def make_network(
    rng: np.random.Generator, features: tuple[int, ...], settings: DiscriminatorSettings
) -> Mlp:
    return make_mlp(rng, len(features), settings.width, settings.skills)


def sample_one_hot(rng: np.random.Generator, count: int, kinds: int) -> Array:
    """Uniform, but every kind is drawn before any repeats, which lowers the variance."""
    return np.eye(kinds, dtype=np.float32)[np.resize(rng.permutation(kinds), count)]
