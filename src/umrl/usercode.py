"""Loads what a user names as FILE.py:NAME."""

import runpy
import sys
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from umrl.errors import UmrlError, describe

type Code = str | Path | Sequence[str | Path]


def names_code(reference: str) -> bool:
    return ".py:" in reference or reference.endswith(".py")


def name_of(source: str | Callable[..., Any]) -> str:
    if isinstance(source, str):
        return source
    function = getattr(source, "func", source)  # a partial
    return f"python:{getattr(function, '__qualname__', type(function).__qualname__)}"


def find_again(reference: str, code: Code) -> str:
    """A saved FILE.py:NAME, in the file that the caller has named. A saved path is never run."""
    files = [Path(code)] if isinstance(code, str | Path) else [Path(file) for file in code]
    file, _, name = reference.rpartition(":")
    same = [path for path in files if len(files) == 1 or path.name == Path(file).name]
    if not same:
        raise UmrlError(
            f"this run uses Python code ({reference}), which loading never executes; name its "
            "file again with --code, or code= in Python"
        )
    return f"{same[0]}:{name}"


def files_named(*references: str | None) -> list[str]:
    """The file of each FILE.py:NAME among these, once."""
    return [*dict.fromkeys(x.rpartition(":")[0] for x in references if x and names_code(x))]


def edition(*references: str | None) -> str:
    """A suffix that changes with the contents of any Python files named, or none if none are."""
    files = files_named(*references)
    contents = b"".join(Path(file).expanduser().read_bytes() for file in files)
    return f"_code-{zlib.crc32(contents):08x}" if files else ""


def load_function(reference: str) -> Callable[..., Any]:
    file, _, name = reference.rpartition(":")
    if not file.endswith(".py") or not name:
        raise UmrlError(f"{reference!r} does not name a function; write it as FILE.py:NAME")
    path = Path(file).expanduser()
    if not path.is_file():
        raise UmrlError(f"there is no file {file}; check the path")
    # As when Python runs the file itself, it may import its neighbours.
    if (folder := str(path.resolve().parent)) not in sys.path:
        sys.path.append(folder)
    try:
        function = runpy.run_path(str(path)).get(name)
    except Exception as error:
        raise UmrlError(f"{file} failed to load ({describe(error)}); fix that file") from error
    if not callable(function):
        raise UmrlError(f"{file} has no function {name!r}; define it or correct the name")
    return function
