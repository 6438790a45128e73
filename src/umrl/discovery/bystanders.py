"""Finds the observations that move by themselves, whatever the agent does."""

import numpy as np
from jax.tree_util import Partial

from umrl.envs.rollout import Env, rollout
from umrl.interfaces import Array, Episodes

PAIRS = 4


def find_bystanders(env: Env, rng: np.random.Generator) -> tuple[Array, list[Episodes]]:
    """[O]: what goes the same way from the same seed under opposite actions. And the episodes."""
    seed = rng.spawn(1)[0].integers(2**63)
    one, other = (
        rollout(env, Partial(_signed, np.float32(sign)), (PAIRS,), np.random.default_rng(seed))
        for sign in (1, -1)
    )
    both = np.asarray(one.valid & other.valid)
    same = np.asarray(one.next_obs == other.next_obs)[both].all(0)
    return same & np.asarray(one.next_obs != one.obs)[both].any(0), [one, other]


def _signed(sign: Array, obs: Array, noise: Array, step: Array) -> Array:
    return sign * noise
