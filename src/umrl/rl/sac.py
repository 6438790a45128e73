"""Soft actor-critic (Haarnoja et al., 2018), with twin critics and a tanh-Gaussian actor."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from umrl.interfaces import Array, Metrics
from umrl.rl.networks import Gaussian, Mlp, make_mlp
from umrl.rl.replay import Transitions
from umrl.settings import SacSettings

type Critics = tuple[Mlp, Mlp]


class SacState(NamedTuple):
    actor: Mlp
    critics: Critics
    targets: Critics
    log_temperature: Array
    actor_optimizer: optax.OptState
    critic_optimizer: optax.OptState


def init_sac(
    rng: np.random.Generator, inputs: int, actions: int, settings: SacSettings
) -> SacState:
    network = partial(make_mlp, rng, width=settings.width, layers=settings.layers)
    actor = network(inputs=inputs, outputs=2 * actions, output_gain=0.1)
    first, second = (network(inputs=inputs + actions, outputs=1) for _ in range(2))
    critics = (first, second)
    log_temperature = np.asarray(np.log(settings.temperature), np.float32)
    init = jax.jit(optax.adam(settings.learning_rate).init)
    return SacState(
        actor, critics, critics, log_temperature, init((actor, log_temperature)), init(critics)
    )


def sample_choice(actor: Mlp, obs: Array, noise: Array) -> tuple[Array, Array]:
    """A choice in [-1, 1], as a share of the settings' `reach`, and its log-probability."""
    gaussian = _unsquashed(actor, obs)
    raw = gaussian.sample(noise)
    return jnp.tanh(raw), _squashed_log_prob(gaussian, raw)


def choice_log_prob(actor: Mlp, obs: Array, choices: Array) -> Array:
    raw = jnp.arctanh(jnp.clip(choices, -1 + 1e-6, 1 - 1e-6))
    return _squashed_log_prob(_unsquashed(actor, obs), raw)


def _unsquashed(actor: Mlp, obs: Array) -> Gaussian:
    mean, log_std = jnp.split(actor(obs), 2, -1)
    return Gaussian(mean, jnp.clip(log_std, -5, 2))


def _squashed_log_prob(gaussian: Gaussian, raw: Array) -> Array:
    log_slope = 2 * (np.log(2) - raw - jax.nn.softplus(-2 * raw))  # log(1 - tanh^2), stably
    return gaussian.log_prob(raw) - log_slope.sum(-1)


def values(critics: Critics, obs: Array, choices: Array) -> Array:
    """[2, batch]."""
    inputs = jnp.concatenate([obs, choices], -1)
    return jnp.stack([critic.roughly()(inputs)[..., 0] for critic in critics])


def shaped_rewards(
    rewards: Array, standing: tuple[Array, Array], terminated: Array, discount: float
) -> Array:
    """Shaping by the value of standing still (Ng et al., 1999), which keeps the best policy.

    `standing` is what staying before, and after, each step would earn a step. The critics then
    learn only what moving adds, without waiting for values to propagate.
    """
    here, there = (rate / (1 - discount) for rate in standing)
    return rewards + discount * jnp.where(terminated, 0, there) - here


def critic_loss(critics: Critics, obs: Array, choices: Array, targets: Array) -> Array:
    return ((values(critics, obs, choices) - targets) ** 2).mean()


def actor_loss(
    params: tuple[Mlp, Array], critics: Critics, obs: Array, noise: Array, settings: SacSettings
) -> tuple[Array, Array]:
    """The loss of the actor and of the log temperature, and the entropy."""
    actor, log_temperature = params
    choices, log_prob = sample_choice(actor.roughly(), obs, noise)
    temperature = jax.lax.stop_gradient(jnp.exp(log_temperature))
    loss = (temperature * log_prob - values(critics, obs, choices).min(0)).mean()
    entropy = jax.lax.stop_gradient(-log_prob.mean())
    if settings.learn_temperature:
        loss += log_temperature * (entropy - settings.entropy * noise.shape[-1])
    return loss, entropy


def sac_update(
    state: SacState, batch: Transitions, rewards: Array, key: Array, settings: SacSettings
) -> tuple[SacState, Metrics]:
    return sac_update_through(state, batch, rewards, key, settings)[:2]


def sac_update_through(
    state: SacState, batch: Transitions, rewards: Array, key: Array, settings: SacSettings
) -> tuple[SacState, Metrics, Array]:
    """Also gives the gradient of the critics' loss for `batch.obs`, to train what made those."""
    batch = batch._replace(choices=batch.choices / settings.reach)
    noise = jax.random.normal(key, (2, *batch.choices.shape))
    adam = optax.adam(settings.learning_rate)
    next_choices, next_log_prob = sample_choice(state.actor.roughly(), batch.next_obs, noise[0])
    future = values(state.targets, batch.next_obs, next_choices).min(0)
    future -= jnp.exp(state.log_temperature) * next_log_prob
    targets = rewards + settings.discount * jnp.where(batch.terminated, 0, future)
    error, (gradient, obs_gradient) = jax.value_and_grad(critic_loss, (0, 1))(
        state.critics, batch.obs, batch.choices, targets
    )
    change, critic_optimizer = adam.update(gradient, state.critic_optimizer)
    critics = optax.apply_updates(state.critics, change)

    # Against the critics as they were, so that another core can do this during their update.
    params = (state.actor, state.log_temperature)
    gradient, entropy = jax.grad(actor_loss, has_aux=True)(
        params, state.critics, batch.obs, noise[1], settings
    )
    change, actor_optimizer = adam.update(gradient, state.actor_optimizer)
    actor, log_temperature = optax.apply_updates(params, change)
    slow = optax.incremental_update(critics, state.targets, settings.polyak)
    state = SacState(actor, critics, slow, log_temperature, actor_optimizer, critic_optimizer)
    return state, {"critic_loss": error, "entropy": entropy}, obs_gradient
