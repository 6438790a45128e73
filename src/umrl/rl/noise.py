"""Finds the scale of action noise that suits an environment.

Too little finds no gait. Too much throws a strong, light body about, and teaches it nothing.
"""

import numpy as np
from jax.tree_util import Partial

from umrl.envs.rollout import Env, rollout
from umrl.interfaces import Array, Episodes

FAINT = 0.1
SHARE = 2 / 3
LIMITS = (0.2, 0.6)


def step_sizes(episodes: Episodes) -> np.ndarray:
    """The root mean square change in a step, of episodes [..., E]: [..., O]."""
    steps = np.diff(np.asarray(episodes.path, float), axis=-2)  # zero on padding
    counts = np.asarray(episodes.valid).sum((-2, -1)).clip(1)
    return np.sqrt((steps**2).sum((-3, -2)) / counts[..., None])


def find_noise(env: Env, random: Episodes, rng: np.random.Generator) -> tuple[float, Episodes]:
    """Scales a faint noise, for the typical observation to move a share of what `random` moved it.

    Also returns the episodes that this took.
    """
    probes = rollout(env, Partial(_faint), (len(random.valid) // 4,), rng)
    full = step_sizes(random)
    response = np.median(step_sizes(probes)[full > 0] / full[full > 0]) if full.any() else 0
    # What moves by itself, such as a falling pendulum, responds even to no noise.
    return float(np.clip(FAINT * SHARE / (response + 1e-9), *LIMITS)), probes


def _faint(obs: Array, noise: Array, step: Array) -> Array:
    return FAINT * noise
