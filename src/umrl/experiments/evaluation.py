"""`evaluate`: a learner beside the controls, on the same unseen tasks."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from umrl.baselines.controls import Shuffled, ZeroAction
from umrl.baselines.sac import SacLearner
from umrl.baselines.scratch import Scratch
from umrl.envs import EnvSource
from umrl.experiments.adaptation import Curve
from umrl.experiments.bench import Bench, Curves, Tuned, batched_for, headline_marks
from umrl.experiments.crew import Crew
from umrl.experiments.exam import choose_exam
from umrl.experiments.learner import TrainedLearner, load
from umrl.experiments.stages import total
from umrl.experiments.statistics import mean_interval
from umrl.experiments.survey import best_episodes, thin
from umrl.experiments.training import own_code
from umrl.given import merge, validate
from umrl.presets import SMOKE_EVALUATION, usual_episodes
from umrl.runs.files import read_json
from umrl.settings import EvaluationSettings
from umrl.tasks.designed import Designed, Goal
from umrl.usercode import Code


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
    test = Bench(simulator, family, "test tasks", asked.count, asked.seed, progress)
    test.check_room(learner.core, settings.maml.episodes)
    if asked.sac:
        capacity = SacLearner(simulator.spec, episodes).capacity
        simulator.spec.check_size(asked.count * capacity, "count, episodes")

    headline = headline_marks(episodes)
    early = [batch * updates for updates in (0, 1, 2, 3) if batch * updates < episodes]
    marks = sorted({*early, *headline, episodes // 2, 3 * episodes // 4})

    # Other learners' updates are compiled, and a user's own classes cannot be imported.
    shared = settings.meta == "infer" and not own_code(settings)
    with Crew() as crew:
        test = replace(test, crew=crew if shared else None)
        ours = test.run(settings.method, learner.core, marks)
        controls, scratch = run_controls(learner, test, marks, headline, asked.sac)
        milestones = _milestones(learner, ours, test, headline[0])
    methods = {settings.method: dict.fromkeys(marks, ours)} | controls

    evaluation = {
        "family": title,
        "settings": asked.model_dump() | {"episodes": episodes},
        "meta_rounds": len(learner.history),
        "marks": marks,
        "headline": headline,
        "scratch_rates": list(scratch.rates.values()),
        "scratch_tuning_steps": scratch.steps,
        "methods": [_score(title, curves, ours, test) for title, curves in methods.items()],
        "milestones": milestones,
        "pictures": pictures_of(learner, ours, test),
    }
    suffix = "_sac" * asked.sac
    file = f"{Path(name).name}_{asked.count}x{episodes}_seed{asked.seed}{suffix}"
    learner.run.folder.save_evaluation(file, evaluation)
    return evaluation


def run_controls(
    learner: TrainedLearner, test: Bench, marks: list[int], headline: list[int], sac: bool
) -> tuple[dict[str, Curves], Tuned]:
    """Also how scratch was tuned, for each of the `headline` marks."""
    spec, settings = learner.spec, batched_for(max(marks), learner.settings.maml)
    make = partial(Scratch, spec=spec, settings=settings)
    alone = replace(test, crew=None)
    scratch = alone.run_tuned("scratch", make, marks, headline)
    zero = alone.run_fixed("zero action", ZeroAction(spec), marks)
    shuffled = test.run("shuffled rewards", Shuffled(learner.core), marks)
    curves = {
        "scratch": scratch.curves,
        "zero action": zero,
        "shuffled rewards": dict.fromkeys(marks, shuffled),
    }
    if sac:
        curves["SAC"] = dict.fromkeys(marks, alone.run("SAC", SacLearner(spec, max(marks)), marks))
    return curves, scratch


def _score(title: str, curves: Curves, ours: Curve, test: Bench) -> dict[str, Any]:
    returns = {mark: curve.after[mark] for mark, curve in curves.items()}
    return {
        "name": title,
        "mean": [mean_interval(values) for values in returns.values()],
        "lead": [mean_interval(ours.after[mark] - values) for mark, values in returns.items()],
    } | test.score(curves)


def _milestones(learner: TrainedLearner, ours: Curve, test: Bench, mark: int) -> dict[str, Any]:
    """The return after `mark` episodes, from the learners kept on the way and from the last."""
    curves = dict(test.run_earlier(learner.run.folder.meta, learner.core, [mark]))
    curves[len(learner.history)] = ours
    return {
        "episodes": mark,
        "meta_steps": [total(learner.history[:rounds]) for rounds in curves],
        "mean": [mean_interval(curve.after[mark]) for curve in curves.values()],
    }


def pictures_of(learner: TrainedLearner, ours: Curve, test: Bench) -> dict[str, Any]:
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
