"""A user's MJCF file, packed with its includes and assets into the archive that a run keeps."""

import tempfile
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from umrl.envs.physics import MujocoEnv, silenced
from umrl.envs.sensing import Sensing, find
from umrl.errors import UmrlError
from umrl.settings import SimSettings

USUAL_PERIOD = 0.05  # seconds
USUAL_NOISE = 0.02
USUAL_HORIZON = 200
MAX_SUBSTEPS = 10_000


class Robot(MujocoEnv):
    """It simulates the archive, so that training and every later use have the very same model."""

    def __init__(self, path: str | Path, sim: SimSettings) -> None:
        self.archive, model = _read(Path(path).expanduser())
        self.reset_noise = USUAL_NOISE if sim.reset_noise is None else sim.reset_noise
        keyframe = 0 if model.nkey else -1
        if sim.keyframe is not None:
            keyframe = find(model, "key", sim.keyframe)
        super().__init__(
            model,
            _substeps(model.opt.timestep, sim.control_rate),
            self.reset_noise,
            sim.horizon or USUAL_HORIZON,
            sensing=Sensing(model, sim.bodies, sim.sites, sim.sensors),
            keyframe=keyframe,
        )

    def scatter(self, qpos: np.ndarray, qvel: np.ndarray, rng: np.random.Generator) -> None:
        """Within the joints' limits. A free body is not moved, or it might start in the floor."""
        model, kinds = self.model, mujoco.mjtJoint
        simple = np.isin(model.jnt_type, [int(kinds.mjJNT_HINGE), int(kinds.mjJNT_SLIDE)])
        places, start = model.jnt_qposadr[simple], qpos[0, model.jnt_qposadr[simple]]
        limits = np.where(model.jnt_limited[:, None], model.jnt_range, [-np.inf, np.inf])[simple]
        low = np.minimum(start, np.maximum(limits[:, 0], start - self.reset_noise))
        high = np.maximum(start, np.minimum(limits[:, 1], start + self.reset_noise))
        qpos[:, places] = rng.uniform(low, high, (len(qpos), len(places)))
        qvel += self.reset_noise * rng.standard_normal(qvel.shape)

    def same_as(self, path: Path) -> bool:
        """Whether that archive compiles to this model, however each file is laid out."""
        other = _read(path)[1]
        return self.model.opt == other.opt and _arrays(self.model) == _arrays(other)


def _read(path: Path) -> tuple[bytes, Any]:
    if not path.is_file():
        raise UmrlError(f"there is no file {path}; check the path")
    try:
        with silenced(), tempfile.TemporaryDirectory() as folder:
            archive = Path(folder, "model.mjz")
            if path.suffix.lower() == ".mjz":
                archive.write_bytes(path.read_bytes())
            else:  # MuJoCo takes a file for XML only if its name ends in a lower-case .xml
                name = str(path.with_suffix(".xml"))
                alias = None if name == str(path) else {name: path.read_bytes()}
                spec = mujoco.MjSpec.from_file(name, alias)
                spec.encode(str(archive), spec.compile())
            return archive.read_bytes(), mujoco.MjSpec.from_file(str(archive)).compile()
    except (ValueError, OSError, mujoco.FatalError) as error:
        raise UmrlError(f"MuJoCo cannot load {path} ({error}); mend that file") from error


def _arrays(model: Any) -> list[bytes]:
    """All but those that depend on where its assets were read from."""
    fields = (getattr(model, x) for x in dir(model) if x[0] != "_" and "path" not in x)
    return [field.tobytes() for field in fields if isinstance(field, np.ndarray)]


def _substeps(timestep: float, rate: float | None) -> int:
    wanted = (1 / rate if rate else USUAL_PERIOD) / timestep
    substeps = min(max(1, round(wanted)), MAX_SUBSTEPS)
    if rate and abs(substeps / wanted - 1) > 1e-3:
        raise UmrlError(
            f"{rate:g} Hz is not a whole number, up to {MAX_SUBSTEPS:,}, of the model's "
            f"{timestep:g} s time steps; use --sim.control-rate {1 / (substeps * timestep):.5g}, "
            "or change the time step"
        )
    return substeps
