"""One vector for each sequence of a packed row, from the states of all its tokens."""

import functools
from collections.abc import Callable

import jax.numpy as jnp
from jaxtyping import Array, Float

from promptjax.engines.encoder import Rows
from promptjax.models import layers
from promptjax.models.backbone import Backbone


def pooled_states(
    model: Backbone, rows: Rows, modes: tuple[str, ...]
) -> Float[Array, "rows reads pooled"]:
    """For each read, the vectors of all `modes` over its sequence from that column on."""
    same = rows.owners[:, :, None] == rows.owners[:, None, :]
    columns, first = jnp.arange(same.shape[1]), rows.reads[..., None]
    members = layers.take_columns(same, rows.reads) & (columns >= first)
    count = members.sum(-1, keepdims=True)
    last = first + count - 1
    # Where one token stands for a sequence, the last layer computes no others.
    single = {"cls": rows.reads, "lasttoken": last[..., 0]}
    reads = single.get(modes[0]) if len(modes) == 1 else None
    order = {"visible": jnp.tril(same)} if model.causal else {"segments": rows.segments}
    states = model(
        **{"visible": same} | order,
        embeddings=model.tokens(rows.ids),
        positions=rows.positions,
        reads=reads,
    ).states
    if reads is not None:
        return states

    ranks = members * (rows.positions[:, None] + 1)
    weights = {
        "cls": columns == first,
        "lasttoken": columns == last,
        "mean": members / count,
        "mean_sqrt_len_tokens": members / jnp.sqrt(count),
        "weightedmean": ranks / ranks.sum(-1, keepdims=True),
    }

    def pool(mode: str) -> Float[Array, "rows reads features"]:
        if mode == "max":
            return jnp.where(members[..., None], states[:, None], -jnp.inf).max(2)
        return jnp.matmul(weights[mode].astype(jnp.float32), states, precision=layers.PRECISION)

    return jnp.concatenate([pool(mode) for mode in modes], axis=-1).astype(states.dtype)


@functools.cache
def pooling_program(modes: tuple[str, ...]) -> Callable[..., Float[Array, "rows reads pooled"]]:
    """For `run_encoder`, which compiles each function once."""

    def pool_states(model: Backbone, rows: Rows, _: object) -> Float[Array, "rows reads pooled"]:
        return pooled_states(model, rows, modes)

    return pool_states
