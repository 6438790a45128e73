"""Ordinary RL on one task's real rewards, one episode at a time.

A cycle takes a batch of noisy episodes, one trust-region step, then two episodes without noise.
The best weights change only if those two bear the step out.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np

from umrl.interfaces import Array, Episodes
from umrl.rl.networks import GaussianPolicy
from umrl.rl.policy_gradient import make_samples
from umrl.rl.practice import View
from umrl.rl.trpo import natural_step
from umrl.settings import InferSettings
from umrl.spec import EnvSpec

TESTS = 2
DISCOUNT, TRACE_DECAY = 0.97, 0.9


class Tuning(NamedTuple):
    policy: GaussianPolicy
    best: GaussianPolicy
    to_beat: Array
    tested: Array  # the mean return of this cycle's tests
    noisy: Array
    taken: Array  # episodes of this cycle
    batch: tuple[Episodes, Array]

    def begin(self, to_beat: Array) -> Tuning:
        """From the best policy, which has returned `to_beat`."""
        return self._replace(policy=self.best, to_beat=np.float32(to_beat), noisy=np.ones((), bool))


def start_tuning(policy: GaussianPolicy, spec: EnvSpec, settings: InferSettings) -> Tuning:
    episodes, zero = Episodes.blank(spec, settings.tuning_episodes), np.zeros((), np.float32)
    batch = episodes, np.zeros(episodes.valid.shape, np.float32)
    return Tuning(policy, policy, zero, zero, np.zeros((), bool), np.zeros((), np.int32), batch)


def tune(
    state: Tuning,
    view: View,
    shown: Callable[[Array], tuple[Array, Array]],  # from observations to what `view` takes
    episode: Episodes,
    rewards: Array,
    result: float,
    settings: InferSettings,
) -> Tuning:
    size, taken = settings.tuning_episodes, state.taken + np.int32(1)
    if state.noisy:
        batch = jax.tree.map(
            lambda old, new: np.concatenate([old[1:], new[None]], dtype=old.dtype),
            state.batch,
            (episode._replace(extras={}), rewards),
        )
        state = state._replace(batch=batch, taken=taken)
        if taken < size:
            return state
        policy = _step(state.policy, view, shown(batch[0].obs), *batch, settings.tuning_kl)
        return state._replace(policy=policy, noisy=np.zeros((), bool), tested=np.float32(0))
    state = state._replace(tested=np.float32(state.tested + result / TESTS), taken=taken)
    if taken < size + TESTS:
        return state
    if state.tested > state.to_beat:
        state = state._replace(best=state.policy, to_beat=state.tested)
    return state._replace(taken=np.zeros((), np.int32), noisy=np.ones((), bool))


@jax.jit
def _step(
    policy: GaussianPolicy, view: View, shown: Array, episodes: Episodes, rewards: Array, kl: Array
) -> GaussianPolicy:
    samples = make_samples(view.normalizer, episodes, rewards, DISCOUNT, TRACE_DECAY)
    inputs = view(*shown).reshape(len(samples.obs), -1)
    return natural_step(policy, samples._replace(obs=inputs), kl)
