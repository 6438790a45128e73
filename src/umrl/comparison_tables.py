"""A comparison's figures as text: for the terminal, the page and LaTeX."""

from collections.abc import Iterator
from typing import Any, NamedTuple


class Table(NamedTuple):
    name: str  # of the summary's table that it shows
    title: str
    header: list[str]
    rows: list[list[str]]


def comparison_tables(summary: dict[str, Any]) -> Iterator[Table]:
    """Those that have rows."""
    tables, marks = summary["tables"], summary["headline"]
    failures = [row["method"] for row in tables["failures"]]

    def label(name: str) -> str:
        return name + f" ({failures.count(name)} of {len(summary['seeds'])} seeds failed)" * (
            name in failures
        )

    def by_mark(rows: list[dict[str, Any]], key: str, names: Any) -> list[list[str]]:
        cells = {(row[key], row["episodes"]): _interval(row) for row in rows}
        return [[label(name), *(cells.get((name, n), "") for n in marks)] for name in names]

    def listed(name: str, *columns: str) -> list[list[str]]:
        return [[label(row["method"]), *(_figure(row[x]) for x in columns)] for row in tables[name]]

    tested = {row["method"] for row in tables["returns"]}
    names = [name for name in summary["methods"] if name in tested or name in failures]
    first = tables["returns"][0]["method"] if tested else ""
    leads = [row for row in tables["differences"] if row["method"] == first]
    after = [f"after {mark}" for mark in marks]
    target = _figure(tables["reaching"][0]["target"]) if tested else ""
    costs = list(tables["costs"][0])[1:] if tables["costs"] else []
    shown = [
        (
            "returns",
            "Return after so many episodes",
            after,
            by_mark(tables["returns"], "method", names),
        ),
        (
            "differences",
            f"Lead of {first}, paired by seed",
            after,
            by_mark(leads, "minus", dict.fromkeys(row["minus"] for row in leads)),
        ),
        (
            "reaching",
            f"Episodes to a return of {target}",
            ["seeds that reach it", "median", "fewest", "most"],
            listed("reaching", "reached", "median", "fewest", "most"),
        ),
        (
            "costs",
            "Costs, for one seed",
            [x.replace("_", " ") for x in costs],
            listed("costs", *costs),
        ),
        (
            "coverage",
            "Cells that a late round of discovery visits",
            ["cells", "random actions", "plane", "collapsed seeds"],
            [
                [name, _interval(row), *rest]
                for row, (name, *rest) in zip(
                    tables["coverage"],
                    listed("coverage", "random_cells", "plane", "collapsed_seeds"),
                    strict=True,
                )
            ],
        ),
    ]
    return (
        Table(name, title, ["method", *header], rows) for name, title, header, rows in shown if rows
    )


def comparison_text(summary: dict[str, Any]) -> str:
    lines = [
        f"{summary['test']['count']} test tasks ({summary['family']}). Means, and 95% "
        f"intervals over training seeds, of which there are {len(summary['seeds'])}."
    ]
    for table in comparison_tables(summary):
        rows = [table.header, *table.rows]
        first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        lines += ["", table.title]
        lines += [
            "  ".join([name.ljust(first), *map(str.rjust, cells, widths, strict=True)])
            for name, *cells in rows
        ]
    return "\n".join(lines).replace("±", "+-")


def _figure(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or "never"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _interval(row: dict[str, Any]) -> str:
    margin = "" if row["high"] is None else f" ± {_figure(row['high'] - row['mean'])}"
    return _figure(row["mean"]) + margin
