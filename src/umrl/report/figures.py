"""The report's figures, as SVG. They need no display, and leave Matplotlib's state alone."""

import base64
import io
import math
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

OURS, TEST, GREY = "#1f6feb", "#d9480f", "#8b949e"
METHOD_STYLES = ((OURS, "-"), (TEST, "-"), ("#24292f", ":"), (GREY, "--"), ("#2da44e", "-"))
Rows = list[dict[str, Any]]


def _panels(count: int, width: float = 4.6, **sharing: Any) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(width * count, 3.7), layout="constrained")
    panels = list(figure.subplots(1, count, squeeze=False, **sharing)[0])
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.2)
    return figure, panels


def _data_url(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()


def _legend(figure: Figure, axes: Axes) -> None:
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside upper center", ncols=5, frameon=False
    )


def _draw_paths(axes: Axes, paths: np.ndarray, names: list[str], dot: int = 14) -> np.ndarray:
    """Paths [N, T, 2] on a plane, or [N, T, 1] against time. Returns their colours."""
    if len(set(names)) == 1:
        time = np.broadcast_to(np.linspace(0, 1, paths.shape[1]), paths.shape[:2])
        paths, names = np.stack([time, paths[..., 0]], -1), ["share of the episode", names[0]]
    colours = colormaps["turbo"](np.linspace(0.05, 0.95, len(paths)))
    for path, colour in zip(paths, colours, strict=True):
        axes.plot(*path.T, color=colour, linewidth=1, alpha=0.8)
    axes.scatter(paths[:, -1, 0], paths[:, -1, 1], color=colours, s=dot, zorder=3)
    axes.set(xlabel=_plain(names[0]), ylabel=_plain(names[1]))
    return colours


def adaptation(evaluation: dict[str, Any]) -> str:
    figure, (axes,) = _panels(1, width=9.2)
    for method, (colour, line) in zip(evaluation["methods"], METHOD_STYLES, strict=False):
        mean, low, high = np.array(method["mean"]).T
        axes.plot(
            evaluation["marks"], mean, line, color=colour, marker=".", label=_plain(method["name"])
        )
        if line == "-":
            axes.fill_between(evaluation["marks"], low, high, color=colour, alpha=0.12, linewidth=0)
    axes.set(xlabel="adaptation episodes", ylabel="return without exploration")
    _legend(figure, axes)
    return _data_url(figure)


def paths(pictures: dict[str, Any]) -> str:
    figure, panels = _panels(2, sharex=True, sharey=True)
    tasks = np.array(pictures.get("tasks", []))
    # Sorted, so that colour follows the task.
    order = np.argsort(tasks[:, 0]) if tasks.size else slice(None)
    for axes, moment in zip(panels, ("before", "after"), strict=True):
        colours = _draw_paths(axes, np.array(pictures[moment])[order], pictures["path_axes"])
        if pictures.get("goals"):
            axes.scatter(
                tasks[order, 0], tasks[order, 1], color=colours, marker="x", s=45, zorder=4
            )
        axes.set_title(f"{moment} adapting")
    return _data_url(figure)


def tasks(pictures: dict[str, Any]) -> str:
    figure, (axes,) = _panels(1, width=6)
    names = pictures["task_axes"]
    groups = (("test tasks", "tasks", TEST, "x"), ("discovered tasks", "discovered", OURS, "o"))
    for row, (label, key, colour, marker) in enumerate(groups):
        points = np.array(pictures[key])
        heights = points[:, 1] if len(names) == 2 else np.full(len(points), row)
        axes.scatter(points[:, 0], heights, color=colour, marker=marker, alpha=0.7, label=label)
    axes.set_xlabel(names[0])
    if len(names) == 2:
        axes.set(ylabel=names[1])
        axes.set_aspect("equal", adjustable="datalim")
    else:
        axes.set(yticks=[], ylim=(-1, 2))
        figure.set_figheight(2)
    _legend(figure, axes)
    return _data_url(figure)


def _draw_curves(axes: Axes, rows: Rows, title: str, *curves: tuple[str, str, str]) -> None:
    steps = np.cumsum([row["env_steps"] for row in rows])
    for name, label, colour in curves:
        values, marker = [row.get(name, np.nan) for row in rows], "o" if len(rows) == 1 else ""
        axes.plot(steps, values, color=colour, marker=marker, linewidth=1, label=label)
    axes.set(xlabel="environment steps", title=title)
    axes.locator_params(axis="x", nbins=5)
    if len(curves) > 1:
        axes.legend(frameon=False)


def _draw_own(axes: Axes, rows: Rows) -> None:
    """The last metric of a user's own method."""
    name = [name for name in rows[0] if name != "seconds"][-1]
    _draw_curves(axes, rows, _plain(name), (name, "", OURS))


def _plain(text: str) -> str:
    """Matplotlib would read what lies between dollar signs as mathematics."""
    return text.replace("$", r"\$")


def discovery(rows: Rows, survey: dict[str, Any] | None) -> str:
    learned = "accuracy" in rows[0]
    figure, panels = _panels(1 + learned + bool(survey), width=3.5)
    cells = (("cells", "this method", OURS), ("random_cells", "random actions", GREY))
    if "random_cells" in rows[0]:
        _draw_curves(panels[0], rows, "cells visited in a round", *cells)
        panels[0].set_ylim(bottom=0)
    else:
        _draw_own(panels[0], rows)
    if learned:
        _draw_curves(panels[1], rows, "discriminator accuracy", ("accuracy", "", OURS))
    if survey:
        _draw_paths(panels[-1], np.array(survey["paths"]), survey["axes"])
        panels[-1].set_title("each task's best episode")
    return _data_url(figure)


def snapshots(survey: dict[str, Any]) -> str:
    steps, paths = survey["snapshots"]["env_steps"], np.array(survey["snapshots"]["paths"])
    columns = min(5, len(steps))
    rows = math.ceil(len(steps) / columns)
    figure = Figure(figsize=(2 * columns + 0.5, 2.1 * rows + 0.3), layout="constrained")
    panels = figure.subplots(rows, columns, squeeze=False, sharex=True, sharey=True).ravel()
    # Sorted, so that colour follows the way that a skill goes in the end.
    order = np.argsort(np.arctan2(*(paths[-1, :, -1] - paths[-1, :, 0]).T))
    for axes, taken, some in zip(panels, steps, paths, strict=False):
        _draw_paths(axes, some[order], survey["axes"], dot=5)
        axes.set_title(f"{taken:,} steps", fontsize=10)
        axes.label_outer()
    for unused in panels[len(steps) :]:
        unused.remove()
    return _data_url(figure)


def milestones(kept: dict[str, Any]) -> str:
    figure, (axes,) = _panels(1, width=9.2)
    mean, low, high = np.array(kept["mean"]).T
    axes.plot(kept["meta_steps"], mean, color=OURS, marker="o")
    axes.fill_between(kept["meta_steps"], low, high, color=OURS, alpha=0.12, linewidth=0)
    axes.set(xlabel="steps of meta-training", ylabel=f"return after {kept['episodes']} episodes")
    return _data_url(figure)


def meta_training(rows: Rows) -> str:
    figure, (axes,) = _panels(1, width=9.2)
    if "skill_reward" in rows[0]:
        _draw_curves(axes, rows, "reward a step on the training tasks", ("skill_reward", "", OURS))
    elif "pre_update_return" in rows[0]:
        before = ("pre_update_return", "before adapting", GREY)
        after = ("post_update_return", "after", OURS)
        _draw_curves(axes, rows, "return on the training tasks", before, after)
    else:
        _draw_own(axes, rows)
    return _data_url(figure)
