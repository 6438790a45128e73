"""The pieces of a comparison. Each reads the folders of those that it needs, and fills its own."""

import json
import warnings
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from umrl.compare_settings import ExamSettings
from umrl.comparison import work
from umrl.comparison.methods import DISCOVERY_ALONE, META_LEARNED, Method
from umrl.envs import EnvSource
from umrl.errors import UmrlWarning
from umrl.experiments.training import of_discovery
from umrl.runs.comparison import folder_name
from umrl.runs.files import write_json
from umrl.usercode import edition

OUTCOME = "job.json"  # written last, so it marks the job as done


@dataclass(frozen=True)
class Job:
    folder: str  # within the comparison's
    does: Callable[[work.Order], dict[str, Any]]
    env: EnvSource
    method: Method
    test: ExamSettings
    needs: Job | None

    def run(self, root: Path) -> None:
        source = root / self.needs.folder if self.needs else None
        order = work.Order(root / self.folder, source, self.env, self.method, self.test)
        with warnings.catch_warnings(action="ignore", category=UmrlWarning):  # the report has them
            outcome = self.does(order)
        write_json(self.outcome(root), outcome)

    def outcome(self, root: Path) -> Path:
        return root / self.folder / OUTCOME


def test_folder(test: ExamSettings) -> str:
    return f"tests/{folder_name(str(test.tasks))}_{test.count}x{test.episodes}_seed{test.seed}"


def jobs_of(method: Method, env: EnvSource, test: ExamSettings) -> dict[str, Job]:
    """For one seed, by stage. Methods that discover alike name the same folder for it."""
    jobs: dict[str, Job] = {}
    for stage, folder, does in _stages(method, test):
        needs = jobs.get("meta") or jobs.get("discovery")
        jobs[stage] = Job(folder, does, env, method, test, needs)
    return jobs


def _stages(method: Method, test: ExamSettings) -> Iterator[tuple[str, str, Any]]:
    """An edit of the user's code gives other folders to the jobs that rest on it."""
    settings, name = method.settings, folder_name(method.name)
    exploring = settings.env, settings.discover
    training = *exploring, settings.tasks, settings.meta
    explored, trained, tested = (
        f"seed-{settings.seed}{edition(*code)}"
        for code in (exploring, training, (*training, test.tasks))
    )
    if method.discovers:
        alike = json.dumps(of_discovery(settings) | {"discovery_seed": None}, sort_keys=True)
        shared = f"{folder_name(str(settings.discover))}_{zlib.crc32(alike.encode()):08x}"
        yield "discovery", f"discovery/{shared}/{explored}", work.discover
    if method.kind == "vime":
        yield "discovery", f"runs/{name}/{explored}", work.pretrain
    if method.kind == META_LEARNED:
        yield "meta", f"runs/{name}/{trained}", work.meta_train
    results = f"{test_folder(test)}/methods/{name}/{tested}"
    if method.kind != DISCOVERY_ALONE:
        yield "test", f"{results}_{method.episodes}-episodes", work.take_test
    if method.kind == META_LEARNED and test.checkpoints:
        yield "checkpoints", f"{results}_{method.episodes}-episodes-earlier", work.test_checkpoints
