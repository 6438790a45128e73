"""What is observed of a MuJoCo model, and the names of its observations and actions."""

from collections.abc import Callable
from typing import Any

import mujoco
import numpy as np

from umrl.errors import UmrlError, unknown
from umrl.spec import Array, distinct

AXES, TURN = ("x", "y", "z"), ("qw", "qx", "qy", "qz")
SPEED, SPIN = ("vx", "vy", "vz"), ("wx", "wy", "wz")


class Sensing:
    """qpos, qvel and activations; then any sensors, bodies' positions and sites' positions."""

    def __init__(
        self,
        model: Any,
        bodies: tuple[str, ...] = (),
        sites: tuple[str, ...] = (),
        sensors: bool = False,
    ) -> None:
        names = _joint_names(model)
        self._fields: dict[str, Any] = {"qpos": slice(None), "qvel": slice(None)}
        # After a step, what derives from the state is a substep old until these stages are run.
        stage = 0
        if model.na:
            self._fields["act"] = slice(None)
            names += _numbered(_actuators(model), model.actuator_actnum, "_act")
        if sensors and model.nsensor:
            self._fields["sensordata"], stage = slice(None), model.sensor_needstage.max()
            names += _numbered(_names(model, "sensor"), model.sensor_dim)
        for kind, field, chosen in (("body", "xpos", bodies), ("site", "site_xpos", sites)):
            if chosen:
                self._fields[field] = [find(model, kind, name) for name in chosen]
                names += [f"{name}_{axis}" for name in chosen for axis in AXES]
                stage = max(stage, int(mujoco.mjtStage.mjSTAGE_POS))
        self.names, self.stage = distinct(names), mujoco.mjtStage(stage)

    def bind(self, batch: Any) -> None:
        self._live = {field: batch.bind(field) for field in self._fields}

    def read(self) -> np.ndarray:
        return self.gather(self._live.__getitem__)

    def gather(self, field: Callable[[str], Array]) -> Array:
        """Observations [N, O], from the fields of N simulations in NumPy or in JAX."""
        parts = [field(name)[:, rows] for name, rows in self._fields.items()]
        return parts[0].__array_namespace__().concat([x.reshape(len(x), -1) for x in parts], axis=1)


def find(model: Any, kind: str, name: str) -> int:
    known = [getattr(model, kind)(i).name for i in range(getattr(model, f"n{kind}"))]
    if not name or name not in known:
        raise unknown(kind, name, filter(None, known))
    return known.index(name)


def control_names(model: Any) -> tuple[str, ...]:
    """Every control must have a range, since a policy's choices span it."""
    if not model.nu:
        raise UmrlError("the model has no actuators; add an <actuator> for each driven joint")
    inputs = getattr(model, "actuator_ctrlnum", [1] * model.nu)  # several since MuJoCo 4
    names = distinct(_numbered(_actuators(model), inputs))
    if loose := [names[i] for i in np.flatnonzero(~model.actuator_ctrllimited.astype(bool))]:
        raise UmrlError(
            f'no range is set for the actuators {", ".join(loose)}; give each a ctrlrange="LOW '
            'HIGH" in the model, or a position servo inheritrange="1"'
        )
    return names


def _actuators(model: Any) -> list[str]:
    count = len(model.actuator_trntype)
    return [model.actuator(i).name or f"actuator_{i}" for i in range(count)]


def _names(model: Any, kind: str) -> list[str]:
    count = getattr(model, f"n{kind}")
    return [getattr(model, kind)(i).name or f"{kind}_{i}" for i in range(count)]


def _numbered(names: list[str], sizes: Any, suffix: str = "") -> list[str]:
    pairs = zip(names, sizes, strict=True)
    return [f"{name}{suffix}" + f"_{i}" * bool(n > 1) for name, n in pairs for i in range(n)]


def _joint_names(model: Any) -> list[str]:
    positions: list[str] = []
    velocities: list[str] = []
    for joint in map(model.joint, range(model.njnt)):
        name = joint.name or model.body(joint.bodyid[0]).name or f"joint_{joint.id}"
        if joint.type[0] == mujoco.mjtJoint.mjJNT_FREE:
            # One that carries the whole model is the robot's own place.
            prefix = f"{name}_" if model.body_rootid[1:].max() > 1 else ""
            positions += [prefix + part for part in (*AXES, *TURN)]
            velocities += [prefix + part for part in (*SPEED, *SPIN)]
        elif joint.type[0] == mujoco.mjtJoint.mjJNT_BALL:
            positions += [f"{name}_{part}" for part in TURN]
            velocities += [f"{name}_{part}" for part in SPIN]
        else:
            positions.append(name)
            velocities.append(f"{name}_vel")
    return positions + velocities
