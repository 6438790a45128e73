"""One HTML file that needs nothing else."""

from pathlib import Path

import jinja2

from umrl.report import figures
from umrl.runs import files
from umrl.runs.folder import RunFolder


def write_report(path: str | Path) -> Path:
    """Write report.html in a run folder, from whatever the run holds so far."""
    folder = RunFolder(path)
    manifest = folder.manifest()
    templates = jinja2.Environment(loader=jinja2.PackageLoader("umrl.report", "."), autoescape=True)
    with files.reading(folder.path):
        page = templates.get_template("page.html").render(
            settings=manifest["settings"],
            versions=manifest["versions"],
            discovery=folder.discovery.history(),
            meta=folder.meta.history(),
            survey=files.read_json(folder.survey) if folder.survey.exists() else None,
            evaluations=folder.evaluations(),
            figures=figures,
        )
    files.write_bytes(folder.report, page.encode())
    return folder.report
