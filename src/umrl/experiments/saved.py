"""A run folder, read back into settings and an environment's spec."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from umrl.envs import EnvSource, make_env
from umrl.envs.rollout import Env
from umrl.errors import UmrlError
from umrl.experiments.methods import make_discovery
from umrl.experiments.stages import restore
from umrl.interfaces import Discovered, EnvSpec
from umrl.runs.files import reading
from umrl.runs.folder import MANIFEST, RunFolder
from umrl.settings import Settings


@dataclass(frozen=True)
class SavedRun:
    folder: RunFolder
    manifest: dict[str, Any]
    settings: Settings
    spec: EnvSpec

    @staticmethod
    def open(path: str | Path) -> "SavedRun":
        folder = RunFolder(path)
        manifest = folder.manifest()
        return SavedRun(folder, manifest, *parse_manifest(manifest, folder.path / MANIFEST))

    def discovered(self) -> Discovered:
        discovery = make_discovery(self.settings, self.spec)
        with reading(self.folder.discovery.checkpoint):
            self.folder.discovery.checkpoint.stat()
        return discovery.discovered(restore(discovery, self.folder.discovery, seed=0))

    def simulator(
        self, env: EnvSource | None, own_reward: bool = False, extras: tuple[str, ...] = ()
    ) -> Env:
        """A run folder is only data, so code that it names runs only if the caller names it too."""
        if env is None and ":" in self.settings.env:  # a file, a function, or a module to import
            raise UmrlError(
                f"this run's environment is Python code ({self.settings.env}), which loading "
                "never executes; name it again with --env, or env= in Python"
            )
        simulator = make_env(
            env or self.settings.env, self.settings.sim, own_reward=own_reward, extras=extras
        )
        if changes := differences(asdict(self.spec), asdict(simulator.spec)):
            raise UmrlError(
                f"the run was trained on another environment ({changes}); name that one"
            )
        return simulator


def parse_manifest(manifest: dict[str, Any], path: Path) -> tuple[Settings, EnvSpec]:
    with reading(path):
        spec = TypeAdapter(EnvSpec).validate_python(manifest["environment"])
        return Settings.model_validate(manifest["settings"]), spec


def differences(saved: Mapping[str, Any], wanted: Mapping[str, Any]) -> str:
    """Empty if there are none."""
    changes = [
        f"{name} is {_brief(value)} there and {_brief(wanted[name])} here"
        for name, value in saved.items()
        if value != wanted[name]
    ]
    return "; ".join(changes[:5] + [f"{len(changes) - 5} more"] * (len(changes) > 5))


def _brief(value: Any) -> str:
    return f"{len(value)} values" if isinstance(value, tuple) and len(value) > 4 else str(value)
