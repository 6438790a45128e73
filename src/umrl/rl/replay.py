"""A ring of whole episodes, without rewards. No stored pair can span a reset."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from umrl.interfaces import Array, Episodes, Metrics
from umrl.spec import EnvSpec

DRAWN_AHEAD = 25  # batches; drawn one by one, they would keep every core but one waiting


class Transitions(NamedTuple):
    obs: Array
    choices: Array
    next_obs: Array
    terminated: Array
    importance: Array = 1.0  # how much likelier the choices are now than when they were made


class Replay(NamedTuple):
    episodes: Episodes  # [capacity]
    notes: Array  # [capacity, ...]: what the owner keeps with each episode, such as its skill
    added: Array

    def next_rows(self, count: int) -> Array:
        return (self.added + jnp.arange(count)) % len(self.notes)

    def add(self, episodes: Episodes, notes: Array) -> Replay:
        rows = self.next_rows(len(notes))
        extras = {name: episodes.extras[name] for name in self.episodes.extras}
        old, new = (self.episodes, self.notes), (episodes._replace(extras=extras), notes)
        stored = jax.tree.map(lambda ring, x: jnp.asarray(ring).at[rows].set(x), old, new)
        return Replay(stored[0], stored[1], self.added + len(notes))

    def train[State](
        self,
        step: Callable[[State, Array, Array, Array], tuple[State, Metrics]],
        state: State,
        updates: Array,
        batch: int,
        key: Array,
    ) -> tuple[State, Metrics]:
        """Repeat `step(state, rows, steps, key)` on uniform draws from the real steps.

        `updates` may be traced. Returns the last state and the mean metrics.
        """
        lengths = self.episodes.lengths
        ends = lengths.cumsum()
        starts = ends - lengths
        step = jax.jit(step)  # traced once, for its shapes and for the loop

        def draw(index: Array) -> tuple[Array, Array, Array]:
            draw_key, step_key = jax.random.split(jax.random.fold_in(key, index))
            flat = jax.random.randint(draw_key, (batch,), 0, ends[-1])
            rows = jnp.searchsorted(ends, flat, side="right", method="scan_unrolled")
            return rows, flat - starts[rows], step_key

        def block(number: Array, carry: tuple[State, Metrics]) -> tuple[State, Metrics]:
            drawn = jax.vmap(draw)(number * DRAWN_AHEAD + np.arange(DRAWN_AHEAD))

            def iterate(index: Array, carry: tuple[State, Metrics]) -> tuple[State, Metrics]:
                state, metrics = step(carry[0], *(x[index] for x in drawn))
                return state, jax.tree.map(lambda mean, x: mean + x / updates, carry[1], metrics)

            count = jnp.minimum(DRAWN_AHEAD, updates - number * DRAWN_AHEAD)
            return jax.lax.fori_loop(0, count, iterate, carry)

        shapes = jax.eval_shape(step, state, *jax.eval_shape(draw, 0))[1]
        first = state, jax.tree.map(jnp.zeros_like, shapes)
        return jax.lax.fori_loop(0, -(-updates // DRAWN_AHEAD), block, first)

    def transitions(self, rows: Array, steps: Array) -> Transitions:
        one = self.steps(rows, steps)
        return Transitions(one.obs[:, 0], one.choices[:, 0], one.next_obs[:, 0], one.terminated)

    def steps(self, rows: Array, steps: Array) -> Episodes:
        """With their choices clipped, as they were when applied."""
        each = self.episodes.steps(rows, steps)
        return each._replace(choices=each.choices.clip(-1, 1))


def empty_replay(
    spec: EnvSpec, capacity: int, note_size: int, extras: tuple[str, ...] = ()
) -> Replay:
    notes = np.zeros((capacity, note_size), np.float32)
    blank = Episodes.blank(spec, capacity)
    blank.extras.update({name: np.zeros(blank.valid.shape, np.float32) for name in extras})
    return Replay(blank, notes, np.zeros((), np.int32))
