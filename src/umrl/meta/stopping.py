"""Gupta et al. stop when two consecutive returns differ by under epsilon; noise alone does that."""

import numpy as np


def has_levelled(returns: list[float], window: int, tolerance: float) -> bool:
    """Whether the last two windows agree, within their noise, to a share of the gain so far.

    The noise counts against stopping, and a run that has gained nothing yet goes on.
    """
    if len(returns) < 3 * window:
        return False
    first, earlier, latest = np.reshape(returns[:window] + returns[-2 * window :], (3, window))
    error = np.sqrt((earlier.var(ddof=1) + latest.var(ddof=1)) / window)
    change = abs(latest.mean() - earlier.mean()) + 2 * error
    return bool(change < tolerance * (latest.mean() - first.mean()))
