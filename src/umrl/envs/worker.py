"""An object that lives in another Python process, and answers calls through pipes.

The process is started afresh. Forking under JAX can deadlock, and multiprocessing's spawn would
run the user's script again.
"""

import os
import pickle
import select
import signal
import subprocess
import sys
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any

import cloudpickle

from umrl.errors import UmrlError, describe

GRACE_SECONDS = 2
WATCH_SECONDS = 3e-4 if os.name == "posix" else 0  # elsewhere, `select` takes no pipes
START = "import sys; sys.path[:] = sys.argv[1:]; from umrl.envs.worker import serve; serve({})"


class WorkerDied(UmrlError):
    """From outside, or by a crash."""


class Worker:
    """Each `ask` must be followed by an `answer`. It ends when this object, or process, does."""

    def __init__(self, build: Callable[[], Any], fix: str, **variables: str) -> None:
        """`fix` is what the user might do about a failure. `variables` join its environment's."""
        self._fix = fix
        try:
            recipe = cloudpickle.dumps(build)
        except Exception as error:
            raise UmrlError(
                f"the environment cannot be sent to another process ({describe(error)}); make "
                f"what it needs inside its factory, or {fix}"
            ) from error
        command = [sys.executable, "-c", START.format(os.getpid()), *map(str, sys.path)]
        pipe = subprocess.PIPE
        self.process: Any = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, env=os.environ | variables
        )
        self.close = weakref.finalize(self, _stop, self.process)
        self._post(recipe)

    def ask(self, method: str, *arguments: Any) -> None:
        self._post((method, arguments))

    def answer(self) -> Any:
        try:
            reply = _receive(self.process.stdout)
        except EOFError, pickle.UnpicklingError:
            self.close()
            raise WorkerDied(
                f"a worker process died, with exit status "
                f"{self.process.returncode}; check its memory, or {self._fix}"
            ) from None
        if isinstance(reply, UmrlError):
            raise reply
        if isinstance(reply, RuntimeError):
            raise UmrlError(f"a worker failed ({reply}); {self._fix}")
        return reply

    def _post(self, message: Any) -> None:
        with suppress(BrokenPipeError):  # `answer` reports it
            _send(self.process.stdin, message)


def _send(pipe: IO[bytes], message: Any) -> None:
    pipe.write(pickle.dumps(message))
    pipe.flush()


def _receive(pipe: IO[bytes]) -> Any:
    """It watches the pipe for a moment, since waking from sleep takes as long as a small step."""
    until = time.perf_counter() + WATCH_SECONDS
    with suppress(ValueError):  # `select` refuses a descriptor past 1023
        while time.perf_counter() < until and not select.select([pipe], [], [], 0)[0]:
            os.sched_yield()
    return pickle.load(pipe)


def _stop(process: Any) -> None:
    for pipe in (process.stdin, process.stdout):
        with suppress(OSError):
            pipe.close()
    with suppress(subprocess.TimeoutExpired):
        process.wait(GRACE_SECONDS)
    process.kill()
    process.wait()


def _end_with(parent: int) -> None:
    """A long call would otherwise outlive a killed parent."""
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)


def serve(parent: int) -> None:
    if os.name == "posix":
        threading.Thread(target=_end_with, args=(parent,), daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides
    # What the environment prints must not get into the replies.
    requests, replies = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    with suppress(EOFError, BrokenPipeError):
        recipe, built = pickle.load(requests), None
        while True:
            method, arguments = _receive(requests)
            try:
                built = built or pickle.loads(recipe)()
                reply = getattr(built, method)(*arguments)
            except UmrlError as error:
                reply = error
            except Exception as error:
                reply = RuntimeError(describe(error))
            _send(replies, reply)
