"""`train`: discovery, then meta-training, in a folder that can be resumed."""

import warnings
from dataclasses import asdict
from pathlib import Path
from typing import Any

from umrl.envs import MJCF, EnvSource, as_source, for_training, kind_of, make_env
from umrl.envs.rollout import Env
from umrl.errors import UmrlError, UmrlWarning
from umrl.experiments.learner import TrainedLearner
from umrl.experiments.logs import Callback, reporting
from umrl.experiments.methods import find_family, make_discovery, make_meta_trainer, untrained_tasks
from umrl.experiments.saved import SavedRun, differences
from umrl.experiments.sizes import check_sizes
from umrl.experiments.stages import Report, finished, restore, run_stage, total
from umrl.experiments.survey import survey
from umrl.given import flatten, gather, merge
from umrl.interfaces import Discovered, Discovery, TaskFamily, extras_of
from umrl.presets import resolve
from umrl.runs.files import write_bytes, write_json
from umrl.runs.folder import MODEL, RunFolder
from umrl.settings import GROUPS, Settings
from umrl.spec import EnvSpec
from umrl.usercode import files_named, name_of, names_code

# These say how long and on what a run goes on, not which run it is.
BUDGETS = (
    "preset",
    "sim.workers",
    "sim.physics",
    "discovery_steps",
    "meta_steps",
    "maml.stop_window",
    "maml.stop_tolerance",
    "skills.stop_after",
    "skills.stop_window",
    "skills.stop_tolerance",
)
DISCOVERY = {"discover", "features", "discovery_seed", "discovery_steps", "sim"}


def train(
    env: EnvSource,
    *,
    out: str | Path,
    settings: str | Path | None = None,
    tasks_from: str | Path | None = None,
    progress: bool = True,
    callback: Callback | None = None,
    tensorboard: bool = False,
    **overrides: Any,
) -> TrainedLearner:
    """Invent tasks in `env`, meta-learn on them, and save the run in `out`.

    Keywords are the settings, with a dictionary for a group: `seed=1, maml={"tasks": 40}`. They
    override the TOML file `settings`, which overrides the preset. `tasks_from` names a run whose
    discovered tasks to reuse. Repeating a call resumes it, and a larger budget continues it.
    After each round, `callback` gets the stage's name and that round's metrics.
    """
    env = as_source(env)
    given = gather(name_of(env), settings, overrides)
    source = SavedRun.open(tasks_from) if tasks_from else None
    folder = RunFolder(out)
    if folder.exists() and not source and not {"discover", "tasks", "meta"} & set(given):
        # A command that names no method resumes with the folder's, whatever the default is.
        saved = SavedRun.open(out).settings
        given |= {"discover": saved.discover, "meta": saved.meta} if saved.discover else {}
        _refuse_unnamed_code(out, saved.discover, saved.meta)
    resolved = _inherit(source, given) if source else resolve(given["env"], given)
    fill_folder(folder, env, resolved, source, progress, callback, tensorboard)
    run = SavedRun.open(out, own_code(resolved))
    return TrainedLearner(run, None if kind_of(env) == MJCF else env)


def own_code(settings: Settings) -> list[str]:
    """The files of the user's own methods, which the caller has named in these settings."""
    return files_named(settings.discover, settings.tasks, settings.meta)


def build_parts(settings: Settings, spec: EnvSpec) -> tuple[TaskFamily | None, Discovery[Any]]:
    """Building them checks every name and size, so it comes before anything is written."""
    family = None if settings.tasks is None else find_family(settings.tasks, settings.env, spec)
    check_sizes(settings, spec)
    if names_code(settings.meta):
        make_meta_trainer(settings, spec, untrained_tasks(settings, spec))
    return family, make_discovery(settings, spec)


def fill_folder(
    folder: RunFolder,
    env: EnvSource,
    resolved: Settings,
    source: SavedRun | None = None,
    progress: bool = False,
    callback: Callback | None = None,
    tensorboard: bool = False,
    discovery_only: bool = False,
) -> None:
    simulator = make_env(env, resolved.sim)
    spec = simulator.spec
    family, discovery = build_parts(resolved, spec)
    if extras := extras_of(family):
        simulator = make_env(env, resolved.sim, extras=extras)
    stepper = for_training(simulator, resolved.sim)
    if source:
        _check_source(source, resolved, spec, discovery)
        check_same_model(source.path, simulator)

    with reporting(callback, folder.tensorboard if tensorboard else None) as report, folder.claim():
        if folder.exists():
            _check_same_run(SavedRun.open(folder.path), resolved, spec)
            check_same_model(folder.path, simulator)
        more_tasks = not finished(discovery, folder.discovery.history(), resolved.discovery_steps)
        if family is None and more_tasks and folder.meta.checkpoint.exists():
            folder.retire_learner()
        folder.write_manifest(resolved.model_dump(mode="json"), asdict(spec))
        keep_model(folder.path, simulator)
        if source and more_tasks:
            folder.discovery.copy_from(source.folder.discovery)
        if family is None:
            discovered = _discover(discovery, stepper, folder, resolved, progress, report)
        else:
            discovered = Discovered(family)
        if discovery_only:
            return
        trainer = make_meta_trainer(resolved, spec, discovered)
        run_stage(
            trainer,
            stepper,
            folder.meta,
            seed=resolved.seed,
            budget=resolved.meta_steps,
            title=resolved.meta,
            progress=progress,
            report=report,
            products=lambda state: {"learner": trainer.learner(state)},
        )


def _refuse_unnamed_code(folder: str | Path, *methods: str | None) -> None:
    if own := [method for method in methods if method and names_code(method)]:
        raise UmrlError(
            f"{folder} uses Python code ({own[0]}), which is never run unless you name it; give "
            "it again as --discover or --meta"
        )


def keep_model(folder: Path, env: Any) -> None:
    if hasattr(env, "archive") and not (folder / MODEL).exists():
        write_bytes(folder / MODEL, env.archive)


def check_same_model(folder: Path, env: Any) -> None:
    if (kept := folder / MODEL).exists() and not env.same_as(kept):
        raise UmrlError(
            f"the model has changed since {folder} was trained on it; undo that, or train "
            "afresh into another --out"
        )


def _discover(
    discovery: Discovery[Any],
    env: Env,
    folder: RunFolder,
    settings: Settings,
    progress: bool,
    report: Report,
) -> Discovered:
    state = run_stage(
        discovery,
        env,
        folder.discovery,
        seed=settings.discovery_seed or 0,
        budget=settings.discovery_steps,
        title=str(settings.discover),
        progress=progress,
        report=report,
    )
    discovered = discovery.discovered(state)
    if discovered.experience is None or discovered.plane is None:
        return discovered
    found = survey(discovered, env.spec, folder.discovery.history()[-1])
    write_json(folder.survey, found)
    if found["warning"]:
        warnings.warn(found["warning"], UmrlWarning, stacklevel=3)
    return discovered


def _inherit(source: SavedRun, given: dict[str, Any]) -> Settings:
    if source.settings.discover is None:
        raise UmrlError(f"{source.folder.path} has no discovered tasks; use --tasks instead")
    if "discover" not in given:
        _refuse_unnamed_code(source.path, source.settings.discover)
    return resolve(given["env"], merge(of_discovery(source.settings), given))


def of_discovery(settings: Settings) -> dict[str, Any]:
    groups = GROUPS.get(str(settings.discover), ())
    return settings.model_dump(
        include={*DISCOVERY, *groups}, exclude={"sim": {"workers", "physics"}}
    )


def _check_source(
    source: SavedRun, settings: Settings, spec: EnvSpec, discovery: Discovery[Any]
) -> None:
    theirs = flatten(of_discovery(source.settings)) | {"env": source.settings.env}
    ours = flatten(settings.model_dump())
    stage = source.folder.discovery
    if changes := differences(theirs | source.spec.essentials, ours | spec.essentials):
        raise UmrlError(
            f"{source.folder.path} discovered its tasks differently ({changes}); drop those "
            "settings, or --tasks-from"
        )
    if not finished(discovery, stage.history(), settings.discovery_steps):
        raise UmrlError(f"{source.folder.path} has not finished discovery; resume it first")
    restore(discovery, stage, seed=0)  # damage must not be copied


def _check_same_run(saved: SavedRun, settings: Settings, spec: EnvSpec) -> None:
    folder = saved.folder
    theirs, ours = (
        flatten(s.model_dump(exclude=settings.idle_groups)) for s in (saved.settings, settings)
    )
    theirs = {name: value for name, value in theirs.items() if name not in BUDGETS}
    if changes := differences(theirs | saved.spec.essentials, ours | spec.essentials):
        raise UmrlError(f"{folder.path} holds a different run ({changes}); choose another --out")
    for name, stage in (("discovery_steps", folder.discovery), ("meta_steps", folder.meta)):
        history = stage.history()
        if total(history[:-1]) >= getattr(settings, name):
            raise UmrlError(
                f"{folder.path} has already taken {total(history)} steps, past this {name}; "
                "raise it, or choose another --out"
            )
