"""Advantages for one task's episodes [E, T], from a linear baseline fitted to those episodes."""

import jax
import jax.numpy as jnp
import numpy as np

from umrl.interfaces import Array
from umrl.rl.networks import moments

RIDGE = 1e-4


def returns_to_go(rewards: Array, discount: float) -> Array:
    def step(later: Array, reward: Array) -> tuple[Array, Array]:
        return (reward + discount * later,) * 2

    return jax.lax.scan(step, jnp.zeros_like(rewards[:, 0]), rewards.T, reverse=True)[1].T


def linear_baseline(obs: Array, rewards: Array, returns: Array, valid: Array) -> Array:
    """Ridge regression on the observation, its square and a cubic in time (Duan et al., 2016).

    It also has the previous reward times that cubic. Where the reward depends on a slow state,
    such as a position, that explains most of the return.
    """
    time = jnp.arange(valid.shape[1]) / valid.sum(1).max().clip(1)
    cubic = jnp.broadcast_to((2 * time.clip(0, 1)[:, None] - 1) ** np.arange(4), (*valid.shape, 4))
    opening = jnp.broadcast_to(moments(rewards[:, 0], valid[:, 0])[0], (len(rewards), 1))
    previous = jnp.concatenate([opening, rewards[:, :-1]], 1)
    features = jnp.concatenate([obs, obs**2, cubic, previous[..., None] * cubic], -1)
    features = jnp.where(valid[..., None], features, 0).reshape(valid.size, -1)
    gram = features.T @ features
    # Scaling to a unit diagonal makes one ridge enough to keep float32 well conditioned.
    scale = jax.lax.rsqrt(jnp.diag(gram) + 1e-6)
    gram = gram * scale * scale[:, None] + RIDGE * jnp.eye(len(gram))
    weights = scale * jnp.linalg.solve(gram, scale * (returns.ravel() @ features))
    return (features @ weights).reshape(valid.shape)


def advantages(
    obs: Array, rewards: Array, valid: Array, terminated: Array, discount: float, trace_decay: float
) -> Array:
    """GAE (Schulman et al., 2016), standardised over the real steps. `obs` is normalised.

    An episode shorter than the longest goes on with no reward if it terminated, and with the
    mean reward if it was only cut short. So a constant in the reward matters only at endings.
    """
    rewards = jnp.where(valid, rewards, 0)
    mean = moments(rewards, valid)[0]
    over = terminated[:, None] & valid.any(0)
    centred = jnp.where(valid | over, rewards - mean, 0)
    centred /= jnp.abs(centred).max().clip(1e-36)  # so that squares fit in float32
    returns = returns_to_go(centred, discount)
    values = jnp.where(valid, linear_baseline(obs, centred, returns, valid), returns)
    errors = centred + discount * jnp.pad(values[:, 1:], ((0, 0), (0, 1))) - values
    estimates = returns_to_go(jnp.where(valid, errors, 0), discount * trace_decay)
    mean, std = moments(estimates, valid)
    return jnp.where(valid & (std > 0), (estimates - mean) / std, 0)


def value_of_ending(rewards: Array, valid: Array, discount: float, deviations: float = 1) -> Array:
    """An invented reward's zero is arbitrary, so an ending is worth a poor reward for ever."""
    mean, std = moments(rewards, valid)
    return jnp.minimum(mean - deviations * std, 0) / (1 - discount)
