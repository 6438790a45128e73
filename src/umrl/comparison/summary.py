"""Statistics over training seeds. A seed gives one figure, its mean over the test tasks."""

from collections.abc import Callable, Iterator
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from umrl.experiments.statistics import mean_interval

type Row = dict[str, Any]
LAST_ROUNDS = 10  # over which coverage is averaged
MEASURES = ("taken", "distance", "success", "length")


class Outcomes(NamedTuple):
    """One method's."""

    name: str
    seeds: dict[int, dict[str, Row]]  # of those that finished, what each stage returned
    failed: dict[int, str]

    def of(self, stage: str) -> dict[int, Row]:
        return {seed: stages[stage] for seed, stages in self.seeds.items() if stage in stages}

    def returns(self) -> dict[int, dict[int, float]]:
        """By mark, then by seed."""
        returns: dict[int, dict[int, float]] = {}
        for seed, test in self.of("test").items():
            for mark, each in zip(test["marks"], test["returns"], strict=True):
                returns.setdefault(mark, {})[seed] = float(np.mean(each))
        return returns


def over_seeds(values: Any) -> Row:
    """One seed has no interval."""
    values = np.array(list(values), float)
    mean, low, high = mean_interval(values) if len(values) > 1 else (values[0].item(), None, None)
    return {"seeds": len(values), "mean": mean, "low": low, "high": high}


def summarise(methods: list[Outcomes], target: float | None) -> dict[str, Any]:
    """Tables, each a list of flat rows, and what the figures draw besides."""
    returns = {method.name: curve for method in methods if (curve := method.returns())}
    if target is None and returns:
        last = [over_seeds(curve[max(curve)].values())["mean"] for curve in returns.values()]
        target = float(np.median(last))
    each: dict[str, Callable[[Outcomes], Iterator[Row]]] = {
        "returns": _returns,
        "seeds": _seeds,
        "reaching": lambda method: _reaching(method, target),
        "costs": _costs,
        "checkpoints": _checkpoints,
        "coverage": _coverage,
        "failures": lambda method: ({"seed": k, "error": x} for k, x in method.failed.items()),
    }
    tables = {
        title: [{"method": method.name} | row for method in methods for row in rows(method)]
        for title, rows in each.items()
    }
    return {
        "methods": [method.name for method in methods],
        "tables": tables | {"differences": list(_differences(returns))},
        "pictures": {method.name: _pictures(method) for method in methods if method.seeds},
    }


def _returns(method: Outcomes) -> Iterator[Row]:
    tests = list(method.of("test").values())
    for i, (mark, values) in enumerate(method.returns().items()):
        measured = [name for name in MEASURES if name in tests[0] and tests[0][name][i] is not None]
        means = {name: float(np.mean([test[name][i] for test in tests])) for name in measured}
        yield {"episodes": mark} | over_seeds(values.values()) | dict.fromkeys(MEASURES) | means


def _seeds(method: Outcomes) -> Iterator[Row]:
    for seed, test in method.of("test").items():
        for mark, each, taken in zip(test["marks"], test["returns"], test["taken"], strict=True):
            yield {"seed": seed, "episodes": mark, "return": float(np.mean(each)), "taken": taken}


def _differences(returns: dict[str, dict[int, dict[int, float]]]) -> Iterator[Row]:
    for (name, first), (other, second) in combinations(returns.items(), 2):
        for mark in sorted({*first} & {*second}):
            if both := sorted({*first[mark]} & {*second[mark]}):
                leads = (first[mark][seed] - second[mark][seed] for seed in both)
                yield {"method": name, "minus": other, "episodes": mark} | over_seeds(leads)


def _reaching(method: Outcomes, target: Any) -> Iterator[Row]:
    """A seed that never gets there counts as later than any, so a figure may be None."""
    if returns := method.returns():
        firsts = [
            min((mark for mark in returns if returns[mark][seed] >= target), default=np.inf)
            for seed in method.seeds
        ]
        figures = {"median": np.median(firsts), "fewest": min(firsts), "most": max(firsts)}
        yield {
            "target": target,
            "seeds": len(firsts),
            "reached": int(np.isfinite(firsts).sum()),
        } | {name: float(x) if np.isfinite(x) else None for name, x in figures.items()}


def _costs(method: Outcomes) -> Iterator[Row]:
    """Means over seeds."""

    def mean(stage: str, name: str = "env_steps") -> int:
        return round(np.mean([row.get(name, 0) for row in method.of(stage).values()] or 0))

    if method.seeds:
        tasks = max((len(test["returns"][0]) for test in method.of("test").values()), default=1)
        yield {
            "discovery_steps": mean("discovery"),
            "meta_steps": mean("meta"),
            "adaptation_steps_a_task": round(mean("test") / tasks),
            "tuning_steps": mean("test", "tuning_steps"),
            "unstable_episodes": mean("test", "unstable"),
            "training_seconds": mean("discovery", "seconds") + mean("meta", "seconds"),
        }


def _checkpoints(method: Outcomes) -> Iterator[Row]:
    kept = list(method.of("checkpoints").values())
    for share in sorted({share for seed in kept for share in seed["returns"]}):
        curves = np.array([seed["returns"][share] for seed in kept if share in seed["returns"]])
        for mark, values in zip(kept[0]["marks"], curves.T, strict=True):
            yield {"trained": share, "episodes": mark} | over_seeds(values)
    for mark in kept[0]["marks"] if kept else ():
        yield {"trained": "all", "episodes": mark} | over_seeds(method.returns()[mark].values())


def _coverage(method: Outcomes) -> Iterator[Row]:
    found = [
        x for x in method.of("discovery").values() if x.get("survey") and "cells" in x["coverage"]
    ]
    if found:
        cells, random = (
            [np.mean(x["coverage"][name][-LAST_ROUNDS:]) for x in found]
            for name in ("cells", "random_cells")
        )
        yield over_seeds(cells) | {
            "random_cells": float(np.mean(random)),
            "plane": " and ".join(dict.fromkeys(a for x in found for a in x["survey"]["axes"])),
            "collapsed_seeds": sum(bool(x["survey"]["warning"]) for x in found),
        }


def _pictures(method: Outcomes) -> Row:
    """Of its first seed."""
    stages = next(iter(method.seeds.values()))
    found, test = stages.get("discovery", {}), stages.get("test", {})
    return {
        "coverage": found.get("coverage"),
        "survey": found.get("survey"),
        "tasks": test.get("pictures"),
    }
