"""The loop that trains skills with SAC. A method supplies only its prior, reward and loss."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Protocol

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.tree_util import Partial

from umrl.discovery.coverage import Grid, coverage, fit_grid, fit_haze
from umrl.envs.rollout import Env, random_episodes, rollout, tally
from umrl.interfaces import Array, Discovered, EnvSpec, Episodes, Metrics, TaskFamily
from umrl.rl.networks import Mlp, Normalizer, fit_normalizer
from umrl.rl.replay import Replay, Transitions, empty_replay
from umrl.rl.sac import SacState, init_sac, sac_update, sample_choice
from umrl.settings import SkillSettings


class Scales(NamedTuple):
    normalizer: Normalizer  # of the replay buffer
    haze: Array  # [O]: large for what random actions change quickly


class Assessment(NamedTuple):
    rewards: Array
    # What staying at obs, and at next_obs, would earn each step; zeros if the method cannot say.
    standing: tuple[Array, Array]
    metrics: Metrics


class SkillMethod(Protocol):
    """Hashable. Its model is any pytree of weights."""

    @property
    def features(self) -> tuple[int, ...]: ...

    @property
    def skill_size(self) -> int: ...

    @property
    def optimizer(self) -> optax.GradientTransformation: ...

    def init_model(self, rng: np.random.Generator) -> Any: ...

    def sample_skills(self, rng: np.random.Generator, count: int) -> Array: ...

    def assess(
        self, model: Any, scales: Scales, batch: Transitions, skills: Array, key: Array
    ) -> tuple[Array, Assessment]:
        """The model's loss, and each transition's reward."""

    def tasks(self, model: Any, scales: Scales) -> TaskFamily: ...


class Skills(eqx.Module):
    actor: Mlp
    normalizer: Normalizer

    def inputs(self, skills: Array, obs: Array) -> Array:
        return jnp.concatenate([self.normalizer(obs), skills], -1)

    def __call__(self, skills: Array, obs: Array, noise: Array, step: Array = None) -> Array:
        return sample_choice(self.actor, self.inputs(skills, obs), noise)[0]


class Learned(NamedTuple):
    sac: SacState
    model: Any
    model_optimizer: optax.OptState


class SkillState(NamedTuple):
    learned: Learned
    scales: Scales
    replay: Replay
    grid: Grid


@dataclass(frozen=True)
class SkillDiscovery:
    """A round takes whole episodes, one skill each, then updates. The first acts at random."""

    spec: EnvSpec
    method: SkillMethod
    settings: SkillSettings

    def init(self, rng: np.random.Generator) -> SkillState:
        spec, settings, method = self.spec, self.settings, self.method
        sac = init_sac(rng, spec.obs_size + method.skill_size, spec.action_size, settings)
        model = method.init_model(rng)
        rounds = math.ceil(settings.replay_steps / (settings.episodes * spec.horizon))
        return SkillState(
            Learned(sac, model, jax.jit(method.optimizer.init)(model)),
            Scales(Normalizer.identity(spec.obs_size), np.zeros(spec.obs_size, np.float32)),
            empty_replay(spec, rounds * settings.episodes, method.skill_size),
            Grid.blank(),
        )

    def advance(
        self, state: SkillState, env: Env, index: int, rng: np.random.Generator
    ) -> tuple[SkillState, Metrics]:
        count, grid, haze = self.settings.episodes, state.grid, state.scales.haze
        skills = self.method.sample_skills(rng, count)
        if index == 0:
            episodes = random_episodes(env, count, rng)
            grid, haze = (
                fit_grid(episodes, self.method.features),
                fit_haze(episodes, self.method.features),
            )
        else:
            actor = Partial(Skills.__call__, self.discovered(state).skills, skills)
            episodes = rollout(env, actor, (count,), rng)
        cost = tally(episodes)
        updates = math.ceil(cost["env_steps"] * self.settings.updates_per_step)
        replay, normalizer = _store(state.replay, episodes, skills)
        scales = Scales(normalizer, haze)
        learned, metrics = train_chunk(
            self, state.learned, scales, replay, updates, rng.integers(2**31)
        )
        state = SkillState(learned, scales, replay, grid)
        return state, cost | coverage(grid, episodes) | metrics

    def converged(self, history: list[Metrics]) -> bool:
        return False

    def discovered(self, state: SkillState) -> Discovered:
        return Discovered(
            self.method.tasks(state.learned.model, state.scales),
            Skills(state.learned.sac.actor, state.scales.normalizer),
            state.replay.episodes,
            state.replay.notes,
            state.grid.plane,
        )


@partial(jax.jit, donate_argnums=0)
def _store(replay: Replay, episodes: Episodes, skills: Array) -> tuple[Replay, Normalizer]:
    replay = replay.add(episodes, skills)
    return replay, fit_normalizer(replay.episodes)


def shaped_rewards(assessment: Assessment, terminated: Array, discount: float) -> Array:
    """Shaping by the value of standing still (Ng et al., 1999), which keeps the best policy.

    The critics then learn only what moving adds, without waiting for values to propagate.
    """
    here, there = (rate / (1 - discount) for rate in assessment.standing)
    return assessment.rewards + discount * jnp.where(terminated, 0, there) - here


def update(
    trainer: SkillDiscovery,
    learned: Learned,
    scales: Scales,
    batch: Transitions,
    skills: Array,
    key: Array,
) -> tuple[Learned, Metrics]:
    """Rewards come from the present model, never from the time a step was taken."""
    method, (model_key, sac_key) = trainer.method, jax.random.split(key)
    gradient, assessment = jax.grad(method.assess, has_aux=True)(
        learned.model, scales, batch, skills, model_key
    )
    change, optimizer = method.optimizer.update(gradient, learned.model_optimizer)
    inputs = partial(Skills(learned.sac.actor, scales.normalizer).inputs, skills)
    batch = batch._replace(obs=inputs(batch.obs), next_obs=inputs(batch.next_obs))
    rewards = assessment.rewards
    if trainer.settings.shaping:
        rewards = shaped_rewards(assessment, batch.terminated, trainer.settings.discount)
    sac, sac_metrics = sac_update(learned.sac, batch, rewards, sac_key, trainer.settings)
    learned = Learned(sac, optax.apply_updates(learned.model, change), optimizer)
    return learned, assessment.metrics | sac_metrics | {"skill_reward": assessment.rewards.mean()}


@partial(jax.jit, static_argnums=0)
def train_chunk(
    trainer: SkillDiscovery,
    learned: Learned,
    scales: Scales,
    replay: Replay,
    updates: Array,
    seed: Array,
) -> tuple[Learned, Metrics]:
    """Any number of updates from one compilation, and their mean metrics."""

    def step(learned: Learned, rows: Array, steps: Array, key: Array) -> tuple[Learned, Metrics]:
        batch = replay.transitions(rows, steps)
        return update(trainer, learned, scales, batch, replay.notes[rows], key)

    key = jax.random.key(seed)
    return replay.train(step, learned, updates, trainer.settings.batch, key)
