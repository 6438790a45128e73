"""What a reward model means for a family of tasks, in arrays of fixed size."""

from typing import NamedTuple

import numpy as np

from umrl.interfaces import Array, Steering, TaskFamily
from umrl.meta.repertoire import Repertoire
from umrl.meta.reward_model import RewardModel, describe_steps

USABLE = 0.5  # the share of the rewards that a model must explain to be rehearsed on


class Guess(NamedTuple):
    informed: Array  # the rewards are more than a constant and an action cost
    explained: Array
    complete: Array
    unpractised: Array  # it is usable, and asks nothing of the practised observations
    aims: Array  # whether `task` holds the task that it asks for
    task: Array
    returns: Array  # of the repertoire's tasks

    @property
    def trusted(self) -> bool:
        """Whether `task` can be expected to do well before it has been tried."""
        return bool(self.aims and self.complete and not self.unpractised)

    @staticmethod
    def blank(repertoire: Repertoire) -> "Guess":
        no, task = np.zeros((), bool), np.zeros_like(repertoire.tasks[0])
        returns = np.zeros_like(repertoire.lengths)
        return Guess(no, np.zeros((), np.float32), no, no, no, task, returns)


def place_of(family: TaskFamily) -> list[int]:
    return family.place() if isinstance(family, Steering) else []


def make_guess(model: RewardModel, family: TaskFamily, repertoire: Repertoire) -> Guess:
    known, wish = repertoire.filled(), model.wish
    returns = known.returns(model.predict(describe_steps(known.pairs, known.actions).astype(float)))
    # Rehearsal looks too few steps ahead to improve a gait.
    usual = family.practised() if isinstance(family, Steering) else []
    practised = not wish or np.isin(wish.signals % known.pairs.shape[-1], usual).any()
    guess = Guess.blank(repertoire)._replace(
        informed=np.asarray(wish is not None or not model.complete),
        explained=np.asarray(model.explained, np.float32),
        complete=np.asarray(model.complete),
        unpractised=np.asarray(model.explained > USABLE and not practised),
    )
    guess.returns[: len(returns)] = returns.clip(-1e37, 1e37)
    if wish and isinstance(family, Steering):
        return guess._replace(task=family.aim(wish), aims=np.asarray(True))
    return guess
