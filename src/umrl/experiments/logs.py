"""Passes each round's metrics to a user's callback and to TensorBoard."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from umrl.errors import UmrlError, needs_extra
from umrl.experiments.stages import Report
from umrl.interfaces import Metrics

type Callback = Callable[[str, Metrics], Any]


@contextmanager
def reporting(callback: Callback | None, tensorboard: Path | None) -> Iterator[Report]:
    if callback is not None and not callable(callback):
        raise UmrlError(f"callback is {callback!r}; give a function of (stage, metrics)")
    if tensorboard:
        with needs_extra("tensorboard"):
            from tensorboard.summary import Writer
    writers: dict[str, Any] = {}

    def report(stage: str, metrics: Metrics, env_steps: int) -> None:
        if tensorboard:
            if stage not in writers:
                writers[stage] = stack.enter_context(closing(Writer(str(tensorboard / stage))))
            for name, value in metrics.items():
                writers[stage].add_scalar(name, value, env_steps)
        if callback:
            callback(stage, metrics | {"total_steps": env_steps})

    with ExitStack() as stack:
        yield report
