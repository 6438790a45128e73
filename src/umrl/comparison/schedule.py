"""Starts each job once what it needs is done, and keeps the failures apart."""

from collections.abc import Iterable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from pathlib import Path
from typing import Any, Protocol

from umrl.comparison.jobs import Job
from umrl.errors import UmrlError
from umrl.experiments.progress import bar


class Pool(Protocol):
    @property
    def room(self) -> int:
        """How many jobs it runs at once."""

    def submit(self, job: Job) -> Future[Any]: ...

    def collect(self, job: Job, future: Future[Any]) -> None:
        """Afterwards the job's folder is whole. It raises UmrlError if the job failed."""


def run_jobs(jobs: Iterable[Job], pool: Pool, root: Path, progress: bool) -> dict[str, str]:
    """In their order, as far as needs allow. Returns why each failed folder failed."""
    every = {job.folder: job for job in jobs}
    done = {folder for folder, job in every.items() if job.outcome(root).exists()}
    waiting = [job for folder, job in every.items() if folder not in done]
    running: dict[Future[Any], Job] = {}
    failed: dict[str, str] = {}
    with bar("compare", len(every), progress, len(done)) as show:
        while waiting or running:
            room = pool.room
            for job in list(waiting):
                if job.needs and job.needs.folder in failed:
                    failed[job.folder] = failed[job.needs.folder]
                elif (not job.needs or job.needs.folder in done) and len(running) < room:
                    running[pool.submit(job)] = job
                else:
                    continue
                waiting.remove(job)
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                job = running.pop(future)
                try:
                    pool.collect(job, future)
                    done.add(job.folder)
                except UmrlError as error:
                    failed[job.folder] = str(error)
            ended = len(done) + len(failed)
            show(ended, f"{ended} of {len(every)} jobs" + f", {len(failed)} failed" * bool(failed))
    return failed
