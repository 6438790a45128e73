"""PEARL's one buffer, which holds no reward, and what an update draws from it.

A trial is three episodes on one task. A round stores the first episodes of all its trials, then
the second, then the third, each with its task as its note.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from umrl.interfaces import Array, Episodes
from umrl.rl.replay import Replay
from umrl.settings import PearlSettings
from umrl.spec import EnvSpec

TRIAL = 3
OWN_STEPS = 0.5  # of a task's batch come from its own trial, and the rest from anywhere
# These contexts come from another task's trial. With its own alone, the encoder could read a task
# from where the policy went, and not from the rewards.
BORROWED = 0.3


class Draw(NamedTuple):
    """K tasks, and episodes of one step [K, N] for each."""

    tasks: Array
    context: Episodes
    earlier: Episodes  # the step before each of the context's
    batch: Episodes


def capacity(spec: EnvSpec, settings: PearlSettings) -> int:
    """In episodes: whole rounds, and two at least."""
    each = TRIAL * settings.trials
    return each * max(2, math.ceil(settings.replay_steps / (each * spec.horizon)))


def recent_trials(replay: Replay, key: Array, settings: PearlSettings) -> Array:
    """The rows [K, TRIAL] of a trial for each task of an update."""
    width, size = settings.trials, len(replay.notes)
    stored = jnp.minimum(replay.added, size) // TRIAL
    age = jax.random.randint(key, (settings.tasks,), 0, jnp.minimum(stored, settings.recent))
    first = replay.added - (age // width + 1) * TRIAL * width + age % width
    return (first[:, None] + width * np.arange(TRIAL)) % size


def draw(replay: Replay, rows: Array, steps: Array, key: Array, settings: PearlSettings) -> Draw:
    """`rows` and `steps` [K * batch] are drawn from the whole buffer."""
    keys, lengths, count = jax.random.split(key, 4), replay.episodes.lengths, settings.tasks

    def any_step(rows: Array, key: Array) -> Array:
        return (jax.random.uniform(key, rows.shape) * lengths[rows]).astype(int)

    own, other = (recent_trials(replay, key, settings) for key in keys[:2])
    trial = jnp.where(np.arange(count)[:, None] < int(BORROWED * count), other, own)
    # Adapting infers from one episode, then two, then more.
    seen = 1 + np.arange(count)[:, None] % TRIAL
    context = jnp.take_along_axis(trial, np.arange(settings.context) % seen, 1)
    at = any_step(context, keys[2])

    places = np.arange(settings.batch)
    near = own[:, places % TRIAL]
    nearby = (places < OWN_STEPS * settings.batch) & (lengths[near] > 0)
    rows = jnp.where(nearby, near, rows.reshape(count, -1))
    steps = jnp.where(nearby, any_step(near, keys[3]), steps.reshape(count, -1))
    return Draw(
        replay.notes[own[:, 0]],
        replay.steps(context, at),
        replay.steps(context, (at - 1).clip(0)),
        replay.steps(rows, steps),
    )
