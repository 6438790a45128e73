"""The figures of a run's report."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from umrl.report.drawing import (
    GREY,
    OURS,
    TEST,
    data_url,
    draw_paths,
    draw_tasks,
    legend,
    make_panels,
    plain,
)

METHOD_STYLES = ((OURS, "-"), (TEST, "-"), ("#24292f", ":"), (GREY, "--"), ("#2da44e", "-"))
type Rows = list[dict[str, Any]]


def adaptation(evaluation: dict[str, Any]) -> str:
    figure, (axes,) = make_panels(1, width=9.2)
    for method, (colour, line) in zip(evaluation["methods"], METHOD_STYLES, strict=False):
        mean, low, high = np.array(method["mean"]).T
        axes.plot(
            evaluation["marks"], mean, line, color=colour, marker=".", label=plain(method["name"])
        )
        if line == "-":
            axes.fill_between(evaluation["marks"], low, high, color=colour, alpha=0.12, linewidth=0)
    axes.set(xlabel="adaptation episodes", ylabel="return without exploration")
    legend(figure, axes)
    return data_url(figure)


def paths(pictures: dict[str, Any]) -> str:
    figure, panels = make_panels(2, sharex=True, sharey=True)
    tasks = np.array(pictures.get("tasks", []))
    # Sorted, so that colour follows the task.
    order = np.argsort(tasks[:, 0]) if tasks.size else slice(None)
    for axes, moment in zip(panels, ("before", "after"), strict=True):
        colours = draw_paths(axes, np.array(pictures[moment])[order], pictures["path_axes"])
        if pictures.get("goals"):
            axes.scatter(
                tasks[order, 0], tasks[order, 1], color=colours, marker="x", s=45, zorder=4
            )
        axes.set_title(f"{moment} adapting")
    return data_url(figure)


def tasks(pictures: dict[str, Any]) -> str:
    figure, (axes,) = make_panels(1, width=6)
    draw_tasks(axes, pictures)
    if len(pictures["task_axes"]) == 1:
        figure.set_figheight(2)
    legend(figure, axes)
    return data_url(figure)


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
    _draw_curves(axes, rows, plain(name), (name, "", OURS))


def discovery(rows: Rows, survey: dict[str, Any] | None) -> str:
    learned = "accuracy" in rows[0]
    figure, panels = make_panels(1 + learned + bool(survey), width=3.5)
    cells = (("cells", "this method", OURS), ("random_cells", "random actions", GREY))
    if "random_cells" in rows[0]:
        _draw_curves(panels[0], rows, "cells visited in a round", *cells)
        panels[0].set_ylim(bottom=0)
    else:
        _draw_own(panels[0], rows)
    if learned:
        _draw_curves(panels[1], rows, "discriminator accuracy", ("accuracy", "", OURS))
    if survey:
        draw_paths(panels[-1], np.array(survey["paths"]), survey["axes"])
        panels[-1].set_title("each task's best episode")
    return data_url(figure)


def snapshots(survey: dict[str, Any]) -> str:
    steps, paths = survey["snapshots"]["env_steps"], np.array(survey["snapshots"]["paths"])
    columns = min(5, len(steps))
    rows = math.ceil(len(steps) / columns)
    figure = Figure(figsize=(2 * columns + 0.5, 2.1 * rows + 0.3), layout="constrained")
    panels = figure.subplots(rows, columns, squeeze=False, sharex=True, sharey=True).ravel()
    # Sorted, so that colour follows the way that a skill goes in the end.
    order = np.argsort(np.arctan2(*(paths[-1, :, -1] - paths[-1, :, 0]).T))
    for axes, taken, some in zip(panels, steps, paths, strict=False):
        draw_paths(axes, some[order], survey["axes"], dot=5)
        axes.set_title(f"{taken:,} steps", fontsize=10)
        axes.label_outer()
    for unused in panels[len(steps) :]:
        unused.remove()
    return data_url(figure)


def milestones(kept: dict[str, Any]) -> str:
    figure, (axes,) = make_panels(1, width=9.2)
    mean, low, high = np.array(kept["mean"]).T
    axes.plot(kept["meta_steps"], mean, color=OURS, marker="o")
    axes.fill_between(kept["meta_steps"], low, high, color=OURS, alpha=0.12, linewidth=0)
    axes.set(xlabel="steps of meta-training", ylabel=f"return after {kept['episodes']} episodes")
    return data_url(figure)


def meta_training(rows: Rows) -> str:
    figure, (axes,) = make_panels(1, width=9.2)
    if "skill_reward" in rows[0]:
        _draw_curves(axes, rows, "reward a step on the training tasks", ("skill_reward", "", OURS))
    elif "pre_update_return" in rows[0]:
        before = ("pre_update_return", "before adapting", GREY)
        after = ("post_update_return", "after", OURS)
        _draw_curves(axes, rows, "return on the training tasks", before, after)
    else:
        _draw_own(axes, rows)
    return data_url(figure)
