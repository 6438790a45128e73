"""VIME (Houthooft et al., 2016) with no reward: it seeks the steps that most teach its model.

The gain is its only reward, and advantages are standardised, so the gain needs no weight or scale.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.flatten_util import ravel_pytree
from jax.tree_util import Partial

from umrl.compare_settings import VimeSettings
from umrl.envs.rollout import Env, rollout, tally
from umrl.interfaces import Array, Episodes, Metrics
from umrl.rl.networks import (
    Gaussian,
    GaussianPolicy,
    Mlp,
    Normalizer,
    blank_optimizer,
    fit_normalizer,
    make_mlp,
    make_policy,
)
from umrl.rl.policy_gradient import make_samples
from umrl.rl.replay import Replay, Transitions, empty_replay
from umrl.rl.trpo import natural_step
from umrl.settings import MamlSettings
from umrl.spec import EnvSpec

STEP = 0.01  # of Newton's method, whose divergence is the gain
MOST_GAIN = 1000


class Posterior(NamedTuple):
    """Independent Gaussians over a network's weights."""

    mean: Mlp
    rho: Array  # [weights]: the softplus of each is a standard deviation

    def draw(self, noise: Array) -> Mlp:
        mean, unravel = ravel_pytree(self.mean)
        return unravel(mean + jax.nn.softplus(self.rho) * noise)

    def divergence(self, prior: float) -> Array:
        weights = Gaussian(ravel_pytree(self.mean)[0], jnp.log(jax.nn.softplus(self.rho)))
        return weights.kl_to(Gaussian(0, np.log(prior)))


def surprise(posterior: Posterior, steps: Transitions, noise: Array, std: float) -> Array:
    """Minus the log-likelihood of standardised steps, averaged over `noise` [draws, weights]."""
    inputs = jnp.concatenate([steps.obs, steps.choices], -1)
    misses = jax.vmap(lambda noise: posterior.draw(noise)(inputs))(noise) - steps.next_obs
    return (misses**2).sum() / (2 * std**2 * len(noise))


def information_gain(posterior: Posterior, step: Transitions, noise: Array, std: float) -> Array:
    """Of one step: its squared gradient over the divergence's curvature, which is diagonal."""
    slope = jax.grad(surprise)(posterior, step, noise, std)
    squares = (
        ravel_pytree(slope.mean)[0] ** 2 + (slope.rho / jax.nn.sigmoid(posterior.rho)) ** 2 / 2
    )
    return jnp.minimum(STEP**2 * squares @ jax.nn.softplus(posterior.rho) ** 2, MOST_GAIN)


class VimeState(NamedTuple):
    policy: GaussianPolicy
    normalizer: Normalizer  # the policy's, from the first round
    posterior: Posterior
    optimizer: optax.OptState
    replay: Replay


@dataclass(frozen=True)
class Vime:
    """A round is one trust-region step. The first only teaches the model."""

    spec: EnvSpec
    settings: VimeSettings
    policy: MamlSettings

    @property
    def capacity(self) -> int:
        each = self.settings.episodes
        return each * math.ceil(self.settings.replay_steps / (each * self.spec.horizon))

    def init(self, rng: np.random.Generator) -> VimeState:
        spec, settings = self.spec, self.settings
        inputs = spec.obs_size + spec.action_size
        mean = make_mlp(rng, inputs, settings.width, spec.obs_size, layers=1)
        size = sum(x.size for x in jax.tree.leaves(mean))
        posterior = Posterior(mean, np.full(size, np.log(np.expm1(settings.prior)), np.float32))
        return VimeState(
            make_policy(rng, spec, self.policy.width, self.policy.noise),
            Normalizer.identity(spec.obs_size),
            posterior,
            blank_optimizer(optax.adam(settings.learning_rate), posterior),
            empty_replay(spec, self.capacity, 0),
        )

    def advance(
        self, state: VimeState, env: Env, index: int, rng: np.random.Generator
    ) -> tuple[VimeState, Metrics]:
        actor = Partial(_act, state.policy, state.normalizer)
        episodes = rollout(env, actor, (self.settings.episodes,), rng)._replace(extras={})
        gain, seeds = 0, rng.integers(2**31, size=2)
        if index == 0:
            state = state._replace(normalizer=fit_normalizer(episodes))
        else:
            policy, gain = self._explore(state, episodes, seeds[0])
            state = state._replace(policy=policy)
        state, metrics = self._learn(state, episodes, seeds[1])
        return state, tally(episodes) | metrics | {"information_gain": gain}

    def converged(self, history: list[Metrics]) -> bool:
        return False

    @partial(jax.jit, static_argnums=0)
    def _explore(
        self, state: VimeState, episodes: Episodes, seed: Array
    ) -> tuple[GaussianPolicy, Array]:
        """The model has not yet seen these episodes."""
        scale = fit_normalizer(state.replay.episodes)
        noise = self._noise(state.posterior, jax.random.key(seed))

        def gain(step: tuple[Array, Array, Array]) -> Array:
            scaled = Transitions(scale(step[0]), step[1].clip(-1, 1), scale(step[2]), None)
            return information_gain(state.posterior, scaled, noise, self.settings.likelihood)

        steps = episodes.obs, episodes.choices, episodes.next_obs
        flat = tuple(x.reshape(episodes.valid.size, -1) for x in steps)
        gains = jax.lax.map(gain, flat, batch_size=32).reshape(episodes.valid.shape)
        discounts = self.policy.discount, self.policy.trace_decay
        samples = make_samples(state.normalizer, episodes, gains, *discounts)
        policy = natural_step(state.policy, samples, self.settings.max_kl)
        return policy, samples.mean(gains.ravel())

    @partial(jax.jit, static_argnums=0)
    def _learn(
        self, state: VimeState, episodes: Episodes, seed: Array
    ) -> tuple[VimeState, Metrics]:
        settings, replay = (
            self.settings,
            state.replay.add(episodes, jnp.zeros((len(episodes.path), 0))),
        )
        scale, adam = fit_normalizer(replay.episodes), optax.adam(settings.learning_rate)

        def loss(posterior: Posterior, batch: Transitions, key: Array) -> Array:
            misfit = surprise(posterior, batch, self._noise(posterior, key), settings.likelihood)
            return misfit + settings.prior_weight * posterior.divergence(settings.prior)

        def step(learning: Array, rows: Array, steps: Array, key: Array) -> tuple[Array, Metrics]:
            batch = replay.transitions(rows, steps)
            batch = batch._replace(obs=scale(batch.obs), next_obs=scale(batch.next_obs))
            value, gradient = jax.value_and_grad(loss)(learning[0], batch, key)
            change, optimizer = adam.update(gradient, learning[1])
            return (optax.apply_updates(learning[0], change), optimizer), {"dynamics_loss": value}

        learning, key = (state.posterior, state.optimizer), jax.random.key(seed)
        learning, metrics = replay.train(step, learning, settings.updates, settings.batch, key)
        return state._replace(posterior=learning[0], optimizer=learning[1], replay=replay), metrics

    def _noise(self, posterior: Posterior, key: Array) -> Array:
        return jax.random.normal(key, (self.settings.samples, len(posterior.rho)))


def _act(
    policy: GaussianPolicy, normalizer: Normalizer, obs: Array, noise: Array, step: Array | None
) -> Array:
    return policy(normalizer(obs)).sample(noise)
