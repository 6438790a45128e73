"""The trust-region step of Schulman et al. (2015), for any map from parameters to Gaussians."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree

from umrl.interfaces import Array, Metrics
from umrl.rl.networks import Gaussian, GaussianPolicy
from umrl.rl.policy_gradient import Samples, objective

CG_ITERATIONS = 10
BACKTRACKS = 15
SHRINK = 0.8
DAMPING = 1e-2


def surrogate(new: Gaussian, old: Gaussian, samples: Samples) -> tuple[Array, Array]:
    """The importance-weighted advantage and the mean KL(old || new), for one task."""
    ratio = jnp.exp(new.log_prob(samples.choices) - old.log_prob(samples.choices))
    gain = jnp.where(samples.valid, ratio, 0) * samples.advantages
    return samples.mean(gain), samples.mean(old.kl_to(new))


def fisher_product[Params](
    distribution: Callable[[Params], Gaussian], params: Params, valid: Array
) -> Callable[[Params], Params]:
    """Multiplies by the Hessian of the mean KL, in its exact Gauss-Newton form J'FJ.

    This form needs no more derivatives than the gradient does. `valid` is [..., N]: each of its
    leading entries (a task) weighs the same, whatever its number of steps.
    """
    centre, push = jax.linearize(distribution, params)
    pull = jax.linear_transpose(push, params)
    weights = valid / valid.sum(-1, keepdims=True).clip(1) / (valid.size // valid.shape[-1])
    precision = weights[..., None] * jnp.exp(-2 * centre.log_std)[..., None, :]

    def product(direction: Params) -> Params:
        change = push(direction)
        spread = 2 * weights.sum(-1, keepdims=True) * change.log_std
        return pull(Gaussian(precision * change.mean, spread))[0]

    return product


def conjugate_gradient(product: Callable[[Array], Array], target: Array) -> tuple[Array, Array]:
    """An approximate x with Hx = target, and x'Hx, which the iterations give for free."""

    def iterate(_: Array, carry: tuple[Array, ...]) -> tuple[Array, ...]:
        solution, residual, direction, error = carry
        bent = product(direction)
        step = error / (direction @ bent + 1e-30)
        residual = residual - step * bent
        new_error = residual @ residual
        next_direction = residual + new_error / (error + 1e-30) * direction
        return solution + step * direction, residual, next_direction, new_error

    start = (jnp.zeros_like(target), target, target, target @ target)
    solution, residual, _, _ = jax.lax.fori_loop(0, CG_ITERATIONS, iterate, start)
    return solution, solution @ (target - residual)


def trust_region_step[Params](
    params: Params,
    gradient: Params,
    curvature: Callable[[Params], Params],
    score: Callable[[Params], tuple[Array, Array]],
    max_kl: Array,
    damping: float,
) -> tuple[Params, Metrics]:
    """Step along the natural gradient, as far as `score`'s (gain, KL) allows.

    Advantages are centred, so the gain is zero at `params`.
    """
    origin, unravel = ravel_pytree(params)

    def product(vector: Array) -> Array:
        return ravel_pytree(curvature(unravel(vector)))[0] + damping * vector

    direction, size = conjugate_gradient(product, ravel_pytree(gradient)[0])
    full_step = direction * jnp.sqrt(2 * max_kl / (size + 1e-30))

    def searching(carry: tuple[Any, ...]) -> Array:
        tries, accepted, _ = carry
        return ~accepted & (tries < BACKTRACKS)

    def attempt(carry: tuple[Any, ...]) -> tuple[Any, ...]:
        gain, kl = score(unravel(origin + SHRINK ** carry[0] * full_step))
        return carry[0] + 1, (gain > 0) & (kl < max_kl), kl

    tries, accepted, kl = jax.lax.while_loop(searching, attempt, (0, False, 0.0))
    stepped = jnp.where(accepted, origin + SHRINK ** (tries - 1) * full_step, origin)
    return unravel(stepped), {"kl": jnp.where(accepted, kl, 0), "line_search_tries": tries}


def natural_step(policy: GaussianPolicy, samples: Samples, max_kl: Array) -> GaussianPolicy:
    old = policy(samples.obs)
    return trust_region_step(
        policy,
        jax.grad(objective)(policy, samples),
        fisher_product(lambda policy: policy(samples.obs), policy, samples.valid),
        lambda policy: surrogate(policy(samples.obs), old, samples),
        max_kl,
        DAMPING,
    )[0]
