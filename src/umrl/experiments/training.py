"""`train`: discovery, then meta-training, in a folder that can be resumed."""

import warnings
from dataclasses import asdict
from pathlib import Path
from typing import Any

from umrl.envs import EnvSource, env_name, make_env
from umrl.envs.rollout import Env
from umrl.errors import UmrlError, UmrlWarning
from umrl.experiments.learner import TrainedLearner
from umrl.experiments.methods import check_sizes, make_discovery, make_meta_trainer
from umrl.experiments.saved import SavedRun, differences
from umrl.experiments.stages import finished, restore, run_stage, total
from umrl.experiments.survey import survey
from umrl.interfaces import Discovered, Discovery, EnvSpec, extras_of
from umrl.presets import resolve
from umrl.runs.files import write_json
from umrl.runs.folder import RunFolder
from umrl.settings import GROUPS, Settings, flatten, merge, read_toml
from umrl.tasks.designed import make_family

# These say how long a run goes on, not which run it is.
BUDGETS = (
    "preset",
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
    **overrides: Any,
) -> TrainedLearner:
    """Invent tasks in `env`, meta-learn on them, and save the run in `out`.

    Keywords are the settings, with a dictionary for a group: `seed=1, maml={"tasks": 40}`. They
    override the TOML file `settings`, which overrides the preset. `tasks_from` names a run whose
    discovered tasks to reuse. Repeating a call resumes it, and a larger budget continues it.
    """
    overrides = {name: value for name, value in overrides.items() if value is not None}
    given = merge(read_toml(settings) if settings else {}, overrides, {"env": env_name(env)})
    source = SavedRun.open(tasks_from) if tasks_from else None
    folder = RunFolder(out)
    if folder.exists() and not source and not {"discover", "tasks", "meta"} & set(given):
        # A command that names no method resumes with the folder's, whatever the default is.
        saved = SavedRun.open(out).settings
        given |= {"discover": saved.discover, "meta": saved.meta} if saved.discover else {}
    resolved = _inherit(source, given) if source else resolve(given["env"], given)
    # Built before anything is written, since building checks the names of tasks and features.
    family = make_family(resolved.env, resolved.tasks) if resolved.tasks is not None else None
    simulator = make_env(env, resolved.sim, extras=extras_of(family))
    spec = simulator.spec
    check_sizes(resolved, spec)
    discovery = make_discovery(resolved, spec)
    if source:
        _check_source(source, resolved, spec, discovery)

    with folder.claim():
        if folder.exists():
            _check_same_run(SavedRun.open(out), resolved, spec)
        more_tasks = not finished(discovery, folder.discovery.history(), resolved.discovery_steps)
        if family is None and more_tasks and folder.meta.checkpoint.exists():
            folder.retire_learner()
        folder.write_manifest(resolved.model_dump(mode="json"), asdict(spec))
        if source and more_tasks:
            folder.discovery.copy_from(source.folder.discovery)
        if family is None:
            discovered = _discover(discovery, simulator, folder, resolved, progress)
        else:
            discovered = Discovered(family)
        trainer = make_meta_trainer(resolved, spec, discovered)
        run_stage(
            trainer,
            simulator,
            folder.meta,
            seed=resolved.seed,
            budget=resolved.meta_steps,
            title=resolved.meta,
            progress=progress,
            products=lambda state: {"learner": trainer.learner(state)},
        )
    return TrainedLearner(SavedRun.open(out), env)


def _discover(
    discovery: Discovery[Any], env: Env, folder: RunFolder, settings: Settings, progress: bool
) -> Discovered:
    state = run_stage(
        discovery,
        env,
        folder.discovery,
        seed=settings.discovery_seed or 0,
        budget=settings.discovery_steps,
        title=str(settings.discover),
        progress=progress,
    )
    discovered = discovery.discovered(state)
    found = survey(discovered, env.spec)
    write_json(folder.survey, found)
    if found["warning"]:
        warnings.warn(found["warning"], UmrlWarning, stacklevel=3)
    return discovered


def _inherit(source: SavedRun, given: dict[str, Any]) -> Settings:
    if source.settings.discover is None:
        raise UmrlError(f"{source.folder.path} has no discovered tasks; use --tasks instead")
    return resolve(given["env"], merge(_of_discovery(source.settings), given))


def _of_discovery(settings: Settings) -> dict[str, Any]:
    return settings.model_dump(include={*DISCOVERY, *GROUPS[str(settings.discover)]})


def _check_source(
    source: SavedRun, settings: Settings, spec: EnvSpec, discovery: Discovery[Any]
) -> None:
    theirs = flatten(_of_discovery(source.settings)) | {"env": source.settings.env}
    ours = flatten(settings.model_dump())
    stage = source.folder.discovery
    if changes := differences(theirs | asdict(source.spec), ours | asdict(spec)):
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
    if changes := differences(theirs | asdict(saved.spec), ours | asdict(spec)):
        raise UmrlError(f"{folder.path} holds a different run ({changes}); choose another --out")
    for name, stage in (("discovery_steps", folder.discovery), ("meta_steps", folder.meta)):
        history = stage.history()
        if total(history[:-1]) >= getattr(settings, name):
            raise UmrlError(
                f"{folder.path} has already taken {total(history)} steps, past this {name}; "
                "raise it, or choose another --out"
            )
