"""Any MuJoCo model, stepped on all usable cores by `mujoco.batch.Batch`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import mujoco
import numpy as np

from umrl.envs.cores import usable_cores
from umrl.envs.rollout import Step
from umrl.envs.sensing import Sensing, control_names
from umrl.errors import UmrlError
from umrl.spec import EnvSpec, check_counts

try:
    from mujoco.batch import Batch
except ImportError as error:
    raise UmrlError(
        f"cheetah, ant and MJCF files need MuJoCo 3.17 or later, and this is {mujoco.__version__}; "
        "upgrade it, or train on a Gymnasium id such as Ant-v5"
    ) from error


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


class MujocoEnv:
    """Never ends early unless the simulation blows up.

    With `contact`, that extra is the sum of the squared contact forces, each clipped to 1.
    """

    max_parallel = 8192

    def __init__(
        self,
        model: Any,
        substeps: int,
        reset_noise: float,
        horizon: int,
        *,
        contact: bool = False,
        sensing: Sensing | None = None,
        keyframe: int = -1,
    ) -> None:
        self.contact, self.sensing, self.keyframe = contact, sensing or Sensing(model), keyframe
        self.model, self.substeps, self.reset_noise = model, substeps, reset_noise
        actuators, (low, high) = control_names(model), model.actuator_ctrlrange.T.tolist()
        check_counts(len(self.sensing.names), len(actuators))
        self.spec = EnvSpec(
            self.sensing.names,
            tuple(low),
            tuple(high),
            horizon,
            actuators=actuators,
            control_period=round(substeps * model.opt.timestep, 12),
        )
        self._batches: dict[int, Batch] = {}

    def reset(self, count: int, rng: np.random.Generator) -> np.ndarray:
        if count not in self._batches:
            self._batches[count] = Batch(self.model, count, usable_cores())
        self.batch = batch = self._batches[count]
        # This clears the solver's warm start and the warning counters too.
        batch.reset(keyframe=self.keyframe, stage=mujoco.mjtStage.mjSTAGE_NONE)
        self.scatter(batch.bind("qpos"), batch.bind("qvel"), rng)
        self.sensing.bind(batch)
        self._ctrl = batch.bind("ctrl")
        self._forces = batch.bind("cfrc_ext") if self.contact else None
        self._never = np.zeros(count, bool)
        if self.sensing.stage != mujoco.mjtStage.mjSTAGE_NONE:
            with silenced():
                batch.forward(stage=self.sensing.stage)
        return self.sensing.read()

    def scatter(self, qpos: np.ndarray, qvel: np.ndarray, rng: np.random.Generator) -> None:
        """Add noise to the starts, in place, as Gymnasium does for its walkers."""
        qpos += self.reset_noise * rng.uniform(-1, 1, qpos.shape)
        qvel += self.reset_noise * rng.standard_normal(qvel.shape)

    def step(self, actions: np.ndarray, running: np.ndarray) -> Step:
        self._ctrl[:] = actions
        with silenced():
            chosen = None if running.all() else running
            self.batch.step(chosen, nstep=self.substeps, stage=self.sensing.stage)
        obs = self.sensing.read()
        # MuJoCo restarts a simulation that blows up, with finite values: only its counters show
        # it. It checks before each substep, so a blow-up in the last one shows in the state.
        unstable = self.batch.warning[:, :, 1].any(1) | ~(np.abs(obs) < mujoco.mjMAXVAL).all(1)
        extras = {}
        if self._forces is not None:
            extras["contact"] = (self._forces.clip(-1, 1) ** 2).sum((1, 2), np.float32)
        return Step(obs, self._never, self._never, unstable, extras)
