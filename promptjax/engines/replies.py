"""Scores an encoder-decoder's possible replies to many inputs.

Inputs are packed into the encoder's rows. The replies to one input form a tree in the same row of
the decoder, so a start that they share is computed once, and so are the input's keys and values.
"""

import collections
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from promptjax.core.progress import Progress
from promptjax.core.ragged import Ragged, Tokens
from promptjax.engines.decoder import ancestors
from promptjax.engines.trees import Tree
from promptjax.engines.vocabulary import log_probabilities
from promptjax.models.backbone import EncoderDecoder
from promptjax.runtime.packing import Placement, round_up
from promptjax.runtime.runner import Runner


class Reply(NamedTuple):
    """Its tokens are scored, but for the first `unscored`."""

    tokens: Tokens
    unscored: int = 0


class _Trees(NamedTuple):
    """One tree for each set of replies.

    Attributes:
      ids, depths, ends: Of its nodes, as in `Tree`.
      targets, parents: Each scored token, reply after reply, and the node that predicts it.
      counts: How many scored tokens each reply has.
    """

    ids: Ragged
    depths: Ragged
    ends: Ragged
    targets: Ragged
    parents: Ragged
    counts: Ragged

    @classmethod
    def of(cls, sets: Sequence[Sequence[Reply]], start: int) -> "_Trees":
        def fields(replies: Sequence[Reply]) -> tuple[Any, ...]:
            fed = [(start, *reply.tokens[:-1]) for reply in replies]
            tree = Tree.of(fed)
            targets = [reply.tokens[reply.unscored :] for reply in replies]
            parents = [
                tree.paths[f][reply.unscored :] for f, reply in zip(fed, replies, strict=True)
            ]
            flat = (Ragged.of(each).values for each in (targets, parents))
            return tree.ids, tree.depths, tree.ends, *flat, list(map(len, targets))

        return cls(*map(Ragged.of, zip(*map(fields, sets), strict=True)))

    def take(self, sets: Int[np.ndarray, " chosen"]) -> "_Trees":
        return _Trees(*(field.take(sets) for field in self))


class Rows(NamedTuple):
    """`owners` tell a row's inputs apart, and which of them a node replies to. Padding has -1."""

    ids: Int[Array, "rows width"]
    owners: Int[Array, "rows width"]
    node_ids: Int[Array, "rows nodes"]
    node_owners: Int[Array, "rows nodes"]
    depths: Int[Array, "rows nodes"]
    ends: Int[Array, "rows nodes"]


_Shared = tuple[Int[Array, ""], Int[Array, " candidates"]]


def score_nodes(
    model: EncoderDecoder, rows: Rows, shared: _Shared
) -> tuple[Float[Array, "rows nodes candidates"], Float[Array, "rows nodes features"]]:
    used, candidates = shared
    encoded = model.encode(ids=rows.ids, visible=rows.owners[:, :, None] == rows.owners[:, None])
    states, _ = model.decode(
        ids=rows.node_ids,
        positions=rows.depths,
        visible=ancestors(jnp.arange(rows.ends.shape[1]), rows.ends),
        source=model.memorise(encoded, reads=rows.ends.shape[1]),
        source_visible=rows.node_owners[:, :, None] == rows.owners[:, None],
    )
    targets = jnp.broadcast_to(candidates, (*rows.ends.shape, len(candidates)))
    return log_probabilities(model, states, targets, used=used), states


def score_replies(
    runner: Runner,
    inputs: Ragged,
    sets: Sequence[Sequence[Reply]],
    *,
    offered: Int[np.ndarray, " input"],
    start: int,
    progress: Progress,
) -> tuple[Float[np.ndarray, " reply"], Float[np.ndarray, "input features"]]:
    """The summed log-probability of each input's replies, input after input, and its state.

    That is the decoder's state as it begins to reply.

    Args:
      offered: The number of the set of replies that each input gets.
      start: The token that the decoder begins with.
    """
    trees = _Trees.of(sets, start)
    candidates = np.unique(trees.targets.values)
    padded = np.resize(candidates, 1 << (len(candidates) - 1).bit_length())
    nodes, counts = trees.ids.lengths[offered], trees.counts.take(offered)
    sizes = np.maximum(inputs.lengths, nodes)

    def batches() -> Iterator[tuple[Placement, Rows, Any]]:
        placements = list(runner.pack(sizes))
        narrowed = (_narrowed(placements, lengths) for lengths in (inputs.lengths, nodes))
        for encoder, decoder in zip(*narrowed, strict=True):
            placed, own = inputs.take(encoder.sequences), trees.take(offered[encoder.sequences])
            cells, node_cells = encoder.cells(inputs.lengths), decoder.cells(nodes)
            rows = Rows(
                ids=encoder.lay_out(cells, placed.values),
                owners=encoder.lay_out(cells, placed.owners, fill=-1),
                node_ids=decoder.lay_out(node_cells, own.ids.values),
                node_owners=decoder.lay_out(node_cells, own.ids.owners, fill=-1),
                depths=decoder.lay_out(node_cells, own.depths.values),
                ends=decoder.lay_out(node_cells, own.ends.shifted(decoder.columns(nodes)).values),
            )
            yield decoder, rows, (np.int32(node_cells[1].max() + 1), padded)

    scores = np.empty(len(counts.values))
    states = np.empty((len(inputs), runner.model.config.features), np.float32)
    for placement, (by_token, by_node) in runner.stream(score_nodes, batches):
        chosen, roots = placement.sequences, placement.columns(nodes)
        own = trees.take(offered[chosen])
        found = by_token[
            placement.rows[own.targets.owners],
            own.parents.shifted(roots).values,
            np.searchsorted(candidates, own.targets.values),
        ]
        scores[counts.spans(chosen)] = Ragged(own.targets.values, own.counts.values).sum(found)
        states[chosen] = by_node[placement.rows, roots]
        progress(sizes[chosen].sum() / sizes.sum())
    return scores, states


def _narrowed(
    placements: Sequence[Placement], lengths: Int[np.ndarray, " input"]
) -> list[Placement]:
    """With no more columns than these lengths need. Batches of one shape still share one."""
    fullest: dict[tuple[int, int], int] = collections.defaultdict(int)
    for each in placements:
        filled = int(np.bincount(each.rows, lengths[each.sequences]).max())
        fullest[each.shape] = max(fullest[each.shape], filled)
    return [each.narrowed(round_up(fullest[each.shape])) for each in placements]
