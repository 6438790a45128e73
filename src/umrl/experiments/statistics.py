"""Intervals for the figures that umrl reports."""

import numpy as np
from scipy.special import stdtrit


def mean_interval(values: np.ndarray) -> list[float]:
    """The mean of independent values, and the ends of its 95% Student's t interval."""
    mean, count = float(values.mean()), len(values)
    margin = float(stdtrit(count - 1, 0.975) * values.std(ddof=1) / count**0.5)
    return [mean, mean - margin, mean + margin]
