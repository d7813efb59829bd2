"""Beam search over a T5's outputs, as one compiled loop.

The beams of an input share one row, and form a tree in its cache: each step appends a slot for
every beam, and a mask says which slots are a beam's ancestors. So nothing large is ever copied,
neither the input's keys and values for each beam nor the cache when beams overtake each other.
"""

import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from promptjax.core.progress import Progress, silent
from promptjax.core.ragged import Ragged
from promptjax.errors import PromptjaxError
from promptjax.models.backbone import EncoderDecoder
from promptjax.runtime.runner import Runner

_NARROWEST = 64
_BLANK = -1  # Pads inputs and outputs.


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True, kw_only=True)
class BeamSettings:
    """An output follows `start`, and runs to one of `ends` or for `steps` tokens."""

    beams: int
    steps: int
    start: int
    ends: tuple[int, ...]


class _State(NamedTuple):
    """The open beams, best first, and the best output that has ended."""

    step: Int[Array, ""]
    cache: Any
    ancestors: Bool[Array, "rows beams slots"]
    tokens: Int[Array, "rows beams steps"]
    scores: Float[Array, "rows beams"]
    ended_tokens: Int[Array, "rows steps"]
    ended_score: Float[Array, " rows"]


def beam_search(
    runner: Runner, inputs: Ragged, search: BeamSettings, progress: Progress = silent
) -> tuple[list[list[int]], Float[np.ndarray, " inputs"]]:
    """The best output found for each input, with its end token, and its log-probability."""
    tokens, scores = np.empty((len(inputs), search.steps), np.int32), np.empty(len(inputs))
    for chosen, found in runner.stream(_search, lambda: _batches(runner, inputs, search)):
        tokens[chosen], scores[chosen] = (array[: len(chosen)] for array in found)
        progress(len(chosen) / len(inputs))
    if not np.isfinite(scores).all():
        raise PromptjaxError(
            "The generator gave a score that is not finite. Try `dtype=float32`; if that is "
            "what ran, the checkpoint's weights are damaged."
        )
    return [row[row != _BLANK].tolist() for row in tokens], scores


def _batches(
    runner: Runner, inputs: Ragged, search: BeamSettings
) -> Iterator[tuple[Any, Any, BeamSettings]]:
    """The inputs, longest first, in one shape for each power of two that their lengths need."""
    devices = runner.devices.count
    waiting = np.argsort(-inputs.lengths, kind="stable")
    while len(waiting):
        width = max(_NARROWEST, 1 << int(inputs.lengths[waiting[0]] - 1).bit_length())
        fitting = max(1, runner.batch_tokens // (width + search.beams))
        height = min(fitting, -(-len(inputs) // devices)) * devices
        chosen, waiting = np.split(waiting, [height])
        # Spare rows repeat real ones, since the loop runs until the slowest row is done.
        placed = inputs.take(np.resize(chosen, height))
        ids = np.full((height, width), _BLANK, np.int32)
        ids[np.arange(width) < placed.lengths[:, None]] = placed.values
        yield chosen, ids, search


def _search(
    model: EncoderDecoder, ids: Int[Array, "rows width"], search: BeamSettings
) -> tuple[Int[Array, "rows steps"], Float[Array, " rows"]]:
    rows, beams, steps = len(ids), search.beams, search.steps
    present = (ids != _BLANK)[:, None]
    source = model.memorise(model.encode(ids=ids.clip(0), visible=present))
    slot_steps, slot_beams = jnp.divmod(jnp.arange(steps * beams), beams)
    ends = jnp.array(search.ends)

    def extend(
        state: _State, parents: Int[Array, "rows chosen"], tokens: Int[Array, "rows chosen"]
    ) -> Int[Array, "rows chosen steps"]:
        so_far = jnp.take_along_axis(state.tokens, parents[:, :, None], axis=1)
        return jnp.where(jnp.arange(steps) == state.step, tokens[:, :, None], so_far)

    def advance(state: _State) -> _State:
        own_slot = (slot_steps == state.step) & (slot_beams == jnp.arange(beams)[:, None])
        visible = state.ancestors | own_slot
        states, cache = model.decode(
            ids=jnp.where(state.step == 0, search.start, state.tokens[:, :, state.step - 1]),
            source=source,
            source_visible=present,
            cache=state.cache,
            first_slot=state.step * beams,
            positions=slot_steps[None],
            visible=visible,
        )
        totals = state.scores[:, :, None] + jax.nn.log_softmax(model.logits(states))
        is_end = jnp.isin(jnp.arange(totals.shape[-1]), ends)
        scores, parents, tokens = _best(jnp.where(is_end, -jnp.inf, totals), beams)
        ending, ending_parent, which_end = _best(totals[:, :, ends], 1)
        # An ending counts only if it would have earned a place among the beams.
        better = ending[:, 0] > jnp.maximum(scores[:, -1], state.ended_score)
        ending_tokens = extend(state, ending_parent, ends[which_end])[:, 0]
        return _State(
            step=state.step + 1,
            cache=cache,
            ancestors=jnp.take_along_axis(visible, parents[:, :, None], axis=1),
            tokens=extend(state, parents, tokens),
            scores=scores,
            ended_tokens=jnp.where(better[:, None], ending_tokens, state.ended_tokens),
            ended_score=jnp.where(better, ending[:, 0], state.ended_score),
        )

    def is_open(state: _State) -> Bool[Array, " rows"]:
        """Scores only fall, so a beam that trails an ended output never catches up."""
        return state.scores[:, 0] > state.ended_score

    first = _State(
        step=jnp.int32(0),
        cache=model.empty_cache(rows=rows, slots=steps * beams),
        ancestors=jnp.zeros((rows, beams, steps * beams), bool),
        tokens=jnp.full((rows, beams, steps), _BLANK),
        # The beams start out alike, so only one of them may branch.
        scores=jnp.full((rows, beams), -jnp.inf).at[:, 0].set(0.0),
        ended_tokens=jnp.full((rows, steps), _BLANK),
        ended_score=jnp.full(rows, -jnp.inf),
    )
    last = jax.lax.while_loop(lambda s: (s.step < steps) & is_open(s).any(), advance, first)
    tokens = jnp.where(is_open(last)[:, None], last.tokens[:, 0], last.ended_tokens)
    return tokens, jnp.maximum(last.scores[:, 0], last.ended_score)


def _best(
    totals: Float[Array, "rows beams choices"], count: int
) -> tuple[Float[Array, "rows count"], Int[Array, "rows count"], Int[Array, "rows count"]]:
    """Each row's highest totals, with the beam and the choice that each belongs to."""
    top = jax.lax.top_k(totals.reshape(len(totals), -1), count)
    # If XLA merges a later slice into this, it no longer sees a top-k and sorts the whole row.
    scores, indices = jax.lax.optimization_barrier(top)
    return scores, *jnp.divmod(indices, totals.shape[-1])
