"""Trains a policy inside a learned model, by gradients through a few steps and then a critic.

This is short-horizon actor-critic (Xu et al., 2022), with a learned simulator.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax

from umrl.interfaces import Array
from umrl.rl.networks import GaussianPolicy, Mlp

STEPS = 4
TRACE_DECAY = 0.95
STAGES = 10  # of a climb, each of which ends in a test
type Learning = tuple[Mlp, optax.OptState]


class World(NamedTuple):
    inputs: Callable[[Array], Array]  # the policy's, from observations
    # From observations and choices: the next observations, rewards, and chances of going on.
    step: Callable[[Array, Array], tuple[Array, Array, Array]]
    value: Callable[[Mlp, Array], Array]
    discount: float
    lifetime: float  # the mean steps of an imagined episode


def lambda_returns(rewards: Array, discounts: Array, next_values: Array) -> Array:
    """All are [steps, ...]."""

    def step(later: Array, now: tuple[Array, Array, Array]) -> tuple[Array, Array]:
        reward, discount, value = now
        return (reward + discount * (value + TRACE_DECAY * (later - value)),) * 2

    return jax.lax.scan(step, next_values[-1], (rewards, discounts, next_values), reverse=True)[1]


def mean_return(world: World, policy: Mlp, obs: Array, steps: int) -> Array:
    """Of episodes from `obs` [N, O], as they would be played: with no noise, discount or critic."""

    def step(state: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], Array]:
        obs, alive = state
        next_obs, rewards, goes_on = world.step(obs, policy(world.inputs(obs)))
        return (next_obs, alive * goes_on), (alive * rewards).mean()

    return jax.lax.scan(step, (obs, jnp.ones(len(obs))), length=steps)[1].sum()


def climb(
    world: World,
    policy: GaussianPolicy,
    critic: Mlp,
    starts: Array,
    openings: Array,
    rate: Array,
    key: Array,
) -> tuple[GaussianPolicy, Mlp]:
    """An update of both networks for each batch of `starts` [updates, N, O].

    A critic can lead a good policy astray, so what does best from `openings` is kept: a stage
    of the climb, or the policy that it began with.
    The policy keeps its noise: the dynamics were learned under it, and more would upset the body.
    """
    std = jnp.exp(policy.log_std)
    adam = optax.adam(optax.linear_schedule(rate, rate / 10, len(starts)), b1=0.7, b2=0.95)

    def descend(state: Learning, gradient: Mlp) -> Learning:
        # Only the gradient's direction is kept, so that one wild batch cannot swamp the rest.
        size = optax.tree.norm(gradient) + 1e-20
        gradient = jax.tree.map(lambda x: jnp.nan_to_num(x / size), gradient)
        change, optimizer = adam.update(gradient, state[1])
        return optax.apply_updates(state[0], change), optimizer

    def policy_loss(policy: Mlp, critic: Mlp, obs: Array, noise: Array) -> tuple[Array, Array]:
        def step(obs: Array, noise: Array) -> tuple[Array, tuple[Array, ...]]:
            choices = policy(world.inputs(obs))
            next_obs, rewards, goes_on = world.step(obs, choices + noise)
            return next_obs, (next_obs, rewards, goes_on, choices)

        later, rewards, goes_on, choices = jax.lax.scan(step, obs, noise)[1]
        returns = lambda_returns(rewards, world.discount * goes_on, world.value(critic, later))
        path = jnp.concatenate([obs[None], later])
        alive = jnp.concatenate([jnp.ones_like(goes_on[:1]), goes_on]).cumprod(0)
        # Past the actuator's range nothing changes, so nothing else would call a choice back.
        excess = ((jnp.abs(choices) - 1.1).clip(0) ** 2).sum((0, 2))
        return (0.3 * excess - returns[0]).mean(), (path, returns, alive)

    def fit(state: Learning, batch: tuple[Array, Array, Array]) -> tuple[Learning, None]:
        obs, returns, alive = batch
        gradient = jax.grad(lambda x: (alive * (world.value(x, obs) - returns) ** 2).sum())
        return descend(state, gradient(state[0])), None

    def update(state: Array, batch: tuple[Array, Array]) -> tuple[Array, None]:
        (acting, judging, obs, alive), (fresh, key) = state, batch
        noise_key, restart_key = jax.random.split(key)
        survival = alive * (1 - STEPS / world.lifetime)
        restart = jax.random.uniform(restart_key, alive.shape) >= survival
        noise = std * jax.random.normal(noise_key, (STEPS, len(obs), len(std)))
        gradient, (path, returns, alive) = jax.grad(policy_loss, has_aux=True)(
            acting[0], judging[0], jnp.where(restart[:, None], fresh, obs), noise
        )
        judging = jax.lax.scan(fit, judging, (path[:-1], returns, alive[:-1]))[0]
        return (descend(acting, gradient), judging, path[-1], alive[-1]), None

    def stage(state: Array, batches: tuple[Array, Array]) -> tuple[Array, Array]:
        state = jax.lax.scan(update, state, batches)[0]
        return state, (state[0][0], state[1][0])

    networks = ((network, adam.init(network)) for network in (policy.mean, critic))
    first = (*networks, starts[0], jnp.ones(starts.shape[1]))
    starts = starts.reshape(STAGES, -1, *starts.shape[1:])
    keys = jax.random.split(key, starts.shape[:2])
    stages = jax.lax.scan(stage, first, (starts, keys))[1]
    stages = jax.tree.map(lambda x, y: jnp.concatenate([x[None], y]), (policy.mean, critic), stages)
    test_steps = round(2 * world.lifetime)
    returns = jax.lax.map(lambda x: mean_return(world, x, openings, test_steps), stages[0])
    mean, critic = jax.tree.map(lambda x: x[jnp.nan_to_num(returns, nan=-jnp.inf).argmax()], stages)
    return GaussianPolicy(mean, policy.log_std), critic
