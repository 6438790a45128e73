"""A MuJoCo model stepped by MJX, so that a whole rollout compiles, and runs where JAX does."""

import io
from contextlib import redirect_stdout
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from umrl.envs.physics import MujocoEnv
from umrl.errors import UmrlError, describe
from umrl.interfaces import Array

try:
    with redirect_stdout(io.StringIO()):  # it reports the optional packages that it lacks
        from mujoco import mjx
except ImportError as error:
    raise UmrlError('sim.physics mjx needs an extra; run pip install "umrl[mjx]"') from error

WAY_OUT = "drop --sim.physics mjx"


class MjxEnv:
    """The same model, starts and observations as `host`, in float32."""

    def __init__(self, host: MujocoEnv) -> None:
        if host.contact:
            raise UmrlError(f"these tasks read contact forces, which need Batch; {WAY_OUT}")
        self.host, self.spec = host, host.spec
        self._rest = mujoco.MjData(host.model)
        if host.keyframe >= 0:
            mujoco.mj_resetDataKeyframe(host.model, self._rest, host.keyframe)
        try:
            self._model = mjx.put_model(host.model, impl="jax")
            self._first = mjx.put_data(host.model, self._rest, impl="jax")
        except NotImplementedError as error:
            raise UmrlError(f"MJX cannot simulate this ({describe(error)}); {WAY_OUT}") from error

    def draw_starts(self, count: int, rng: np.random.Generator) -> Array:
        qpos, qvel = (np.tile(x, (count, 1)) for x in (self._rest.qpos, self._rest.qvel))
        self.host.scatter(qpos, qvel, rng)
        return qpos.astype(np.float32), qvel.astype(np.float32)

    def start(self, drawn: Array) -> tuple[Any, Array]:
        data = jax.vmap(lambda qpos, qvel: self._first.replace(qpos=qpos, qvel=qvel))(*drawn)
        return data, self._observe(data)

    def move(self, data: Any, actions: Array) -> tuple[Any, Array, Array]:
        step = jax.vmap(partial(mjx.step, self._model))
        data = jax.lax.fori_loop(
            0, self.host.substeps, lambda _, data: step(data), data.replace(ctrl=actions)
        )
        obs = self._observe(data)
        return data, obs, ~(jnp.abs(obs) < mujoco.mjMAXVAL).all(1)

    def _observe(self, data: Any) -> Array:
        if self.host.sensing.stage != mujoco.mjtStage.mjSTAGE_NONE:
            data = jax.vmap(partial(mjx.forward, self._model))(data)
        return self.host.sensing.gather(partial(getattr, data))
