"""Policy gradient with Adam, from scratch or a pretrained policy, as in Gupta et al. (2018)."""

from typing import NamedTuple

import equinox as eqx
import jax
import numpy as np
import optax

from umrl.interfaces import Array, Episodes
from umrl.rl.networks import (
    GaussianPolicy,
    Normalizer,
    blank_optimizer,
    fit_normalizer,
    make_policy,
)
from umrl.rl.policy_gradient import batch_share, make_samples, objective
from umrl.settings import MamlSettings
from umrl.spec import EnvSpec

RATES = (0.001, 0.003, 0.01, 0.03, 0.1)


class ScratchState(NamedTuple):
    policy: GaussianPolicy
    normalizer: Normalizer
    optimizer: optax.ScaleByAdamState


class Scratch(eqx.Module):
    """MAML's network, batch and advantages, with fresh weights for each task unless given."""

    rate: Array
    spec: EnvSpec = eqx.field(static=True)
    settings: MamlSettings = eqx.field(static=True)
    pretrained: tuple[GaussianPolicy, Normalizer] | None = None

    @property
    def episodes_per_update(self) -> int:
        return self.settings.episodes

    def start(self, rng: np.random.Generator) -> ScratchState:
        policy, normalizer = self.pretrained or (
            make_policy(rng, self.spec, self.settings.width, self.settings.noise),
            Normalizer.identity(self.spec.obs_size),
        )
        return ScratchState(policy, normalizer, blank_optimizer(optax.scale_by_adam(), policy))

    def act(self, state: ScratchState, obs: Array, noise: Array, step: Array | None) -> Array:
        return state.policy(state.normalizer(obs)).sample(noise)

    @jax.jit
    def update(self, state: ScratchState, episodes: Episodes, rewards: Array) -> ScratchState:
        # The fresh policy's mean is near zero at any scale, so the first batch may set the scale.
        fresh = (state.optimizer.count == 0) & (self.pretrained is None)
        normalizer = jax.lax.cond(fresh, lambda: fit_normalizer(episodes), lambda: state.normalizer)
        samples = make_samples(
            normalizer, episodes, rewards, self.settings.discount, self.settings.trace_decay
        )
        gradient = jax.grad(objective)(state.policy, samples)
        direction, optimizer = optax.scale_by_adam().update(gradient, state.optimizer)
        rate = self.rate * batch_share(episodes)
        policy = jax.tree.map(lambda weight, step: weight + rate * step, state.policy, direction)
        return ScratchState(policy, normalizer, optimizer)
