"""Tables as CSV and LaTeX. A user's names stay text in both."""

import csv
import io
from typing import Any

from umrl.comparison_tables import Table

LATEX = {sign: f"\\{sign}" for sign in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after a row's end, these two would be read as its arguments
    "*": "{*}",
    "±": r"$\pm$",
}


def as_csv(rows: list[dict[str, Any]]) -> bytes:
    """With the mark by which spreadsheets know UTF-8."""
    text = io.StringIO()
    csv.writer(text).writerows(map(_cell, row) for row in [rows[0], *(x.values() for x in rows)])
    return text.getvalue().encode("utf-8-sig")


def _cell(value: Any) -> Any:
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return f"{value:.6g}" if isinstance(value, float) else value


def as_latex(table: Table) -> bytes:
    """It needs the package booktabs."""
    escapes = str.maketrans(LATEX)
    header, *rows = (
        " & ".join(" ".join(cell.split()).translate(escapes) for cell in row) + r" \\"
        for row in [table.header, *table.rows]
    )
    begin = r"\begin{tabular}{l" + "r" * (len(table.header) - 1) + "}"
    lines = [begin, r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}", ""]
    return "\n".join(lines).encode()
