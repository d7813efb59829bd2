"""A matrix product in bfloat16 that uses a CPU's own instructions for it, in the gradient too.

XLA uses them only for a product that it is asked to return in float32. Otherwise it converts both
sides to float32 first, which takes over twice as long where the CPU has them. Where it has none,
that way is the faster by a third.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, BFloat16, Float

from promptjax.runtime import precision

_Inputs = BFloat16[Array, "*batch inputs"]
_Outputs = Float[Array, "*batch outputs"]
_Kernel = BFloat16[Array, "inputs outputs"]


@jax.custom_vjp
def product(x: _Inputs, kernel: _Kernel) -> _Outputs:
    """The caller rounds it, after adding a bias or applying an activation."""
    return _einsum("...i,io->...o", x, kernel)


def _forward(x: _Inputs, kernel: _Kernel) -> tuple[_Outputs, tuple[_Inputs, _Kernel]]:
    return product(x, kernel), (x, kernel)


def _backward(given: tuple[_Inputs, _Kernel], gradient: _Outputs) -> tuple[_Inputs, _Kernel]:
    x, kernel = given
    gradient = gradient.astype(x.dtype)
    by_x = _einsum("...o,io->...i", gradient, kernel)
    by_kernel = _einsum("...i,...o->io", x, gradient)
    return by_x.astype(x.dtype), by_kernel.astype(x.dtype)


product.defvjp(_forward, _backward)


def _einsum(spec: str, left: Array, right: Array) -> Array:
    if not precision.cpu_has_bfloat16():
        return jnp.einsum(spec, left, right)
    return jax.lax.platform_dependent(
        left,
        right,
        cpu=lambda a, b: jnp.einsum(spec, a, b, preferred_element_type="float32"),
        default=lambda a, b: jnp.einsum(spec, a, b).astype("float32"),
    )
