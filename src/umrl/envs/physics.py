"""Any MuJoCo model, stepped on all usable cores by `mujoco.batch.Batch`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import mujoco
import numpy as np

from umrl.envs.rollout import Step
from umrl.errors import UmrlError
from umrl.interfaces import EnvSpec

try:
    from mujoco.batch import Batch
except ImportError as error:
    raise UmrlError(
        f"cheetah and ant need MuJoCo 3.17 or later, and this is {mujoco.__version__}; upgrade "
        "it, or train on a Gymnasium id such as Ant-v5"
    ) from error

FREE_POSITIONS = ("x", "y", "z", "qw", "qx", "qy", "qz")
FREE_VELOCITIES = ("vx", "vy", "vz", "wx", "wy", "wz")


def usable_cores() -> int:
    """Batch's own default counts cores that this process may not use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@contextmanager
def silenced() -> Iterator[None]:
    """Keep MuJoCo from printing, and from writing its log into the working folder."""
    before, config = mujoco.MjLogConfig.get(), mujoco.MjLogConfig.get()
    config.logto_console = config.logto_file = False
    config.set()
    try:
        yield
    finally:
        before.set()


def observation_names(model: Any) -> tuple[str, ...]:
    """For models with one free joint at most, and otherwise hinges and slides."""
    positions: list[str] = []
    velocities: list[str] = []
    for joint in map(model.joint, range(model.njnt)):
        free = joint.type[0] == mujoco.mjtJoint.mjJNT_FREE
        positions += FREE_POSITIONS if free else [joint.name]
        velocities += FREE_VELOCITIES if free else [f"{joint.name}_vel"]
    return (*positions, *velocities)


class MujocoEnv:
    """Observes qpos then qvel, and never ends early unless the simulation blows up.

    With `contact`, that extra is the sum of the squared contact forces, each clipped to 1.
    """

    max_parallel = 8192

    def __init__(
        self, model: Any, substeps: int, reset_noise: float, horizon: int, contact: bool = False
    ) -> None:
        self.contact = contact
        self.model, self.substeps, self.reset_noise = model, substeps, reset_noise
        low, high = model.actuator_ctrlrange.T.tolist()
        self.spec = EnvSpec(observation_names(model), tuple(low), tuple(high), horizon)
        self._batches: dict[int, Batch] = {}

    def reset(self, count: int, rng: np.random.Generator) -> np.ndarray:
        if count not in self._batches:
            self._batches[count] = Batch(self.model, count, usable_cores())
        self.batch = batch = self._batches[count]
        # This clears the solver's warm start and the warning counters too.
        batch.reset(stage=mujoco.mjtStage.mjSTAGE_NONE)
        self._qpos, self._qvel, self._ctrl = map(batch.bind, ("qpos", "qvel", "ctrl"))
        self._qpos += self.reset_noise * rng.uniform(-1, 1, self._qpos.shape)
        self._qvel += self.reset_noise * rng.standard_normal(self._qvel.shape)
        self._forces = batch.bind("cfrc_ext") if self.contact else None
        self._never = np.zeros(count, bool)
        return self._observe()

    def step(self, actions: np.ndarray, running: np.ndarray) -> Step:
        self._ctrl[:] = actions
        with silenced():
            self.batch.step(None if running.all() else running, nstep=self.substeps)
        obs = self._observe()
        # MuJoCo restarts a simulation that blows up, with finite values: only its counters show
        # it. It checks before each substep, so a blow-up in the last one shows in the state.
        unstable = self.batch.warning[:, :, 1].any(1) | ~(np.abs(obs) < mujoco.mjMAXVAL).all(1)
        extras = {}
        if self._forces is not None:
            extras["contact"] = (self._forces.clip(-1, 1) ** 2).sum((1, 2), np.float32)
        return Step(obs, self._never, self._never, unstable, extras)

    def _observe(self) -> np.ndarray:
        return np.concatenate([self._qpos, self._qvel], axis=1)
