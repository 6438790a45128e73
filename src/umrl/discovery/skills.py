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

from umrl.discovery.coverage import NOTHING_MOVES, Grid, coverage, fit_grid, fit_haze, pace
from umrl.envs.rollout import Env, random_episodes, rollout, tally
from umrl.errors import UmrlError
from umrl.interfaces import Actor, Array, Discovered, Episodes, Metrics, TaskFamily
from umrl.rl.advantages import value_of_ending
from umrl.rl.networks import Mlp, Normalizer, fit_normalizer
from umrl.rl.replay import Replay, Transitions, empty_replay
from umrl.rl.sac import (
    SacState,
    choice_log_prob,
    init_sac,
    sac_update,
    sample_choice,
    shaped_rewards,
)
from umrl.rl.stopping import has_levelled
from umrl.settings import SkillSettings
from umrl.spec import EnvSpec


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

    def init_model(self, rng: np.random.Generator, obs_size: int) -> Any: ...

    def sample_skills(self, rng: np.random.Generator, count: int) -> Array: ...

    def rescale(self, model: Any, stored: Episodes, random: bool) -> Any:
        """Refit any scales of its own, once a round. `random` in the first."""

    def assess(
        self, model: Any, scales: Scales, batch: Transitions, skills: Array, key: Array
    ) -> tuple[Array, Assessment]:
        """The model's loss, and each transition's reward."""

    def tasks(self, model: Any, scales: Scales) -> TaskFamily: ...


class Skills(eqx.Module):
    actor: Mlp
    normalizer: Normalizer
    reach: float = eqx.field(static=True)

    def inputs(self, skills: Array, obs: Array) -> Array:
        return jnp.concatenate([self.normalizer(obs), skills], -1)

    def __call__(self, skills: Array, obs: Array, noise: Array, step: Array = None) -> Array:
        return self.reach * sample_choice(self.actor, self.inputs(skills, obs), noise)[0]

    @jax.jit
    def log_probs(self, skills: Array, episodes: Episodes) -> Array:
        skills = jnp.repeat(skills[:, None], episodes.valid.shape[1], 1)
        return self.log_prob(skills, episodes.obs, episodes.choices)

    def log_prob(self, skills: Array, obs: Array, choices: Array) -> Array:
        shares = choices / self.reach
        log_prob = choice_log_prob(self.actor, self.inputs(skills, obs), shares)
        return log_prob - choices.shape[-1] * np.log(self.reach)


class Learned(NamedTuple):
    sac: SacState
    model: Any
    model_optimizer: optax.OptState


class SkillState(NamedTuple):
    learned: Learned
    scales: Scales
    replay: Replay
    grid: Grid
    log_probs: Array  # [capacity, T]: of the stored choices when made; None if nothing weighs them


@dataclass(frozen=True)
class SkillDiscovery:
    """A round takes whole episodes, one skill each, then updates. The first acts at random."""

    spec: EnvSpec
    method: SkillMethod
    settings: SkillSettings

    def init(self, rng: np.random.Generator) -> SkillState:
        spec, settings, method = self.spec, self.settings, self.method
        sac = init_sac(rng, spec.obs_size + method.skill_size, spec.action_size, settings)
        model = method.init_model(rng, spec.obs_size)
        rounds = math.ceil(settings.replay_steps / (settings.episodes * spec.horizon))
        replay = empty_replay(spec, rounds * settings.episodes, method.skill_size)
        return SkillState(
            Learned(sac, model, jax.jit(method.optimizer.init)(model)),
            Scales(Normalizer.identity(spec.obs_size), np.zeros(spec.obs_size, np.float32)),
            replay,
            Grid.blank(),
            np.zeros(replay.episodes.valid.shape, "f4") if settings.importance_clip > 1 else None,
        )

    def advance(
        self, state: SkillState, env: Env, index: int, rng: np.random.Generator
    ) -> tuple[SkillState, Metrics]:
        method, count = self.method, self.settings.episodes
        skills = method.sample_skills(rng, count)
        if index == 0:
            episodes = random_episodes(env, count, rng)
            state = self._calibrate(state, episodes)
        else:
            episodes = rollout(env, self.actor(state, skills), (count,), rng)
        cost, log_probs = tally(episodes), state.log_probs
        if log_probs is not None:
            uniform = -self.spec.action_size * np.log(2)
            made = self.skills(state).log_probs(skills, episodes) if index else uniform
            log_probs = jnp.asarray(log_probs).at[state.replay.next_rows(count)].set(made)
        replay, normalizer = _store(state.replay, episodes, skills)
        model = method.rescale(state.learned.model, replay.episodes, index == 0)
        learned, scales = state.learned._replace(model=model), Scales(normalizer, state.scales.haze)
        state = SkillState(learned, scales, replay, state.grid, log_probs)
        updates = math.ceil(cost["env_steps"] * self.settings.updates_per_step)
        learned, metrics = train_chunk(self, state, updates, rng.integers(2**31))
        return state._replace(learned=learned), cost | coverage(state.grid, episodes) | metrics

    def skills(self, state: SkillState) -> Skills:
        return Skills(state.learned.sac.actor, state.scales.normalizer, self.settings.reach)

    def actor(self, state: SkillState, skills: Array) -> Actor:
        return Partial(Skills.__call__, self.skills(state), skills)

    def _calibrate(self, state: SkillState, random: Episodes) -> SkillState:
        features = self.method.features
        # If every simulation blew up, the caller reports that.
        if not (pace(random).change[list(features)].any() or random.unstable.all()):
            raise UmrlError(NOTHING_MOVES)
        scales = state.scales._replace(haze=fit_haze(random, features))
        return state._replace(scales=scales, grid=fit_grid(random, features))

    def converged(self, history: list[Metrics]) -> bool:
        settings, cells = self.settings, [row["cells"] for row in history]
        return len(history) >= settings.stop_after and has_levelled(
            cells, settings.stop_window, settings.stop_tolerance, or_fallen=True
        )

    def discovered(self, state: SkillState) -> Discovered:
        return Discovered(
            self.method.tasks(state.learned.model, state.scales),
            self.skills(state),
            state.replay.episodes,
            state.replay.notes,
            state.grid.plane,
        )


@partial(jax.jit, donate_argnums=0)
def _store(replay: Replay, episodes: Episodes, skills: Array) -> tuple[Replay, Normalizer]:
    replay = replay.add(episodes, skills)
    return replay, fit_normalizer(replay.episodes)


def importance(now: Array, then: Array, clip: float) -> Array:
    """The ratio of two probabilities, from their logs, held within [1 / clip, clip]."""
    return jnp.exp(jnp.clip(now - then, -np.log(clip), np.log(clip)))


def update(
    trainer: SkillDiscovery,
    state: SkillState,
    learned: Learned,
    rows: Array,
    steps: Array,
    key: Array,
) -> tuple[Learned, Metrics]:
    """Rewards come from the present model, never from the time a step was taken."""
    method, settings, (model_key, sac_key) = trainer.method, trainer.settings, jax.random.split(key)
    batch, skills = state.replay.transitions(rows, steps), state.replay.notes[rows]
    policy = trainer.skills(state._replace(learned=learned))
    inputs = partial(policy.inputs, skills)
    if state.log_probs is not None:
        now = policy.log_prob(skills, batch.obs, batch.choices)
        weights = importance(now, state.log_probs[rows, steps], settings.importance_clip)
        batch = batch._replace(importance=weights)
    gradient, assessment = jax.grad(method.assess, has_aux=True)(
        learned.model, state.scales, batch, skills, model_key
    )
    change, optimizer = method.optimizer.update(gradient, learned.model_optimizer)
    batch = batch._replace(obs=inputs(batch.obs), next_obs=inputs(batch.next_obs))
    # A skill that gives up its direction earns far below the mean, and an ending must be worse.
    ending = value_of_ending(assessment.rewards, np.ones(len(rows), bool), settings.discount, 3)
    rewards = assessment.rewards + batch.terminated * ending
    if settings.shaping:
        rewards = shaped_rewards(rewards, assessment.standing, batch.terminated, settings.discount)
    sac, sac_metrics = sac_update(learned.sac, batch, rewards, sac_key, settings)
    learned = Learned(sac, optax.apply_updates(learned.model, change), optimizer)
    return learned, assessment.metrics | sac_metrics | {"skill_reward": assessment.rewards.mean()}


@partial(jax.jit, static_argnums=0)
def train_chunk(
    trainer: SkillDiscovery, state: SkillState, updates: Array, seed: Array
) -> tuple[Learned, Metrics]:
    """Any number of updates from one compilation, and their mean metrics."""
    step, key = partial(update, trainer, state), jax.random.key(seed)
    return state.replay.train(step, state.learned, updates, trainer.settings.batch, key)
