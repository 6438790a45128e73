"""The built-in `cheetah` and `ant`: Gymnasium's models, reset noise and control rate."""

from importlib.resources import files
from typing import Any

import mujoco

from umrl.envs.physics import MujocoEnv, silenced
from umrl.settings import SimSettings

FILES = {"cheetah": "half_cheetah.xml", "ant": "ant.xml"}
INTEGRATORS = {
    "implicitfast": mujoco.mjtIntegrator.mjINT_IMPLICITFAST,
    "rk4": mujoco.mjtIntegrator.mjINT_RK4,
}


def make_body(name: str, sim: SimSettings, contact: bool = False) -> MujocoEnv:
    path = files("gymnasium") / "envs" / "mujoco" / "assets" / FILES[name]
    with silenced():
        model = (_with_force_sensor if contact else mujoco.MjModel.from_xml_path)(str(path))
    # Ant's file asks for RK4, which evaluates the dynamics four times a substep.
    if integrator := sim.integrator or ("implicitfast" if name == "ant" else None):
        model.opt.integrator = INTEGRATORS[integrator]
    return MujocoEnv(
        model, substeps=5, reset_noise=0.1, horizon=sim.horizon or 200, contact=contact
    )


def _with_force_sensor(path: str) -> Any:
    """MuJoCo works out the forces on bodies only if a sensor needs them."""
    body = mujoco.MjSpec.from_file(path)
    body.body("torso").add_site(name="probe")
    kind, site = mujoco.mjtSensor.mjSENS_FORCE, mujoco.mjtObj.mjOBJ_SITE
    body.add_sensor(type=kind, objtype=site, objname="probe")
    return body.compile()
