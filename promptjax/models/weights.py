"""Builds a model abstractly, then fills it from a checkpoint. No weight is ever made up."""

import dataclasses
import functools
import hashlib
import math
from collections.abc import Container, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from promptjax.errors import PromptjaxError
from promptjax.models import cudnn_trial, prepared
from promptjax.models.checkpoint import Checkpoint
from promptjax.models.family import Family
from promptjax.models.tensors import equal, read
from promptjax.runtime.devices import Devices, fetch

# The hub's names for a module's parameters. Old BERT files say gamma and beta.
_PARAMETERS = {
    "kernel": ("weight",),
    "embedding": ("weight",),
    "scale": ("weight", "gamma"),
    "bias": ("bias", "beta"),
}
_HASHED = 4096
_READERS = 2
_HEAD_NAMES = {
    "word_head": "masked-word head",
    "pooler": "pooler",
    "next_sentence_head": "next-sentence head",
}


def hub_names(family: Family, path: Sequence[str | int]) -> list[str]:
    """The names under which a checkpoint may hold the parameter at `path`, usual one first."""
    *module, parameter = path
    numbers = [part for part in module if isinstance(part, int)]
    pattern = ".".join("{}" if isinstance(part, int) else part for part in module)
    return [
        f"{spelling}.{suffix}"
        for name in (name.format(*numbers) for name in family.modules[pattern])
        for spelling in dict.fromkeys([name, name.removeprefix(f"{family.base}.")])
        for suffix in _PARAMETERS[str(parameter)]
    ]


def load_model(
    checkpoint: Checkpoint,
    *,
    head: str | None = None,
    headless: bool = False,
    dtype: str = "float32",
    devices: Devices | None = None,
    shard: bool | None = False,
) -> Any:
    """The checkpoint's model.

    Args:
      checkpoint: What to load.
      head: The one that the caller needs. Any other that the checkpoint lacks becomes None.
      headless: Whether a decoder may lack its output table, because it only embeds.
      dtype: What the weights are converted to.
      devices: Where the weights go; without them, to JAX's default device.
      shard: Whether each device gets a slice of every weight, and not a copy. A host then reads
        only its own devices' slices. None means: if a copy would fill over half a device.
    """
    family, tensors = checkpoint.family, checkpoint.tensors()
    if checkpoint.config.layers > len(tensors):  # Merely building so many could take hours.
        raise PromptjaxError(
            f"{checkpoint.name} lacks weights that its config.json calls for: it has "
            f"{len(tensors)} tensors for {checkpoint.config.layers} layers."
        )
    fuse = cudnn_trial.working_forms(dtype)
    stored_name = functools.partial(_stored_name, family, tensors=tensors)
    inputs, outputs = (
        stored_name([module, "embedding"]) if module in family.modules else None
        for module in ("tokens", "output" if "output" in family.modules else "word_head.output")
    )
    # As in transformers, an output table that differs from the input one overrules the config.
    tied = checkpoint.config.tied or (headless and not outputs)
    if tied and inputs and outputs and inputs != outputs:
        tied = equal(tensors[inputs](), tensors[outputs]())
    config = dataclasses.replace(checkpoint.config, tied=tied, cudnn_attention=fuse)
    model = family.abstract(config)

    missing = [path for path, _ in nnx.to_flat_state(nnx.state(model)) if not stored_name(path)]
    if not tied and outputs and inputs == outputs:  # The output table is the only one.
        missing.append(("tokens", "embedding"))
    optional = family.head_modules - set(family.heads.get(head or "", ()))
    if needed := [path for path in missing if path[0] not in optional]:
        raise PromptjaxError(_describe_missing(checkpoint, needed))
    for module in {str(path[0]) for path in missing}:
        setattr(model, module, None)

    predicts_words = getattr(model, "word_head", None) is not None
    only_looks_up = head == "entailment" and dtype == "float32" and not predicts_words
    graph, state = nnx.split(model)
    if shard is None:
        size = sum(each.size for each in jax.tree.leaves(state)) * jnp.dtype(dtype).itemsize
        shard = devices is not None and size > (devices.memory or math.inf) / 2

    def slot_of(path: Sequence[Any], parameter: nnx.Variable) -> prepared.Slot:
        name, kind = str(stored_name(path)), jnp.dtype(dtype)
        # Where the table is only looked up, widening it would double its memory for nothing.
        if path[0] == "tokens" and only_looks_up and tensors[name]()[:1].dtype == np.float16:
            kind = jnp.dtype(np.float16)
        return prepared.Slot(name, parameter.shape, kind)

    def read_weight(path: Sequence[Any], slot: prepared.Slot) -> jax.Array:
        flip = family.transposed and path[-1] == "kernel"
        tensor, expected = tensors[slot.name](), slot.shape[:: -1 if flip else 1]
        if tensor.shape != expected:
            raise PromptjaxError(
                f"The weight {slot.name} of {checkpoint.name} has the shape {tensor.shape}, "
                f"but config.json implies {expected}."
            )
        read_slice = functools.partial(read, tensor, dtype=slot.dtype, transpose=flip)
        if devices is None:
            return jax.device_put(read_slice())
        return devices.fill(slot.shape, read_slice, shard=shard)

    # The largest first, so that the copies made on the way do not add to the peak.
    by_size = sorted(nnx.to_flat_state(state), key=lambda each: -each[1].size)
    slots, commit = [slot_of(*each) for each in by_size], [checkpoint.name, checkpoint.revision]
    # Only a CPU computes from the mapped memory itself, and only a commit's files never change.
    is_mappable = devices and devices.platform == "cpu" and checkpoint.revision and not shard
    if devices and is_mappable and (mapped := prepared.map_arrays(commit, slots)):
        weights = devices.replicate(mapped)
    else:
        with ThreadPoolExecutor(_READERS) as readers:
            weights = list(readers.map(read_weight, (path for path, _ in by_size), slots))
        if is_mappable:
            prepared.keep_arrays(commit, slots, map(fetch, weights))
    for (_, parameter), weight in zip(by_size, weights, strict=True):
        parameter.set_value(weight)
    return nnx.merge(graph, state)


def fingerprint(model: nnx.Module, *, skip: Container[str]) -> str:
    """A hash of the start of each weight, rounded to bfloat16, but for the modules in `skip`.

    If the weights are sharded, every host must ask.
    """

    def start(weight: jax.Array) -> np.ndarray:
        if not weight.is_fully_replicated:
            weight = weight[: math.ceil(_HASHED / math.prod(weight.shape[1:]))]
        return fetch(weight).ravel()[:_HASHED]

    digests = [
        hashlib.sha256(start(weight.get_value()).astype(jnp.bfloat16).tobytes()).digest()
        for path, weight in nnx.to_flat_state(nnx.state(model))
        if path[0] not in skip
    ]
    # Sorted, so that renaming a module does not disown saved classifiers.
    return hashlib.sha256(b"".join(sorted(digests))).hexdigest()[:32]


def _stored_name(family: Family, path: Sequence[Any], tensors: Container[str]) -> str | None:
    return next((name for name in hub_names(family, path) if name in tensors), None)


def _describe_missing(checkpoint: Checkpoint, paths: Sequence[Sequence[Any]]) -> str:
    names = [hub_names(checkpoint.family, path)[0] for path in paths]
    listed = ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
    if all(path[0] in _HEAD_NAMES for path in paths):
        return (
            f"{checkpoint.name} has no {_HEAD_NAMES[paths[0][0]]} (it lacks {listed}). "
            "This needs a `model` that was saved with one."
        )
    return f"{checkpoint.name} lacks weights that its config.json calls for: {listed}."
