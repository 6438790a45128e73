"""What each kind of job does. Each returns the figures that the summary needs of it."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from umrl.baselines.best_skill import BestSkill
from umrl.baselines.controls import ZeroAction
from umrl.baselines.sac import SacLearner
from umrl.baselines.scratch import Scratch
from umrl.baselines.vime import Vime
from umrl.compare_settings import ExamSettings
from umrl.comparison.methods import META_LEARNED, Method
from umrl.envs import EnvSource, for_training, make_env
from umrl.errors import UmrlError
from umrl.experiments.bench import Bench, batched_for, headline_marks
from umrl.experiments.evaluation import pictures_of
from umrl.experiments.exam import Exam, common_exam
from umrl.experiments.learner import TrainedLearner
from umrl.experiments.saved import SavedRun
from umrl.experiments.stages import MILESTONES, restore, run_stage, total
from umrl.experiments.training import fill_folder, of_discovery, own_code
from umrl.interfaces import Learner
from umrl.presets import resolve, usual_episodes
from umrl.runs.files import read_json
from umrl.runs.folder import RunFolder, Stage
from umrl.settings import Settings
from umrl.spec import EnvSpec

EARLY_MARKS = (0, 1, 2, 3, 5, 10, 20, 40, 60)


class Order(NamedTuple):
    folder: Path
    source: Any  # the folder of the job that it needs, if any
    env: EnvSource
    method: Method
    test: ExamSettings

    @property
    def run(self) -> SavedRun:
        return SavedRun.open(self.source, own_code(self.method.settings))


def discover(order: Order) -> dict[str, Any]:
    """Under settings that are the same whichever method asks first."""
    settings, folder = order.method.settings, RunFolder(order.folder)
    common = settings.model_dump(include={"preset", "seed", "sim"})
    alone = resolve(settings.env, of_discovery(settings) | common)
    fill_folder(folder, order.env, alone, discovery_only=True)
    history = folder.discovery.history()
    survey = read_json(folder.survey) if folder.survey.exists() else {}
    names = "env_steps", "cells", "random_cells"
    coverage = {name: [row[name] for row in history] for name in names if name in history[0]}
    drawn = {name: survey[name] for name in ("axes", "paths", "warning") if name in survey}
    return _cost(folder.discovery) | {"coverage": coverage, "survey": drawn}


def pretrain(order: Order) -> dict[str, Any]:
    settings, stage = order.method.settings, RunFolder(order.folder).discovery
    env = make_env(order.env, settings.sim)
    run_stage(
        make_vime(order.method, env.spec),
        for_training(env, settings.sim),
        stage,
        seed=settings.seed,
        budget=settings.discovery_steps,
        title="vime",
        progress=False,
        report=lambda *_: None,
    )
    return _cost(stage)


def meta_train(order: Order) -> dict[str, Any]:
    folder = RunFolder(order.folder)
    fill_folder(folder, order.env, order.method.settings, order.source and order.run)
    return _cost(folder.meta)


def take_test(order: Order) -> dict[str, Any]:
    method, bench = order.method, _bench(order)
    marks, spec = marks_to(method.episodes, order.test.episodes), bench.env.spec
    more: dict[str, Any] = {}
    if method.kind == META_LEARNED:
        learner = TrainedLearner(order.run, order.env)
        curves = dict.fromkeys(marks, bench.run("", learner.core, marks))
        pictures = pictures_of(learner, curves[0], bench)
        names = "task_axes", "tasks", "discovered"
        more["pictures"] = {name: pictures[name] for name in names if "discovered" in pictures}
    elif method.kind == "sac":
        curves = dict.fromkeys(marks, bench.run("", SacLearner(spec, method.episodes), marks))
    elif method.kind == "zero":
        curves = bench.run_fixed("", ZeroAction(spec), marks)
    else:
        headline = [n for n in marks if n in (*headline_marks(order.test.episodes), marks[-1])]
        curves, rates, steps = bench.run_tuned("", _fine_tuner(order, spec), marks, headline)
        more = {"rates": rates, "tuning_steps": steps}
    if not all(np.isfinite(curve.after[mark]).all() for mark, curve in curves.items()):
        raise UmrlError("a test task returned NaN or infinity; check its reward")
    taken = [
        float(curve.returns[:, n - 1].mean()) if n and curve.returns.size else None
        for n, curve in curves.items()
    ]
    return {"marks": marks, "taken": taken} | bench.score(curves) | more


def test_checkpoints(order: Order) -> dict[str, Any]:
    """Each is listed under the share of the budget that it had spent, rounded down."""
    settings, learner = order.method.settings, TrainedLearner(order.run, order.env)
    last = min(order.method.episodes, usual_episodes(settings.meta)[0])
    marks = [n for n in marks_to(order.method.episodes, order.test.episodes) if n <= last]
    returns = {}
    for rounds, curve in _bench(order).run_earlier(learner.run.folder.meta, learner.core, marks):
        share = MILESTONES * total(learner.history[:rounds]) // settings.meta_steps / MILESTONES
        returns[f"{share:.0%}"] = [curve.after[mark].mean() for mark in marks]
    return {"marks": marks, "returns": returns}


def marks_to(last: int, episodes: int) -> list[int]:
    """Those of a test of this many `episodes`, for a method that stops at `last`."""
    quarters = (share * episodes // 4 for share in (1, 2, 3))
    return sorted({last, *(n for n in (*EARLY_MARKS, *quarters) if n < last)})


def make_vime(method: Method, spec: EnvSpec) -> Vime:
    vime = Vime(spec, method.vime, method.settings.maml)
    spec.check_size(vime.capacity, "vime.replay_steps, vime.episodes")
    return vime


def find_exam(env: EnvSource, settings: Settings, tasks: str | None) -> Exam:
    simulator = partial(make_env, env, settings.sim)
    if exam := common_exam(tasks, settings.env, simulator().spec, simulator):
        return exam
    raise UmrlError(
        "a comparison needs test tasks that all its methods share; give --test.tasks FILE.py:NAME"
    )


def _bench(order: Order) -> Bench:
    test, settings = order.test, order.method.settings
    _, _, family, env = find_exam(order.env, settings, test.tasks)
    return Bench(env, family, "test tasks", test.count, test.seed, repeat=settings.seed)


def _fine_tuner(order: Order, spec: EnvSpec) -> Callable[[float], Learner[Any]]:
    """From a step size to a baseline that adapts by policy gradient."""
    method, pretrained = order.method, None
    settings = batched_for(method.episodes, method.settings.maml)
    if method.kind == "best-skill":
        skills = order.run.discovered().skills
        return partial(BestSkill.of, skills=skills, spec=spec, settings=settings)
    if method.kind == "vime":
        pretrained = restore(make_vime(method, spec), RunFolder(order.source).discovery, seed=0)[:2]
    return partial(Scratch, spec=spec, settings=settings, pretrained=pretrained)


def _cost(stage: Stage) -> dict[str, Any]:
    """From its rounds, since a resumed job has lived through only some of them."""
    history = stage.history()
    return {name: total(history, name) for name in ("env_steps", "seconds")}
