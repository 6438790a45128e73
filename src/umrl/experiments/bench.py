"""Test tasks on which any learner can be run, tuned and scored."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

from umrl.baselines.scratch import RATES
from umrl.envs.rollout import Env
from umrl.errors import UmrlError
from umrl.experiments.adaptation import Curve, Labeller, adapt_batch
from umrl.experiments.crew import Crew
from umrl.experiments.progress import bar
from umrl.interfaces import Learner, TaskFamily
from umrl.runs.files import read_tree
from umrl.runs.folder import Stage
from umrl.seeding import stream
from umrl.settings import MamlSettings
from umrl.spec import MAX_VALUES
from umrl.tasks.designed import Goal
from umrl.tasks.labels import label_each
from umrl.tasks.user import UserTask

TUNING_TASKS = 8
type Curves = dict[int, Curve]  # the curve behind each mark


class Tuned(NamedTuple):
    curves: Curves
    rates: dict[int, float]  # for each headline mark
    steps: int  # that finding them took


@dataclass(frozen=True)
class Bench:
    """Tasks from one seed stream. Each `repeat` has the same tasks, with other starts and noise."""

    env: Env
    family: TaskFamily | None  # None for the environment's own reward, repeated with other seeds
    name: str
    count: int
    seed: int
    progress: bool = False
    repeat: int = 0
    crew: Crew | None = None

    @property
    def tasks(self) -> Any:
        return self.family.sample(stream(self.seed, self.name), self.count) if self.family else None

    def check_room(self, learner: Learner[Any], batch: int) -> None:
        """`batch` is the largest of any other learner that will be run."""
        batch = max(batch, learner.episodes_per_update)
        self.env.spec.check_size(max(self.count, TUNING_TASKS) * batch, "count")
        each = sum(np.size(x) for x in jax.tree.leaves(learner.start(stream(0, "adapt"))))
        if self.count * each > MAX_VALUES:
            raise UmrlError(
                f"the learner holds {each:,} values for each task, and the limit for all is "
                f"{MAX_VALUES:,}; lower count to {MAX_VALUES // each}"
            )

    def run(self, title: str, learner: Learner[Any], marks: list[int]) -> Curve:
        label: Labeller = UserTask(self.env.spec, None)
        if self.family:
            label = partial(label_each, self.family, self.tasks)
        rng = stream(self.seed, f"episodes of {self.name}", self.repeat)
        with bar(title, max(marks), self.progress) as show:
            return adapt_batch(learner, self.env, label, self.count, marks, rng, show, self.crew)

    def run_tuned(
        self,
        title: str,
        make: Callable[[float], Learner[Any]],
        marks: list[int],
        headline: list[int],
    ) -> Tuned:
        """Each mark gets the step size that is best, on other tasks, at the next headline mark."""
        tuning = replace(self, name="tuning tasks", count=TUNING_TASKS, progress=False)
        trials: list[Curve] = []
        with bar(f"tuning {title}", len(RATES), self.progress) as show:
            for rate in RATES:
                show(len(trials), f"step size {rate}")
                trials.append(tuning.run("", make(rate), headline))
        rates = {n: RATES[np.argmax([x.after[n].mean() for x in trials])] for n in headline}
        chosen = {mark: rates[min(n for n in rates if n >= mark)] for mark in marks}
        curves = {
            rate: self.run(title, make(rate), [m for m in marks if chosen[m] == rate])
            for rate in dict.fromkeys(chosen.values())
        }
        steps = sum(trial.env_steps for trial in trials)
        return Tuned({mark: curves[chosen[mark]] for mark in marks}, rates, steps)

    def run_fixed(self, title: str, learner: Learner[Any], marks: list[int]) -> Curves:
        """The same result at every mark, for a control that takes no episodes."""
        curve = self.run(title, learner, [0])
        after, shown = dict.fromkeys(marks, curve.after[0]), dict.fromkeys(marks, curve.shown[0])
        return dict.fromkeys(marks, curve._replace(after=after, shown=shown))

    def run_earlier(
        self, stage: Stage, last: Learner[Any], marks: list[int]
    ) -> Iterator[tuple[int, Curve]]:
        """The learners kept during meta-training, each after its number of rounds."""
        kept, quiet = stage.milestones(), replace(self, progress=False)
        with bar("earlier learners", len(kept), self.progress) as show:
            for done, rounds in enumerate(kept, 1):
                learner = read_tree(stage.milestone(rounds), {"learner": last})["learner"]
                yield rounds, (curve := quiet.run("", learner, marks))
                show(done, f"return {curve.after[max(marks)].mean():.1f}")

    def score(self, curves: Curves) -> dict[str, Any]:
        """Each list has an entry for each mark."""
        score = {
            "returns": [curve.after[mark].tolist() for mark, curve in curves.items()],
            "length": [float(curve.shown[mark].lengths.mean()) for mark, curve in curves.items()],
            "env_steps": curves[max(curves)].env_steps,
            "unstable": curves[max(curves)].unstable,
        }
        if isinstance(self.family, Goal):
            ends = [self.family.outcome(curve.shown[mark]) for mark, curve in curves.items()]
            distances = np.linalg.norm(np.array(ends) - self.tasks, axis=-1)
            score["distance"] = distances.mean(1).tolist()
            score["success"] = (distances < self.family.success_radius).mean(1).tolist()
        return score


def headline_marks(episodes: int) -> list[int]:
    return sorted({max(1, episodes // 4), episodes})


def batched_for(episodes: int, settings: MamlSettings) -> MamlSettings:
    """With few episodes, a batch of 20 would leave policy gradient one update, or a part of one."""
    return settings.model_copy(update={"episodes": min(settings.episodes, max(2, episodes // 5))})
