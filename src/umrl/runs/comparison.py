"""The layout of a comparison's folder, which docs/compare.md describes."""

import re
import zlib
from pathlib import Path
from typing import Any

from umrl.runs import files

MANIFEST = "comparison.json"
SUMMARY = "summary.json"


def folder_name(name: str) -> str:
    """Distinct names give distinct folders, even where file names ignore case."""
    plain = re.sub(r"[^a-z0-9+]+", "-", name.lower()).strip("-")[:60]
    return plain if plain == name else f"{plain}_{zlib.crc32(name.encode()):08x}"


class ComparisonFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.report = self.path / "report.html"

    def exists(self) -> bool:
        return (self.path / MANIFEST).exists()

    def manifest(self) -> dict[str, Any]:
        manifest = files.read_json(self.path / MANIFEST)
        with files.reading(self.path / MANIFEST):
            files.check_format(manifest["format"], self.path / MANIFEST)
            for method in manifest["methods"].values():
                method.pop("infer.average", None)  # a setting up to format 4
            return {part: dict(manifest[part]) for part in ("shared", "methods")}

    def write_manifest(self, manifest: dict[str, Any]) -> None:
        files.write_json(self.path / MANIFEST, {"format": files.FORMAT} | manifest, indent=2)

    def summaries(self) -> dict[Path, dict[str, Any]]:
        """Each test's folder, and its figures."""
        return {x.parent: files.read_json(x) for x in sorted(self.path.glob(f"tests/*/{SUMMARY}"))}
