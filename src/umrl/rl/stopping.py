"""When a noisy curve has stopped rising. Two points that differ by little do not show that."""

import numpy as np


def has_levelled(
    curve: list[float], window: int, tolerance: float, or_fallen: bool = False
) -> bool:
    """Whether the last two windows agree, within their noise, to a share of the gain so far.

    The noise counts against stopping, and a run that has gained nothing yet goes on.
    """
    if len(curve) < 3 * window:
        return False
    first, earlier, latest = np.reshape(curve[:window] + curve[-2 * window :], (3, window))
    error = np.sqrt((earlier.var(ddof=1) + latest.var(ddof=1)) / window)
    rise, gain = latest.mean() - earlier.mean(), latest.mean() - first.mean()
    change = (rise if or_fallen else abs(rise)) + 2 * error
    return bool(max(change, 0) < tolerance * gain)
