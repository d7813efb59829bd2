"""Log-probabilities over the vocabulary, computed only where a row has something to score."""

from typing import Protocol

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

# Each block reads the whole output table, so it must hold enough states to be worth that. In
# bfloat16 the product takes half as long, and the reading hardly less.
_STATES_PER_BLOCK = {"float32": 32, "bfloat16": 64}
# A batch's memory budget allows the logits of an eighth of its tokens.
_CPU_BLOCKS, _BLOCKS = 16, 8


class HasLogits(Protocol):
    def logits(self, states: Float[Array, "*batch features"]) -> Float[Array, "*batch tokens"]: ...


def log_probabilities(
    model: HasLogits,
    states: Float[Array, "rows reads features"],
    targets: Int[Array, "rows reads targets"],
    *,
    used: Int[Array, ""],
) -> Float[Array, "rows reads targets"]:
    """The log-probability of each target in the first `used` reads of every row.

    The reads go through the head in blocks, which bounds the memory for logits. A CPU stops after
    `used`, which is data and not a shape, so a batch with few reads is cheap without being compiled
    anew. An accelerator scores them all: its host would wait at each step of such a loop to learn
    whether there is another, and could not queue the next batch.
    """
    return jax.lax.platform_dependent(
        cpu=lambda: _in_blocks(model, states, targets, used=used, blocks=_CPU_BLOCKS),
        default=lambda: _in_blocks(model, states, targets, used=states.shape[1], blocks=_BLOCKS),
    )


def _in_blocks(
    model: HasLogits,
    states: Float[Array, "rows reads features"],
    targets: Int[Array, "rows reads targets"],
    *,
    used: Int[Array, ""] | int,
    blocks: int,
) -> Float[Array, "rows reads targets"]:
    rows, reads, _ = states.shape
    block = min(reads, max(reads // blocks, -(-_STATES_PER_BLOCK[states.dtype.name] // rows)))

    def score_block(index: Int[Array, ""], scores: Array) -> Array:
        start = index * block  # Past the end, all three slices are clamped alike.
        logits = model.logits(jax.lax.dynamic_slice_in_dim(states, start, block, axis=1))
        wanted = jax.lax.dynamic_slice_in_dim(targets, start, block, axis=1)
        # With the vocabulary first, as `layers.project` computes them, nothing is transposed.
        logits, wanted = jnp.moveaxis(logits, -1, 0), jnp.moveaxis(wanted, -1, 0)
        chosen = jnp.take_along_axis(logits, wanted, axis=0, mode="clip")
        chosen = jnp.moveaxis(chosen - jax.nn.logsumexp(logits, axis=0), 0, -1)
        return jax.lax.dynamic_update_slice_in_dim(scores, chosen, start, axis=1)

    return jax.lax.fori_loop(0, -(-used // block), score_block, jnp.zeros_like(targets, "float32"))
