"""PEARL (Rakelly et al., 2019): SAC conditioned on a latent task that an encoder infers.

Experience carries no reward, so one buffer serves every task and is labelled as it is drawn.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import jax
import numpy as np
import optax
from jax.tree_util import Partial

from umrl.envs.rollout import Env, random_episodes, rollout, tally
from umrl.interfaces import Array, Discovered, Episodes, Metrics, TaskFamily, extras_of
from umrl.meta.context import Encoder, as_context, init_encoder
from umrl.meta.pearl_update import PRIOR, Learned, Units, critic_rewards, update
from umrl.meta.posterior import PearlLearner
from umrl.meta.trials import TRIAL, capacity, draw
from umrl.rl.networks import (
    Gaussian,
    Mlp,
    Normalizer,
    blank_optimizer,
    fit_change_normalizer,
    fit_normalizer,
    make_mlp,
)
from umrl.rl.practice import real_steps
from umrl.rl.replay import Replay, empty_replay
from umrl.rl.sac import init_sac
from umrl.settings import PearlSettings
from umrl.spec import EnvSpec
from umrl.tasks.labels import label_each

UNIT_SAMPLE = (64, 64)  # tasks, and steps for each


class PearlState(NamedTuple):
    learned: Learned
    replay: Replay
    units: Units
    average: tuple[Encoder, Mlp]  # the encoder and actor of recent rounds, without their jitter


@dataclass(frozen=True)
class Pearl:
    """A round takes a trial on each of some fresh tasks, as adapting would, and then updates."""

    spec: EnvSpec
    discovered: Discovered
    settings: PearlSettings

    def init(self, rng: np.random.Generator) -> PearlState:
        spec, settings, family = self.spec, self.settings, self.discovered.tasks
        sac = init_sac(rng, spec.obs_size + settings.latent, spec.action_size, settings)
        encoder, task_size = init_encoder(rng, spec, settings), family.sample(rng, 1).shape[1]
        decoder = make_mlp(rng, settings.latent, settings.encoder_width, task_size)
        adam = optax.adam(settings.encoder_learning_rate)
        return PearlState(
            Learned(sac, encoder, decoder, blank_optimizer(adam, (encoder.network, decoder))),
            empty_replay(spec, capacity(spec, settings), task_size, extras_of(family)),
            Units(np.ones((), np.float32), Normalizer.identity(task_size)),
            (encoder, sac.actor),
        )

    def advance(
        self, state: PearlState, env: Env, index: int, rng: np.random.Generator
    ) -> tuple[PearlState, Metrics]:
        settings, family, taken = self.settings, self.discovered.tasks, []
        if index == 0:
            taken.append(random_episodes(env, TRIAL * settings.trials, rng))
            state = self._begin(state, taken[0], rng)
        tasks = family.sample(rng, settings.trials)
        trials, returns = self._try(
            PearlLearner(*state.learned.acting, self.spec, settings), env, tasks, rng
        )
        for episodes in trials:
            state = state._replace(replay=_add(state.replay, episodes, tasks))
        state, cost = _rescale(state), tally(*taken, *trials)
        updates = math.ceil(cost["env_steps"] * settings.updates_per_step)
        learned, metrics = train_chunk(state, family, updates, rng.integers(2**31), settings)
        metrics |= {"pre_update_return": returns[0], "post_update_return": returns[-1]}
        average = _blend(state.average, learned.acting, index, settings.average)
        return state._replace(learned=learned, average=average), cost | metrics

    def _try(
        self, learner: PearlLearner, env: Env, tasks: Array, rng: np.random.Generator
    ) -> tuple[list[Episodes], Array]:
        """The episodes [K] of each turn of the trials, and each turn's mean return."""
        belief, turns = PRIOR, []
        for turn in range(TRIAL):
            latents = belief.sample(rng.standard_normal((len(tasks), self.settings.latent), "f4"))
            actor = Partial(_follow, learner, latents, np.int32(turn))
            turns.append(rollout(env, actor, (len(tasks),), rng))
            # Padded with episodes of no steps, so that it compiles once.
            padding = [jax.tree.map(np.zeros_like, turns[0])] * (TRIAL - len(turns))
            so_far = jax.tree.map(lambda *x: np.stack(x, 1), *turns, *padding)
            belief, returns = _believe(learner.encoder, self.discovered.tasks, tasks, so_far)
        return turns, returns

    def _begin(self, state: PearlState, random: Episodes, rng: np.random.Generator) -> PearlState:
        """Fill the buffer with what there is, as trials of any tasks, and fix the units."""
        family, replay, first = self.discovered.tasks, state.replay, [random]
        if self.settings.reuse and self.discovered.experience is not None:
            stored, each = jax.device_get(self.discovered.experience), len(random.valid)
            rows = rng.permutation(np.flatnonzero(stored.lengths))
            rounds = min(math.ceil(len(rows) / each), len(replay.notes) // each - 1)
            for some in np.resize(rows, (rounds, each)):
                first.append(jax.tree.map(lambda x, some=some: x[some], stored))
        for episodes in first:
            replay = _add(replay, episodes, family.sample(rng, len(episodes.valid)))
        tasks, drawn = (
            family.sample(rng, UNIT_SAMPLE[0]),
            rng.choice(real_steps(replay.episodes), UNIT_SAMPLE),
        )
        rewards = _rewards(
            family, tasks, replay, *np.divmod(drawn, self.spec.horizon), self.settings
        )
        spread = np.full(tasks.shape[1], tasks.std(0).mean() or 1, np.float32)
        units = Units(np.asarray(np.std(rewards) or 1, "f4"), Normalizer(tasks.mean(0), spread))
        state = _rescale(state._replace(replay=replay, units=units))
        return state._replace(average=state.learned.acting)

    def converged(self, history: list[Metrics]) -> bool:
        return False

    def learner(self, state: PearlState) -> PearlLearner:
        return PearlLearner(*state.average, self.spec, self.settings)


@partial(jax.jit, static_argnums=4)
def train_chunk(
    state: PearlState, family: TaskFamily, updates: Array, seed: Array, settings: PearlSettings
) -> tuple[Learned, Metrics]:
    def step(learned: Learned, rows: Array, steps: Array, key: Array) -> tuple[Learned, Metrics]:
        draw_key, key = jax.random.split(key)
        drawn = draw(state.replay, rows, steps, draw_key, settings)
        return update(learned, family, drawn, state.units, key, settings)

    size = settings.tasks * settings.batch
    return state.replay.train(step, state.learned, updates, size, jax.random.key(seed))


_add = jax.jit(Replay.add, donate_argnums=0)


def _rescale(state: PearlState) -> PearlState:
    stored, network = state.replay.episodes, state.learned.encoder.network
    encoder = Encoder(network, fit_normalizer(stored), fit_change_normalizer(stored).std)
    return state._replace(learned=state.learned._replace(encoder=encoder))


def _follow(
    learner: PearlLearner, latents: Array, turn: Array, obs: Array, noise: Array, step: Array
) -> Array:
    return learner.follow(latents, turn, obs, noise)


@jax.jit
def _believe(
    encoder: Encoder, family: TaskFamily, tasks: Array, episodes: Episodes
) -> tuple[Gaussian, Array]:
    episodes, rewards = label_each(family, tasks, episodes)
    return encoder.each(as_context(episodes, rewards)), rewards.sum(-1).mean(0)


@partial(jax.jit, static_argnums=5)
def _rewards(
    family: TaskFamily,
    tasks: Array,
    replay: Replay,
    rows: Array,
    steps: Array,
    settings: PearlSettings,
) -> Array:
    """As the critics would get them, with 0 for the endings, which would swamp the rest."""
    label = partial(critic_rewards, family, unit=1, settings=settings)
    rewards, ended = jax.vmap(label)(tasks, replay.steps(rows, steps))
    return rewards * ~ended


def _blend[State](average: State, weights: State, index: int, rounds: int) -> State:
    """A running average over about `rounds` rounds, which soon forgets the first ones."""
    share = np.float32(max(1 / rounds, 3 / (index + 3)))
    on_host = jax.device_get((average, weights))  # op by op, a GPU is slower
    return jax.tree.map(lambda old, new: old + share * (new - old), *on_host)
