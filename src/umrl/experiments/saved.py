"""A saved folder, read back into settings and an environment. It is only ever data."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pydantic import TypeAdapter

from umrl.envs import MJCF, EnvSource, as_source, kind_of, make_env
from umrl.envs.rollout import Env
from umrl.errors import UmrlError
from umrl.experiments.methods import make_discovery
from umrl.experiments.stages import restore
from umrl.interfaces import Discovered
from umrl.runs.files import reading
from umrl.runs.folder import MANIFEST, MODEL, RunFolder, read_manifest
from umrl.settings import Settings
from umrl.spec import EnvSpec
from umrl.usercode import Code, find_again, names_code


@dataclass(frozen=True)
class Saved:
    """What a run and a result both hold. Code that they name runs only if the caller names it."""

    path: Path
    manifest: dict[str, Any]
    settings: Settings
    spec: EnvSpec
    code: Code

    @classmethod
    def read(cls, file: Path, code: Code) -> Self:
        manifest = read_manifest(file)
        with reading(file):
            spec = TypeAdapter(EnvSpec).validate_python(manifest["environment"])
            settings = Settings.model_validate(manifest["settings"])
        return cls(file.parent, manifest, settings, spec, code)

    @property
    def methods(self) -> Settings:
        """The settings to build from: a user's own methods are in the files of `code`."""
        named = self.settings.model_dump(include={"discover", "tasks", "meta"})
        own = {key: find_again(x, self.code) for key, x in named.items() if names_code(str(x))}
        return self.settings.model_copy(update=own)

    @property
    def model(self) -> bytes | None:
        """The archive of its MJCF file, if it has one."""
        if kind_of(self.settings.env) != MJCF:
            return None
        with reading(self.path / MODEL):
            return (self.path / MODEL).read_bytes()

    def source(self, env: EnvSource | None) -> EnvSource:
        if env is not None:
            return as_source(env)
        if kind_of(self.settings.env) == MJCF:
            return str(self.path / MODEL)
        if ":" in self.settings.env:  # a file, a function, or a module to import
            raise UmrlError(
                f"this run's environment is Python code ({self.settings.env}), which loading "
                "never executes; name it again with --env, or env= in Python"
            )
        return self.settings.env

    def simulator(
        self, env: EnvSource | None, own_reward: bool = False, extras: tuple[str, ...] = ()
    ) -> Env:
        sim = self.settings.sim
        simulator = make_env(self.source(env), sim, own_reward=own_reward, extras=extras)
        self.check_fits(simulator.spec)
        return simulator

    def check_fits(self, spec: EnvSpec) -> None:
        if changes := differences(self.spec.essentials, spec.essentials):
            raise UmrlError(
                f"the run was trained on another environment ({changes}); name that one"
            )


class SavedRun(Saved):
    @classmethod
    def open(cls, path: str | Path, code: Code = ()) -> Self:
        folder = RunFolder(path)
        folder.manifest()  # says so if it is no run
        return cls.read(folder.path / MANIFEST, code)

    @property
    def folder(self) -> RunFolder:
        return RunFolder(self.path)

    def discovered(self) -> Discovered:
        discovery = make_discovery(self.methods, self.spec)
        with reading(self.folder.discovery.checkpoint):
            self.folder.discovery.checkpoint.stat()
        return discovery.discovered(restore(discovery, self.folder.discovery, seed=0))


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
