"""`compare`: checks everything, runs the jobs that are not done, and sums them up."""

import warnings
from pathlib import Path
from typing import Any

from umrl.baselines.sac import SacLearner
from umrl.compare_settings import CompareSettings
from umrl.comparison import work
from umrl.comparison.jobs import Job, jobs_of, test_folder
from umrl.comparison.local import LocalPool
from umrl.comparison.methods import DISCOVERY_ALONE, Method, make_methods
from umrl.comparison.schedule import run_jobs
from umrl.comparison.summary import Outcomes, summarise
from umrl.envs import EnvSource, as_source
from umrl.errors import UmrlError, UmrlWarning
from umrl.experiments.bench import Bench, headline_marks
from umrl.experiments.exam import Exam
from umrl.experiments.methods import untrained_learner
from umrl.experiments.saved import differences
from umrl.experiments.training import build_parts, check_same_model, keep_model
from umrl.given import flatten, gather, merge, validate
from umrl.presets import SMOKE_EVALUATION, resolve
from umrl.report.comparison import write_comparison
from umrl.runs.comparison import MANIFEST, SUMMARY, ComparisonFolder
from umrl.runs.files import read_json, write_json
from umrl.runs.folder import claim
from umrl.usercode import name_of


def compare(
    env: EnvSource,
    *,
    out: str | Path,
    settings: str | Path | None = None,
    progress: bool = True,
    **overrides: Any,
) -> dict[str, Any]:
    """Train each method on each seed, test them all alike, and write `out`/report.html.

    Keywords are `methods`, `variants`, `seeds`, `test`, `vime`, `cores`, `gpus` and `ray`, and any
    of `train`'s, which then hold for every method. They override the TOML file `settings`.
    Repeating a call does only what is missing. Returns the figures, with any failures among them.
    """
    env, folder = as_source(env), ComparisonFolder(out)
    shared = gather(name_of(env), settings, overrides)
    own = {name: shared.pop(name) for name in CompareSettings.model_fields if name in shared}
    smoke = {"test": SMOKE_EVALUATION} if shared.get("preset") == "smoke" else {}
    asked = validate(CompareSettings, merge(smoke, own))
    first = resolve(shared["env"], shared | {"discover": "slow", "tasks": None})
    seeds = list(range(first.seed, first.seed + asked.seeds))
    methods = [make_methods(asked, shared, seed) for seed in seeds]
    exam = work.find_exam(env, first, asked.test.tasks)
    test = asked.test.model_copy(update={"tasks": exam.name})
    for method in methods[0]:
        _check(method, Bench(exam.env, exam.family, "", test.count, test.seed))
    plan = [[jobs_of(method, env, test) for method in row] for row in methods]

    with _pool(folder.path, asked) as pool, claim(folder.path, MANIFEST):
        _record(folder, methods[0], exam)
        jobs = (job for row in plan for stages in row for job in stages.values())
        failed = run_jobs(jobs, pool, folder.path, progress)
        outcomes = [
            _outcomes(list(column), folder.path, failed) for column in zip(*plan, strict=True)
        ]
        summary: dict[str, Any] = {
            "env": first.env,
            "family": exam.title,
            "test": test.model_dump(),
            "seeds": seeds,
            "headline": sorted(
                {
                    min(5, test.episodes),
                    *headline_marks(test.episodes),
                    *(x.episodes for x in methods[0]),
                }
            ),
        } | summarise(outcomes, test.target)
        write_json(folder.path / test_folder(test) / SUMMARY, summary)
        write_comparison(folder)
    for row in summary["tables"]["failures"]:
        message = f"{row['method']} failed on seed {row['seed']}: {row['error']}"
        warnings.warn(message, UmrlWarning, stacklevel=2)
    del summary["pictures"]
    return summary | {"report": str(folder.report), "files": str(folder.path / test_folder(test))}


def _check(method: Method, bench: Bench) -> None:
    """What can be refused is refused before any job starts."""
    spec, settings = bench.env.spec, method.settings
    build_parts(settings, spec)
    if method.kind == "vime":
        work.make_vime(method, spec)
    if method.kind == "sac":
        bench.check_room(SacLearner(spec, method.episodes), 1)
    elif method.kind != DISCOVERY_ALONE:
        bench.check_room(untrained_learner(settings, spec), 1)


def _pool(root: Path, asked: CompareSettings) -> Any:
    if asked.ray is None:
        return LocalPool(root, asked.cores, asked.gpus)
    from umrl.comparison.cluster import RayPool

    return RayPool(root, asked.cores, asked.gpus, asked.ray)


def _record(folder: ComparisonFolder, methods: list[Method], exam: Exam) -> None:
    """A name keeps its meaning within a folder, so unlike results are never merged."""
    settings = methods[0].settings
    shared = settings.model_dump(mode="json", include={"env", "sim"}, exclude={"sim": {"workers"}})
    essentials = {name: str(value) for name, value in exam.env.spec.essentials.items()}
    ours: dict[str, Any] = {
        "shared": flatten(shared) | essentials,
        "methods": {x.name: x.identity for x in methods},
    }
    theirs = folder.manifest() if folder.exists() else ours
    pairs = {"environment": (theirs["shared"], ours["shared"])} | {
        name: (theirs["methods"].get(name, {}), own) for name, own in ours["methods"].items()
    }
    for name, (there, here) in pairs.items():
        if changes := differences(there, dict.fromkeys(there) | here):
            raise UmrlError(
                f"{folder.path} holds results of a different {name} ({changes}); choose another "
                "--out" + ", or give it another name as a variant" * (name in ours["methods"])
            )
    check_same_model(folder.path, exam.env)
    folder.write_manifest(ours | {"methods": theirs["methods"] | ours["methods"]})
    keep_model(folder.path, exam.env)


def _outcomes(seeds: list[dict[str, Job]], root: Path, failed: dict[str, str]) -> Outcomes:
    outcomes = Outcomes(next(iter(seeds[0].values())).method.name, {}, {})
    for stages in seeds:
        seed = next(iter(stages.values())).method.settings.seed
        if errors := [failed[job.folder] for job in stages.values() if job.folder in failed]:
            outcomes.failed[seed] = errors[0]
        else:
            outcomes.seeds[seed] = {x: read_json(job.outcome(root)) for x, job in stages.items()}
    return outcomes
