"""Runs a causal model over every pair of a prompt and a text, computing shared tokens once.

What precedes the text (demonstrations, a channel's statement) is the same for all texts. It is
encoded once, and rows attend to its keys and values. What follows the text (the statements of
direct scoring) hangs from it as a tree, so a text is encoded once for all classes.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from promptjax.core.inputs import Form
from promptjax.core.progress import Progress, part
from promptjax.core.ragged import Ragged
from promptjax.engines.branches import Prompt, Queries, plan
from promptjax.engines.vocabulary import log_probabilities
from promptjax.models.attention import KeyValues
from promptjax.models.backbone import Backbone
from promptjax.runtime.devices import fetch
from promptjax.runtime.runner import Runner

# Prefixes stay on the devices between calls while all of them fit in this many bytes.
_KEPT_BYTES = 2**29


class TreeRows(NamedTuple):
    """Packed trees. `anchors` gives the prefix node that a token descends from, or -1."""

    ids: Int[Array, "rows width"]
    positions: Int[Array, "rows width"]
    ends: Int[Array, "rows width"]
    anchors: Int[Array, "rows width"]
    reads: Int[Array, "rows reads"]
    targets: Int[Array, "rows reads"]


class Prefix(NamedTuple):
    key_values: Sequence[KeyValues]
    ends: Int[Array, " prefix"]


_Encoded = tuple[Prefix | None, Float[np.ndarray, "branch vocabulary"] | None]


def ancestors(
    nodes: Int[Array, "*#rows width"], ends: Int[Array, "*#rows node"]
) -> Bool[Array, "*rows width node"]:
    """For each of `nodes`, which nodes of the tree with these `ends` lie on the way to it."""
    nodes = nodes[..., None]
    return (jnp.arange(ends.shape[-1]) <= nodes) & (nodes < ends[..., None, :])


def encode_prefix(
    model: Backbone,
    ids: Int[Array, " node"],
    depths: Int[Array, " node"],
    ends: Int[Array, " node"],
    anchors: Int[Array, " anchor"] | None = None,
    *,
    key: PRNGKeyArray | None = None,
) -> tuple[Prefix, Float[Array, "anchor vocabulary"] | None]:
    """The prefix, and the log-probabilities of a text's first token after each of `anchors`.

    A `key` turns dropout on.
    """
    states, key_values = model(
        embeddings=model.tokens(ids[None]),
        positions=depths[None],
        visible=ancestors(jnp.arange(len(ids)), ends)[None],
        reads=None if anchors is None else anchors[None],
        key=None if key is None else key[None],
    )
    firsts = None if anchors is None else jax.nn.log_softmax(model.logits(states[0]))
    return Prefix(key_values, ends), firsts


def score_trees(
    model: Backbone, rows: TreeRows, shared: tuple[Int[Array, ""], Prefix | None]
) -> Float[Array, "rows reads"]:
    used, prefix = shared
    states, _ = model(
        embeddings=model.tokens(rows.ids),
        positions=rows.positions,
        visible=ancestors(jnp.arange(rows.ids.shape[1]), rows.ends),
        prefix=None if prefix is None else prefix.key_values,
        prefix_visible=None if prefix is None else ancestors(rows.anchors, prefix.ends),
        reads=rows.reads,
    )
    return log_probabilities(model, states, rows.targets[..., None], used=used)[..., 0]


class Decoder:
    """Scores texts under a fixed list of prompts."""

    def __init__(
        self,
        runner: Runner,
        prompts: Sequence[Prompt],
        *,
        forms: Sequence[Form] = ("",),
        score_text: bool,
    ) -> None:
        """Each prompt takes the texts in one of `forms`.

        With `score_text`, a text's tokens are scored too: all that have one before them.
        """
        self._runner, self._prompts, self._score_text = runner, prompts, score_text
        self._groups = list(plan(prompts, forms))
        # All prefixes are padded to one size, so that they share their compiled programs.
        self._prefix_size = -(-max(len(tree) for tree, _ in self._groups) // 32) * 32
        self._prefixes: dict[int, _Encoded] = {}
        # Direct scoring reads few positions, so its last layer skips the others.
        branches = [branch for _, group in self._groups for branch in group]
        sparse = all(2 * len(branch.targets) <= len(branch.tree) + 16 for branch in branches)
        self._stride = 2 if sparse and not score_text else 1

    def __call__(
        self, texts: Mapping[Form, Ragged], progress: Progress
    ) -> Float[np.ndarray, "prompt text"]:
        """The sum of the scored tokens' log-probabilities. `texts` are by form, none empty."""
        sums = np.empty((len(self._prompts), min(map(len, texts.values()))))
        for index, (_, branches) in enumerate(self._groups):
            parts = [Queries.of(b, texts[b.form], score_text=self._score_text) for b in branches]
            queries = Queries(*map(Ragged.stack, zip(*parts, strict=True)))
            prefix, firsts = self._prefix(index)
            scores = self.run(queries, prefix, part(progress, 1 / len(self._groups)))
            splits = np.cumsum([len(each.reads.values) for each in parts])[:-1]
            for branch, each, flat in zip(branches, parts, np.split(scores, splits), strict=True):
                # A query's reads are those of its text, then one for each edge.
                edges = len(branch.targets)
                first_edges = each.reads.starts + each.reads.lengths - edges
                cells = first_edges[:, None] + np.arange(edges)
                endings = flat[cells] @ branch.counted
                flat[cells] = 0
                sums[branch.prompts] = each.reads.sum(flat) + endings.T
            if firsts is not None:
                for branch, first in zip(branches, firsts, strict=False):
                    if branch.before:
                        ids = texts[branch.form]
                        sums[branch.prompts] += first[ids.values[ids.starts]]
        return sums

    def _prefix(self, index: int) -> _Encoded:
        if not self._prefix_size:
            return None, None
        if index in self._prefixes:
            return self._prefixes[index]
        tree, branches = self._groups[index]
        padding = (0, self._prefix_size - len(tree))
        arrays = [np.pad(array, padding) for array in (tree.ids, tree.depths, tree.ends)]
        if self._score_text:
            most = max(len(group) for _, group in self._groups)
            arrays.append(np.resize([each.anchor for each in branches], -(-most // 16) * 16))
        prefix, firsts = self._runner.call(encode_prefix, *arrays)
        encoded = prefix, fetch(firsts)
        size = sum(array.nbytes for array in jax.tree.leaves(encoded))
        if size * (len(self._prefixes) + 1) <= _KEPT_BYTES:
            self._prefixes[index] = encoded
        return encoded

    def run(
        self, queries: Queries, prefix: Prefix | None, progress: Progress
    ) -> Float[np.ndarray, " reads"]:
        lengths, stride = queries.ids.lengths, self._stride
        sizes = np.maximum(lengths, queries.reads.lengths * stride)

        def batches() -> Iterator[tuple[Any, TreeRows, Any]]:
            for placement in self._runner.pack(sizes, prefix=self._prefix_size):
                placed = Queries(*(field.take(placement.sequences) for field in queries))
                columns = placement.columns(lengths)
                cells, read_cells = placement.cells(lengths), placement.cells(queries.reads.lengths)
                reads = placed.reads.shifted(columns).values
                rows = TreeRows(
                    ids=placement.lay_out(cells, placed.ids.values),
                    positions=placement.lay_out(cells, placed.positions.values),
                    ends=placement.lay_out(cells, placed.ends.shifted(columns).values),
                    anchors=placement.lay_out(cells, placed.anchors.values, fill=-1),
                    reads=placement.lay_out(read_cells, reads, stride=stride),
                    targets=placement.lay_out(read_cells, placed.targets.values, stride=stride),
                )
                used = np.int32(read_cells[1].max(initial=-1) + 1)
                yield (placement.sequences, read_cells), rows, (used, prefix)

        scores, total = np.empty(len(queries.reads.values)), sizes.sum()
        for (chosen, cells), output in self._runner.stream(score_trees, batches):
            scores[queries.reads.spans(chosen)] = output[cells]
            progress(sizes[chosen].sum() / total)
        return scores
