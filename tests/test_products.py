import jax
import numpy as np
import pytest

from umrl.rl import products
from umrl.rl.networks import make_mlp


def test_rounded_products_and_their_slopes_are_exact_where_bfloat16_holds_the_factors():
    rng = np.random.default_rng(0)
    x, weight, slope = (rng.integers(-99, 99, n).astype("f4") for n in [(5, 7), (7, 3), (5, 3)])
    product, backward = jax.vjp(products.rounded_product, x, weight)
    expected = x @ weight, slope @ weight.T, x.T @ slope
    for found, exact in zip([product, *backward(slope)], expected, strict=True):
        np.testing.assert_array_equal(found, exact, strict=True)


@pytest.mark.parametrize(
    ("processor", "rows", "rounds"), [(True, 128, True), (True, 127, False), (False, 128, False)]
)
def test_only_a_large_product_on_a_fit_processor_is_rounded(processor, rows, rounds, monkeypatch):
    monkeypatch.setattr(products, "has_bfloat16", lambda: processor)
    rng = np.random.default_rng(0)
    network, x = make_mlp(rng, 3, 256, 2), rng.normal(size=(rows, 3)).astype("f4")
    error = np.abs(network.roughly()(x) - network(x)).max() / np.abs(network(x)).max()
    assert (error > 0) == rounds
    assert error < 0.01
