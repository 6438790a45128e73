"""A point on a walled square, written in JAX so that a whole rollout compiles."""

from dataclasses import dataclass

import jax.numpy as jnp

from umrl.interfaces import Array
from umrl.spec import EnvSpec


@dataclass(frozen=True)
class Point:
    horizon: int

    @property
    def spec(self) -> EnvSpec:
        return EnvSpec(("x", "y"), (-0.1, -0.1), (0.1, 0.1), self.horizon)

    def start(self) -> Array:
        return jnp.zeros(2)

    def move(self, obs: Array, action: Array) -> Array:
        return jnp.clip(obs + action, -1, 1)
