"""Matrix products of bfloat16 factors, summed in float32, on processors that do those faster."""

from functools import cache
from pathlib import Path

import jax
import jax.numpy as jnp

from umrl.interfaces import Array

WORTH_ROUNDING = 2**23  # multiplications; in a smaller product, rounding costs what it saves


@cache
def has_bfloat16() -> bool:
    """A GPU rounds float32 factors by itself."""
    flags = Path("/proc/cpuinfo")
    return jax.default_backend() == "cpu" and flags.exists() and "avx512_bf16" in flags.read_text()


def rough_product(x: Array, weight: Array) -> Array:
    """`x @ weight`, with factors good to 0.4%. It has a reverse derivative and no forward one."""
    if has_bfloat16() and len(x) * weight.size >= WORTH_ROUNDING:
        return rounded_product(x, weight)
    return x @ weight


@jax.custom_vjp
def rounded_product(x: Array, weight: Array) -> Array:
    return _forward(x, weight)[0]


def _forward(x: Array, weight: Array) -> tuple[Array, tuple[Array, Array]]:
    factors = x.astype(jnp.bfloat16), weight.astype(jnp.bfloat16)
    return _multiply(*factors), factors


def _backward(factors: tuple[Array, Array], slope: Array) -> tuple[Array, Array]:
    (x, weight), slope = factors, slope.astype(jnp.bfloat16)
    return _multiply(slope, _transposed(weight)), _multiply(_transposed(x), slope)


rounded_product.defvjp(_forward, _backward)


def _multiply(left: Array, right: Array) -> Array:
    return jnp.matmul(left, right, preferred_element_type=jnp.float32)


def _transposed(x: Array) -> Array:
    """A real copy. XLA would fold a plain transpose into the product, and do that in float32."""
    return jax.lax.optimization_barrier(x.T.ravel()).reshape(x.T.shape)
