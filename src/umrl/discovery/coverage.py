"""How much of the environment a method reaches, against random actions.

Cells lie on the plane of the two observations that change most slowly under random actions.
Those are the hardest to move, and usually a body's position. Nothing learns from this measure.
"""

from typing import NamedTuple

import numpy as np

from umrl.interfaces import Array, Episodes, Metrics

CELLS_PER_STD = 2
WAVES = 32
NOTHING_MOVES = (
    "random actions change none of the observations that discovery sees, so there is nothing to "
    "practise; check --features, and that the environment applies actions"
)


class Grid(NamedTuple):
    plane: Array  # [2] indices of observations; the same twice if only one varies
    cell: Array  # [2] widths
    random_cells: Array  # how many the random episodes visited

    @staticmethod
    def blank() -> Grid:
        return Grid(np.zeros(2, np.int32), np.ones(2, np.float32), np.zeros((), np.int32))


class Pace(NamedTuple):
    spread: np.ndarray
    change: np.ndarray  # in one step
    slowness: np.ndarray  # their ratio


def pace(random: Episodes) -> Pace:
    valid, path = np.asarray(random.valid), np.asarray(random.path, float)
    if not valid.any():  # every simulation blew up at once, which the caller reports
        valid = ~valid
    spread = path[:, 1:][valid].std(0)
    change = np.sqrt((np.diff(path, axis=1)[valid] ** 2).mean(0))
    # What is fixed within an episode, such as a target, is not something to explore.
    slowness = np.divide(spread, change, out=np.zeros_like(spread), where=change > 0)
    return Pace(spread, change, slowness)


def fit_haze(random: Episodes, features: tuple[int, ...]) -> np.ndarray:
    """A scale [O] in proportion to each step's change, equal to the slowest feature's spread."""
    _, change, slowness = pace(random)
    return (change * slowness[list(features)].max()).astype(np.float32)


def fit_grid(random: Episodes, features: tuple[int, ...]) -> Grid:
    spread, _, slowness = (values[list(features)] for values in pace(random))
    slowest = np.argsort(-slowness, kind="stable")[: np.clip((slowness > 0).sum(), 1, 2)]
    slowest = np.resize(np.sort(slowest), 2)
    cell = np.where(spread > 0, spread, 1)[slowest] / CELLS_PER_STD
    grid = Grid(np.array(features, np.int32)[slowest], cell.astype(np.float32), None)
    return grid._replace(random_cells=np.asarray(count_cells(grid, random), np.int32))


def count_cells(grid: Grid, episodes: Episodes) -> int:
    points = np.asarray(episodes.path)[..., np.asarray(grid.plane)].reshape(-1, 2)
    cells = np.floor(points / np.asarray(grid.cell), dtype=np.float32)
    return len(np.unique(np.ascontiguousarray(cells).view(np.complex64)))


def coverage(grid: Grid, episodes: Episodes) -> Metrics:
    """`episodes` must be as many as the random ones."""
    return {"cells": count_cells(grid, episodes), "random_cells": int(grid.random_cells)}


def separation(ends: np.ndarray, skills: np.ndarray) -> np.ndarray:
    """For each column of `ends`, the share of its variance that the skill explains.

    This is R squared, adjusted so that skills which make no difference score 0. Random waves
    let the fit follow continuous skills whose ends are no linear function of them.
    """
    rng, count = np.random.default_rng(0), min(WAVES, len(skills) // 8)
    phases = skills @ rng.normal(0, 2, (skills.shape[1], count)) + rng.uniform(0, np.pi, count)
    design = np.column_stack([skills, np.cos(phases), np.ones(len(skills))])
    fit, _, rank, _ = np.linalg.lstsq(design, ends)
    within = ((ends - design @ fit) ** 2).sum(0) / max(1, len(ends) - rank)
    total = ends.var(0, ddof=1)
    return np.clip(1 - np.divide(within, total, out=np.ones_like(total), where=total > 0), 0, 1)
