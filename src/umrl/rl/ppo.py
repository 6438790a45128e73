"""Proximal policy optimisation (Schulman et al., 2017), with a step size that holds a KL target."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from umrl.interfaces import Array, Metrics
from umrl.rl.networks import Gaussian, GaussianPolicy, Mlp, blank_optimizer, make_mlp, moments
from umrl.settings import PpoSettings

CLIP = 0.2
CRITIC_RATE = 1e-3
RATES = (1e-5, 3e-3)
ADAM = optax.chain(optax.clip_by_global_norm(1.0), optax.scale_by_adam())


class PpoState(NamedTuple):
    policy: GaussianPolicy
    critic: Mlp
    value_scale: Array  # the critic's unit, so that the size of rewards does not matter
    rate: Array
    policy_optimizer: optax.OptState
    critic_optimizer: optax.OptState

    def value(self, inputs: Array) -> Array:
        return self.value_scale * self.critic(inputs)[..., 0]


class Steps(NamedTuple):
    """Episodes [E, T] as the policy saw them."""

    inputs: Array
    next_inputs: Array  # under the same task, even where the next step has another
    choices: Array
    rewards: Array
    valid: Array
    ended: Array  # nothing follows, which a time limit does not mean
    linked: Array  # the next step is real, and has the same task


class Batch(NamedTuple):
    inputs: Array
    choices: Array
    old: Array  # log-probabilities of the choices
    advantages: Array
    returns: Array
    valid: Array


def init_ppo(
    rng: np.random.Generator, inputs: int, actions: int, settings: PpoSettings
) -> PpoState:
    mean = make_mlp(rng, inputs, settings.width, actions, output_gain=0.01)
    policy = GaussianPolicy(mean, np.zeros(actions, np.float32))
    critic = make_mlp(rng, inputs, settings.width, 1, output_gain=0.1)
    optimizers = (blank_optimizer(ADAM, network) for network in (mean, critic))
    return PpoState(policy, critic, np.zeros((), "f4"), np.asarray(1e-3, "f4"), *optimizers)


def estimate_advantages(
    steps: Steps, values: Array, next_values: Array, discount: Array, trace_decay: Array
) -> Array:
    """GAE. A change of task, like a time limit, cuts the trace; the critic has the rest."""
    errors = steps.rewards + discount * jnp.where(steps.ended, 0, next_values) - values
    decays = discount * trace_decay * (steps.linked & ~steps.ended)

    def step(later: Array, now: tuple[Array, Array]) -> tuple[Array, Array]:
        return (now[0] + now[1] * later,) * 2

    errors = jnp.where(steps.valid, errors, 0)
    return jax.lax.scan(step, jnp.zeros(len(errors)), (errors.T, decays.T), reverse=True)[1].T


def policy_loss(policy: GaussianPolicy, batch: Batch) -> Array:
    gaussian = policy(batch.inputs)
    ratio = jnp.exp((gaussian.log_prob(batch.choices) - batch.old).clip(-10, 10))
    gain = jnp.minimum(ratio * batch.advantages, ratio.clip(1 - CLIP, 1 + CLIP) * batch.advantages)
    # Past the actuator's range nothing changes, so nothing else would call the mean back.
    excess = ((jnp.abs(gaussian.mean) - 1.1).clip(0) ** 2).sum(-1)
    return ((0.01 * excess - gain) * batch.valid).mean()


def critic_loss(critic: Mlp, batch: Batch) -> Array:
    return ((critic(batch.inputs)[..., 0] - batch.returns) ** 2 * batch.valid).mean()


def ppo_update(
    state: PpoState,
    steps: Steps,
    order: Array,
    kl_target: Array,
    discount: Array,
    trace_decay: Array,
) -> tuple[PpoState, Metrics]:
    """`order` [updates, batch] indexes the flattened steps."""
    values = state.value(steps.inputs)
    advantages = estimate_advantages(
        steps, values, state.value(steps.next_inputs), discount, trace_decay
    )
    returns = advantages + values
    state = _rescale(state, jnp.hypot(*moments(returns, steps.valid)) + 1e-20)
    mean, std = moments(advantages, steps.valid)
    old = state.policy(steps.inputs)
    data = Batch(
        steps.inputs,
        steps.choices,
        old.log_prob(steps.choices),
        (advantages - mean) / (std + 1e-20),
        returns / state.value_scale,
        steps.valid,
    )
    data = jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), data)
    state, _ = jax.lax.scan(
        lambda state, rows: (_descend(state, jax.tree.map(lambda x: x[rows], data)), None),
        state,
        order,
    )
    rows = order[0]
    before = Gaussian(old.mean.reshape(len(data.valid), -1)[rows], old.log_std)
    kl = moments(before.kl_to(state.policy(data.inputs[rows])), data.valid[rows])[0]
    rate = (state.rate * jnp.sqrt(kl_target / (kl + 1e-12)).clip(0.7, 1.3)).clip(*RATES)
    noise = jnp.exp(state.policy.log_std).mean()
    return state._replace(rate=rate), {"kl": kl, "noise": noise, "learning_rate": rate}


def _descend(state: PpoState, batch: Batch) -> PpoState:
    """The noise is not learned: it would shrink to nothing before there was a gait to keep."""
    slope, policy_optimizer = ADAM.update(
        jax.grad(policy_loss)(state.policy, batch).mean, state.policy_optimizer
    )
    mean = jax.tree.map(lambda weight, x: weight - state.rate * x, state.policy.mean, slope)
    slope, critic_optimizer = ADAM.update(
        jax.grad(critic_loss)(state.critic, batch), state.critic_optimizer
    )
    return state._replace(
        policy=GaussianPolicy(mean, state.policy.log_std),
        critic=jax.tree.map(lambda weight, x: weight - CRITIC_RATE * x, state.critic, slope),
        policy_optimizer=policy_optimizer,
        critic_optimizer=critic_optimizer,
    )


def _rescale(state: PpoState, scale: Array) -> PpoState:
    """Change the critic's unit and keep its values (van Hasselt et al., 2016)."""
    critic, ratio = state.critic, state.value_scale / scale
    weights = [*critic.weights[:-1], critic.weights[-1] * ratio]
    biases = [*critic.biases[:-1], critic.biases[-1] * ratio]
    return state._replace(critic=Mlp(weights, biases, critic.smooth), value_scale=scale)
