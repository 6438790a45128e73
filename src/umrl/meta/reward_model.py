"""Explains the rewards of a few hundred steps by a short formula, which holds far beyond them.

    reward = constant + cost x effort + up to three terms + a bonus if the episode terminates

A term is a slope in a few signals, or a peak at some value of them. Signals are the observations,
their changes in a step, and any gap to a target. A network would fit the same steps, but could not
say where a peak is before the agent had stood on it.
"""

from typing import NamedTuple

import numpy as np

from umrl.interfaces import Array, Wish
from umrl.meta.gaps import NONE, find_gaps, with_gaps
from umrl.meta.regression import EXACT, Regression, design
from umrl.meta.terms import Term

MAX_ROWS = 800
USABLE = 0.5  # the share of the rewards that a model must explain to be of use
LEAST_AGREEMENT = 0.15  # the share of steps on which they move alike, less that of the rest
MINOR = 0.25  # a task weighs its signals alike, so it leaves out terms this much smaller


def describe_steps(pairs: Array, actions: Array) -> Array:
    """[N, 2 O + 1]: each step's signals, then its effort. `pairs` [..., 2, O] are observations."""
    obs, next_obs = pairs[..., 0, :], pairs[..., 1, :]
    parts = [next_obs, next_obs - obs, (actions**2).sum(-1, keepdims=True)]
    return pairs.__array_namespace__().concat(parts, axis=-1).reshape(-1, 2 * obs.shape[-1] + 1)


class RewardModel(NamedTuple):
    terms: list[Term]
    weights: np.ndarray  # of the constant, the effort, then each term's columns
    wish: Wish | None  # None if no signal was found to matter
    explained: float  # the share of the rewards' variance, leaving out step-to-step noise
    complete: bool  # nothing but such noise is left, so it can be trusted far from the steps
    gaps: np.ndarray = NONE
    bonus: float = 0
    early: bool = False  # its terms are in the observation before the step, not after
    coarse: bool = False  # from step to step, it hardly rises and falls with the rewards

    def predict(self, steps: Array) -> Array:
        """Without the bonus."""
        return design(self.terms, with_gaps(earlier(steps, self.early), self.gaps)) @ self.weights


def fit_rewards(
    steps: np.ndarray,
    rewards: np.ndarray,
    place: list[int],
    rng: np.random.Generator,
    ended: np.ndarray | None = None,
    constant: Array = False,
) -> RewardModel:
    """`steps` [N, 2 O + 1] are in the order taken, which is how noise is told from misfit.

    Where the steps leave it open, a peak in the signals `place` is preferred. `constant` [O]
    marks the observations that never varied in training.
    """
    steps, rewards = steps.astype(float), rewards.astype(float)
    if ended is not None and 0 < ended.mean() < 1:
        model = fit_rewards(steps[~ended], rewards[~ended], place, rng, None, constant)
        return model._replace(bonus=float((rewards[ended] - model.predict(steps[ended])).mean()))
    model = _fit(steps, rewards, place, rng, constant)
    if model.explained < USABLE or model.coarse or (model.complete and len(model.terms) < 2):
        return model
    other = _fit(earlier(steps), rewards, place, rng, constant)._replace(early=True)
    fewer = len(other.terms) < len(model.terms)
    return other if 1 - other.explained < (1 - model.explained) * (1 if fewer else 0.7) else model


def earlier(steps: Array, share: Array = 1) -> Array:
    """With the observations as they were this share of a step before."""
    size = steps.shape[1] // 2
    parts = [steps[:, :size] - share * steps[:, size:-1], steps[:, size:]]
    return steps.__array_namespace__().concat(parts, axis=1)


def _fit(
    steps: np.ndarray,
    rewards: np.ndarray,
    place: list[int],
    rng: np.random.Generator,
    constant: Array,
) -> RewardModel:
    centred = (rewards - rewards.mean()) / (rewards.std() or 1)
    rows, signals = _telling_rows(centred, rng), steps.shape[1] - 1
    gaps = find_gaps(steps[rows], centred[rows], constant)
    steps, place = with_gaps(steps, gaps), [*range(signals, signals + len(gaps))] or place
    terms = Regression(steps[rows], centred[rows], place).best_terms()
    columns = design(terms, steps)
    lengths = np.linalg.norm(columns, axis=0) + 1e-300
    weights = np.linalg.lstsq(columns / lengths, rewards)[0] / lengths
    errors = (rewards - columns @ weights) / (rewards.std() or 1)
    # Independent noise adds to a variance, but not to the covariance of neighbouring steps.
    lasting = centred[1:] @ centred[:-1]
    missed = (errors**2).mean()
    if terms and lasting > 3 * np.sqrt(len(steps)):
        missed = min(missed, abs(errors[1:] @ errors[:-1]) / lasting)
    wish = _wish(terms, weights[2:], steps, centred) if terms else None
    if wish and wish.signals.max() >= signals:
        wish = _anchored(wish, gaps, signals)
    white = abs(errors[1:] @ errors[:-1]) < 3 * (errors @ errors) / np.sqrt(len(steps))
    complete = missed < 0.3 and (white or missed < 100 * EXACT)
    ways = np.sign(np.diff(rewards))
    coarse = ways @ np.sign(np.diff(columns @ weights)) < LEAST_AGREEMENT * (ways @ ways)
    return RewardModel(
        terms, weights, wish, float(1 - missed), bool(complete), gaps, coarse=bool(coarse)
    )


def _anchored(wish: Wish, gaps: np.ndarray, first: int) -> Wish | None:
    """A peak in the gaps, which are the signals from `first`, is a goal beside their target."""
    kept = (wish.signals >= first) & (wish.slope == 0)
    offsets = np.zeros(len(gaps))
    offsets[wish.signals[kept] - first] = wish.target[kept]
    return Wish(gaps[:, 0], offsets, 0 * offsets, gaps[:, 1]) if kept.any() else None


def _telling_rows(rewards: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A sample that keeps the steps of a rare reward, which an even one would lose."""
    odds = 1 + np.abs(rewards - np.median(rewards)) ** 2
    return np.argsort(rng.exponential(size=len(odds)) / odds)[:MAX_ROWS]


def _wish(terms: list[Term], weights: np.ndarray, steps: np.ndarray, rewards: np.ndarray) -> Wish:
    columns = [term.columns(steps) for term in terms]
    each = np.split(weights, np.cumsum([x.shape[1] for x in columns])[:-1])
    sizes = [(x @ weight).std() for x, weight in zip(columns, each, strict=True)]
    wanted: dict[int, tuple[float, float]] = {}
    for term, weight, size in zip(terms, each, sizes, strict=True):
        if size < MINOR * max(sizes):
            continue
        scaled, count = term.scaled(steps), len(term.signals)
        peak, slope = term.peak[:count], np.zeros(count)
        if term.shape == "slope":
            peak, slope = slope, weight
        elif weight[0] < 0:  # a pit: any way out of it is good, so take the one that paid most
            way = scaled[:, rewards.argmax()] - peak
            slope = -weight * way / (np.linalg.norm(way) + 1e-300)
        elif term.shape == "pyramid" or (term.shape == "cone" and count == 1):
            # Its straight sides say nothing of how far away an unvisited ridge is.
            beyond = np.sign(peak[:, None] - scaled).mean(1)
            slope = weight * np.sign(beyond) * (np.abs(beyond) > 1 - 3 / len(steps))
        peak = np.where(slope == 0, peak, np.where(slope > 0, scaled.max(1), scaled.min(1)))
        targets = zip(term.origin + term.scale * peak, slope / term.scale, strict=True)
        wanted = dict(zip(term.signals, targets, strict=True)) | wanted
    return Wish(np.array(list(wanted)), *np.array(list(wanted.values())).T)
