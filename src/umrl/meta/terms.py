"""The terms of a reward model: a slope in a few signals, or a peak at some value of them."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

# Each falls with the offset from its peak, which is in radii.
PEAKS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "cone": lambda offset: -np.sqrt((offset**2).sum(0)),
    "pyramid": lambda offset: -np.abs(offset).sum(0),
    "dome": lambda offset: -(offset**2).sum(0),
    "spike": lambda offset: np.exp(-np.sqrt((offset**2).sum(0))),
    "bell": lambda offset: 1 / (1 + (offset**2).sum(0)),
    "plateau": lambda offset: 1 / (1 + (offset**2).sum(0).clip(0, 1e6) ** 6),
}
HAVE_A_RADIUS = ("spike", "bell", "plateau")


class Term(NamedTuple):
    shape: str  # "slope", or one of PEAKS
    signals: list[int]
    origin: np.ndarray  # [signals]
    scale: float
    peak: np.ndarray  # in scales from the origin; then the log radius, if it has one

    def columns(self, steps: np.ndarray) -> np.ndarray:
        return self.shaped(self.scaled(steps), self.peak).T

    def scaled(self, steps: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray((steps[:, self.signals] - self.origin).T / self.scale)

    def shaped(self, scaled: np.ndarray, peak: np.ndarray) -> np.ndarray:
        if self.shape == "slope":
            return scaled
        count = len(self.signals)
        radius = np.exp(peak[count:].sum().clip(-8, 8))
        return PEAKS[self.shape]((scaled - peak[:count, None]) / radius)[None]

    @property
    def size(self) -> int:
        """The number of its parameters."""
        return len(self.signals) if self.shape == "slope" else len(self.peak) + 1


def first_guesses(
    shape: str, signals: list[int], steps: np.ndarray, residual: np.ndarray
) -> Iterator[Term]:
    values = steps[:, signals]
    term = Term(shape, signals, values.mean(0), values.std(0).mean(), np.zeros(0))
    if shape == "slope":
        yield term
        return
    best = term.scaled(steps)[:, residual >= np.quantile(residual, 0.97)].mean(1)
    if shape in HAVE_A_RADIUS:
        yield term._replace(peak=np.append(best, -0.5))
    else:
        yield term._replace(peak=best)
        if len(signals) > 1:  # the peak may lie well beyond the steps taken
            yield term._replace(peak=3 * best)
