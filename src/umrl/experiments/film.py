"""`video`: a run's skills or an adapted policy, without a display.

It is made in another process. MuJoCo chooses its graphics when it is imported, and a broken
driver can end the process that uses it.
"""

import math
import os
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from jax.tree_util import Partial

from umrl.envs import EnvSource
from umrl.envs.cameras import GRAPHICS, filmed
from umrl.envs.rollout import rollout
from umrl.envs.worker import Worker
from umrl.errors import UmrlError, needs_extra
from umrl.experiments.adaptation import act_each, stack
from umrl.experiments.learner import load
from umrl.experiments.policy import RESULT, load_result
from umrl.experiments.saved import Saved
from umrl.given import validate
from umrl.interfaces import Actor, Array
from umrl.meta.inference import InferLearner
from umrl.runs.files import write_bytes
from umrl.seeding import stream
from umrl.settings import VideoSettings
from umrl.usercode import Code

MOST_FPS, USUAL_PERIOD = 30, 0.04
# No display, and no fork under JAX to start ffmpeg.
VARIABLES = {"SDL_VIDEODRIVER": "dummy", "IMAGEIO_FFMPEG_NO_PREVENT_SIGINT": "1"}
VARIABLES |= {"MUJOCO_GL": "egl"} if sys.platform == "linux" else {}


def video(
    path: str | Path,
    out: str | Path,
    *,
    env: EnvSource | None = None,
    code: Code = (),
    **overrides: Any,
) -> Path:
    """Film the skills of a run folder, or the policy in the folder that `adapt` wrote.

    Keywords are `episodes` and `seed`.
    """
    if (out := Path(out).expanduser()).suffix.lower() != ".mp4":
        raise UmrlError(f"{out} would not be known for a video; end its name in .mp4")
    shoot = partial(Shoot, Path(path).expanduser(), env, code, validate(VideoSettings, overrides))
    worker = Worker(shoot, GRAPHICS, **{k: os.environ.get(k, v) for k, v in VARIABLES.items()})
    try:
        worker.ask("film")
        write_bytes(out, worker.answer())
    finally:
        worker.close()
    return out


@dataclass(frozen=True)
class Shoot:
    path: Path
    env: EnvSource | None
    code: Code
    settings: VideoSettings

    def film(self) -> bytes:
        with needs_extra("video"):
            import imageio_ffmpeg
        rng = stream(self.settings.seed, "video")
        saved, actors = self._cast(rng)
        period = saved.spec.control_period or USUAL_PERIOD
        stride, steps, writers = math.ceil(1 / (MOST_FPS * period)), count(), list[Any]()

        def show(draw: Callable[[], np.ndarray]) -> None:
            if next(steps) % stride:
                return
            frame = np.ascontiguousarray(draw()[..., :3], np.uint8)
            if not writers:
                options = {"fps": 1 / (stride * period), "macro_block_size": 2}
                writers.append(
                    imageio_ffmpeg.write_frames(
                        file, frame.shape[1::-1], ffmpeg_log_level="error", **options
                    )
                )
                writers[0].send(None)
            writers[0].send(frame)

        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "video.mp4")
            env, replay = filmed(saved.source(self.env), saved.settings.sim, show)
            saved.check_fits(env.spec)
            for actor in actors:
                episodes = rollout(env, actor, (1, 1), rng, False)
                replay(np.asarray(episodes.path)[0, 0, : int(episodes.lengths[0, 0]) + 1])
            writers[0].close()
            return file.read_bytes()

    def _cast(self, rng: np.random.Generator) -> tuple[Saved, list[Actor]]:
        if (self.path / RESULT).exists():
            policy = load_result(self.path, self.code).policy
            actor = Partial(act_each, policy.learner, stack([policy.state]))
            return Saved.read(self.path / RESULT, self.code), [actor] * (
                self.settings.episodes or 1
            )
        learner, episodes = load(self.path, code=self.code), self.settings.episodes or 4
        if isinstance(core := learner.core, InferLearner):  # it has practised beyond discovery
            tasks = core.view.family.sample(rng, episodes)
            states = (stack([core.start(rng)._replace(task=task)]) for task in tasks)
            return learner.run, [Partial(act_each, core, state) for state in states]
        found = learner.run.discovered() if learner.settings.discover else None
        if found is None or found.skills is None:
            raise UmrlError(
                f"{learner.settings.method} has no skills to film; adapt it, and give that folder"
            )
        if (skills := found.experience_skills) is None:
            skills = found.tasks.sample(rng, episodes)
        chosen = np.resize(
            rng.permutation(np.unique(skills[skills.any(1)], axis=0)),
            (episodes, 1, 1, skills.shape[1]),
        )
        return learner.run, [Partial(_perform, found.skills, skill) for skill in chosen]


def _perform(skills: Any, skill: Array, obs: Array, noise: Array, step: Array) -> Array:
    return skills(skill, obs, noise)
