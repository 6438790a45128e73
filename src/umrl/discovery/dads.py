"""DADS (Sharma et al., 2019, 2020): skills whose steps are predictable, and unlike each other's.

The skill dynamics q(change | s, z) are a mixture of Gaussians of variance 1, on whitened
changes. They are not shown slow features such as a position. A position gives the skill away, so
the other skills would be judged in places where they have never been.
"""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax

from umrl.discovery.coverage import pace
from umrl.discovery.discriminator import sample_one_hot
from umrl.discovery.skills import Assessment, Scales
from umrl.interfaces import Array, Episodes
from umrl.rl.networks import Mlp, Normalizer, fit_change_normalizer, make_mlp
from umrl.rl.replay import Transitions
from umrl.settings import DadsSettings

MAX_LOG_RATIO = 50
LEAST_VARIANCE = 0.05  # along any axis, as a share of one feature's
SLOW = 4  # a feature is slow if its spread is this many random steps


class DadsModel(NamedTuple):
    network: Mlp
    change: Normalizer  # of a step in the replay buffer
    whitening: Array  # [features, features]: removes the correlations of that change
    shown: Array  # [features]: 1 for those that the network sees
    rivals: Array  # [L, skill size]: fixed, so that a task's reward is too


def dads_reward(own: Array, everyone: Array) -> Array:
    """log q(own skill) - log mean q. `everyone` [N, ...] includes `own` [...]; all are logs."""
    ratios = jnp.exp((everyone - own).clip(-MAX_LOG_RATIO, MAX_LOG_RATIO))
    return -jnp.log(ratios.mean(0))


class SkillDynamics(eqx.Module):
    """A task is a skill, and pays what DADS paid that skill."""

    invented: ClassVar[bool] = True
    model: DadsModel
    normalizer: Normalizer
    features: tuple[int, ...] = eqx.field(static=True)
    settings: DadsSettings = eqx.field(static=True)

    def sample(self, rng: np.random.Generator, count: int) -> Array:
        return _sample_skills(rng, count, self.settings)

    def label(self, task: Array, episodes: Episodes) -> tuple[Array, Array]:
        state, change = self.view(episodes.obs, episodes.next_obs)
        skills = jnp.broadcast_to(task, (*state.shape[:-1], len(task)))
        own = self.log_density(state, change, skills)
        rewards = self.reward(state, change, skills, own, self.model.rivals)
        return rewards, jnp.zeros(own.shape, bool)

    def view(self, obs: Array, next_obs: Array) -> tuple[Array, Array]:
        """The network's input and its target."""
        state = self.normalizer(obs)[..., np.array(self.features)] * self.model.shown
        return jax.lax.stop_gradient((state, self._whitened(next_obs - obs)))

    def fanned(self, skills: Array) -> Array:
        """Changes that would spread the skills evenly around standing still, at variance 1."""
        shape = skills.shape[-1], len(self.features)
        ways = np.random.default_rng(0).normal(size=shape)
        if self.settings.discrete:  # on circles, since a skill drawn near the centre would stand
            skill, feature = np.indices(shape)
            ways = np.cos(2 * np.pi * (skill * (1 + feature // 2) / shape[0] - feature % 2 / 4))
        left, _, right = np.linalg.svd(ways, False)
        scale = np.sqrt(self.settings.discrete or 3)
        still = self._whitened(jnp.zeros_like(self.model.change.mean))
        return jax.lax.stop_gradient(still + scale * skills @ (left @ right).astype(np.float32))

    def _whitened(self, change: Array) -> Array:
        return self.model.change(change)[..., np.array(self.features)] @ self.model.whitening

    def log_density(self, state: Array, change: Array, skills: Array) -> Array:
        """Up to a constant. The leading axes of `change` broadcast against the others'."""
        out = self.model.network(jnp.concatenate([state, skills], -1))
        out = out.reshape(*out.shape[:-1], self.settings.components, -1)
        misses = ((change[..., None, :] - out[..., 1:]) ** 2).sum(-1)
        return jax.nn.logsumexp(jax.nn.log_softmax(out[..., 0]) - misses / 2, -1)

    def reward(
        self, state: Array, change: Array, skills: Array, own: Array, rivals: Array
    ) -> Array:
        discrete = self.settings.discrete

        def with_state(index: Array) -> Array:
            """Shifting each step's one-hot skill passes through all but its own."""
            rival = jnp.roll(skills, index + 1, -1) if discrete else jnp.asarray(rivals)[index]
            return self.log_density(state, change, jnp.broadcast_to(rival, skills.shape))

        def without_state(skill: Array) -> Array:  # one pass of the network serves every step
            return self.log_density(jnp.zeros(len(self.features)), change, skill)

        def with_own(others: Array) -> Array:
            return jnp.concatenate([own[None], others])

        indices = np.arange(len(rivals) - bool(discrete))
        everyone = jax.lax.cond(
            self.model.shown.any(),
            lambda: with_own(jax.lax.map(with_state, indices, batch_size=8)),
            lambda: with_own(jax.vmap(without_state)(rivals))[bool(discrete) :],
        )
        return dads_reward(own, everyone)


@dataclass(frozen=True)
class Dads:
    features: tuple[int, ...]
    settings: DadsSettings

    @property
    def skill_size(self) -> int:
        return self.settings.discrete or self.settings.dimensions

    @property
    def optimizer(self) -> optax.GradientTransformation:
        adam, every = optax.adam(self.settings.learning_rate), self.settings.update_every
        return optax.conditionally_mask(adam, lambda step: step % every == 0)

    def init_model(self, rng: np.random.Generator, obs_size: int) -> DadsModel:
        settings, size = self.settings, len(self.features)
        outputs = settings.components * (1 + size)
        return DadsModel(
            make_mlp(rng, size + self.skill_size, settings.width, outputs),
            Normalizer.identity(obs_size),
            np.eye(size, dtype=np.float32),
            np.ones(size, np.float32),
            self.sample_skills(rng, settings.discrete or settings.rivals),
        )

    def sample_skills(self, rng: np.random.Generator, count: int) -> Array:
        return _sample_skills(rng, count, self.settings)

    def rescale(self, model: DadsModel, stored: Episodes, random: bool) -> DadsModel:
        if random:
            slowness = pace(stored).slowness[list(self.features)]
            model = model._replace(shown=(slowness < SLOW).astype(np.float32))
        change = fit_change_normalizer(stored)
        return model._replace(change=change, whitening=_whiten(change, stored, self.features))

    def assess(
        self, model: DadsModel, scales: Scales, batch: Transitions, skills: Array, key: Array
    ) -> tuple[Array, Assessment]:
        """Weighted maximum likelihood, and the reward against fresh rivals."""
        dynamics = self.tasks(model._replace(network=model.network.roughly()), scales)
        rivals = model.rivals
        if not self.settings.discrete:
            rivals = jax.random.uniform(key, rivals.shape, minval=-1)
        state, change = dynamics.view(batch.obs, batch.next_obs)
        own = dynamics.log_density(state, change, skills)
        fixed, fixed_own, rivals = jax.lax.stop_gradient((dynamics, own, rivals))
        rewards = fixed.reward(state, change, skills, fixed_own, rivals)
        loss, nothing = -(batch.importance * own).mean(), jnp.zeros_like(rewards)
        assessment = Assessment(rewards, (nothing, nothing), {"dynamics_loss": loss})
        if self.settings.fan:
            # Skills that stand, or share a way, are predictable too, and nothing else parts them.
            prior = dynamics.log_density(state, dynamics.fanned(skills), skills)
            loss -= self.settings.fan * (batch.importance * prior).mean()
        return loss, assessment

    def tasks(self, model: DadsModel, scales: Scales) -> SkillDynamics:
        return SkillDynamics(model, scales.normalizer, self.features, self.settings)


@partial(jax.jit, static_argnums=2)
def _whiten(change: Normalizer, stored: Episodes, features: tuple[int, ...]) -> Array:
    """Scaled feature by feature, skills along one diagonal would gain nothing by leaving it."""
    steps = change(stored.next_obs - stored.obs)[..., np.array(features)] * stored.valid[..., None]
    correlation = jnp.einsum("eti,etj->ij", steps, steps) / stored.valid.sum().clip(1)
    variances, axes = jnp.linalg.eigh(correlation)
    return axes / jnp.sqrt(variances.clip(LEAST_VARIANCE)) @ axes.T


def _sample_skills(rng: np.random.Generator, count: int, settings: DadsSettings) -> Array:
    if settings.discrete:
        return sample_one_hot(rng, count, settings.discrete)
    return rng.uniform(-1, 1, (count, settings.dimensions)).astype(np.float32)
