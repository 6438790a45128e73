"""METRA (Park et al., 2024): directions in a learned space where one step moves at most one unit.

To go far in that space a skill must reach states that take many steps to reach.
"""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax

from umrl.discovery.skills import Assessment, Scales
from umrl.interfaces import Array, Episodes
from umrl.rl.networks import Mlp, Normalizer, make_mlp
from umrl.rl.replay import Transitions
from umrl.settings import MetraSettings

SLACK = 1e-3
FIRST_MULTIPLIER = 30.0


class Directions(eqx.Module):
    """A task is a unit vector z, and pays (phi(s') - phi(s)) . z."""

    invented: ClassVar[bool] = True
    network: Mlp
    normalizer: Normalizer
    features: tuple[int, ...] = eqx.field(static=True)

    def sample(self, rng: np.random.Generator, count: int) -> Array:
        return _unit_vectors(rng, count, len(self.network.biases[-1]))

    def change(self, obs: Array, next_obs: Array) -> Array:
        before, after = self.network(
            self.normalizer(jnp.stack([obs, next_obs]))[..., np.array(self.features)]
        )
        return after - before

    def label(self, task: Array, episodes: Episodes) -> tuple[Array, Array]:
        rewards = self.change(episodes.obs, episodes.next_obs) @ task
        return rewards, jnp.zeros(rewards.shape, bool)


class MetraModel(NamedTuple):
    network: Mlp
    log_multiplier: Array


@dataclass(frozen=True)
class Metra:
    features: tuple[int, ...]
    settings: MetraSettings

    @property
    def skill_size(self) -> int:
        return self.settings.dimensions

    @property
    def optimizer(self) -> optax.GradientTransformation:
        return optax.adam(self.settings.learning_rate)

    def init_model(self, rng: np.random.Generator, obs_size: int) -> MetraModel:
        network = make_mlp(rng, len(self.features), self.settings.width, self.skill_size)
        return MetraModel(network, np.asarray(np.log(FIRST_MULTIPLIER), np.float32))

    def sample_skills(self, rng: np.random.Generator, count: int) -> Array:
        return _unit_vectors(rng, count, self.skill_size)

    def rescale(self, model: MetraModel, stored: Episodes, random: bool) -> MetraModel:
        return model

    def assess(
        self, model: MetraModel, scales: Scales, batch: Transitions, skills: Array, key: Array
    ) -> tuple[Array, Assessment]:
        """The Lagrangian: the network ascends it and the multiplier descends it."""
        change = self.tasks(model, scales).change(batch.obs, batch.next_obs)
        rewards = (change * skills).sum(-1)
        room = jnp.minimum(SLACK, 1 - (change**2).mean(-1)).mean()
        multiplier = jax.lax.stop_gradient(jnp.exp(model.log_multiplier))
        loss = -rewards.mean() - multiplier * room
        loss += model.log_multiplier * jax.lax.stop_gradient(room)
        nothing = jnp.zeros_like(rewards)
        return loss, Assessment(rewards, (nothing, nothing), {"multiplier": multiplier})

    def tasks(self, model: MetraModel, scales: Scales) -> Directions:
        return Directions(model.network, scales.normalizer, self.features)


def _unit_vectors(rng: np.random.Generator, count: int, size: int) -> Array:
    vectors = rng.standard_normal((count, size), np.float32)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
