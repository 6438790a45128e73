"""A comparison's page, with its figures as PDF and its tables as CSV and LaTeX."""

import io
from pathlib import Path
from typing import Any

import matplotlib

from umrl.comparison_tables import comparison_tables
from umrl.report.comparison_figures import comparison_figures
from umrl.report.drawing import data_url
from umrl.report.sheets import as_csv, as_latex
from umrl.report.templates import render
from umrl.runs import files
from umrl.runs.comparison import ComparisonFolder


def write_comparison(folder: ComparisonFolder) -> Path:
    manifest = folder.manifest()
    with files.reading(folder.path):
        tests = [_write_test(path, summary) for path, summary in folder.summaries().items()]
        page = render("comparison.html", manifest=manifest, tests=tests)
    files.write_bytes(folder.report, page)
    return folder.report


def _write_test(path: Path, summary: dict[str, Any]) -> dict[str, Any]:
    tables, figures = list(comparison_tables(summary)), {}
    written = {f"{name}.csv": as_csv(rows) for name, rows in summary["tables"].items() if rows}
    written |= {f"{table.name}.tex": as_latex(table) for table in tables}
    for name, title, figure in comparison_figures(summary):
        with matplotlib.rc_context({"pdf.fonttype": 42}):  # publishers refuse the usual Type 3
            figure.savefig(pdf := io.BytesIO(), format="pdf", metadata={"CreationDate": None})
        written[f"{name}.pdf"], figures[title] = pdf.getvalue(), data_url(figure)
    for name, data in written.items():
        files.write_bytes(path / "paper" / name, data)
    ours = {
        f"{name}.{kind}"
        for name in [*summary["tables"], "tasks", "paths"]
        for kind in ("csv", "tex", "pdf")
    }
    with files.writing(path):
        for stale in ours - set(written):
            (path / "paper" / stale).unlink(missing_ok=True)
    return {"summary": summary, "folder": path.name, "tables": tables, "figures": figures}
