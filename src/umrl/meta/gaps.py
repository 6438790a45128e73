"""Finds the gap between something that moves and a target that each episode draws.

Both are taken to be up to three neighbouring observations, as positions are.
"""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from umrl.interfaces import Array

NONE = np.zeros((0, 2), int)
MOST_TARGETS = 12  # observations that are tried as part of one
BINS = 20
MOST_UNLIKE = 0.5  # how far the ends of the two ranges may lie apart, in the target's range
CLEARLY = 0.1  # how much more a gap in fewer observations must explain
LEAST_SHARE = 0.4  # of the rewards' variance, which the distance alone must explain


def with_gaps(steps: Array, gaps: Array) -> Array:
    """The gaps [G, 2], each an observation less another, become the last signals."""
    parts = [steps[:, :-1], steps[:, gaps[:, 0]] - steps[:, gaps[:, 1]], steps[:, -1:]]
    return steps.__array_namespace__().concat(parts, axis=1)


def find_gaps(steps: np.ndarray, rewards: np.ndarray, constant: Array) -> np.ndarray:
    """Those whose length explains the standardised `rewards`.

    What was `constant` [O] in training, and still is, is no target. Its gap would pass for the
    mover itself, and hide that from the tasks.
    """
    obs, best, found = steps[:, : steps.shape[1] // 2], LEAST_SHARE, NONE
    constant = constant & (np.ptp(obs, axis=0) == 0)
    for movers, target in _candidates(steps) if len(steps) > 2 * BINS else ():
        if constant[target].all():
            continue
        distances = ((obs[:, movers] - obs[:, None, target]) ** 2).sum(-1)
        bins = np.array_split(rewards[distances.argsort(0)] - rewards.mean(), BINS)
        between = np.sum([len(x) * x.mean(0) ** 2 for x in bins], axis=0)
        shares = between / (len(steps) * rewards.var() or 1)
        if shares.max() > best + CLEARLY * (len(target) < len(found)):
            best, found = shares.max(), np.stack([movers[shares.argmax()], target], 1)
    return found


def likely_gaps(steps: np.ndarray) -> np.ndarray:
    """With no reward to go by: a target that is drawn from about where something moves."""
    best, found = MOST_UNLIKE, NONE
    for movers, target in _candidates(steps):
        moved, drawn = (np.quantile(steps[:, x], [0.1, 0.9], axis=0) for x in (movers, target))
        unlike = (np.abs(moved - drawn[:, None]) / (np.ptp(drawn, axis=0) + 1e-30)).mean((0, 2))
        if unlike.min() < best and len(target) >= len(found):
            best, found = unlike.min(), np.stack([movers[unlike.argmin()], target], 1)
    return found


def _candidates(steps: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each run of still observations, longest first, after all the moving runs of its length."""
    obs, changes = np.split(steps[:, :-1], 2, 1)
    moving = (changes != 0).mean(0) > 0.05
    still = ~moving & obs.any(0)
    still &= still[::-1].cumsum()[::-1] <= MOST_TARGETS
    for size in range(min(3, obs.shape[1]), 0, -1):
        runs = sliding_window_view(np.arange(obs.shape[1]), size)
        if len(movers := runs[moving[runs].all(1)]):
            yield from ((movers, target) for target in runs[still[runs].all(1)])
