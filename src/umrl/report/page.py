"""One HTML file that needs nothing else."""

from pathlib import Path

from umrl.report import figures
from umrl.report.comparison import write_comparison
from umrl.report.templates import render
from umrl.runs import files
from umrl.runs.comparison import ComparisonFolder
from umrl.runs.folder import RunFolder


def write_report(path: str | Path) -> Path:
    """Write report.html in a run's or a comparison's folder, from whatever it holds so far."""
    if (comparison := ComparisonFolder(path)).exists():
        return write_comparison(comparison)
    folder = RunFolder(path)
    manifest = folder.manifest()
    with files.reading(folder.path):
        page = render(
            "page.html",
            settings=manifest["settings"],
            versions=manifest["versions"],
            discovery=folder.discovery.history(),
            meta=folder.meta.history(),
            survey=files.read_json(folder.survey) if folder.survey.exists() else None,
            evaluations=folder.evaluations(),
            figures=figures,
        )
    files.write_bytes(folder.report, page)
    return folder.report
