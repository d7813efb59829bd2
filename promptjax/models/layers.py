"""Building blocks that the model families share."""

import functools
import math
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from promptjax.models import bfloat16, cudnn
from promptjax.runtime import precision
from promptjax.runtime.budget import KEYS_AT_ONCE

# Left to their default, GPUs and TPUs multiply float32 with a shortened mantissa.
PRECISION = jax.lax.Precision.HIGHEST

# Finite, so that a padding token that sees nothing gives garbage and not NaN.
_UNSEEN = -1e30
# A CPU repacks the right side of a product. Up to this many states, the table stays on the left.
_FEW_STATES = 128
# In blocks, each head holds about this many attention scores for each token of the batch.
_SCORES_A_TOKEN = 512


class KeyValues(NamedTuple):
    """One layer's keys and values for a prefix that every row shares."""

    keys: Float[Array, "key_heads prefix head_features"]
    values: Float[Array, "key_heads prefix head_features"]


class _Linear(nnx.Linear):
    def __call__(self, x: Float[Array, "*batch inputs"], *_: Any) -> Float[Array, "*batch outputs"]:
        kernel = self.kernel[...]
        if not x.dtype == kernel.dtype == jnp.bfloat16:
            return super().__call__(x)
        product = bfloat16.product(x, kernel)
        return product if self.bias is None else product + self.bias[...]


def linear(inputs: int, outputs: int, *, rngs: nnx.Rngs, use_bias: bool = True) -> nnx.Linear:
    init = nnx.initializers.normal(0.02)
    return _Linear(
        inputs, outputs, use_bias=use_bias, kernel_init=init, precision=PRECISION, rngs=rngs
    )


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


def attend(
    queries: Float[Array, "rows heads reads head_features"],
    keys: Float[Array, "rows key_heads width head_features"],
    values: Float[Array, "rows key_heads width head_features"],
    *,
    visible: Bool[Array, "rows reads width"],
    bias: Float[Array, "#rows heads reads width"] | None = None,
    prefix: KeyValues | None = None,
    prefix_visible: Bool[Array, "rows reads prefix"] | None = None,
    dropout_rate: float = 0.0,
    key: PRNGKeyArray | None = None,
    fuse: Collection[str] = (),
) -> Float[Array, "rows reads features"]:
    """Attention over a row's own tokens and over a prefix that is never copied for a row.

    The caller scales the queries. The two parts share one softmax, in float32. Each head of keys
    and values serves an equal group of the queries' heads. `fuse` has the forms of attention that
    cuDNN may compute. Over many keys the queries go in blocks, which bounds the scores' memory.
    """
    inputs = cudnn.Inputs(queries, keys, values, visible, bias, prefix, prefix_visible)
    if key is None and cudnn.suits(inputs, fuse):
        return cudnn.attend(inputs, fuse, unfused=lambda given: attend(**given._asdict()))
    rows, heads, reads, head_features = queries.shape
    all_keys = keys.shape[2] + (0 if prefix is None else prefix.keys.shape[1])
    attend_at_once = functools.partial(_attend_at_once, keys, values, prefix, dropout_rate)
    by_query = (queries, visible, bias, prefix_visible)
    if all_keys <= KEYS_AT_ONCE:
        return attend_at_once(*by_query, key)

    block = math.ceil(reads / math.ceil(all_keys / _SCORES_A_TOKEN))

    @jax.checkpoint  # Or a gradient would keep the scores of every block.
    def attend_block(index: Int[Array, ""]) -> Float[Array, "rows block features"]:
        # Past the end, reading and writing are clamped alike.
        own: tuple[Any, Any, Any, Any] = jax.tree.map(
            lambda x: jax.lax.dynamic_slice_in_dim(x, index * block, block, axis=x.ndim - 2),
            by_query,
        )
        own_key = None if key is None else jax.vmap(jax.random.fold_in, (0, None))(key, index)
        return attend_at_once(*own, own_key)

    def add_block(index: Int[Array, ""], mixed: Array) -> Array:
        return jax.lax.dynamic_update_slice_in_dim(mixed, attend_block(index), index * block, 1)

    empty = jnp.zeros((rows, reads, heads * head_features), values.dtype)
    return jax.lax.fori_loop(0, math.ceil(reads / block), add_block, empty)


def _attend_at_once(
    keys: Float[Array, "rows key_heads width head_features"],
    values: Float[Array, "rows key_heads width head_features"],
    prefix: KeyValues | None,
    dropout_rate: float,
    queries: Float[Array, "rows heads reads head_features"],
    visible: Bool[Array, "rows reads width"],
    bias: Float[Array, "#rows heads reads width"] | None,
    prefix_visible: Bool[Array, "rows reads prefix"] | None,
    key: PRNGKeyArray | None,
) -> Float[Array, "rows reads features"]:
    rows, heads, reads, _ = queries.shape
    key_heads, group = keys.shape[1], heads // keys.shape[1]

    def grouped(x: Float[Array, "#rows heads reads last"]) -> Array:
        """A group of heads becomes one with more queries, so that no key is copied."""
        return x.reshape(len(x), key_heads, -1, x.shape[-1]).swapaxes(0, 1)

    def hiding(mask: Bool[Array, "rows reads keys"]) -> Array:
        return jnp.where(jnp.tile(mask, (group, 1)), 0.0, _UNSEEN)

    # With the heads first, the prefix's products need no transposes. With the masks added and not
    # selected, XLA's CPU backend runs all of this as one kernel, in half the time.
    queries, keys, values = grouped(queries), keys.swapaxes(0, 1), values.swapaxes(0, 1)
    scores = _product(queries, keys) + hiding(visible)
    parts = [(scores if bias is None else scores + grouped(bias), values)]
    if prefix is not None and prefix_visible is not None:
        parts.append((_product(queries, prefix.keys) + hiding(prefix_visible), prefix.values))
    peak = functools.reduce(jnp.maximum, [scores.max(-1, keepdims=True) for scores, _ in parts])

    mixed = total = jnp.zeros((), jnp.float32)
    for (scores, part_values), part_key in zip(parts, split_key(key, len(parts)), strict=True):
        weights = jnp.exp(scores - jax.lax.stop_gradient(peak))
        total += weights.sum(-1, keepdims=True)
        weights = dropout(weights.swapaxes(0, 1), dropout_rate, part_key).swapaxes(0, 1)
        mixed += _product(weights.astype(values.dtype), part_values, axis=-2)
    mixed = (mixed / total).astype(values.dtype).reshape(key_heads, rows, group, reads, -1)
    return mixed.transpose(1, 3, 0, 2, 4).reshape(rows, reads, -1)


def project(
    states: Float[Array, "*batch features"], table: Float[Array, "vocabulary features"]
) -> Float[Array, "*batch vocabulary"]:
    """Logits in float32, whatever the type of the weights."""
    inner = functools.partial(jnp.inner, precision=PRECISION, preferred_element_type=jnp.float32)
    if math.prod(states.shape[:-1]) > _FEW_STATES:
        return inner(states, table)
    return jnp.moveaxis(inner(table, states), 0, -1)


def _product(
    left: Float[Array, "heads rows reads inner"],
    right: Float[Array, "heads *rows _ _"],
    *,
    axis: int = -1,
) -> Float[Array, "heads rows reads outer"]:
    """The products over `axis` of `right`, which is each row's own or one for all rows."""

    def multiply(left: Array, right: Array) -> Array:
        batch = tuple(range(right.ndim - 2))
        axes = (((left.ndim - 1,), (right.ndim + axis,)), (batch, batch))
        return jax.lax.dot_general(left, right, axes, PRECISION, jnp.float32)

    def along_one_axis(left: Array, right: Array) -> Array:
        merged = multiply(*(jax.lax.collapse(each, 0, 2) for each in (left, right)))
        return merged.reshape(*left.shape[:2], *merged.shape[1:])

    # XLA's CPU backend widens bfloat16 to float32 for a product with two batch axes. On several
    # devices the rows are split, and merging that axis into the heads' would exchange them.
    is_narrow = right.dtype == jnp.bfloat16 and precision.cpu_has_bfloat16()
    if is_narrow and right.ndim == 4 and jax.device_count() == 1:
        return jax.lax.platform_dependent(left, right, cpu=along_one_axis, default=multiply)
    return multiply(left, right)
