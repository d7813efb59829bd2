"""A fully tuned model as a folder that transformers loads."""

import dataclasses
import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from flax import nnx

from promptjax.decisions.policy import AnyClasses, Policy
from promptjax.io.folders import staged_folder
from promptjax.io.paths import AnyPath
from promptjax.runtime import hosts
from promptjax.runtime.devices import fetch
from promptjax.tuning import modes
from promptjax.tuning.folders import check_export
from promptjax.tuning.settings import POOLED_MODES
from promptjax.tuning.tuned import TunedSource


def export(source: TunedSource, policy: Policy, folder: AnyPath) -> None:
    """Every host helps to gather sharded weights, and the leader writes them."""
    source = dataclasses.replace(source, model=source.model.in_dtype("float32"))
    _, trained, frozen = modes.split(source.model.module)
    vocabulary = nnx.filter_state(frozen, lambda path, _: path[1] == "tokens")  # A student's.
    weights = fetch(nnx.merge_state(trained, vocabulary))
    hosts.from_leader(lambda: _write(source, policy, weights, folder))


def _write(source: TunedSource, policy: Policy, weights: nnx.State, folder: AnyPath) -> None:
    checkpoint = source.model.checkpoint
    config = _config(source, json.loads((checkpoint.folder / "config.json").read_bytes()))
    config |= _policy_settings(source, policy)
    check_export(folder)
    with staged_folder(folder, ours=["config.json"]) as staged:
        tensors = safetensors.numpy.save(_tensors(source, weights), metadata={"format": "pt"})
        (staged / "model.safetensors").write_bytes(tensors)
        (staged / "config.json").write_text(json.dumps(config, indent=2) + "\n")
        _write_tokenizer(source, staged)


def _write_tokenizer(source: TunedSource, folder: Path) -> None:
    model = source.model
    if model.mode not in POOLED_MODES:
        for file in model.checkpoint.tokenizer_files():
            shutil.copyfile(file, folder / file.name)
        return
    layout = model.tokenizer.layout(pair=source.options.pair_column is not None)
    files = model.tokenizer.as_files(
        longest=source.scorer.limit + layout.overhead,
        segments=any(layout.text_segments) and getattr(model.config, "segments", 0) > 0,
    )
    for name, content in files.items():
        (folder / name).write_text(content)


def _outputs(source: TunedSource) -> list[int]:
    """Among several classes, that none applies follows from the others and has no output."""
    return source.shape.proper if source.shape.multi_label else [*range(len(source.classes))]


def _policy_settings(source: TunedSource, policy: Policy) -> dict[str, Any]:
    """transformers reads `problem_type`. The others are for whoever serves the model."""
    if isinstance(policy, AnyClasses):
        thresholds = {source.classes[n]: float(policy.thresholds[n]) for n in _outputs(source)}
        return {
            "problem_type": "multi_label_classification",
            "thresholds": thresholds,
            "otherwise": [] if policy.other is None else [source.classes[policy.other]],
        }
    if policy.other is None or policy.threshold is None:
        return {}
    return {"thresholds": {source.classes[policy.other]: policy.threshold}}


def _config(source: TunedSource, hub: dict[str, Any]) -> dict[str, Any]:
    outdated = ("torch_dtype", "problem_type", "thresholds", "otherwise")
    hub = {key: value for key, value in hub.items() if key not in outdated} | {"dtype": "float32"}
    if source.model.module.config.tied != source.model.config.tied:  # The file had two tables.
        hub["tie_word_embeddings"] = False
    architectures = source.model.checkpoint.family.architectures
    if source.model.mode == "full":
        return hub | {"architectures": [architectures["words"]]}
    names = [source.classes[number] for number in _outputs(source)]
    return hub | {
        **source.model.checkpoint.family.export_settings,
        "architectures": [architectures["classes"]],
        "id2label": dict(enumerate(names)),
        "label2id": {name: number for number, name in enumerate(names)},
    }


def _tensors(source: TunedSource, weights: nnx.State) -> dict[str, np.ndarray]:
    model, family = source.model, source.model.checkpoint.family
    tensors = {}
    for path, weight in nnx.to_flat_state(weights):
        module, _, parameter = model.name(path).replace(".kernel", ".weight").rpartition(".")
        module = family.classifier_names.get(module, module)
        array = np.asarray(weight.get_value(), np.float32)
        if path[0] == "classifier":
            array = array[..., _outputs(source)]
        array = np.ascontiguousarray(
            array.T if family.transposed and path[-1] == "kernel" else array
        )
        tensors[f"{module}.{parameter}"] = array
        if path == ("body", "word_head", "bias"):  # transformers keeps it under two names.
            tensors[f"{module.removesuffix('.decoder')}.bias"] = array
    return tensors
