"""`evaluate`: a learner beside the controls, on the same unseen tasks."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from umrl.baselines.controls import Shuffled, ZeroAction
from umrl.baselines.sac import SacLearner
from umrl.baselines.scratch import RATES, Scratch
from umrl.envs import EnvSource
from umrl.envs.rollout import Env
from umrl.errors import UmrlError
from umrl.experiments.adaptation import Curve, Labeller, adapt_batch
from umrl.experiments.exam import choose_exam
from umrl.experiments.learner import TrainedLearner, load
from umrl.experiments.progress import bar
from umrl.experiments.stages import total
from umrl.experiments.statistics import mean_interval
from umrl.experiments.survey import best_episodes, thin
from umrl.given import merge, validate
from umrl.interfaces import Learner, TaskFamily
from umrl.presets import SMOKE_EVALUATION, usual_episodes
from umrl.runs.files import read_json, read_tree
from umrl.seeding import stream
from umrl.settings import EvaluationSettings
from umrl.spec import MAX_VALUES
from umrl.tasks.designed import Designed, Goal
from umrl.tasks.labels import label_each
from umrl.tasks.user import UserTask
from umrl.usercode import Code

TUNING_TASKS = 8


@dataclass(frozen=True)
class Bench:
    """Tasks from one seed stream, on which any learner can be run."""

    env: Env
    family: TaskFamily | None  # None for the environment's own reward, repeated with other seeds
    name: str
    count: int
    seed: int
    progress: bool = False

    @property
    def tasks(self) -> Any:
        return self.family.sample(stream(self.seed, self.name), self.count) if self.family else None

    def run(self, title: str, learner: Learner[Any], marks: list[int]) -> Curve:
        label: Labeller = UserTask(self.env.spec, None)
        if self.family:
            label = partial(label_each, self.family, self.tasks)
        rng = stream(self.seed, f"episodes of {self.name}")
        with bar(title, max(marks), self.progress) as show:
            return adapt_batch(learner, self.env, label, self.count, marks, rng, show)


def evaluate(
    path: str | Path,
    tasks: str | None = None,
    *,
    env: EnvSource | None = None,
    code: Code = (),
    progress: bool = True,
    **overrides: Any,
) -> dict[str, Any]:
    """Adapt a run's learner and the controls to test tasks; save and return the figures.

    `tasks` is a family, "env" for the environment's own reward, or "discovered". Unset, it is the
    first of those that the run has. Keywords are `count`, `episodes`, `seed` and `sac`.
    """
    learner = load(path, env, code)
    settings = learner.settings
    preset = SMOKE_EVALUATION if settings.preset == "smoke" else {}
    asked = validate(EvaluationSettings, merge(preset, overrides))
    episodes = asked.episodes or usual_episodes(settings.meta)[1]
    name, title, family, simulator = choose_exam(learner, tasks)
    batch = learner.core.episodes_per_update
    simulator.spec.check_size(
        max(asked.count, TUNING_TASKS) * max(batch, settings.maml.episodes), "count"
    )
    each = sum(np.size(x) for x in jax.tree.leaves(learner.core.start(stream(0, "adapt"))))
    if asked.count * each > MAX_VALUES:
        raise UmrlError(
            f"the learner holds {each:,} values for each task, and the limit for all is "
            f"{MAX_VALUES:,}; lower count to {MAX_VALUES // each}"
        )
    if asked.sac:
        capacity = SacLearner(simulator.spec, episodes).capacity
        simulator.spec.check_size(asked.count * capacity, "count, episodes")

    headline = sorted({max(1, episodes // 4), episodes})
    early = [batch * updates for updates in (0, 1, 2, 3) if batch * updates < episodes]
    marks = sorted({*early, *headline, episodes // 2, 3 * episodes // 4})
    test = Bench(simulator, family, "test tasks", asked.count, asked.seed, progress)
    tuning = Bench(simulator, family, "tuning tasks", TUNING_TASKS, asked.seed)

    ours = test.run(settings.method, learner.core, marks)
    controls = run_controls(learner, test, tuning, marks, headline, asked.sac)
    methods = {settings.method: dict.fromkeys(marks, ours)} | controls.curves

    evaluation = {
        "family": title,
        "settings": asked.model_dump() | {"episodes": episodes},
        "meta_rounds": len(learner.history),
        "marks": marks,
        "headline": headline,
        "scratch_rates": list(controls.scratch_rates.values()),
        "scratch_tuning_steps": controls.tuning_steps,
        "methods": [_score(title, curves, ours, test) for title, curves in methods.items()],
        "milestones": _milestones(learner, ours, test, headline[0]),
        "pictures": _pictures(learner, ours, test),
    }
    suffix = "_sac" * asked.sac
    file = f"{Path(name).name}_{asked.count}x{episodes}_seed{asked.seed}{suffix}"
    learner.run.folder.save_evaluation(file, evaluation)
    return evaluation


class Controls(NamedTuple):
    curves: dict[str, dict[int, Curve]]  # for each control, the curve behind each mark
    scratch_rates: dict[int, float]
    tuning_steps: int


def run_controls(
    learner: TrainedLearner,
    test: Bench,
    tuning: Bench,
    marks: list[int],
    headline: list[int],
    sac: bool,
) -> Controls:
    """Scratch's step size is tuned for each of the `headline` marks."""
    spec, settings = learner.spec, learner.settings.maml
    # With few episodes, a batch of 20 would leave scratch a single update, or a part of one.
    batch = min(settings.episodes, max(2, max(marks) // 5))
    scratch = partial(Scratch, spec=spec, settings=settings.model_copy(update={"episodes": batch}))
    rates, tuning_steps = _sweep(scratch, tuning, headline, test.progress)
    zero = test.run("zero action", ZeroAction(spec), [0])
    shuffled = test.run("shuffled rewards", Shuffled(learner.core), marks)
    curves = {
        "scratch": _run_scratch(scratch, rates, test, marks),
        "zero action": dict.fromkeys(marks, _held(zero, marks)),
        "shuffled rewards": dict.fromkeys(marks, shuffled),
    }
    if sac:
        curves["SAC"] = dict.fromkeys(marks, test.run("SAC", SacLearner(spec, max(marks)), marks))
    return Controls(curves, rates, tuning_steps)


def _sweep(
    scratch: Callable[[float], Scratch], tuning: Bench, headline: list[int], progress: bool
) -> tuple[dict[int, float], int]:
    """The best step size for each headline budget, and the steps that finding them took."""
    curves: list[Curve] = []
    with bar("tuning scratch", len(RATES), progress) as show:
        for rate in RATES:
            show(len(curves), f"step size {rate}")
            curves.append(tuning.run("", scratch(rate), headline))
    best = {n: RATES[np.argmax([curve.after[n].mean() for curve in curves])] for n in headline}
    return best, sum(curve.env_steps for curve in curves)


def _run_scratch(
    scratch: Callable[[float], Scratch], rates: dict[int, float], test: Bench, marks: list[int]
) -> dict[int, Curve]:
    """Each mark is run with the step size of the next headline budget."""
    chosen = {mark: rates[min(n for n in rates if n >= mark)] for mark in marks}
    curves = {
        rate: test.run("scratch", scratch(rate), [m for m in marks if chosen[m] == rate])
        for rate in dict.fromkeys(chosen.values())
    }
    return {mark: curves[chosen[mark]] for mark in marks}


def _held(curve: Curve, marks: list[int]) -> Curve:
    """The same result at every mark, for a control that takes no episodes."""
    after, shown = dict.fromkeys(marks, curve.after[0]), dict.fromkeys(marks, curve.shown[0])
    return curve._replace(after=after, shown=shown)


def _score(title: str, curves: dict[int, Curve], ours: Curve, test: Bench) -> dict[str, Any]:
    """Each list has an entry for each mark."""
    returns = {mark: curve.after[mark] for mark, curve in curves.items()}
    score = {
        "name": title,
        "returns": [values.tolist() for values in returns.values()],
        "mean": [mean_interval(values) for values in returns.values()],
        "lead": [mean_interval(ours.after[mark] - values) for mark, values in returns.items()],
        "length": [float(curve.shown[mark].lengths.mean()) for mark, curve in curves.items()],
        "env_steps": curves[max(curves)].env_steps,
        "unstable": curves[max(curves)].unstable,
    }
    if isinstance(test.family, Goal):
        ends = [test.family.outcome(curve.shown[mark]) for mark, curve in curves.items()]
        distances = np.linalg.norm(np.array(ends) - test.tasks, axis=-1)
        score["distance"] = distances.mean(1).tolist()
        score["success"] = (distances < test.family.success_radius).mean(1).tolist()
    return score


def _milestones(learner: TrainedLearner, ours: Curve, test: Bench, mark: int) -> dict[str, Any]:
    """The return after `mark` episodes, from the learners kept on the way and from the last."""
    stage, history, returns = learner.run.folder.meta, learner.history, {}
    kept = stage.milestones()
    with bar("earlier learners", len(kept), test.progress) as show:
        for rounds in kept:
            earlier = read_tree(stage.milestone(rounds), {"learner": learner.core})["learner"]
            returns[rounds] = replace(test, progress=False).run("", earlier, [mark]).after[mark]
            show(len(returns), f"return {returns[rounds].mean():.1f}")
    returns[len(history)] = ours.after[mark]
    return {
        "episodes": mark,
        "meta_steps": [total(history[:rounds]) for rounds in returns],
        "mean": [mean_interval(values) for values in returns.values()],
    }


def _pictures(learner: TrainedLearner, ours: Curve, test: Bench) -> dict[str, Any]:
    """What the report draws: paths before and after adapting, and the outcomes of tasks."""
    family = test.family if isinstance(test.family, Designed) else None
    names, survey = learner.spec.obs_names, learner.run.folder.survey
    shown = names[: len(family.axes) if family else 2]
    if not family and survey.exists():
        shown = read_json(survey)["axes"]
    axes = [names.index(name) for name in shown]
    before, after = (thin(ours.shown[n].path[..., axes]) for n in (0, max(ours.shown)))
    pictures = {
        "path_axes": shown,
        "before": before.tolist(),
        "after": after.tolist(),
    }
    if family:
        pictures |= {"task_axes": family.axes, "tasks": test.tasks.tolist()}
        pictures["goals"] = isinstance(family, Goal)
    if family and survey.exists():
        found = family.outcome(best_episodes(learner.run.discovered()))
        pictures["discovered"] = np.asarray(found).tolist()
    return pictures
