"""Loads what a user names as FILE.py:NAME."""

import runpy
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from umrl.errors import UmrlError, describe


def names_code(reference: str) -> bool:
    return ".py:" in reference or reference.endswith(".py")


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
