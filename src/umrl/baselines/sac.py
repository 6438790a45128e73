"""SAC from scratch: one update for each step, made between episodes."""

from typing import ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from umrl.interfaces import Array, Episodes, Metrics
from umrl.rl.networks import Normalizer, fit_normalizer, moments
from umrl.rl.replay import Replay, empty_replay
from umrl.rl.sac import SacState, init_sac, sac_update, sample_choice
from umrl.settings import SacSettings
from umrl.spec import EnvSpec

CONTROL = SacSettings(width=256, polyak=0.005, entropy=-1)
MAX_REPLAY_STEPS = 100_000


class SacLearnerState(NamedTuple):
    sac: SacState
    normalizer: Normalizer
    replay: Replay  # its notes are the rewards
    seed: Array


class SacLearner(eqx.Module):
    episodes_per_update: ClassVar[int] = 1
    spec: EnvSpec = eqx.field(static=True)
    episodes: int = eqx.field(static=True)  # how many it will be given
    settings: SacSettings = eqx.field(static=True, default=CONTROL)

    @property
    def capacity(self) -> int:
        return min(self.episodes, MAX_REPLAY_STEPS // self.spec.horizon)

    def start(self, rng: np.random.Generator) -> SacLearnerState:
        spec = self.spec
        return SacLearnerState(
            init_sac(rng, spec.obs_size, spec.action_size, self.settings),
            Normalizer.identity(spec.obs_size),
            empty_replay(spec, self.capacity, spec.horizon),
            rng.integers(2**31, dtype=np.int32),
        )

    def act(self, state: SacLearnerState, obs: Array, noise: Array, step: Array | None) -> Array:
        return self.settings.reach * sample_choice(state.sac.actor, state.normalizer(obs), noise)[0]

    @jax.jit
    def update(self, state: SacLearnerState, episodes: Episodes, rewards: Array) -> SacLearnerState:
        replay = state.replay.add(episodes, rewards)
        normalizer = fit_normalizer(replay.episodes)
        mean, std = moments(replay.notes, replay.episodes.valid)
        # Centring speeds up the critics, but would change what an ending is worth.
        shift = jnp.where(replay.episodes.terminated.any(), 0, mean)
        scale = jnp.hypot(std, mean - shift) + 1e-20

        def step(sac: SacState, rows: Array, steps: Array, key: Array) -> tuple[SacState, Metrics]:
            batch = replay.transitions(rows, steps)
            batch = batch._replace(obs=normalizer(batch.obs), next_obs=normalizer(batch.next_obs))
            scaled = (replay.notes[rows, steps] - shift) / scale
            return sac_update(sac, batch, scaled, key, self.settings)

        key = jax.random.fold_in(jax.random.key(state.seed), replay.added)
        sac, _ = replay.train(step, state.sac, episodes.valid.sum(), self.settings.batch, key)
        return SacLearnerState(sac, normalizer, replay, state.seed)
