"""All that `infer` knows of one reward, and what it will do about it next."""

from typing import NamedTuple

import numpy as np

from umrl.interfaces import Array
from umrl.meta.guess import Guess
from umrl.meta.memory import Memory
from umrl.meta.rehearsal import Rehearsal
from umrl.meta.route import Route
from umrl.meta.search import Record
from umrl.meta.tuning import Tuning


class Belief(NamedTuple):
    task: Array  # of its best behaviour
    plan: Array  # [legs, task size]: for the next episode
    memory: Memory
    record: Record
    episodes: Array  # since the rewards first depended on something
    guess: Guess
    seed: Array
    rehearsal: Rehearsal
    route: Route
    tuning: Tuning  # holds the policies that act, from the first episode on

    def trying(self, task: Array) -> Belief:
        """The next episode keeps to this task."""
        return self._replace(plan=np.tile(task, (len(self.plan), 1)))

    def playing(self, rehearsal: Rehearsal) -> Belief:
        """The next episode is a trial of this rehearsal's policy."""
        tuning = self.tuning._replace(policy=rehearsal.policy)
        return self.trying(rehearsal.task)._replace(rehearsal=rehearsal, tuning=tuning)
