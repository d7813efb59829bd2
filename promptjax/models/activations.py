"""The feed-forward layers' activations, by the hub's names for them."""

import functools
import math
from collections.abc import Callable, Mapping

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float

Activation = Callable[[Float[Array, "*shape"]], Float[Array, "*shape"]]


def _exact_gelu(x: Array) -> Array:
    # jax.nn.gelu goes through erfc, which takes a CPU three times as long.
    return (x * (0.5 + 0.5 * jax.lax.erf(x.astype("float32") * 0.5**0.5))).astype(x.dtype)


_tanh_gelu = functools.partial(jax.nn.gelu, approximate=True)

# GELU is `x * gate(x)`. A polynomial in the gate's place takes a CPU two thirds of the time.
_GATES: Mapping[Activation, Callable[[float], float]] = {
    _exact_gelu: lambda x: 0.5 + 0.5 * math.erf(x * 0.5**0.5),
    _tanh_gelu: lambda x: 0.5 + 0.5 * math.tanh((2 / math.pi) ** 0.5 * (x + 0.044715 * x**3)),
}
# This far from zero the gate is within 4e-5 of 0 or 1.
_REACH = 4.0
# With so many terms GELU errs by under 2e-4. Rounding 1 to bfloat16 errs by up to 4e-3.
_TERMS = 8

ACTIVATIONS: Mapping[str, Activation] = {
    "gelu": _exact_gelu,
    "gelu_python": _exact_gelu,
    "gelu_new": _tanh_gelu,
    "gelu_fast": _tanh_gelu,
    "gelu_pytorch_tanh": _tanh_gelu,
    "relu": jax.nn.relu,
    "silu": jax.nn.silu,
    "swish": jax.nn.silu,
}


def activate(
    name: str, x: Float[Array, "*shape"], *, rounded_to: DTypeLike
) -> Float[Array, "*shape"]:
    """In float32, and no more exactly than the type that the caller will round it to.

    Computed in bfloat16, it would be rounded after every step, which a CPU does slowly.
    """
    activation, x = ACTIVATIONS[name], x.astype(jnp.float32)
    if rounded_to != jnp.bfloat16 or activation not in _GATES:
        return activation(x)
    x = jnp.maximum(x, -_REACH)
    near, (first, *rest) = jnp.minimum(x, _REACH), _polynomial(_GATES[activation])
    square, polynomial = near * near, jnp.float32(first)
    for term in rest:
        polynomial = polynomial * square + term
    return x * (0.5 + near * polynomial)


@functools.cache
def _polynomial(gate: Callable[[float], float]) -> list[float]:
    """The terms of `p`, highest first, for which `gate(x)` is nearly `0.5 + x * p(x²)`."""
    x = np.linspace(0, _REACH, 200)[1:]
    gates, weights = np.array([gate(each) for each in x]), np.square(x)
    # Every `x` beyond the reach shares the gate at it, so that one must be right.
    gates[-1], weights[-1] = 1, 1e4
    return np.polyfit(np.square(x), (gates - 0.5) / x, _TERMS - 1, w=weights).tolist()
