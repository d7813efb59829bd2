"""Building blocks that the model families share."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from promptjax.models import bfloat16
from promptjax.models.activations import activate

# Left to their default, GPUs and TPUs multiply float32 with a shortened mantissa.
PRECISION = jax.lax.Precision.HIGHEST
# A product that comes in float32, whatever the type of its two sides.
wide_einsum = functools.partial(jnp.einsum, precision=PRECISION, preferred_element_type=jnp.float32)

# A CPU repacks the right side of a product. Up to this many states, the table stays on the left.
_FEW_STATES = 128


class Linear(nnx.Linear):
    def __call__(self, x: Float[Array, "*batch inputs"], *_: Any) -> Float[Array, "*batch outputs"]:
        return self.unrounded(x).astype(jnp.result_type(x, self.kernel.dtype))

    def unrounded(self, x: Float[Array, "*batch inputs"]) -> Float[Array, "*batch outputs"]:
        """In float32, if that is how the product comes."""
        kernel = self.kernel[...]
        if not x.dtype == kernel.dtype == jnp.bfloat16:
            return super().__call__(x)
        product = bfloat16.product(x, kernel)
        return product if self.bias is None else product + self.bias[...]


def linear(inputs: int, outputs: int, *, rngs: nnx.Rngs, use_bias: bool = True) -> Linear:
    init = nnx.initializers.normal(0.02)
    return Linear(
        inputs, outputs, use_bias=use_bias, kernel_init=init, precision=PRECISION, rngs=rngs
    )


def inner_states(
    x: Float[Array, "*batch features"], activation: str, layer: Linear, times: Linear | None = None
) -> Float[Array, "*batch inner_features"]:
    """The first half of a feed-forward block, `activation(layer(x)) * times(x)`, rounded once."""
    inner = activate(activation, layer.unrounded(x), rounded_to=x.dtype)
    return (inner if times is None else inner * times.unrounded(x)).astype(x.dtype)


class _Table(nnx.Embed):
    def __call__(self, *args: Any, **kwargs: Any) -> Float[Array, "*batch features"]:
        rows = super().__call__(*args, **kwargs)
        # A table may be kept in float16 to save memory, but nothing is computed in it.
        return rows.astype(jnp.float32) if rows.dtype == jnp.float16 else rows


def embedding(entries: int, features: int, *, rngs: nnx.Rngs) -> nnx.Embed:
    table = _Table(entries, features, embedding_init=nnx.initializers.normal(0.02), rngs=rngs)
    table.dtype = None  # Follow the loaded weights, as the other layers do, not the initial ones.
    return table


def layer_norm(
    features: int, epsilon: float, *, rngs: nnx.Rngs, use_bias: bool = True
) -> nnx.LayerNorm:
    # The fast variance, E[x²] - E[x]², loses digits on GPT-2's large activations.
    return nnx.LayerNorm(
        features, epsilon=epsilon, use_bias=use_bias, use_fast_variance=False, rngs=rngs
    )


def split_key(key: PRNGKeyArray | None, count: int) -> list[PRNGKeyArray | None]:
    """`count` sets of dropout keys. No key means no dropout, all the way down.

    Each row has a key of its own, so what it drops does not depend on the device it is on.
    """
    if key is None:
        return [None] * count
    return list(jax.vmap(lambda own: jax.random.split(own, count), out_axes=1)(key))


def dropout(
    x: Float[Array, "rows *rest"], rate: float, key: PRNGKeyArray | None
) -> Float[Array, "rows *rest"]:
    if key is None:
        return x
    return jax.vmap(lambda row, own: nnx.Dropout(rate)(row, deterministic=False, rngs=own))(x, key)


@jax.jit
def apply(layer: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Calls `layer` under `jit`, so that a stack of like layers is traced only once."""
    return layer(*args, **kwargs)


def take_columns(
    x: Float[Array, "rows width features"] | Bool[Array, "rows width features"],
    columns: Int[Array, "rows reads"] | None,
) -> Float[Array, "rows reads features"] | Bool[Array, "rows reads features"]:
    """Each row's own `columns`, or all of them. Unlike `x[rows, columns]`, this shards freely."""
    if columns is None:
        return x
    return jnp.take_along_axis(x, columns[:, :, None], axis=1, mode="clip")


def split_heads(
    x: Float[Array, "rows width features"], heads: int
) -> Float[Array, "rows heads width head_features"]:
    return x.reshape(*x.shape[:2], heads, -1).swapaxes(1, 2)


def project(
    states: Float[Array, "*batch features"], table: Float[Array, "vocabulary features"]
) -> Float[Array, "*batch vocabulary"]:
    """Logits in float32, whatever the type of the weights."""
    inner = functools.partial(jnp.inner, precision=PRECISION, preferred_element_type=jnp.float32)
    if math.prod(states.shape[:-1]) > _FEW_STATES:
        return inner(states, table)
    return jnp.moveaxis(inner(table, states), 0, -1)
