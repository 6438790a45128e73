"""Atomic writes and checked reads. Nothing here executes what it reads."""

import json
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import jax
import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from umrl.errors import UmrlError, describe

FORMAT = 6
# The default's arrays that earlier formats lack. They are read as they are before any training.
ADDED_LATER = re.compile(
    r"landmarks/|reflexes|memory/ended|route/|/(rates|topples)$"
    r"|rehearsal/(critic/|ending/|luck|proof|proven/|repeat|shift|shortfalls|tried)"
)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UmrlError(
            f"cannot write {path} ({error.strerror or error}); free some space or choose a folder "
            "that you can write to, and repeat the command: saved work is whole"
        ) from error


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, LookupError, TypeError, AttributeError, SafetensorError) as error:
        raise UmrlError(
            f"{path} is damaged or missing ({describe(error)}); restore it from a copy, or train "
            "into a new folder"
        ) from error


def check_format(version: int, path: Path) -> None:
    if version > FORMAT:
        raise UmrlError(
            f"{path} has format {version}, newer than this umrl's {FORMAT}; upgrade umrl"
        )


def partial_name(name: str) -> str:
    return f".{name}.partial"


def write_bytes(path: Path, data: bytes) -> None:
    """After a kill at any moment, `path` holds all of its old content or all of the new."""
    partial = path.with_name(partial_name(path.name))
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            with suppress(OSError):
                partial.unlink()


def write_json(path: Path, value: Any, indent: int | None = None) -> None:
    write_bytes(path, json.dumps(value, indent=indent, default=np.ndarray.tolist).encode() + b"\n")


def read_json(path: Path) -> Any:
    with reading(path):
        return json.loads(path.read_bytes())


def write_tree(path: Path, tree: Any, notes: dict[str, Any]) -> None:
    """A pytree's arrays, each under its path in the tree, with a checksum."""
    arrays = {name: np.asarray(leaf, order="C") for name, leaf in _named_leaves(tree).items()}
    checksums = {name: zlib.crc32(array.data) for name, array in arrays.items()}
    notes = {"format": FORMAT, "crc32": checksums, **notes}
    write_bytes(path, save(arrays, {"umrl": json.dumps(notes)}))


def read_notes(path: Path) -> dict[str, Any]:
    with reading(path), safe_open(path, "numpy") as file:
        return dict(json.loads(file.metadata()["umrl"]))


def has_note(path: Path, name: str) -> bool:
    with suppress(UmrlError):
        return name in read_notes(path)
    return False


def checksum(tree: Any) -> int:
    return zlib.crc32(b"".join(np.asarray(leaf).tobytes() for leaf in jax.tree.leaves(tree)))


def read_tree[Tree](path: Path, like: Tree) -> Tree:
    """The saved arrays, in the structure of `like`. The file may hold others too."""
    leaves = []
    with reading(path), safe_open(path, "numpy") as file:
        notes = json.loads(file.metadata()["umrl"])
        check_format(notes.get("format", 1), path)
        checksums = notes["crc32"]
        for name, expected in _named_leaves(like).items():
            if name not in checksums and ADDED_LATER.search(name):
                leaves.append(expected)
                continue
            array = file.get_tensor(name)
            if (array.shape, array.dtype) != (expected.shape, expected.dtype):
                raise ValueError(f"{name} does not fit the run's settings")
            if zlib.crc32(array.data) != checksums[name]:
                raise ValueError(f"{name} fails its checksum")
            leaves.append(array)
    return jax.tree.unflatten(jax.tree.structure(like), leaves)


def _named_leaves(tree: Any) -> dict[str, Any]:
    return {
        jax.tree_util.keystr(path, simple=True, separator="/"): leaf
        for path, leaf in jax.tree.leaves_with_path(tree)
    }
