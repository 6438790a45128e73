"""Finds the few terms that best explain a sample of rewards, by greedy least squares."""

from dataclasses import dataclass
from functools import cache
from itertools import combinations
from operator import itemgetter

import numpy as np
import scipy

from umrl.interfaces import Array
from umrl.meta.terms import PEAKS, Term, first_guesses

MAX_TERMS = 3
MAX_SIGNALS = 3  # in a term
SHORTLIST = 4  # signals among which a term's are sought
DECISIVE = 2  # a gain in cost, which is about the log of the error
EXACT = 1e-5  # a smaller share of the variance counts as none
MIN_SHARE = 0.01  # of the variance must be left for another term to be sought


def design(terms: list[Term], steps: Array) -> Array:
    """Columns for the constant, the effort, then each term."""
    effort = steps[:, -1:]
    return np.hstack([np.ones_like(effort), effort, *(term.columns(steps) for term in terms)])


@dataclass(frozen=True)
class Regression:
    steps: np.ndarray  # [N, signals + 1]
    rewards: np.ndarray  # [N], standardised
    place: list[int]

    def best_terms(self) -> list[Term]:
        terms = self._grow(MAX_SIGNALS)
        if self._error(terms) < 2 * EXACT or all(len(term.signals) == 1 for term in terms):
            return terms
        # One term in several signals can pass for a sum of terms, and then hides them.
        return min(terms, self._grow(1), key=self._cost)

    def _known(self, terms: list[Term]) -> np.ndarray:
        return _basis(design(terms, self.steps))

    def _error(self, terms: list[Term]) -> float:
        return EXACT + (_without(self._known(terms), self.rewards) ** 2).mean()

    def _cost(self, terms: list[Term]) -> float:
        """Neighbouring steps are alike, so a parameter costs more than independence would ask."""
        size = sum(
            term.size - (term.signals == self.place and term.shape != "slope") * len(self.place)
            for term in terms
        )
        return np.log(self._error(terms)) + 8 * size / len(self.steps) ** 0.8

    def _grow(self, signals: int) -> list[Term]:
        terms: list[Term] = []
        error = start = self._error(terms)
        while len(terms) < MAX_TERMS and error > max(2 * EXACT, MIN_SHARE * start):
            if (term := self._next_term(terms, signals)) is None:
                break
            more = [*terms, term]
            for i in [*range(len(more))] * 3 * bool(terms):
                more[i] = self._settle(more[i], self._known(more[:i] + more[i + 1 :]))
            # The best of many signals fits something by chance, so a term must do clearly better.
            chance = 4 * (np.log(self.steps.shape[1]) + term.size) / len(self.steps)
            if np.log(error / self._error(more)) < chance + 0.5 * bool(terms):
                break
            terms, error = more, self._error(more)
        # A later term may have made an earlier one idle.
        for term in terms[:-1]:
            rest = [other for other in terms if other is not term]
            if self._error(rest) < 1.2 * error:
                terms = rest
        return terms

    def _next_term(self, terms: list[Term], signals: int) -> Term | None:
        known = self._known(terms)
        residual = _without(known, self.rewards)
        highest = residual >= np.quantile(residual, 0.97)

        @cache
        def tries(shape: str, *group: int) -> list[tuple[float, Term]]:
            guesses = first_guesses(shape, list(group), self.steps, highest)
            settled = (self._settle(guess, known) for guess in guesses)
            return [(self._cost([*terms, term]), term) for term in settled]

        def fitted(shapes: list[str], groups: list[list[int]]) -> list[tuple[float, Term]]:
            found = (x for group in groups for shape in shapes for x in tries(shape, *group))
            return sorted(found, key=itemgetter(0))

        shortlist = _shortlist(known, self.steps[:, :-1], residual)
        groups = [list(group) for n in range(signals) for group in combinations(shortlist, n + 1)]
        if not groups:
            return None
        usual = [self.place] * bool(
            len(self.place) <= signals and np.ptp(self.steps[:, self.place], axis=0).any()
        )
        cones = fitted(["cone"], groups + usual)
        # Every peak is roughly a cone, so only the best cones' signals are tried in other shapes.
        likely = [*dict.fromkeys(tuple(term.signals) for _, term in cones)][:2]
        likely_groups = [list(group) for group in dict.fromkeys([*likely, *map(tuple, usual)])]
        peaks = fitted([shape for shape in PEAKS if shape != "cone"], likely_groups)
        cost, best = min([*fitted(["slope"], groups + usual), *cones, *peaks], key=itemgetter(0))
        # In its true shape, a term may do without a signal that the cone leaned on.
        fewer = [
            list(group) for group in combinations(best.signals, len(best.signals) - 1) if group
        ]
        cost, best = min([(cost, best), *fitted([best.shape], fewer)], key=itemgetter(0))
        # An arm's joints hide its tip from the shortlist, since each explains more than one axis.
        if signals == MAX_SIGNALS and self._error([*terms, best]) > 2 * EXACT:
            rivals = fitted([*PEAKS], _vectors(known, self.steps[:, :-1], residual))
            return min([(cost - DECISIVE, best), *rivals], key=itemgetter(0))[1]
        return best

    def _settle(self, term: Term, known: np.ndarray) -> Term:
        """Move its peak to fit. Linear weights are solved for at each try (variable projection)."""
        if term.shape == "slope" or len(self.steps) <= len(term.peak):
            return term
        scaled, residual = term.scaled(self.steps), _without(known, self.rewards)

        def errors(peak: np.ndarray) -> np.ndarray:
            column = _without(known, term.shaped(scaled, peak)[0])
            return residual - column * (column @ residual) / (column @ column + 1e-12)

        tries = 15 * (len(term.peak) + 1)
        peak = scipy.optimize.leastsq(
            errors, term.peak, ftol=1e-3, maxfev=tries, factor=1, full_output=True
        )[0]
        return term._replace(peak=peak)


def _basis(columns: np.ndarray) -> np.ndarray:
    """Orthonormal columns with the same span, and zero columns for what is redundant."""
    columns = columns / (np.linalg.norm(columns, axis=-2, keepdims=True) + 1e-300)
    values, vectors = np.linalg.eigh(columns.mT @ columns)
    return columns @ (vectors * ((values > 1e-10) / np.sqrt(values.clip(1e-10)))[..., None, :])


def _without(basis: np.ndarray, values: np.ndarray) -> np.ndarray:
    return values - basis @ (basis.T @ values)


def _vectors(known: np.ndarray, signals: np.ndarray, residual: np.ndarray) -> list[list[int]]:
    """The two runs of three neighbouring signals whose round bowls explain most of the residual."""
    runs = np.arange(signals.shape[1] - 2)[:, None] + np.arange(3)
    runs = runs[(np.ptp(signals, axis=0) > 0)[runs].all(1)]
    axes = (signals - signals.mean(0))[:, runs].swapaxes(0, 1)
    bowls = _without(known, np.concatenate([axes, (axes**2).sum(-1, keepdims=True)], -1))
    return runs[np.argsort(-((residual @ _basis(bowls)) ** 2).sum(-1))[:2]].tolist()


def _shortlist(known: np.ndarray, signals: np.ndarray, residual: np.ndarray) -> list[int]:
    """Greedily, the signals whose piecewise-linear curves explain most of the residual."""
    varying = np.flatnonzero(np.ptp(signals, axis=0) > 0)
    values = signals[:, varying].T
    knots = np.quantile(values, [0, 0.2, 0.4, 0.6, 0.8], axis=1).T
    curves = (values[..., None] - knots[:, None]).clip(0)
    curves /= np.linalg.norm(curves, axis=1, keepdims=True) + 1e-300
    chosen: list[int] = []
    for _ in range(min(SHORTLIST, len(varying))):
        curves -= known @ (known.T @ curves)
        gram = curves.mT @ curves + 1e-9 * np.eye(knots.shape[1])
        overlap = residual @ curves
        gains = (overlap * np.linalg.solve(gram, overlap[..., None])[..., 0]).sum(-1)
        gains[chosen] = -1
        chosen.append(int(gains.argmax()))
        known = _basis(curves[chosen[-1]])
        residual = _without(known, residual)
    return sorted(varying[chosen].tolist())
