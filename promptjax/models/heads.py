"""Which heads a checkpoint has. Its config.json may name one that its files lack."""

import dataclasses
from typing import Any

from flax import nnx

from promptjax.models.checkpoint import Checkpoint
from promptjax.models.weights import hub_names

HEAD_NAMES = {
    "words": "masked-word head",
    "next_sentence": "next-sentence head",
    "entailment": "classifier with a class named entailment (in id2label of config.json)",
}


def stored_heads(checkpoint: Checkpoint) -> frozenset[str]:
    """Those of `HEAD_NAMES` whose weights are all there. Only their names are read."""
    family, tensors = checkpoint.family, checkpoint.tensors()
    # No head depends on the number of layers, and each takes time to build.
    model = family.abstract(dataclasses.replace(checkpoint.config, layers=1))
    paths: list[Any] = [
        path for path, _ in nnx.to_flat_state(nnx.state(model)) if path[0] != "layers"
    ]
    lacking = {path[0] for path in paths if tensors.keys().isdisjoint(hub_names(family, path))}
    whole = {path[0] for path in paths} - lacking
    heads = {name for name, modules in family.heads.items() if whole.issuperset(modules)}
    if family.kind != "masked" and not lacking:
        heads.add("words")
    return frozenset(heads & HEAD_NAMES.keys())
