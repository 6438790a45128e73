"""Faces a walker any way, by showing its skills the world turned about the vertical.

Skills that have learned to keep facing forward have learned to turn, but only from a little off
course, and best while walking. So they are shown no more than that, and walk until they are round.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from umrl.interfaces import Array
from umrl.meta.memory import Memory
from umrl.meta.reward_model import USABLE
from umrl.rl.rotations import yaw_of

MOST_SHOWN = float(np.sin(0.5))  # of half the angle: one radian off course
HEADINGS = np.radians(np.arange(-180, 180))
MOST_STEPS = 2000


class Turn(NamedTuple):
    """A yaw is kept as the cosine and sine of its half, as in a quaternion."""

    picking: Array  # [O, 6]: the quaternion and the level velocity; zeros turn nothing
    home: Array  # [2]: the yaw that the skills keep to
    heading: Array  # [2]: the one to face
    walk: Array  # what it adds to the task while it is far off course

    @staticmethod
    def blank(obs_size: int, task_size: int) -> Turn:
        return Turn(*(np.zeros(shape, np.float32) for shape in ((obs_size, 6), 2, 2, task_size)))

    def shown(self, task: Array, obs: Array, active: Array) -> tuple[Array, Array]:
        """The task and the observation for the skills."""
        picked = obs @ self.picking
        w, x, y, z, vx, vy = jnp.split(picked, 6, -1)
        length = jnp.sqrt(w * w + z * z + 1e-12)
        back = w / length, -z / length
        along, across = _times(back, self.heading)
        # Of the two ways round, the shorter has a positive cosine.
        off = jnp.where(along < 0, across, -across).clip(-MOST_SHOWN, MOST_SHOWN)
        half = _times(_times(back, self.home), (jnp.sqrt(1 - off * off), off))
        (w, z), (x, y) = _times(half, (w, z)), _times(half, (x, y))
        turned = jnp.concatenate([w, x, y, z, *_times(_times(half, half), (vx, vy))], -1)
        task += active * jnp.abs(off) / MOST_SHOWN * self.walk
        return task, obs + active * (turned - picked) @ self.picking.T


def _times(left: Array, right: Array) -> tuple[Array, Array]:
    """Of complex numbers in pairs, since ONNX has no others."""
    (a, b), (c, d) = left, right
    return a * c - b * d, a * d + b * c


def find_heading(yaws: Array, rewards: Array) -> float | None:
    """The yaw from which the rewards fall away, if that explains them."""
    off = np.abs((yaws - HEADINGS[:, None] + np.pi) % (2 * np.pi) - np.pi)
    shapes = np.stack([np.cos(off), -off, -(off**2)])
    shapes -= shapes.mean(-1, keepdims=True)
    rewards = rewards - rewards.mean()
    fits = shapes @ rewards / (np.linalg.norm(shapes, axis=-1) * np.linalg.norm(rewards) + 1e-300)
    return HEADINGS[fits.max(0).argmax()] if fits.max() > USABLE**0.5 else None


def plan_turn(four: slice, memory: Memory, usual: Array, moves: Array, walk: Array) -> Turn | None:
    """`usual` [N, O] are observations from training, and `moves` [N, 2] the travel before each."""
    kept = np.s_[:: 1 + len(memory.rewards) // MOST_STEPS]
    heading = find_heading(yaw_of(memory.pairs[kept, 1, four]), memory.rewards[kept].astype(float))
    if heading is None:
        return None
    centred = usual - usual.mean(0, float)
    velocity = (moves.T @ centred / (centred.std(0) + 1e-300)).argmax(1)
    picking = np.eye(usual.shape[1])[:, np.r_[four, velocity]]
    halves = np.array([yaw_of(np.median(usual[:, four], 0)), heading]) / 2
    yaws = np.stack([np.cos(halves), np.sin(halves)], 1)
    return Turn(*(x.astype(np.float32) for x in (picking, *yaws, walk)))
