"""Draws the README's picture: the paths of its example's episodes.

python benchmarks/picture.py runs/benchmarks/ant-301
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import umrl

EPISODES = 3
COLOURS = ("#8b949e", "#d9480f", "#1f6feb")


def reach(obs, action, next_obs):
    return -abs(next_obs["x"] - 4) - abs(next_obs["y"] + 3)


def run_north(obs, action, next_obs):
    return next_obs["y"] - obs["y"]


def paths(learner, reward):
    places = []

    def noting(obs, action, next_obs):
        places.append([next_obs["x"], next_obs["y"]])
        return reward(obs, action, next_obs)

    learner.adapt(noting, EPISODES)
    return np.reshape(places, (-1, learner.spec.horizon, 2))[:EPISODES]


if __name__ == "__main__":
    learner, figure = umrl.load(sys.argv[1]), Figure(figsize=(8, 3.6), layout="constrained")
    panels = figure.subplots(1, 2)
    for axes, reward in zip(panels, (reach, run_north), strict=True):
        for n, (path, colour) in enumerate(zip(paths(learner, reward), COLOURS, strict=True), 1):
            axes.plot(*path.T, color=colour, marker="o", markevery=[-1], label=f"episode {n}")
        axes.set(title=reward.__name__, xlabel="x (m)", ylabel="y (m)")
        axes.set_aspect("equal", adjustable="datalim")
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].plot(4, -3, "kx", markersize=12, label="goal")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right", frameon=False)
    figure.savefig(Path(__file__).parent.parent / "docs" / "paths.png", dpi=110)
