"""Runs a causal model over every pair of a prompt and a text, computing shared tokens once.

What precedes the text (demonstrations, a channel's statement) is the same for all texts. It is
encoded once, and rows attend to its keys and values. What follows the text (the statements of
direct scoring) hangs from it as a tree, so a text is encoded once for all classes.
"""

import collections
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from promptjax.models.gpt2 import Gpt2
from promptjax.models.layers import KeyValues
from promptjax.progress import Progress, part
from promptjax.prompts.rendering import Tokens
from promptjax.ragged import Ragged
from promptjax.runtime.runner import Runner
from promptjax.scoring.head import log_probabilities
from promptjax.scoring.trees import Tree, group_by_start

# Every token attends over a whole prefix tree, so short prefixes share a tree only up to here.
_PREFIX_NODES = 96
_ENDING_NODES = 256
# Prefixes stay on the devices between calls while all of them fit in this many bytes.
_KEPT_BYTES = 2**29


class Prompt(NamedTuple):
    """The tokens around a text. Those of `after` are scored, but for the first `unscored`."""

    before: Tokens
    after: Tokens = ()
    unscored: int = 0


class Rows(NamedTuple):
    """Packed trees. `anchors` gives the prefix node that a token descends from, or -1."""

    ids: Int[Array, "rows width"]
    positions: Int[Array, "rows width"]
    ends: Int[Array, "rows width"]
    anchors: Int[Array, "rows width"]
    reads: Int[Array, "rows reads"]
    targets: Int[Array, "rows reads"]


class Prefix(NamedTuple):
    key_values: list[KeyValues]
    ends: Int[Array, " prefix"]


def ancestors(
    nodes: Int[Array, "*#rows width"], ends: Int[Array, "*#rows node"]
) -> Bool[Array, "*rows width node"]:
    """For each of `nodes`, which nodes of the tree with these `ends` lie on the way to it."""
    nodes = nodes[..., None]
    return (jnp.arange(ends.shape[-1]) <= nodes) & (nodes < ends[..., None, :])


def encode_prefix(
    model: Gpt2, ids: Int[Array, " node"], depths: Int[Array, " node"], ends: Int[Array, " node"]
) -> Prefix:
    _, key_values = model(
        embeddings=model.tokens(ids[None]),
        positions=depths[None],
        visible=ancestors(jnp.arange(len(ids)), ends)[None],
    )
    return Prefix(key_values, ends)


def score_trees(
    model: Gpt2, rows: Rows, shared: tuple[Int[Array, ""], Prefix | None]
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


@dataclasses.dataclass(frozen=True)
class _Branch:
    """Prompts with the same `before`, whose endings hang from one copy of a text.

    Attributes:
      prompts: Their numbers.
      before: Its last token is fed with the text, since its state predicts the text's first.
      anchor: The prefix node of the token before that, or -1.
      tree: The endings without their last tokens, which are predicted but never read.
      parents, targets: Each scored token of an ending, and the node that predicts it; -1 is the
        text's last token.
      counted: Which prompts each of those tokens belongs to.
    """

    prompts: list[int]
    before: Tokens
    anchor: int
    tree: Tree
    parents: Int[np.ndarray, " edge"]
    targets: Int[np.ndarray, " edge"]
    counted: Bool[np.ndarray, "edge prompt"]

    @classmethod
    def of(cls, prompts: dict[int, Prompt], before: Tokens, prefix: Tree) -> "_Branch":
        tree = Tree.of(prompt.after[:-1] for prompt in prompts.values())
        edges = collections.defaultdict(list)
        for column, (_, after, unscored) in enumerate(prompts.values()):
            for edge in list(zip([-1, *tree.paths[after[:-1]]], after, strict=False))[unscored:]:
                edges[edge].append(column)
        counted = np.zeros((len(edges), len(prompts)), bool)
        for row, columns in enumerate(edges.values()):
            counted[row, columns] = True
        parents, targets = np.array(list(edges), np.int32).reshape(-1, 2).T
        anchor = [-1, *prefix.paths[before[:-1]]][-1]
        return cls(list(prompts), before, anchor, tree, parents, targets, counted)


class _Queries(NamedTuple):
    """Texts with their branches, one tree each. `ends` and `reads` count from its start."""

    ids: Ragged
    positions: Ragged
    ends: Ragged
    anchors: Ragged
    reads: Ragged
    targets: Ragged

    @classmethod
    def of(cls, branch: _Branch, texts: Ragged, *, score_text: bool) -> "_Queries":
        count, tree = len(texts), branch.tree
        trunk = Ragged.join(branch.before[-1:], texts)
        ids = Ragged.join(trunk, tree.ids.tolist())

        def after_trunk(values: np.ndarray) -> Ragged:
            return Ragged.tile(values, count).shifted(trunk.lengths)

        depths = Ragged.join(Ragged.ranges(trunk.lengths), after_trunk(tree.depths))
        trunk_ends = Ragged(np.repeat(ids.lengths, trunk.lengths), trunk.lengths)
        text_reads = Ragged.ranges((trunk.lengths - 1) * score_text)
        next_tokens = trunk.values[text_reads.shifted(trunk.starts + 1).values]
        return cls(
            ids=ids,
            positions=Ragged(depths.values + len(branch.before[:-1]), ids.lengths),
            ends=Ragged.join(trunk_ends, after_trunk(tree.ends)),
            anchors=Ragged(np.full_like(ids.values, branch.anchor), ids.lengths),
            reads=Ragged.join(text_reads, after_trunk(branch.parents)),
            targets=Ragged.join(Ragged(next_tokens, text_reads.lengths), branch.targets.tolist()),
        )


class Decoder:
    """Scores texts under a fixed list of prompts."""

    def __init__(self, runner: Runner, prompts: Sequence[Prompt], *, score_text: bool) -> None:
        """With `score_text`, a text's tokens are scored too: all that have one before them."""
        self._runner, self._prompts, self._score_text = runner, prompts, score_text
        self._groups = list(_plan(prompts))
        # All prefixes are padded to one size, so that they share their compiled programs.
        self._prefix_size = -(-max(len(tree) for tree, _ in self._groups) // 32) * 32
        self._prefixes: dict[int, Prefix] = {}
        # Direct scoring reads few positions, so its last layer skips the others.
        branches = [branch for _, group in self._groups for branch in group]
        sparse = all(2 * len(branch.targets) <= len(branch.tree) + 16 for branch in branches)
        self._stride = 2 if sparse and not score_text else 1

    def __call__(self, texts: Ragged, progress: Progress) -> Float[np.ndarray, "prompt text"]:
        """The sum of the scored tokens' log-probabilities. No text may be empty."""
        sums = np.empty((len(self._prompts), len(texts)))
        for index, (_, branches) in enumerate(self._groups):
            parts = [_Queries.of(branch, texts, score_text=self._score_text) for branch in branches]
            queries = _Queries(*map(Ragged.stack, zip(*parts, strict=True)))
            scores = self._run(queries, self._prefix(index), part(progress, 1 / len(self._groups)))
            splits = np.cumsum([len(each.reads.values) for each in parts])[:-1]
            for branch, each, flat in zip(branches, parts, np.split(scores, splits), strict=True):
                # A query's reads are those of its text, then one for each edge.
                edges = len(branch.targets)
                first_edges = each.reads.starts + each.reads.lengths - edges
                cells = first_edges[:, None] + np.arange(edges)
                endings = flat[cells] @ branch.counted
                flat[cells] = 0
                sums[branch.prompts] = each.reads.sum(flat) + endings.T
        return sums

    def _prefix(self, index: int) -> Prefix | None:
        if not self._prefix_size:
            return None
        if index in self._prefixes:
            return self._prefixes[index]
        tree, _ = self._groups[index]
        padding = (0, self._prefix_size - len(tree))
        arrays = (np.pad(array, padding) for array in (tree.ids, tree.depths, tree.ends))
        prefix = self._runner.call(encode_prefix, *arrays)
        size = sum(layer.keys.nbytes + layer.values.nbytes for layer in prefix.key_values)
        if size * (len(self._prefixes) + 1) <= _KEPT_BYTES:
            self._prefixes[index] = prefix
        return prefix

    def _run(
        self, queries: _Queries, prefix: Prefix | None, progress: Progress
    ) -> Float[np.ndarray, " reads"]:
        lengths, stride = queries.ids.lengths, self._stride
        sizes = np.maximum(lengths, queries.reads.lengths * stride)

        def batches() -> Iterator[tuple[Any, Rows, Any]]:
            for placement in self._runner.pack(sizes):
                placed = _Queries(*(field.take(placement.sequences) for field in queries))
                columns = placement.columns(lengths)
                cells, read_cells = placement.cells(lengths), placement.cells(queries.reads.lengths)
                reads = placed.reads.shifted(columns).values
                rows = Rows(
                    ids=placement.grid(cells, placed.ids.values),
                    positions=placement.grid(cells, placed.positions.values),
                    ends=placement.grid(cells, placed.ends.shifted(columns).values),
                    anchors=placement.grid(cells, placed.anchors.values, fill=-1),
                    reads=placement.grid(read_cells, reads, stride=stride),
                    targets=placement.grid(read_cells, placed.targets.values, stride=stride),
                )
                used = np.int32(read_cells[1].max(initial=-1) + 1)
                yield (placement.sequences, read_cells), rows, (used, prefix)

        scores, total = np.empty(len(queries.reads.values)), sizes.sum()
        for (chosen, cells), output in self._runner.stream(score_trees, batches):
            scores[queries.reads.spans(chosen)] = output[cells]
            progress(sizes[chosen].sum() / total)
        return scores


def _plan(prompts: Sequence[Prompt]) -> Iterator[tuple[Tree, list[_Branch]]]:
    """Groups prompts into prefix trees, each with the branches that attend to it."""
    by_before: dict[Tokens, dict[int, Prompt]] = collections.defaultdict(dict)
    for number, prompt in enumerate(prompts):
        by_before[prompt.before][number] = prompt
    for starts in group_by_start((before[:-1] for before in by_before), nodes=_PREFIX_NODES):
        prefix = Tree.of(starts)
        branches = [
            _Branch.of({n: p for n, p in alike.items() if p.after in endings}, before, prefix)
            for before, alike in by_before.items()
            if before[:-1] in prefix.paths
            for endings in group_by_start((p.after for p in alike.values()), nodes=_ENDING_NODES)
        ]
        yield prefix, branches
