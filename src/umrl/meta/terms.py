"""The terms of a reward model: a slope in a few signals, or a peak at some value of them."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from umrl.interfaces import Array


def _distance(offset: Array) -> Array:
    return ((offset**2).sum(0) + 1e-20) ** 0.5  # which has a slope even at zero


# Each falls with the offset from its peak, which is in radii. NumPy fits them, and JAX climbs them.
PEAKS: dict[str, Callable[[Array], Array]] = {
    "cone": lambda offset: -_distance(offset),
    "pyramid": lambda offset: -abs(offset).sum(0),
    "dome": lambda offset: -(offset**2).sum(0),
    "spike": lambda offset: np.e ** -_distance(offset),
    "bell": lambda offset: 1 / (1 + (offset**2).sum(0)),
    "plateau": lambda offset: 1 / (1 + (offset**2).sum(0).clip(0, 1e3) ** 6),
}
HAVE_A_RADIUS = ("spike", "bell", "plateau")


class Term(NamedTuple):
    shape: str  # "slope", or one of PEAKS
    signals: list[int]
    origin: np.ndarray  # [signals]
    scale: float
    peak: np.ndarray  # in scales from the origin; then the log radius, if it has one

    def columns(self, steps: Array) -> Array:
        return self.shaped(self.scaled(steps), self.peak).T

    def scaled(self, steps: Array) -> Array:
        return (steps.T[self.signals, :] - self.origin[:, None]) / self.scale

    def shaped(self, scaled: Array, peak: Array) -> Array:
        if self.shape == "slope":
            return scaled
        offset = scaled - peak[: len(self.signals), None]
        if self.shape in HAVE_A_RADIUS:
            offset = offset / self.radius(peak)
        return PEAKS[self.shape](offset)[None]

    def radius(self, peak: Array) -> float:
        return np.exp(min(max(peak[-1], -8), 8)) if self.shape in HAVE_A_RADIUS else 1.0

    @property
    def size(self) -> int:
        """The number of its parameters."""
        return len(self.signals) if self.shape == "slope" else len(self.peak) + 1


def first_guesses(
    shape: str, signals: list[int], steps: np.ndarray, highest: np.ndarray
) -> Iterator[Term]:
    """`highest` marks the steps that paid most beyond what is explained."""
    values = steps[:, signals]
    term = Term(shape, signals, values.mean(0), values.std(0).mean(), np.zeros(0))
    if shape == "slope":
        yield term
        return
    best = term.scaled(steps)[:, highest].mean(1)
    if shape in HAVE_A_RADIUS:
        yield term._replace(peak=np.append(best, -0.5))
    else:
        yield term._replace(peak=best)
        if len(signals) > 1:  # the peak may lie well beyond the steps taken
            yield term._replace(peak=3 * best)
