"""Quaternions among the observations. They have w first, and turn about z, as in MuJoCo."""

import numpy as np

from umrl.interfaces import Array


def find_quaternions(obs: Array) -> list[slice]:
    """Every four neighbours in `obs` [N, O] whose squares always sum to 1."""
    fours = (slice(first, first + 4) for first in range(obs.shape[1] - 3))
    return [four for four in fours if np.allclose((obs[:, four] ** 2).sum(1), 1, atol=1e-3)]


def yaw_of(quaternions: Array) -> np.ndarray:
    """The bearing of the body's x axis."""
    w, x, y, z = np.moveaxis(quaternions, -1, 0)
    return np.arctan2(2 * (w * z + x * y), w * w + x * x - y * y - z * z)
