"""Shares the updates of many tasks among processes, since a reward model's fit keeps to one core.

An update is pure, so the result is the same wherever it runs.
"""

import time
from functools import partial
from importlib import import_module
from typing import Any, Self

import jax
from threadpoolctl import threadpool_limits

from umrl.envs.cores import WORTH_STARTING, usable_cores
from umrl.envs.worker import Worker
from umrl.interfaces import Array, Episodes, Learner

MOST_PROCESSES = 4  # each holds JAX, and what it has compiled

type Lesson = tuple[Any, Episodes, Array]  # a task's state, episodes and rewards


def update_all(learner: Learner[Any], lessons: list[Lesson]) -> list[Any]:
    return [jax.device_get(learner.update(*lesson)) for lesson in lessons]


def update_share(learner: Learner[Any], lessons: list[Lesson]) -> list[Any]:
    """Idle BLAS threads spin, on the cores that the other processes need."""
    with threadpool_limits(1, "blas"):
        return update_all(learner, lessons)


class Crew:
    """For learners that another process can import. It starts once updates have proved slow."""

    def __init__(self) -> None:
        # A second process would find a GPU's memory taken.
        on_cpu = jax.default_backend() == "cpu"
        self._most = min(usable_cores(), MOST_PROCESSES) if on_cpu else 1
        self._workers: list[Worker] = []
        self._seconds = 0.0

    def update_all(self, learner: Learner[Any], lessons: list[Lesson]) -> list[Any]:
        count, states = 1 + len(self._workers), [None] * len(lessons)
        for first, worker in enumerate(self._workers, 1):
            worker.ask("update_share", learner, lessons[first::count])
        start = time.perf_counter()
        states[::count] = update_share(learner, lessons[::count])
        self._seconds += time.perf_counter() - start
        for first, worker in enumerate(self._workers, 1):
            states[first::count] = worker.answer()
        if not self._workers and self._seconds > WORTH_STARTING:
            build, fix = partial(import_module, __name__), "repeat the command on one core"
            self._workers = [Worker(build, fix) for _ in range(min(self._most, len(lessons)) - 1)]
        return states

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for worker in self._workers:
            worker.process.kill()
            worker.close()
