"""The built-in `cheetah` and `ant`: Gymnasium's models, reset noise and control rate."""

from importlib.resources import files

import mujoco

from umrl.envs.physics import MujocoEnv, silenced
from umrl.settings import SimSettings

FILES = {"cheetah": "half_cheetah.xml", "ant": "ant.xml"}
INTEGRATORS = {
    "implicitfast": mujoco.mjtIntegrator.mjINT_IMPLICITFAST,
    "rk4": mujoco.mjtIntegrator.mjINT_RK4,
}


def make_body(name: str, sim: SimSettings) -> MujocoEnv:
    path = files("gymnasium") / "envs" / "mujoco" / "assets" / FILES[name]
    with silenced():
        model = mujoco.MjModel.from_xml_path(str(path))
    # Ant's file asks for RK4, which evaluates the dynamics four times a substep.
    if integrator := sim.integrator or ("implicitfast" if name == "ant" else None):
        model.opt.integrator = INTEGRATORS[integrator]
    return MujocoEnv(model, substeps=5, reset_noise=0.1, horizon=sim.horizon or 200)
