"""How PEARL adapts: draw a latent task from the belief, follow it for an episode, believe again."""

from operator import itemgetter
from typing import ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from umrl.interfaces import Array, Episodes
from umrl.meta.context import Context, Encoder, as_context
from umrl.meta.trials import TRIAL
from umrl.rl.networks import Mlp
from umrl.rl.sac import sample_choice
from umrl.settings import PearlSettings
from umrl.spec import EnvSpec

NOISY_EPISODES = 2  # without noise, an episode shows the reward's slope along one line only


class Posterior(NamedTuple):
    context: Context  # [episodes, T]
    episodes: Array  # taken so far
    mean: Array
    draw: Array
    key: Array


def policy_inputs(encoder: Encoder, latent: Array, obs: Array) -> Array:
    latent = jnp.broadcast_to(latent, (*obs.shape[:-1], latent.shape[-1]))
    return jnp.concatenate([encoder.normalizer(obs), latent], -1)


class PearlLearner(eqx.Module):
    """No weight changes when it adapts."""

    episodes_per_update: ClassVar[int] = 1
    encoder: Encoder
    actor: Mlp
    spec: EnvSpec = eqx.field(static=True)
    settings: PearlSettings = eqx.field(static=True)

    def start(self, rng: np.random.Generator) -> Posterior:
        shape, latent = (TRIAL, self.spec.horizon), self.settings.latent
        blank, rewards = Episodes.blank(self.spec, shape[0]), np.zeros(shape, np.float32)
        return Posterior(
            as_context(blank, rewards, rewards),
            np.zeros((), np.int32),
            np.zeros(latent, np.float32),
            rng.standard_normal(latent, np.float32),
            rng.integers(2**32, size=2, dtype=np.uint32),
        )

    def act(self, state: Posterior, obs: Array, noise: Array, step: Array | None) -> Array:
        return self.follow(state.mean if step is None else state.draw, state.episodes, obs, noise)

    def follow(self, latent: Array, episodes: Array, obs: Array, noise: Array) -> Array:
        inputs = policy_inputs(self.encoder, latent, obs)
        noise = noise * (episodes < NOISY_EPISODES)
        return self.settings.reach * sample_choice(self.actor, inputs, noise)[0]

    def study(self, state: Posterior, episodes: Episodes, rewards: Array) -> Posterior:
        for row in range(len(rewards)):
            state = self.update(state, *jax.tree.map(itemgetter([row]), (episodes, rewards)))
        return state

    @jax.jit
    def update(self, state: Posterior, episodes: Episodes, rewards: Array) -> Posterior:
        # Later episodes share the last place. They are all alike, and would drown the first ones.
        place = jnp.minimum(state.episodes, TRIAL - 1)
        new = as_context(episodes, rewards)
        context = jax.tree.map(lambda old, x: old.at[place].set(x[0]), state.context, new)
        belief, (key, draw_key) = self.encoder(context), jax.random.split(state.key)
        draw = belief.sample(jax.random.normal(draw_key, belief.mean.shape))
        return Posterior(context, state.episodes + 1, belief.mean, draw, key)
