"""The layout of a run folder, which docs/run-folder.md describes."""

import json
import platform
import re
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from umrl.errors import UmrlError
from umrl.runs import files
from umrl.runs.files import FORMAT

MANIFEST = "run.json"
MODEL = "model.mjz"
LOCK = ".lock"
LIBRARIES = ("umrl", "jax", "jaxlib", "equinox", "optax", "numpy", "mujoco", "gymnasium")


class Stage:
    """One stage's checkpoint, and its metrics: a line for each round."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.checkpoint = path / "checkpoint.safetensors"
        self.metrics = path / "metrics.jsonl"

    def milestone(self, rounds: int) -> Path:
        """Where the stage's products after this many rounds are, if they were kept."""
        return self.path / "milestones" / f"{rounds}.safetensors"

    def milestones(self) -> list[int]:
        """The rounds before the last that were kept."""
        return [n for n in range(1, len(self.history())) if self.milestone(n).exists()]

    def drop_milestones(self) -> None:
        with files.writing(self.path):
            for stale in self.path.glob("milestones/*.safetensors"):
                stale.unlink()

    def history(self) -> list[dict[str, Any]]:
        """The rounds that the checkpoint holds."""
        if not self.checkpoint.exists():
            return []
        with files.reading(self.checkpoint):
            rounds = int(files.read_notes(self.checkpoint)["rounds"])
        with files.reading(self.metrics):
            lines = self.metrics.read_bytes().splitlines()
            if len(lines) < rounds:
                raise ValueError(f"it has {len(lines)} of {rounds} lines")
            rows = [json.loads(line) for line in lines[:rounds]]
            return [row | {"env_steps": int(row["env_steps"])} for row in rows]

    def finished(self) -> bool:
        """Whether the checkpoint was the last of its budget."""
        return bool(files.read_notes(self.checkpoint).get("finished"))

    def save(self, tree: Any, history: list[dict[str, Any]], finished: bool) -> None:
        # The checkpoint goes last and says how many lines count, so the pair changes at once.
        files.write_bytes(self.metrics, "".join(json.dumps(r) + "\n" for r in history).encode())
        files.write_tree(self.checkpoint, tree, {"rounds": len(history), "finished": finished})

    def copy_from(self, other: Stage) -> None:
        for source in (other.metrics, other.checkpoint):
            with files.reading(source):
                data = source.read_bytes()
            files.write_bytes(self.path / source.name, data)


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.discovery = Stage(self.path / "discovery")
        self.meta = Stage(self.path / "meta")
        self.survey = self.discovery.path / "survey.json"
        self.report = self.path / "report.html"
        self.tensorboard = self.path / "tensorboard"
        self._evaluations = self.path / "evaluations"

    def exists(self) -> bool:
        return (self.path / MANIFEST).exists()

    def manifest(self) -> dict[str, Any]:
        if not self.exists():
            raise UmrlError(f"{self.path} has no {MANIFEST}; give the --out folder of umrl train")
        return read_manifest(self.path / MANIFEST)

    def write_manifest(self, settings: dict[str, Any], environment: dict[str, Any]) -> None:
        versions = self.manifest()["versions"] if self.exists() else []
        present = {"python": platform.python_version()} | {n: version(n) for n in LIBRARIES}
        manifest = {
            "format": FORMAT,
            "settings": settings,
            "environment": environment,
            "versions": versions if present in versions else [*versions, present],
        }
        files.write_json(self.path / MANIFEST, manifest, indent=2)

    def claim(self) -> AbstractContextManager[None]:
        return claim(self.path, MANIFEST)

    def retire_learner(self) -> None:
        """Keep the run as it stands under earlier/, and clear what rests on its tasks."""
        name = f"{len(self.discovery.history())}-{len(self.meta.history())}"
        kept = self.path / "earlier" / name
        partial = kept.with_name(files.partial_name(name))
        with files.writing(kept):
            if not kept.exists():
                skip = shutil.ignore_patterns("earlier", ".*")
                shutil.copytree(self.path, partial, ignore=skip, dirs_exist_ok=True)
                partial.rename(kept)
            derived = (*self._evaluations.glob("*.json"), self.report, self.survey)
            for stale in (*derived, *self.tensorboard.glob("meta/*"), self.meta.checkpoint):
                stale.unlink(missing_ok=True)

    def save_evaluation(self, name: str, evaluation: dict[str, Any]) -> None:
        files.write_json(self._evaluations / (re.sub(r"[^\w.]+", "-", name) + ".json"), evaluation)

    def evaluations(self) -> list[dict[str, Any]]:
        """Those of the learner as it is now."""
        rounds, current = len(self.meta.history()), []
        for path in sorted(self._evaluations.glob("*.json")):
            with files.reading(path):
                if (evaluation := files.read_json(path))["meta_rounds"] == rounds:
                    current.append(evaluation)
        return current


@contextmanager
def claim(path: Path, manifest: str) -> Iterator[None]:
    """Hold a folder for training. It must be new, empty, or have this manifest."""
    if not (path / manifest).exists():
        require_empty(path, ignore=(LOCK, files.partial_name(manifest)))
    lock = FileLock(path / LOCK, timeout=0)
    with files.writing(path):
        path.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout:
            raise UmrlError(
                f"another process is training in {path}; wait, or choose another --out"
            ) from None
    try:
        yield
    finally:
        lock.release()


def read_manifest(path: Path) -> dict[str, Any]:
    manifest = files.read_json(path)
    with files.reading(path):
        files.check_format(manifest["format"], path)
        for part, kind in (("settings", dict), ("environment", dict), ("versions", list)):
            if not isinstance(manifest[part], kind):
                raise ValueError(f"its {part} cannot be read")
        manifest["settings"].get("infer", {}).pop("average", None)  # a setting up to format 4
    return dict(manifest)


def require_empty(path: Path, ignore: tuple[str, ...] = ()) -> None:
    with files.writing(path):
        if path.exists() and (path.is_file() or any(p.name not in ignore for p in path.iterdir())):
            raise UmrlError(f"{path} already holds something else; choose a new or empty --out")
