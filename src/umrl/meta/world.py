"""The world that rehearsal imagines: learned dynamics, a reward formula, and learned endings."""

from functools import partial
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp

from umrl.interfaces import Array
from umrl.meta.formula import Formula
from umrl.meta.reflexes import is_small
from umrl.meta.residual import Residual
from umrl.meta.reward_model import describe_steps
from umrl.rl.dynamics import Dynamics
from umrl.rl.imagination import World, climb
from umrl.rl.networks import GaussianPolicy, Mlp, Normalizer, descend
from umrl.rl.practice import View
from umrl.spec import EnvSpec

MOST_SIGHT = 64  # steps; a critic that looks farther diverges
DRIFT = 13  # steps after which a large body's learned dynamics have left the real ones


def sight(spec: EnvSpec) -> float:
    """How many steps ahead the critic looks."""
    return min(max(2, spec.horizon / 4), MOST_SIGHT)


class Scene(NamedTuple):
    view: View
    task: Array
    dynamics: Dynamics
    box: Array  # [2, O]: what real steps span, and a little more
    ending: Mlp | None  # the log-odds that an observation terminates the episode
    reward: Formula  # from a zero at the usual reward
    residual: Residual | None
    limits: Array  # [2]: far from its steps, a formula may say anything
    usual: Array  # that reward, which an ending forgoes from then on
    bonus: Array

    def world(self, spec: EnvSpec) -> World:
        def step(obs: Array, choices: Array) -> tuple[Array, Array, Array]:
            # The gradient passes through the clip, or an action past its range could never return.
            applied = 0.999 * spec.to_choice(spec.to_action(choices))
            choices += jax.lax.stop_gradient(applied - choices)
            next_obs = self.dynamics(obs, choices).clip(*self.box)
            steps = describe_steps(jnp.stack([obs, next_obs], 1), spec.to_action(choices))
            rewards = self.reward(steps) + (self.residual(steps) if self.residual else 0)
            rewards = rewards.clip(*self.limits)
            if self.ending is None:
                return next_obs, rewards, jnp.ones_like(rewards)
            chance = jax.nn.sigmoid(self.ending(self.view.normalizer(next_obs))[:, 0])
            return next_obs, rewards + self.usual + chance * self.bonus, 1 - chance

        def value(critic: Mlp, obs: Array) -> Array:
            return sight(spec) * (self.usual + 0.3 * critic(self.view.normalizer(obs))[..., 0])

        lifetime = max(DRIFT, sight(spec) * is_small(spec))
        return World(partial(self.view, self.task), step, value, 1 - 1 / sight(spec), lifetime)


@eqx.filter_jit
def imagine(
    scene: Scene,
    policy: GaussianPolicy,
    critic: Mlp,
    starts: Array,
    openings: Array,
    rate: Array,
    seed: Array,
    spec: EnvSpec,
) -> tuple[GaussianPolicy, Mlp, Array]:
    """A better policy, its critic, and how its value varies among the episodes' `openings`."""
    world = scene.world(spec)
    policy, critic = climb(world, policy, critic, starts, openings, rate, jax.random.key(seed))
    return policy, critic, world.value(critic, openings).std()


@jax.jit
def fit_ending(network: Mlp, normalizer: Normalizer, over: Array, going: Array) -> Mlp:
    """An update for each batch of observations that ended an episode, and of some that did not."""

    def loss(network: Mlp, over: Array, going: Array) -> Array:
        # Endings are rare. Given equal weight, they would seem to lurk everywhere near them.
        yes, no = (network(normalizer(obs)) for obs in (over, going))
        return 0.2 * jax.nn.softplus(-yes).mean() + jax.nn.softplus(no).mean()

    return descend(loss, network, (over, going), 3e-3)
