"""Pictures of each kind of environment, as RGB arrays, while an episode is taken."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import gymnasium
import numpy as np

from umrl.envs import GYMNASIUM, EnvSource, kind_of, make_env
from umrl.envs.instances import make_factory
from umrl.envs.rollout import Env
from umrl.errors import UmrlError, describe
from umrl.settings import SimSettings
from umrl.usercode import names_code

WIDTH, HEIGHT = 480, 368
GRAPHICS = "install EGL (libegl1 and libgl1-mesa-dri on Debian), or OSMesa with MUJOCO_GL=osmesa"
type Show = Callable[[Callable[[], np.ndarray]], None]  # for each step; it need not draw them all


def filmed(source: EnvSource, sim: SimSettings, show: Show) -> tuple[Env, Callable[[Any], None]]:
    """The environment, and a function to call with each episode's path once it is over."""
    if kind_of(source) == GYMNASIUM:
        by_id = isinstance(source, str) and not names_code(source)
        kwargs = sim.kwargs | ({"render_mode": "rgb_array"} if by_id else {})
        factory = make_factory(source, sim.model_copy(update={"kwargs": kwargs}))
        alone = SimSettings(horizon=sim.horizon, workers=1)
        return make_env(lambda: _Filmed(factory(), show), alone), lambda path: None
    env = make_env(source, sim)
    draw = _model_camera(env.model) if hasattr(env, "model") else _draw_point

    def replay(path: np.ndarray) -> None:
        for step in range(1, len(path)):
            show(lambda step=step: draw(path[: step + 1]))  # type: ignore[misc]

    return env, replay


@contextmanager
def _drawing() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise UmrlError(
            f"the environment cannot be drawn ({describe(error)}); for MuJoCo, {GRAPHICS}"
        ) from error


class _Filmed(gymnasium.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: Any, show: Show) -> None:
        super().__init__(env)
        env.unwrapped.render_mode = env.unwrapped.render_mode or "rgb_array"
        self._show = show

    def step(self, action: Any) -> Any:
        outcome = self.env.step(action)
        self._show(self._draw)
        return outcome

    def _draw(self) -> np.ndarray:
        with _drawing():
            frame = np.asarray(self.env.render())
        if frame.ndim != 3:
            raise UmrlError('its render gave no picture; make it with render_mode="rgb_array"')
        return frame


def _model_camera(model: Any) -> Callable[[np.ndarray], np.ndarray]:
    """The model's first camera. Without one, a view that follows the robot if it can travel."""
    import mujoco

    data, camera = mujoco.MjData(model), mujoco.MjvCamera()
    mujoco.mjv_defaultFreeCamera(model, camera)
    screen = model.vis.global_
    screen.offwidth, screen.offheight, model.vis.quality.shadowsize = WIDTH, HEIGHT, 1024
    with _drawing():
        renderer = mujoco.Renderer(model, HEIGHT, WIDTH)
    travels = (model.jnt_type == mujoco.mjtJoint.mjJNT_FREE)[:1].any()

    def draw(path: np.ndarray) -> np.ndarray:
        data.qpos[:] = path[-1, : model.nq]
        mujoco.mj_forward(model, data)
        if travels:
            camera.lookat[:] = data.subtree_com[model.jnt_bodyid[0]]
        renderer.update_scene(data, 0 if model.ncam else camera)
        return renderer.render()

    return draw


def _draw_point(path: np.ndarray) -> np.ndarray:
    frame, margin = np.full((HEIGHT, HEIGHT, 3), 255, np.uint8), 8
    pixels = ((path * [1, -1] + 1) * (HEIGHT / 2 - margin)).astype(int) + margin
    for (x, y), size in zip(pixels, [2] * (len(path) - 1) + [margin], strict=True):
        frame[y - size : y + size, x - size : x + size] = 31, 111, 235
    return frame
