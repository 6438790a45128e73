"""How umrl tells the user of a problem."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class UmrlError(Exception):
    """Bad input or a failed operation. The message is one line: the cause, then the fix."""

    def __init__(self, message: str) -> None:
        super().__init__(" ".join(message.split()))


class UmrlWarning(UserWarning):
    """The work was done, but its result is probably not what the user hoped for."""


def unknown(kind: str, name: object, choices: Iterable[str]) -> UmrlError:
    return UmrlError(f"unknown {kind} {name!r}; choose from: {', '.join(choices)}")


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise UmrlError(
            f'{error}; install umrl with its extra: pip install "umrl[{extra}]"'
        ) from error


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"
