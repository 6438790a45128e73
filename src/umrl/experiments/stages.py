"""Runs one trainer round by round, logging and saving between rounds."""

import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from umrl.envs.rollout import Env
from umrl.errors import UmrlError
from umrl.experiments.progress import bar
from umrl.interfaces import Metrics, Trainer
from umrl.runs.files import read_tree, write_tree
from umrl.runs.folder import Stage
from umrl.seeding import stream

SAVE_EVERY_SECONDS = 10.0
MILESTONES = 4
type Report = Callable[[str, Metrics, int], None]  # the stage, its last round, and its steps so far
FIGURES = {
    "accuracy": "accuracy {accuracy:.0%}",
    "random_cells": "cells {cells} (random {random_cells})",
    "skill_reward": "reward {skill_reward:.2f}",
    "pre_update_return": "return {pre_update_return:.1f} -> {post_update_return:.1f}",
}


def total(history: list[Metrics], name: str = "env_steps") -> Any:
    return sum(row[name] for row in history)


def finished(trainer: Trainer[Any], history: list[Metrics], budget: int) -> bool:
    return total(history) >= budget or trainer.converged(history)


def restore[State](trainer: Trainer[State], stage: Stage, seed: int) -> State:
    state = trainer.init(stream(seed, f"{stage.path.name} init"))
    if not stage.checkpoint.exists():
        return state
    return read_tree(stage.checkpoint, {"state": state})["state"]


def run_stage[State](
    trainer: Trainer[State],
    env: Env,
    stage: Stage,
    *,
    seed: int,
    budget: int,
    title: str,
    progress: bool,
    report: Report,
    products: Callable[[State], dict[str, Any]] = lambda state: {},
) -> State:
    """Resume the stage and finish it. `products` are saved beside the state.

    They are also kept apart after the first round, and after each share of the budget.
    """
    history, state = stage.history(), restore(trainer, stage, seed)
    if finished(trainer, history, budget):
        if not stage.finished():  # the budget was lowered to what is already spent
            stage.save({"state": state, **products(state)}, history, finished=True)
        return state
    if not history:  # any that are there were learned on other tasks
        stage.drop_milestones()
    spent, last_save, done = total(history), time.monotonic(), False
    with bar(title, budget, progress, spent) as show:
        while not done:
            started, index = time.monotonic(), len(history)
            state, metrics = trainer.advance(
                state, env, index, stream(seed, stage.path.name, index)
            )
            row = {name: np.asarray(x).item() for name, x in metrics.items()}
            _check_round(row, title)
            history.append({"round": index, **row, "seconds": time.monotonic() - started})
            passed, spent = MILESTONES * spent // budget, spent + row["env_steps"]
            done = spent >= budget or trainer.converged(history)
            figures = [text.format(**row) for name, text in FIGURES.items() if name in row]
            show(spent, ", ".join(figures))
            if not done and (index == 0 or MILESTONES * spent // budget > passed):
                _keep_milestone(stage, len(history), products(state))
            if done or time.monotonic() - last_save >= SAVE_EVERY_SECONDS:
                stage.save({"state": state, **products(state)}, history, done)
                last_save = time.monotonic()
            report(stage.path.name, history[-1], spent)
    return state


def _keep_milestone(stage: Stage, rounds: int, products: dict[str, Any]) -> None:
    if products:
        write_tree(stage.milestone(rounds), products, {})


def _check_round(row: Metrics, title: str) -> None:
    if not row.get("env_steps", 0) + row.get("unstable", 0) or "episodes" not in row:
        raise UmrlError(f"{title} counted no steps in a round; return tally(episodes) as metrics")
    if 2 * row.setdefault("unstable", 0) > row["episodes"]:
        raise UmrlError(
            f"{title}: the simulation blew up or gave NaN in {row['unstable']} of "
            f"{row['episodes']} episodes; shorten its time step or weaken its actuators, and "
            "try umrl check"
        )
    for name, value in row.items():
        if not math.isfinite(value):
            raise UmrlError(
                f"{title} diverged ({name} is {value}); train into a new folder with a lower "
                "learning rate"
            )
