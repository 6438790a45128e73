"""Moves the posture that the skills keep to, by showing them a shifted observation.

A walker that has learned to keep facing forward has learned to turn. Told that it faces the wrong
way, it turns by a gait that no gradient through a few steps would find.
"""

import equinox as eqx
import numpy as np

from umrl.interfaces import Array, Wish
from umrl.rl.networks import GaussianPolicy, Normalizer

NOTICEABLE = 0.5  # standard deviations of an observation
ROOM = 2  # how far the shown observation may start from the usual one, over the farthest seen


def find_shift(wish: Wish, practised: list[int], usual: Array, recent: Array) -> np.ndarray:
    """[O]: from the usual posture to the wished one, given observations [..., O] of each kind."""
    size = usual.shape[-1]
    usual = usual.reshape(-1, size)
    visited = np.concatenate([usual, recent.reshape(-1, size)])
    named = (wish.signals < size) & ~np.isin(wish.signals, practised) & (wish.anchors < 0)
    home, low, high = np.median(usual, 0), visited.min(0), visited.max(0)
    target = home.copy()
    endless = np.where(wish.slope > 0, np.inf, -np.inf)
    target[wish.signals[named]] = np.where(wish.slope == 0, wish.target, endless)[named]
    # The skills cannot have learned to return from a side on which the observation never is.
    shift = (target.clip(low, high) - home).clip(ROOM * (home - high), ROOM * (home - low))
    return shift.astype(np.float32)


def is_new(shift: Array, last: Array, normalizer: Normalizer) -> bool:
    """Whether it is worth an episode, beside the last shift and beside none."""
    return all((np.abs(shift - old) > NOTICEABLE * normalizer.std).any() for old in (last, 0))


def shifted(policy: GaussianPolicy, normalizer: Normalizer, shift: Array) -> GaussianPolicy:
    """It does at `obs + shift` what `policy` does at `obs`."""
    first = policy.mean.weights[0][: len(shift)]
    bias = policy.mean.biases[0] - (shift / normalizer.std) @ first
    return eqx.tree_at(lambda x: x.mean.biases[0], policy, bias)
