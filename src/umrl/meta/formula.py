"""A reward model in arrays of fixed size, so that one compilation climbs every model."""

from typing import NamedTuple

import numpy as np

from umrl.interfaces import Array
from umrl.meta.gaps import with_gaps
from umrl.meta.regression import MAX_SIGNALS, MAX_TERMS
from umrl.meta.reward_model import RewardModel, earlier
from umrl.meta.terms import PEAKS


class Formula(NamedTuple):
    early: Array  # 0 or 1
    gaps: Array  # [MAX_SIGNALS, 2]
    base: Array  # the constant, and the weight of the effort
    signals: Array  # [MAX_SIGNALS, MAX_TERMS], as are the next three
    centres: Array
    sharpness: Array  # 0 where a term has fewer signals
    slopes: Array
    heights: Array  # [shapes, MAX_TERMS]

    def __call__(self, steps: Array) -> Array:
        steps = with_gaps(earlier(steps, self.early), self.gaps).T
        offsets = (steps[self.signals] - self.centres[..., None]) * self.sharpness[..., None]
        peaks = (
            height @ peak(offsets)
            for height, peak in zip(self.heights, PEAKS.values(), strict=True)
        )
        slopes = (self.slopes[..., None] * offsets).sum((0, 1))
        return self.base[0] + self.base[1] * steps[-1] + slopes + sum(peaks)


def as_formula(model: RewardModel, zero: float, unit: float) -> Formula:
    """Its rewards are the model's, from that zero and in that unit."""
    gaps, signals = (
        np.zeros((MAX_SIGNALS, 2), np.int32),
        np.zeros((MAX_SIGNALS, MAX_TERMS), np.int32),
    )
    centres, sharpness, slopes = np.zeros((3, *signals.shape), np.float32)
    heights, weights = np.zeros((len(PEAKS), MAX_TERMS), np.float32), iter(model.weights / unit)
    base = np.array([next(weights) - zero / unit, next(weights)], np.float32)
    gaps[: len(model.gaps)] = model.gaps
    for column, term in enumerate(model.terms):
        count = len(term.signals)
        at = slice(count), column
        signals[at], centres[at] = term.signals, term.origin
        sharpness[at] = 1 / (term.scale * term.radius(term.peak))
        if term.shape == "slope":
            slopes[at] = [next(weights) for _ in range(count)]
        else:
            centres[at] += term.scale * term.peak[:count]
            heights[[*PEAKS].index(term.shape), column] = next(weights)
    return Formula(
        np.float32(model.early), gaps, base, signals, centres, sharpness, slopes, heights
    )
