"""A record of the tasks tried on a reward, and their real returns, which have the last word."""

from typing import NamedTuple

import numpy as np

from umrl.interfaces import Array

CAPACITY = 64
SAME = 0.04  # tasks this close, in standard deviations of the family, are one task


class Record(NamedTuple):
    tasks: Array  # [CAPACITY, task size]
    tries: Array  # [CAPACITY]
    means: Array  # [CAPACITY]
    scatter: Array  # [2]: the standard deviation of repeated tries, and the number of repeats

    @staticmethod
    def blank(task_size: int) -> Record:
        tasks, zeros = np.zeros((CAPACITY, task_size), np.float32), np.zeros(CAPACITY, np.float32)
        return Record(tasks, zeros, zeros, zeros[:2])

    def find(self, task: Array, spread: Array) -> int | None:
        distances = np.where(self.tries > 0, np.abs((self.tasks - task) / spread).max(1), np.inf)
        return int(distances.argmin()) if distances.min() < SAME else None

    def add(self, task: Array, result: float, spread: Array) -> Record:
        tasks, tries, means, scatter = (np.array(x, float) for x in self)
        if (row := self.find(task, spread)) is None:
            row = int(self.bounds(0).argmin())  # an empty row, or else the worst
            tries[row] = means[row] = 0
        else:
            deviation = (result - means[row]) ** 2 * tries[row] / (tries[row] + 1)
            variance = (scatter[0] ** 2 * scatter[1] + deviation) / (scatter[1] + 1)
            scatter[:] = np.sqrt(variance), scatter[1] + 1
        # Where a hair's breadth matters, a worse neighbour must not take over a good task's row.
        if not tries[row] or result >= means[row]:
            tasks[row] = task
        tries[row] += 1
        means[row] += (result - means[row]) / tries[row]
        return Record(*(x.astype(np.float32) for x in (tasks, tries, means, scatter)))

    def bounds(self, errors: float) -> np.ndarray:
        """Each task's mean return plus this many standard errors; minus infinity if untried."""
        margin = errors * self.scatter[0] / np.sqrt(self.tries.clip(1))
        return np.where(self.tries > 0, self.means + margin, -np.inf)

    def best(self) -> int:
        """One lucky try must not displace a task that has proved itself."""
        return int(self.bounds(-1.5).argmax())

    def unsettled(self) -> int | None:
        """A task that looks best, but on too few tries to be sure."""
        leader = int(self.bounds(0).argmax())
        return leader if 0 < self.tries[leader] < 2 + (leader != self.best()) else None
