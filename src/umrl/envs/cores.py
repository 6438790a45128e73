"""How many cores there are, and how many of them it pays to use."""

import os
from collections import Counter, defaultdict

CORES_VARIABLE = "UMRL_JOB_CORES"  # a comparison sets it, for jobs that share a machine
WORTH_STARTING = 1.0  # seconds of stepping, which is about what starting a process costs
RETRY_EVERY = 16
RELUCTANCE = 0.15  # twice as many processes must save 10%
MOST_RISE = 1.1  # of a cost, in one batch: a busy moment slows a batch, and nothing hurries one


def usable_cores() -> int:
    """Libraries' own defaults count cores that this process may not use."""
    if CORES_VARIABLE in os.environ:
        return int(os.environ[CORES_VARIABLE])
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


class Pacer:
    """Times each size of batch on 1, 2, 4 ... processes, for as long as more are faster."""

    def __init__(self, most: int) -> None:
        self.most = most
        self._costs: dict[int, dict[int, float]] = defaultdict(dict)
        self._batches = Counter[int]()
        self._seconds = 0.0

    def choose(self, count: int) -> int:
        costs, most = self._costs[count], min(self.most, count)
        if self._seconds < WORTH_STARTING:
            return 1
        best = min(most, min(costs, key=lambda n: costs[n] * n**RELUCTANCE, default=1))
        more = min(2 * best, most)
        if costs and more not in costs:
            return more
        # One timing may have met a busy moment, so the neighbours get another now and then.
        turn, due = divmod(self._batches[count] + 1, RETRY_EVERY)
        return best if due else (more, max(1, best // 2))[turn % 2]

    def record(self, count: int, processes: int, seconds: float, steps: int) -> None:
        costs, cost = self._costs[count], seconds / steps
        costs[processes] = min(cost, MOST_RISE * costs.get(processes, cost))
        self._batches[count] += 1
        self._seconds += seconds
