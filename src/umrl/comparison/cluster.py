"""Runs jobs on a Ray cluster. Their folders travel with them, so no disk need be shared."""

import os
import socket
import tempfile
from concurrent.futures import Future
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

from umrl.comparison.jobs import OUTCOME, Job
from umrl.comparison.local import finish, start
from umrl.envs.worker import WorkerDied
from umrl.errors import UmrlError, describe, needs_extra
from umrl.runs.files import reading, write_bytes

os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
with needs_extra("ray"):
    import ray

RETRIES = 3  # after the loss of a node or a process; a job that raises would only raise again
CONNECT_SECONDS = 5
type Files = dict[str, bytes]


def pack(root: Path, folder: str) -> Files:
    """The outcome comes last, so that a job is not done until all of it has been unpacked."""
    found = [x for x in (root / folder).rglob("[!.]*") if x.is_file()]
    with reading(root / folder):
        ordered = sorted(found, key=lambda path: path.name == OUTCOME)
        return {path.relative_to(root).as_posix(): path.read_bytes() for path in ordered}


def unpack(root: Path, files: Files) -> None:
    for name, data in files.items():
        write_bytes(root / name, data)


def run_on_node(job: Job, inputs: Files, cores: int, gpus: float, release: str) -> Files:
    if version("umrl") != release:
        raise UmrlError(f"a node has umrl {version('umrl')}, not {release}; install the same")
    with tempfile.TemporaryDirectory() as folder:
        unpack(Path(folder), inputs)
        finish(start(job, Path(folder), cores, gpus))
        return pack(Path(folder), job.folder)


class RayPool:
    def __init__(self, root: Path, cores: int, gpus: float, address: str) -> None:
        self._root, self._needs, self._address = root, (cores, gpus), address
        self._task = ray.remote(
            num_cpus=cores, num_gpus=gpus, max_retries=RETRIES, retry_exceptions=[WorkerDied]
        )(run_on_node)
        self._pending: dict[str, Any] = {}

    @property
    def room(self) -> int:
        """Ray would wait for ever for a node that can take a job."""
        cores, gpus = self._needs
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        if room := sum(int(x.get("CPU", 0) // cores) for x in nodes if x.get("GPU", 0) >= gpus):
            return room
        raise UmrlError(
            f"no node of the cluster has {cores} cores and {gpus:g} GPUs; add one, or lower "
            "--cores or --gpus, and repeat the command"
        )

    def submit(self, job: Job) -> Future[Files]:
        inputs = pack(self._root, job.needs.folder) if job.needs else {}
        self._pending[job.folder] = self._task.remote(job, inputs, *self._needs, version("umrl"))
        return self._pending[job.folder].future()

    def collect(self, job: Job, future: Future[Files]) -> None:
        del self._pending[job.folder]
        try:
            files = future.result()
        except ray.exceptions.RayError as error:
            cause = getattr(error, "cause", error)
            raise UmrlError(
                str(cause) if isinstance(cause, UmrlError) else describe(cause)
            ) from None
        unpack(self._root, files)

    def __enter__(self) -> Self:
        self._ours = not ray.is_initialized()
        if self._ours:
            self._connect()
        return self

    def __exit__(self, *_: object) -> None:
        for task in self._pending.values():
            ray.cancel(task, force=True)
        if self._ours:
            ray.shutdown()

    def _connect(self) -> None:
        try:
            if self._address != "auto":  # Ray would try a dead address for many minutes
                host, _, port = self._address.rpartition(":")
                socket.create_connection((host, int(port)), CONNECT_SECONDS).close()
            ray.init(self._address, log_to_driver=False, logging_level="ERROR")
        except (OSError, OverflowError, ValueError, RuntimeError) as error:
            raise UmrlError(
                f"cannot reach Ray at {self._address} ({error}); give the HOST:PORT that "
                "`ray start --head` printed"
            ) from error
