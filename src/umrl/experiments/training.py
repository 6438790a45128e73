"""`train`: discovery, then meta-training, in a folder that can be resumed."""

import warnings
from dataclasses import asdict
from pathlib import Path
from typing import Any

from umrl.envs import EnvSource, as_source, for_training, make_env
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
from umrl.interfaces import Discovered, Discovery, extras_of
from umrl.presets import resolve
from umrl.runs.files import write_bytes, write_json
from umrl.runs.folder import MODEL, RunFolder
from umrl.settings import GROUPS, Settings
from umrl.spec import EnvSpec
from umrl.usercode import name_of, names_code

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
    # Built before anything is written, since building checks the names of tasks and features.
    simulator = make_env(env, resolved.sim)
    spec = simulator.spec
    family = None if resolved.tasks is None else find_family(resolved.tasks, resolved.env, spec)
    if extras := extras_of(family):
        simulator = make_env(env, resolved.sim, extras=extras)
    check_sizes(resolved, spec)
    stepper = for_training(simulator, resolved.sim)
    discovery = make_discovery(resolved, spec)
    if names_code(resolved.meta):
        make_meta_trainer(resolved, spec, untrained_tasks(resolved, spec))
    if source:
        _check_source(source, resolved, spec, discovery)
        _check_same_model(source.folder, simulator)

    with reporting(callback, folder.tensorboard if tensorboard else None) as report, folder.claim():
        if folder.exists():
            _check_same_run(SavedRun.open(out), resolved, spec)
            _check_same_model(folder, simulator)
        more_tasks = not finished(discovery, folder.discovery.history(), resolved.discovery_steps)
        if family is None and more_tasks and folder.meta.checkpoint.exists():
            folder.retire_learner()
        folder.write_manifest(resolved.model_dump(mode="json"), asdict(spec))
        if hasattr(simulator, "archive") and not (folder.path / MODEL).exists():
            write_bytes(folder.path / MODEL, simulator.archive)
        if source and more_tasks:
            folder.discovery.copy_from(source.folder.discovery)
        if family is None:
            discovered = _discover(discovery, stepper, folder, resolved, progress, report)
        else:
            discovered = Discovered(family)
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
    named = map(str, (resolved.discover, resolved.tasks, resolved.meta))
    code = [*dict.fromkeys(x.rpartition(":")[0] for x in named if names_code(x))]
    return TrainedLearner(SavedRun.open(out, code), None if hasattr(simulator, "archive") else env)


def _refuse_unnamed_code(folder: str | Path, *methods: str | None) -> None:
    if own := [method for method in methods if method and names_code(method)]:
        raise UmrlError(
            f"{folder} uses Python code ({own[0]}), which is never run unless you name it; give "
            "it again as --discover or --meta"
        )


def _check_same_model(folder: RunFolder, env: Any) -> None:
    if (kept := folder.path / MODEL).exists() and not env.same_as(kept):
        raise UmrlError(
            f"the model has changed since {folder.path} was trained on it; undo that, or train "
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
    found = survey(discovered, env.spec)
    write_json(folder.survey, found)
    if found["warning"]:
        warnings.warn(found["warning"], UmrlWarning, stacklevel=3)
    return discovered


def _inherit(source: SavedRun, given: dict[str, Any]) -> Settings:
    if source.settings.discover is None:
        raise UmrlError(f"{source.folder.path} has no discovered tasks; use --tasks instead")
    if "discover" not in given:
        _refuse_unnamed_code(source.path, source.settings.discover)
    return resolve(given["env"], merge(_of_discovery(source.settings), given))


def _of_discovery(settings: Settings) -> dict[str, Any]:
    groups = GROUPS.get(str(settings.discover), ())
    return settings.model_dump(
        include={*DISCOVERY, *groups}, exclude={"sim": {"workers", "physics"}}
    )


def _check_source(
    source: SavedRun, settings: Settings, spec: EnvSpec, discovery: Discovery[Any]
) -> None:
    theirs = flatten(_of_discovery(source.settings)) | {"env": source.settings.env}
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
