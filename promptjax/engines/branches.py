"""Divides causal prompts into prefixes, which all texts share, and what each text adds."""

import collections
import dataclasses
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from promptjax.core.inputs import Form
from promptjax.core.ragged import Ragged, Tokens
from promptjax.engines.trees import Tree, group_by_start

# Every token attends over a whole prefix tree, so short prefixes share a tree only up to here.
_PREFIX_NODES = 96
_ENDING_NODES = 256


class Prompt(NamedTuple):
    """The tokens around a text. Those of `after` are scored, but for the first `unscored`."""

    before: Tokens
    after: Tokens = ()
    unscored: int = 0


@dataclasses.dataclass(frozen=True)
class Branch:
    """Prompts with the same `before`, whose endings hang from one copy of a text.

    Attributes:
      prompts: Their numbers.
      form: The form that the text takes, which changes its tokens.
      anchor: The prefix node at which `before` ends, or -1 if it is not in the prefix.
      tree: The endings without their last tokens, which are predicted but never read.
      parents, targets: Each scored token of an ending, and the node that predicts it; -1 is the
        text's last token.
      counted: Which prompts each of those tokens belongs to.
    """

    prompts: list[int]
    before: Tokens
    form: Form
    anchor: int
    tree: Tree
    parents: Int[np.ndarray, " edge"]
    targets: Int[np.ndarray, " edge"]
    counted: Bool[np.ndarray, "edge prompt"]

    @classmethod
    def of(cls, prompts: dict[int, Prompt], before: Tokens, form: Form, prefix: Tree) -> "Branch":
        tree = Tree.of(prompt.after[:-1] for prompt in prompts.values())
        edges = collections.defaultdict(list)
        for column, (_, after, unscored) in enumerate(prompts.values()):
            for edge in list(zip([-1, *tree.paths[after[:-1]]], after, strict=False))[unscored:]:
                edges[edge].append(column)
        counted = np.zeros((len(edges), len(prompts)), bool)
        for row, columns in enumerate(edges.values()):
            counted[row, columns] = True
        parents, targets = np.array(list(edges), np.int32).reshape(-1, 2).T
        anchor = [-1, *prefix.paths.get(before, [])][-1]
        return cls(list(prompts), before, form, anchor, tree, parents, targets, counted)


class Queries(NamedTuple):
    """Texts with their branches, one tree each. `ends` and `reads` count from its start."""

    ids: Ragged
    positions: Ragged
    ends: Ragged
    anchors: Ragged
    reads: Ragged
    targets: Ragged

    @classmethod
    def of(cls, branch: Branch, texts: Ragged, *, score_text: bool) -> "Queries":
        count, tree = len(texts), branch.tree
        fed = branch.before if branch.anchor < 0 else ()
        trunk = Ragged.join(fed, texts)
        ids = Ragged.join(trunk, tree.ids.tolist())

        def after_trunk(values: np.ndarray) -> Ragged:
            return Ragged.tile(values, count).shifted(trunk.lengths)

        depths = Ragged.join(Ragged.ranges(trunk.lengths), after_trunk(tree.depths))
        trunk_ends = Ragged(np.repeat(ids.lengths, trunk.lengths), trunk.lengths)
        text_reads = Ragged.ranges((trunk.lengths - 1) * score_text)
        next_tokens = trunk.values[text_reads.shifted(trunk.starts + 1).values]
        return cls(
            ids=ids,
            positions=Ragged(depths.values + len(branch.before) - len(fed), ids.lengths),
            ends=Ragged.join(trunk_ends, after_trunk(tree.ends)),
            anchors=Ragged(np.full_like(ids.values, branch.anchor), ids.lengths),
            reads=Ragged.join(text_reads, after_trunk(branch.parents)),
            targets=Ragged.join(Ragged(next_tokens, text_reads.lengths), branch.targets.tolist()),
        )


def plan(prompts: Sequence[Prompt], forms: Sequence[Form]) -> Iterator[tuple[Tree, list[Branch]]]:
    """Groups prompts into prefix trees, each with the branches that attend to it."""
    groups: dict[tuple[Tokens, Form], dict[int, Prompt]] = collections.defaultdict(dict)
    for number, (prompt, form) in enumerate(zip(prompts, forms, strict=True)):
        groups[prompt.before, form][number] = prompt
    # A lone start token is fed with each text, which costs less than compiling for a prefix.
    shared = any(len(prompt.before) > 1 for prompt in prompts)
    for befores in group_by_start((prompt.before for prompt in prompts), nodes=_PREFIX_NODES):
        prefix = Tree.of(befores if shared else [])
        branches = [
            Branch.of({n: p for n, p in alike.items() if p.after in endings}, before, form, prefix)
            for (before, form), alike in groups.items()
            if before in befores
            for endings in group_by_start((p.after for p in alike.values()), nodes=_ENDING_NODES)
        ]
        yield prefix, branches
