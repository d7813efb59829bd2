"""Attention, for every family."""

import functools
import math
from collections.abc import Collection
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from promptjax.models import cudnn
from promptjax.models.layers import dropout, split_key, wide_einsum
from promptjax.runtime.budget import KEYS_AT_ONCE

# Finite, so that a padding token that sees nothing gives garbage and not NaN.
_UNSEEN = -1e30
# In blocks, each head holds about this many attention scores for each token of the batch.
_SCORES_A_TOKEN = 512


class KeyValues(NamedTuple):
    """One layer's keys and values for a prefix that every row shares."""

    keys: Float[Array, "key_heads prefix head_features"]
    values: Float[Array, "key_heads prefix head_features"]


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
    """Attention over a row's own tokens and over a prefix that all rows share.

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

    def grouped(x: Float[Array, "#rows #heads reads last"]) -> Array:
        """A group of heads becomes one with more queries, so that no key is copied."""
        x = jnp.broadcast_to(x, (rows, heads, reads, x.shape[-1]))
        return x.reshape(rows, keys.shape[1], -1, x.shape[-1])

    def hiding(mask: Bool[Array, "rows reads keys"]) -> Float[Array, "rows 1 reads keys"]:
        """Added and not selected, a mask lets XLA's CPU backend run attention as one kernel."""
        return jnp.where(mask[:, None], 0.0, _UNSEEN)

    parts = [_Part(keys, values, grouped(hiding(visible) + (0 if bias is None else bias)))]
    if prefix is not None and prefix_visible is not None:
        parts.append(_Part(*prefix, grouped(hiding(prefix_visible))))
    mixed = _mix(grouped(queries), parts, dropout_rate, key).reshape(rows, heads, reads, -1)
    return mixed.swapaxes(1, 2).reshape(rows, reads, -1)


class _Part(NamedTuple):
    """Keys and values, each row's own or the same for all, and what is added to their scores."""

    keys: Float[Array, "*rows heads keys head_features"]
    values: Float[Array, "*rows heads keys head_features"]
    added: Float[Array, "rows heads queries keys"]


def _mix(
    queries: Float[Array, "rows heads queries head_features"],
    parts: list[_Part],
    dropout_rate: float,
    key: PRNGKeyArray | None,
) -> Float[Array, "rows heads queries head_features"]:
    """The mean of the values of all `parts`, weighted by one softmax over their keys."""
    rows, heads, count, _ = queries.shape

    def merged(x: Array) -> Array:
        """With two batch axes, a CPU widens a bfloat16 product to float32, and fuses less.

        Several devices split these axes, and would have to exchange data to merge them.
        """
        return jax.lax.collapse(x, 0, 2) if jax.device_count() == 1 else x

    def product(left: Array, right: Array, axes: str) -> Float[Array, "*batch queries out"]:
        if right.ndim == 4:
            return wide_einsum(f"...qi,...{axes}->...qo", left, merged(right))
        # With the heads anywhere but first, a CPU fails on this product in bfloat16.
        by_head = left.reshape(rows, heads, count, -1).swapaxes(0, 1)
        result = wide_einsum(f"hqi,h{axes}->hqo", jax.lax.collapse(by_head, 1, 3), right)
        return merged(result.reshape(heads, rows, count, -1).swapaxes(0, 1))

    all_scores = [product(merged(queries), part.keys, "oi") + merged(part.added) for part in parts]
    peak = functools.reduce(jnp.maximum, [each.max(-1, keepdims=True) for each in all_scores])
    mixed = total = jnp.zeros((), jnp.float32)
    for scores, part, own_key in zip(all_scores, parts, split_key(key, len(parts)), strict=True):
        weights = jnp.exp(scores - jax.lax.stop_gradient(peak))
        total += weights.sum(-1, keepdims=True)
        if own_key is not None:
            weights = merged(dropout(weights.reshape(part.added.shape), dropout_rate, own_key))
        mixed += product(weights.astype(part.values.dtype), part.values, "io")
    return (mixed / total).astype(parts[0].values.dtype).reshape(rows, heads, count, -1)
