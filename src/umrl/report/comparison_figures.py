"""The figures of a comparison. Bands are 95% intervals over seeds."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from umrl.report.drawing import draw_paths, draw_tasks, legend, make_panels, plain
from umrl.report.figures import Rows

SMOOTHING = 30  # points in a curve of coverage


def comparison_figures(summary: dict[str, Any]) -> Iterator[tuple[str, str, Figure]]:
    """Each with its file's name and its title."""
    tables, styles = summary["tables"], {x: _style(i) for i, x in enumerate(summary["methods"])}
    coverage, surveys, tasks = (
        _distinct(summary["pictures"], part) for part in ("coverage", "survey", "tasks")
    )
    if tables["returns"]:
        yield "returns", "Return against adaptation episodes", _returns(tables["returns"], styles)
    if tables["checkpoints"]:
        title = "Adapting from checkpoints, by the share of meta-training's budget"
        yield "checkpoints", title, _checkpoints(tables["checkpoints"])
    if tasks:
        figure, panels = _panel_each(tasks, draw_tasks)
        legend(figure, panels[0])
        yield "tasks", "Discovered tasks over the test tasks, on the first seed", figure
    if curves := {name: x for name, x in coverage.items() if len(x.get("cells", ())) > 1}:
        yield "coverage", "Coverage during discovery, on the first seed", _coverage(curves, styles)
    if surveys:
        figure, _ = _panel_each(
            surveys, lambda x, s: draw_paths(x, np.array(s["paths"]), s["axes"])
        )
        yield "paths", "Each discovered task's best episode, on the first seed", figure


def _distinct(pictures: dict[str, Any], part: str) -> dict[str, Any]:
    """A shared discovery is drawn once, under the first method that uses it."""
    found: dict[str, Any] = {}
    for name, shown in pictures.items():
        if shown[part] and shown[part] not in found.values():
            found[name] = shown[part]
    return found


def _style(index: int) -> dict[str, Any]:
    return {"color": colormaps["tab10"](index % 10), "linestyle": ("-", "--", ":")[index // 10 % 3]}


def _grouped(rows: Rows, key: str) -> dict[str, Rows]:
    return {row[key]: [x for x in rows if x[key] == row[key]] for row in rows}


def _draw_returns(axes: Axes, curves: dict[str, Rows], styles: dict[str, dict[str, Any]]) -> None:
    """The means set the limits: with few seeds, a band can be many times as tall."""
    for name, rows in curves.items():
        marks, means = ([row[x] for row in rows] for x in ("episodes", "mean"))
        axes.plot(marks, means, marker=".", label=plain(name), **styles[name])
    axes.set(xlabel="adaptation episodes", ylabel="return", ylim=axes.get_ylim())
    for name, rows in curves.items():
        band = np.array([[row[x] for row in rows] for x in ("episodes", "low", "high")], float)
        axes.fill_between(*band, color=styles[name]["color"], alpha=0.12, linewidth=0)
    marks = sorted({row["episodes"] for rows in curves.values() for row in rows})
    ticks = [n for n in marks if n in (0, 1, 2, 5, 10, 20) or n in (marks[-1] // 4, marks[-1])]
    axes.set_xscale("symlog", linthresh=1, linscale=0.3)
    axes.set_xticks(ticks, map(str, ticks))
    axes.set_xlim(-0.2, 1.1 * marks[-1])
    axes.xaxis.set_minor_locator(NullLocator())


def _returns(rows: Rows, styles: dict[str, dict[str, Any]]) -> Figure:
    figure, (axes,) = make_panels(1, width=8)
    _draw_returns(axes, _grouped(rows, "method"), styles)
    _legend_beside(figure, axes)
    return figure


def _checkpoints(rows: Rows) -> Figure:
    def draw(axes: Axes, rows: Rows) -> None:
        curves = _grouped(rows, "trained")
        shades = colormaps["viridis"](np.linspace(0.9, 0, len(curves)))
        _draw_returns(axes, curves, {x: {"color": c} for x, c in zip(curves, shades, strict=True)})
        axes.legend(frameon=False, fontsize="small")

    return _panel_each(_grouped(rows, "method"), draw)[0]


def _coverage(curves: dict[str, Any], styles: dict[str, dict[str, Any]]) -> Figure:
    figure, (axes,) = make_panels(1, width=8)
    for name, curve in curves.items():
        points = np.column_stack([np.cumsum(curve["env_steps"]), curve["cells"]])
        parts = np.array_split(points, min(SMOOTHING, len(points)))
        axes.plot(*np.transpose([x.mean(0) for x in parts]), label=plain(name), **styles[name])
    axes.set(xlabel="environment steps", ylabel="cells visited in a round")
    _legend_beside(figure, axes)
    return figure


def _panel_each(methods: dict[str, Any], draw: Any) -> tuple[Figure, list[Axes]]:
    figure, panels = make_panels(len(methods), width=3.7)
    for axes, (name, shown) in zip(panels, methods.items(), strict=True):
        draw(axes, shown)
        axes.set_title(plain(name), fontsize="medium")
    return figure, panels


def _legend_beside(figure: Figure, axes: Axes) -> None:
    lines = axes.get_lines()
    figure.legend(
        lines, [str(x.get_label()) for x in lines], loc="outside right upper", frameon=False
    )
