"""Two controls that cannot learn the task: they show what the reward adds."""

from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from umrl.interfaces import Array, Episodes, Learner
from umrl.spec import EnvSpec


class ZeroAction(eqx.Module):
    """Applies zero in the actuators' own units, or the nearest action within their range."""

    episodes_per_update: ClassVar[int] = 1
    spec: EnvSpec = eqx.field(static=True)

    def start(self, rng: np.random.Generator) -> Array:
        return self.spec.to_choice(np.zeros(self.spec.action_size, np.float32))

    def act(self, state: Array, obs: Array, noise: Array, step: Array | None) -> Array:
        return jnp.broadcast_to(state, noise.shape)

    def update(self, state: Array, episodes: Episodes, rewards: Array) -> Array:
        return state


class Shuffled(eqx.Module):
    """A learner that gets each batch's rewards, dealt at random among that batch's steps."""

    learner: Learner[Any]

    @property
    def episodes_per_update(self) -> int:
        return self.learner.episodes_per_update

    def start(self, rng: np.random.Generator) -> tuple[Any, Array]:
        return self.learner.start(rng), jax.random.PRNGKey(rng.integers(2**31))

    def act(self, state: tuple[Any, Array], obs: Array, noise: Array, step: Array | None) -> Array:
        return self.learner.act(state[0], obs, noise, step)

    def update(
        self, state: tuple[Any, Array], episodes: Episodes, rewards: Array
    ) -> tuple[Any, Array]:
        key, next_key = jax.random.split(state[1])
        shuffled = shuffle(key, rewards, episodes.valid)
        return self.learner.update(state[0], episodes, shuffled), next_key


@jax.jit
def shuffle(key: Array, rewards: Array, valid: Array) -> Array:
    padding, flat = ~valid.ravel(), rewards.ravel()
    sources = jnp.argsort(jax.random.uniform(key, flat.shape) + 2 * padding)
    return flat.at[jnp.argsort(padding)].set(flat[sources]).reshape(rewards.shape)
