import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special

from promptjax.models import activations, bfloat16


def test_the_product_and_its_gradients_are_those_of_float64_rounded_once():
    generator = np.random.default_rng(0)
    given = [
        jnp.array(generator.normal(size=s), jnp.bfloat16) for s in [(2, 3, 8), (8, 5), (2, 3, 5)]
    ]
    product, pull_back = jax.vjp(bfloat16.product, *given[:2])
    x, kernel, gradient = (np.asarray(each, np.float64) for each in given)
    expected = x @ kernel, gradient @ kernel.T, x.reshape(6, 8).T @ gradient.reshape(6, 5)
    results = [product.astype(jnp.bfloat16), *pull_back(given[2].astype(product.dtype))]
    for ours, exact in zip(results, expected, strict=True):
        assert ours.dtype == jnp.bfloat16
        np.testing.assert_allclose(np.asarray(ours, np.float64), exact, rtol=2**-8, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "gate"),
    [
        ("gelu", special.ndtr),
        ("gelu_new", lambda x: special.expit(2 * np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))),
        ("silu", special.expit),
    ],
)
def test_an_activation_errs_far_less_than_rounding_to_bfloat16_does(name, gate):
    x = np.r_[np.linspace(-8, 8, 1601), -1e4, 100]
    ours = activations.activate(name, jnp.asarray(x), rounded_to=jnp.bfloat16)
    np.testing.assert_allclose(ours, x * gate(x), atol=2e-4, rtol=1e-6)
