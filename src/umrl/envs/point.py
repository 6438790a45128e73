"""A point on a walled square, written in JAX so that a whole rollout compiles."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np

from umrl.interfaces import Array
from umrl.spec import EnvSpec


@dataclass(frozen=True)
class Point:
    horizon: int

    @property
    def spec(self) -> EnvSpec:
        return EnvSpec(("x", "y"), (-0.1, -0.1), (0.1, 0.1), self.horizon)

    def draw_starts(self, count: int, rng: np.random.Generator) -> Array:
        return np.zeros((count, 2), np.float32)

    def start(self, drawn: Array) -> tuple[Array, Array]:
        return drawn, drawn

    def move(self, places: Array, actions: Array) -> tuple[Array, Array, Array]:
        places = jnp.clip(places + actions, -1, 1)
        return places, places, jnp.zeros(len(places), bool)
