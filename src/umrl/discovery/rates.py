"""Finds the *rates*: observed speeds of a position that is not observed.

A walker that sees only its velocity still travels. The velocity changes quickly, so slow discovery
would pass it over. It is judged by its running sum instead, which is the missing position.
"""

import numpy as np

from umrl.interfaces import Array, Episodes
from umrl.rl.rotations import find_quaternions

MOST_STEPS = 4096
PAIRED = 0.7  # correlation of a position's change with its speed
QUICK = 3  # times the slowness of the slowest paired speed
MOST_MOMENTUM = 0.5
MOST_STILL = 0.01  # of the steps; a contact force rests at nothing
LEAST_SURPRISE = 0.01  # of a change's variance, beside what the action explains


def find_rates(random: Episodes, slowness: Array, momentum: Array) -> tuple[Array, Array]:
    """Under random actions: the rates [O], and the positions [O] whose speeds are observed."""
    real = np.argwhere(random.valid)
    sample = tuple(real[:: 1 + len(real) // MOST_STEPS].T)
    before, after = np.asarray(random.pairs(*sample), float).swapaxes(0, 1)
    pairs = _standard(after - before).T @ _standard(after + before) > PAIRED * len(after)
    np.fill_diagonal(pairs, False)
    positions, speeds = pairs.any(1), pairs.any(0) | _spins(before, after)
    # A speed is as quick as the other speeds, and as jerky: a position's steps carry over.
    like_speed = (slowness < QUICK * slowness[speeds].max(initial=0)) & (momentum < MOST_MOMENTUM)
    like_speed &= (after == before).mean(0) < MOST_STILL
    actions = _standard(np.asarray(random.actions, float)[sample])
    return like_speed & ~positions & ~speeds & ~_echoes(before, after, actions), positions


def summed(episodes: Episodes, rates: Array) -> Episodes:
    """With each rate replaced by its running sum."""
    if not rates.any():
        return episodes
    path = np.array(episodes.path)
    path[:, 0, rates] = 0
    path[:, 1:, rates] = (path[:, 1:, rates] * np.asarray(episodes.valid)[..., None]).cumsum(1)
    return episodes._replace(path=path)


def _spins(before: Array, after: Array) -> Array:
    """The angular velocities of any quaternion: products of its four numbers and their changes."""
    middle, spins = _standard(after + before), np.zeros(after.shape[1], bool)
    for four in find_quaternions(after):
        turn, last = after[:, four], before[:, four]
        products = np.einsum("ni,nj->nij", turn, turn - last).reshape(-1, 16)
        spins |= (products @ np.linalg.lstsq(products, middle)[0]).std(0) > PAIRED
    return spins


def _echoes(before: Array, after: Array, actions: Array) -> Array:
    """Which observations follow from their last value and the action, as a motor's torque does."""
    before, change = _standard(before), _standard(after - before)
    before, change = (x - actions @ np.linalg.lstsq(actions, x)[0] for x in (before, change))
    slope = (before * change).sum(0) / ((before**2).sum(0) + 1e-300)
    return (change - slope * before).var(0) < LEAST_SURPRISE


def _standard(values: Array) -> Array:
    return (values - values.mean(0)) / (values.std(0) + 1e-300)
