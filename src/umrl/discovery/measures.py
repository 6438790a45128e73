"""What slow discovery measures of each observation: its pace, its range, and control over it."""

from typing import NamedTuple

import jax
import numpy as np

from umrl.discovery.rates import find_rates, summed
from umrl.interfaces import Array, Episodes
from umrl.rl.noise import step_sizes

MEMORY = 0.9  # what a round keeps of the earlier measurements
PLACE_SLOWNESS = 15
SOON = 100  # steps
OUT_OF_REACH = 100  # times the way that an observation goes in an episode


class Calibration(NamedTuple):
    """Under random actions. Most are [O]. Of a rate, `unit` and `spread` are its running sum's."""

    unit: Array  # the change in one step; 1 if there is none
    gain: Array  # low where that change carries over to the next step, since momentum overshoots
    spread: Array
    usable: Array  # among the features, and changed by random actions
    rates: Array  # speeds whose position is not observed
    topples: Array  # []: it has rates, and random actions soon end every episode


class Measures(NamedTuple):
    """Under the skills, over recent rounds."""

    start: Array  # [O]
    mean: Array  # [O]
    variance: Array  # [O]
    spread: Array  # [O]: between episodes at the same step, so that a clock has none
    speed: Array  # [O]: about the largest mean change a step over one leg of an episode
    products: Array  # [6, 2 O]: sums of 1, x, y, xx, yy, xy, for targets x and their outcomes y

    def blend(self, new: Measures) -> Measures:
        """Ranges never shrink: tasks that followed timid skills would make them more timid."""
        mixed = jax.tree.map(lambda old, new: MEMORY * old + (1 - MEMORY) * new, self, new)
        return mixed._replace(
            spread=np.maximum(mixed.spread, self.spread), speed=np.maximum(mixed.speed, self.speed)
        )

    def control(self) -> Array:
        """For each signal, the correlation of targets with outcomes, shrunk where tries are few."""
        tries = self.products[0].astype(float)
        x, y, xx, yy, xy = self.products[1:] / (tries + 1e-9)
        correlation = (xy - x * y) / np.sqrt((xx - x**2).clip(0) * (yy - y**2).clip(0) + 1e-30)
        return correlation.clip(0, 1) * tries / (tries + 0.3)


def calibrate(random: Episodes, features: tuple[int, ...]) -> Calibration:
    steps = np.diff(np.asarray(random.path, float), axis=1)  # zero on padding
    momentum = (steps[:, 1:] * steps[:, :-1]).sum((0, 1)) / ((steps**2).sum((0, 1)) + 1e-300)
    chosen = np.isin(np.arange(len(momentum)), features)
    rates = _choose_rates(random, momentum, chosen) if random.valid.any() else chosen & False
    travel = summed(random, rates)
    unit, spread = step_sizes(travel), _spread(travel)
    usable = (unit > 0) & (spread > 0) & chosen
    reachable = usable & ~_untouched(travel)
    return Calibration(
        np.where(unit > 0, unit, 1).astype(np.float32),
        np.where(rates, 1, ((1 - momentum.clip(0)) ** 2).clip(0.05)).astype(np.float32),
        spread.astype(np.float32),
        reachable if reachable.any() else usable,
        rates,
        np.asarray(
            rates.any() and random.terminated.all() and np.quantile(random.lengths, 0.9) < SOON
        ),
    )


def _choose_rates(random: Episodes, momentum: Array, chosen: Array) -> Array:
    """None, if the body already observes a place that is about as slow as their sums."""
    slowness = _slowness(random)
    rates, positions = find_rates(random, slowness, momentum)
    rates &= chosen
    place = slowness[positions & chosen & (slowness > PLACE_SLOWNESS)].max(initial=0)
    return rates & (place < 0.8 * _slowness(summed(random, rates))[rates].max(initial=0))


def _untouched(random: Episodes) -> Array:
    """What starts anywhere and is hardly ever moved, such as an object out of reach.

    It would seem so slow as to take all of the practice.
    """
    way = np.quantile(np.abs(np.diff(random.path, axis=1)).sum(1), 0.9, axis=0)
    return (_slowness(random) > random.valid.shape[1]) & (_spread(random) > OUT_OF_REACH * way)


def _slowness(episodes: Episodes) -> Array:
    return _spread(episodes) / (step_sizes(episodes) + 1e-300)


def measure(episodes: Episodes, plans: np.ndarray, rates: Array) -> Measures:
    """`plans` [episodes, legs, 4 O] are the tasks that the episodes were taken under."""
    path, valid = np.asarray(episodes.path), np.asarray(episodes.valid)
    seen = path[:, 1:][valid] if valid.any() else path[:, 0]
    seen = seen[:: 1 + len(seen) // 4096].astype(float)
    edges = -(-np.arange(plans.shape[1] + 1) * valid.shape[1] // plans.shape[1])
    travel = summed(episodes, rates)
    speeds = np.diff(np.asarray(travel.path)[:, edges], axis=1) / np.diff(edges).clip(1)[:, None]
    reached = np.where(rates, speeds, path[:, edges[1:]])
    outcomes = np.concatenate([reached, speeds], -1, dtype=float)
    named, targets = np.split(plans.astype(float), 2, -1)
    terms = [1, targets, outcomes, targets**2, outcomes**2, targets * outcomes]
    measures = Measures(
        start=path[:, 0].mean(0),
        mean=seen.mean(0),
        variance=seen.var(0),
        spread=_spread(travel),
        speed=np.quantile(np.abs(speeds), 0.98, axis=(0, 1)),
        products=np.stack([(named * term).sum((0, 1)) for term in terms]),
    )
    return jax.tree.map(lambda x: x.astype(np.float32), measures)


def _spread(episodes: Episodes) -> np.ndarray:
    stride = 1 + episodes.valid.shape[1] // 50
    obs = np.asarray(episodes.path)[:, 1::stride].astype(float)
    valid = np.asarray(episodes.valid)[:, ::stride, None]
    centre = (obs * valid).sum(0) / valid.sum(0).clip(1)
    return np.sqrt(((obs - centre) ** 2 * valid).sum((0, 1)) / max(1, valid.sum()))
