"""MAML with a TRPO outer step (Finn et al., 2017).

Experience carries no reward, so the pre-update episodes are sampled once and labelled per task.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial

from umrl.envs.rollout import Env, random_episodes, rollout, tally
from umrl.interfaces import Array, Discovered, Episodes, Metrics, TaskFamily
from umrl.rl.networks import Gaussian, GaussianPolicy, Normalizer, fit_normalizer, make_policy
from umrl.rl.policy_gradient import Samples, batch_share, make_samples, objective
from umrl.rl.stopping import has_levelled
from umrl.rl.trpo import fisher_product, natural_step, surrogate, trust_region_step
from umrl.settings import MamlSettings
from umrl.spec import EnvSpec
from umrl.tasks.labels import label_each, label_pool

OUTER_DAMPING = 1e-5


class MamlState(NamedTuple):
    policy: GaussianPolicy
    normalizer: Normalizer


def init_state(rng: np.random.Generator, spec: EnvSpec, settings: MamlSettings) -> MamlState:
    policy = make_policy(rng, spec, settings.width, settings.noise)
    return MamlState(policy, Normalizer.identity(spec.obs_size))


def inner_step(
    policy: GaussianPolicy, samples: Samples, rate: Array, first_order: bool = False
) -> GaussianPolicy:
    gradient = jax.grad(objective)(policy, samples)
    if first_order:
        gradient = jax.lax.stop_gradient(gradient)
    return jax.tree.map(lambda weight, slope: weight + rate * slope, policy, gradient)


def post_update(
    policy: GaussianPolicy, inner: list[Samples], obs: Array, settings: MamlSettings
) -> Gaussian:
    """One task's adapted policy at `obs`, as a differentiable function of the initial one."""
    for samples in inner:
        policy = inner_step(policy, samples, settings.inner_rate, settings.first_order)
    return policy(obs)


def meta_gradient(
    policy: GaussianPolicy, inner: list[Samples], outer: Samples, settings: MamlSettings
) -> tuple[GaussianPolicy, Gaussian]:
    """One task's gradient of the post-update objective, and its post-update distribution."""

    def gain(policy: GaussianPolicy) -> tuple[Array, Gaussian]:
        adapted = post_update(policy, inner, outer.obs, settings)
        return outer.mean(adapted.log_prob(outer.choices) * outer.advantages), adapted

    return jax.grad(gain, has_aux=True)(policy)


@partial(jax.jit, static_argnums=4)
def outer_step(
    policy: GaussianPolicy,
    inner: list[Samples],
    outer: Samples,
    picks: list[Array],
    settings: MamlSettings,
) -> tuple[GaussianPolicy, Metrics]:
    """Samples are [K, N]. `picks` holds the indices [K, n] of each that measure the curvature."""
    gradients, old = jax.lax.map(
        lambda x: meta_gradient(policy, x[0], x[1], settings), (inner, outer)
    )
    *few_inner, few_outer = (
        jax.tree.map(lambda x, rows=rows: jax.vmap(lambda x, rows: x[rows])(x, rows), samples)
        for samples, rows in zip([*inner, outer], picks, strict=True)
    )

    def distribution(policy: GaussianPolicy) -> Gaussian:
        return jax.vmap(partial(post_update, policy, settings=settings))(few_inner, few_outer.obs)

    def score(policy: GaussianPolicy) -> tuple[Array, Array]:
        def one_task(x: tuple[list[Samples], Samples, Gaussian]) -> tuple[Array, Array]:
            return surrogate(post_update(policy, x[0], x[1].obs, settings), x[2], x[1])

        gain, kl = jax.lax.map(one_task, (inner, outer, old))
        return gain.mean(), kl.mean()

    gradient = jax.tree.map(lambda x: x.mean(0), gradients)
    curvature = fisher_product(distribution, policy, few_outer.valid)
    return trust_region_step(policy, gradient, curvature, score, settings.max_kl, OUTER_DAMPING)


@partial(jax.jit, static_argnums=4)
def _digest(
    family: TaskFamily,
    tasks: Array,
    normalizer: Normalizer,
    episodes: Episodes,
    settings: MamlSettings,
) -> tuple[Samples, Array]:
    """Each task's samples from a pool [E] or from its own episodes [K, E], and the mean return."""
    label = label_pool if episodes.valid.ndim == 2 else label_each
    episodes, rewards = label(family, tasks, episodes)
    mean_return = rewards.sum(-1).mean()
    if family.invented:
        # log D is never positive, so falling over would otherwise be the best thing to do.
        rewards -= rewards.min((1, 2), keepdims=True, where=episodes.valid, initial=0)
    samples = jax.lax.map(
        lambda x: make_samples(normalizer, x[0], x[1], settings.discount, settings.trace_decay),
        (episodes, rewards),
    )
    return samples, mean_return


@jax.jit
def _adapt_each(policies: GaussianPolicy, samples: Samples, rate: float) -> GaussianPolicy:
    return jax.lax.map(lambda x: inner_step(x[0], x[1], rate), (policies, samples))


def _act(state: MamlState, obs: Array, noise: Array, step: Array | None) -> Array:
    return state.policy(state.normalizer(obs)).sample(noise)


def _act_each(
    policies: GaussianPolicy, normalizer: Normalizer, obs: Array, noise: Array, step: Array | None
) -> Array:
    return jax.vmap(lambda p, o, n: _act(MamlState(p, normalizer), o, n, step))(
        policies, obs, noise
    )


@dataclass(frozen=True)
class Maml:
    """A round is one iteration. The first also sets the scale of the observations."""

    spec: EnvSpec
    discovered: Discovered
    settings: MamlSettings

    def init(self, rng: np.random.Generator) -> MamlState:
        return init_state(rng, self.spec, self.settings)

    def advance(
        self, state: MamlState, env: Env, index: int, rng: np.random.Generator
    ) -> tuple[MamlState, Metrics]:
        settings, family, taken = self.settings, self.discovered.tasks, []
        if index == 0:
            if (experience := self.discovered.experience) is None:
                taken.append(experience := random_episodes(env, settings.episodes, rng))
            state = state._replace(normalizer=fit_normalizer(experience))
        tasks = family.sample(rng, settings.tasks)
        digest = partial(_digest, family, tasks, state.normalizer)

        taken.append(rollout(env, Partial(_act, state), (settings.episodes,), rng))
        samples, before = digest(taken[-1], settings)
        policies = jax.tree.map(lambda x: np.broadcast_to(x, (len(tasks), *x.shape)), state.policy)
        inner = []
        for count in [settings.episodes] * (settings.inner_steps - 1) + [settings.outer_episodes]:
            inner.append(samples)
            policies = _adapt_each(policies, samples, settings.inner_rate)
            actor = Partial(_act_each, policies, state.normalizer)
            taken.append(rollout(env, actor, (len(tasks), count), rng))
            samples, after = digest(taken[-1], settings)

        picks = [self._pick(rng, batch) for batch in [*inner, samples]]
        policy, metrics = outer_step(state.policy, inner, samples, picks, settings)
        metrics |= {"pre_update_return": before, "post_update_return": after}
        return state._replace(policy=policy), tally(*taken) | metrics

    def _pick(self, rng: np.random.Generator, samples: Samples) -> Array:
        """Real steps, drawn for each task apart: a common draw from the pool misleads them all."""
        valid = np.asarray(samples.valid)
        count = math.ceil(valid.shape[1] * self.settings.curvature_share)
        return np.argsort(rng.random(valid.shape, np.float32) - valid)[:, :count].astype(np.int32)

    def converged(self, history: list[Metrics]) -> bool:
        returns = [row["post_update_return"] for row in history]
        return has_levelled(returns, self.settings.stop_window, self.settings.stop_tolerance)

    def learner(self, state: MamlState) -> MamlLearner:
        return MamlLearner(state, self.settings)


class Adapted(NamedTuple):
    policy: GaussianPolicy
    updates: Array
    on_trial: Array  # `policy` came from a gradient step, which its first batch must bear out
    to_beat: Array  # the mean return before that step
    fallback: GaussianPolicy  # the trust-region step that could have been taken instead


class MamlLearner(eqx.Module):
    """Takes the gradient steps that it was trained for, then trust-region steps for ever.

    A reward unlike the training tasks can make a gradient step overshoot by far. If the next
    batch does worse, that step is taken back, and only trust-region steps follow.
    """

    initial: MamlState
    settings: MamlSettings = eqx.field(static=True)

    @property
    def episodes_per_update(self) -> int:
        return self.settings.episodes

    def start(self, rng: np.random.Generator) -> Adapted:
        policy, worst = self.initial.policy, np.asarray(-np.inf, np.float32)
        return Adapted(policy, np.zeros((), np.int32), np.ones((), bool), worst, policy)

    def act(self, state: Adapted, obs: Array, noise: Array, step: Array | None) -> Array:
        return _act(self.initial._replace(policy=state.policy), obs, noise, step)

    @jax.jit
    def update(self, state: Adapted, episodes: Episodes, rewards: Array) -> Adapted:
        settings, share = self.settings, batch_share(episodes)
        samples = make_samples(
            self.initial.normalizer, episodes, rewards, settings.discount, settings.trace_decay
        )
        mean_return = rewards.sum() / (episodes.lengths > 0).sum().clip(1)
        extra_steps = (state.updates + 1 - settings.inner_steps).clip(0)
        rate = share * settings.inner_rate * jnp.where(extra_steps, 0.5 ** (extra_steps + 1), 1)
        bold = inner_step(state.policy, samples, rate)
        careful = natural_step(state.policy, samples, share**2 * settings.adapt_kl)

        failed = state.on_trial & (mean_return < state.to_beat)
        on_trial = state.on_trial & ~failed & (extra_steps <= settings.extra_steps)
        policy = jax.tree.map(
            lambda *x: jnp.select([failed, on_trial], x[:2], x[2]), state.fallback, bold, careful
        )
        return Adapted(policy, state.updates + 1, on_trial, mean_return, careful)
