"""A fully tuned model as a folder that transformers loads, and its weights from such a folder."""

import dataclasses
import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from flax import nnx

from promptjax.core.shape import Shape
from promptjax.decisions.policy import AnyClasses, Policy
from promptjax.errors import PromptjaxError
from promptjax.io.folders import staged_folder
from promptjax.io.paths import AnyPath
from promptjax.runtime import hosts
from promptjax.runtime.devices import fetch
from promptjax.tuning import modes
from promptjax.tuning.folders import check_export
from promptjax.tuning.settings import POOLED_MODES
from promptjax.tuning.tuned import TunedModel, TunedSource


def export(source: TunedSource, policy: Policy, folder: AnyPath, settings: dict[str, Any]) -> None:
    """Every host helps to gather sharded weights. The leader writes them, with more `settings`."""
    source = dataclasses.replace(source, model=source.model.in_dtype("float32"))
    _, trained, frozen = modes.split(source.model.module)
    vocabulary = nnx.filter_state(frozen, lambda path, _: path[1] == "tokens")  # A student's.
    weights = fetch(nnx.merge_state(trained, vocabulary))
    hosts.from_leader(
        lambda: _write(source, _policy_settings(source, policy) | settings, weights, folder)
    )


def with_exported_weights(model: TunedModel, shape: Shape) -> TunedModel:
    """A model whose checkpoint is an export, with the last layers that are stored there."""
    checkpoint, family = model.checkpoint, model.checkpoint.family
    tensors, named = checkpoint.tensors(), model.named()
    if not family.export_settings.items() <= checkpoint.settings("config.json").items():
        raise PromptjaxError(f"{checkpoint.name} pools its states otherwise than an export does.")
    for path, weight in nnx.to_flat_state(modes.split(model.module)[1]):
        if (name := _exported_name(model, path)) not in tensors:
            raise PromptjaxError(f"{checkpoint.name} is no whole export: it lacks {name}.")
        array = np.asarray(tensors[name]()[:], np.float32)
        array = array.T if family.transposed and path[-1] == "kernel" else array
        if path[0] == "classifier" and shape.multi_label and shape.other is not None:
            array = np.insert(array, shape.other, 0, axis=-1)
        if array.shape != weight.shape:
            raise PromptjaxError(f"{name} of {checkpoint.name} does not suit its config.json.")
        named[model.name(path)] = array
    return model.with_weights(named)


def _write(
    source: TunedSource, settings: dict[str, Any], weights: nnx.State, folder: AnyPath
) -> None:
    checkpoint = source.model.checkpoint
    config = _config(source, json.loads((checkpoint.folder / "config.json").read_bytes()))
    config |= settings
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
    thresholds = {source.classes[n]: each for n, each in policy.thresholds.items()}
    return {"thresholds": thresholds} if thresholds else {}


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
        array = np.asarray(weight.get_value(), np.float32)
        if path[0] == "classifier":
            array = array[..., _outputs(source)]
        array = np.ascontiguousarray(
            array.T if family.transposed and path[-1] == "kernel" else array
        )
        tensors[name := _exported_name(model, path)] = array
        if path == ("body", "word_head", "bias"):  # transformers keeps it under two names.
            tensors[name.replace(".decoder.bias", ".bias")] = array
    return tensors


def _exported_name(model: TunedModel, path: modes.WeightPath) -> str:
    module, _, parameter = model.name(path).replace(".kernel", ".weight").rpartition(".")
    return f"{model.checkpoint.family.classifier_names.get(module, module)}.{parameter}"
