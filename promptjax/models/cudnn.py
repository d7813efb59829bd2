"""cuDNN's fused attention, which never holds the scores in memory. It has no float32 form."""

from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.sharding import PartitionSpec
from jaxtyping import Array, Bool, Float

from promptjax.runtime.budget import KEYS_AT_ONCE

# The uses of the kernel. A GPU may manage some and not others, so `cudnn_trial` tries each.
MASK, BIAS, PREFIX = "a mask", "a bias", "a prefix"
FEWER_QUERIES, GRADIENT = "fewer queries", "gradients"
FORMS = (MASK, BIAS, PREFIX, FEWER_QUERIES, GRADIENT)
# Lengths are padded to the kernel's tiles, since some versions give NaN for a part of one.
_QUERY_TILE, _KEY_TILE = 64, 128


class Inputs(NamedTuple):
    """The arrays of `attention.attend`. `prefix` has the keys and values that all rows share."""

    queries: Float[Array, "rows heads reads features"]
    keys: Float[Array, "rows key_heads width features"]
    values: Float[Array, "rows key_heads width features"]
    visible: Bool[Array, "rows reads width"]
    bias: Float[Array, "#rows heads reads width"] | None = None
    prefix: tuple[Float[Array, "key_heads prefix features"], ...] | None = None
    prefix_visible: Bool[Array, "rows reads prefix"] | None = None

    @property
    def forms(self) -> set[str]:
        needs = {
            MASK: True,
            BIAS: self.bias is not None,
            PREFIX: self.prefix is not None,
            FEWER_QUERIES: self.queries.shape[2] != self.keys.shape[2],
        }
        return {form for form, needed in needs.items() if needed}


def takes_heads_of(features: int) -> bool:
    return features % 8 == 0 and features <= 128


def suits(inputs: Inputs, forms: Collection[str]) -> bool:
    """Whether the kernel takes these inputs, where only `forms` work."""
    _, key_heads, width, features = inputs.keys.shape
    prefix = 0 if inputs.prefix is None else inputs.prefix[0].shape[1]
    # Each row gets a copy of the prefix, in the room that a batch has for XLA's scores.
    has_room = prefix * key_heads * features <= inputs.queries.shape[1] * width * KEYS_AT_ONCE
    fits = width % _KEY_TILE == 0 and takes_heads_of(features) and has_room
    return fits and inputs.keys.dtype == jnp.bfloat16 and inputs.forms <= set(forms)


def attend(
    inputs: Inputs, forms: Collection[str], unfused: Callable[[Inputs], Array]
) -> Float[Array, "rows reads all_features"]:
    """`unfused` computes the same, and takes over under a gradient that cuDNN is not trusted with.

    Which shapes of bias have a gradient depends on the versions of XLA and cuDNN.
    """
    if inputs.forms == {MASK} and GRADIENT in forms:
        return fused(inputs)

    def differentiate(primals: tuple[Inputs], tangents: tuple[Inputs]) -> Any:
        return jax.jvp(unfused, primals, tangents)

    attention = jax.custom_jvp(fused)
    attention.defjvp(differentiate)
    return attention(inputs)


def fused(inputs: Inputs) -> Float[Array, "rows reads all_features"]:
    queries, keys, values, visible, bias, prefix, prefix_visible = inputs
    rows, _, reads, _ = queries.shape
    if prefix is not None and prefix_visible is not None:
        # Two calls could be merged with no copy, but JAX rounds their log-sum-exps to bfloat16.
        keys, values = (
            jnp.concatenate([own, jnp.broadcast_to(shared, (rows, *shared.shape))], axis=2)
            for own, shared in zip((keys, values), prefix, strict=True)
        )
        visible = jnp.concatenate([visible, prefix_visible], axis=2)
    more_queries, more_keys = -reads % _QUERY_TILE, -keys.shape[2] % _KEY_TILE
    mask = _padded(visible[:, None], more_queries, more_keys)
    if bias is not None:
        # JAX adds the mask to it, so a shared one is copied for each row in any case. cuDNN
        # misreads a bias whose type is not the queries'.
        bias = jnp.broadcast_to(bias.astype(queries.dtype), (rows, *bias.shape[1:]))
        bias = _padded(bias, more_queries, mask.shape[3] - bias.shape[3])

    def attention(queries: Array, keys: Array, values: Array, mask: Array, bias: Any) -> Array:
        return jax.nn.dot_product_attention(
            queries, keys, values, bias, mask, scale=1.0, implementation="cudnn"
        )

    if (mesh := jax.typeof(queries).sharding.mesh).size > 1:
        # Left to JAX, the kernel is split among devices by a callback, whose address changes the
        # program's key in the compilation cache at every run.
        split = PartitionSpec(None if rows % mesh.size else "data")
        attention = jax.shard_map(
            attention, mesh=mesh, in_specs=split, out_specs=split, check_vma=False
        )
    queries, keys, values = (
        _padded(each, more, 0).swapaxes(1, 2)
        for each, more in [(queries, more_queries), (keys, more_keys), (values, more_keys)]
    )
    return attention(queries, keys, values, mask, bias)[:, :reads].reshape(rows, reads, -1)


def _padded(x: Array, lines: int, columns: int) -> Array:
    return jnp.pad(x, [(0, 0), (0, 0), (0, lines), (0, columns)]) if lines or columns else x
