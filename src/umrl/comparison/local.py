"""Runs jobs on this machine, each in a process of its own, so that a crash costs one job."""

import math
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Self

from umrl.cache import cache_variables
from umrl.comparison.jobs import Job
from umrl.envs.cores import CORES_VARIABLE, usable_cores
from umrl.envs.worker import Worker

# Sums are split among threads, so a result repeats only with as many of them.
THREADS = (CORES_VARIABLE, "PJRT_NPROC", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS")


def start(job: Job, root: Path, cores: int, gpus: float) -> Worker:
    variables = cache_variables() | dict.fromkeys(THREADS, str(cores))
    variables |= {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"} if gpus else {"JAX_PLATFORMS": "cpu"}
    worker = Worker(lambda: job, "repeat the command", **variables)
    worker.ask("run", root)
    return worker


def finish(worker: Worker) -> None:
    try:
        worker.answer()
    finally:
        worker.close()


class LocalPool:
    def __init__(self, root: Path, cores: int, gpus: float) -> None:
        self._needs = root, cores, gpus
        self.room = max(1, int(min(usable_cores() // cores, 1 / gpus if gpus else math.inf)))
        self._waiting = ThreadPoolExecutor(self.room)
        self._workers: list[Worker] = []

    def submit(self, job: Job) -> Future[None]:
        self._workers.append(start(job, *self._needs))
        return self._waiting.submit(finish, self._workers[-1])

    def collect(self, job: Job, future: Future[None]) -> None:
        future.result()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for worker in self._workers:
            worker.process.kill()
        self._waiting.shutdown()
