"""What figures share. They need no display, and leave Matplotlib's state alone."""

import base64
import io
import math
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

OURS, TEST, GREY = "#1f6feb", "#d9480f", "#8b949e"


def make_panels(count: int, width: float = 4.6, **sharing: Any) -> tuple[Figure, list[Axes]]:
    """In rows of up to three."""
    columns, rows = min(count, 3), math.ceil(count / 3)
    figure = Figure(figsize=(width * columns, 3.7 * rows), layout="constrained")
    panels = list(figure.subplots(rows, columns, squeeze=False, **sharing).ravel())
    while len(panels) > count:
        panels.pop().remove()
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.2)
    return figure, panels


def data_url(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()


def legend(figure: Figure, axes: Axes) -> None:
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside upper center", ncols=5, frameon=False
    )


def draw_paths(axes: Axes, paths: np.ndarray, names: list[str], dot: int = 14) -> np.ndarray:
    """Paths [N, T, 2] on a plane, or [N, T, 1] against time. Returns their colours."""
    if len(set(names)) == 1:
        time = np.broadcast_to(np.linspace(0, 1, paths.shape[1]), paths.shape[:2])
        paths, names = np.stack([time, paths[..., 0]], -1), ["share of the episode", names[0]]
    colours = colormaps["turbo"](np.linspace(0.05, 0.95, len(paths)))
    for path, colour in zip(paths, colours, strict=True):
        axes.plot(*path.T, color=colour, linewidth=1, alpha=0.8)
    axes.scatter(paths[:, -1, 0], paths[:, -1, 1], color=colours, s=dot, zorder=3)
    axes.set(xlabel=plain(names[0]), ylabel=plain(names[1]))
    return colours


def plain(text: str) -> str:
    """Matplotlib would read what lies between dollar signs as mathematics."""
    return text.replace("$", r"\$")


def draw_tasks(axes: Axes, pictures: dict[str, Any]) -> None:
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
