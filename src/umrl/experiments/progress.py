"""Progress bars on standard error, with the time left and the figure that shows learning."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress
from rich.console import Console


@contextmanager
def bar(title: str, total: int, show: bool, done: int = 0) -> Iterator[Callable[[int, str], None]]:
    """Yields a function that takes the work done and the figure to show."""
    columns = (
        progress.TextColumn("{task.description:<18}", markup=False),
        progress.BarColumn(20),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
        progress.TextColumn("{task.fields[figure]}", markup=False),
    )
    total = max(total, 1)  # a bar of no work would never fill
    console = Console(stderr=True, quiet=not show)
    with progress.Progress(
        *columns, console=console, disable=not show, refresh_per_second=2, redirect_stdout=False
    ) as bars:
        task = bars.add_task(title, total=total, completed=done, figure="")
        yield lambda done, figure: bars.update(task, completed=done, figure=figure)
        bars.update(task, completed=total)
