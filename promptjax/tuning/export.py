"""A fully tuned model as a folder that transformers loads."""

import json
from typing import Any

import numpy as np
import safetensors.numpy
import transformers
from flax import nnx

from promptjax.folders import staged_export
from promptjax.places import Place
from promptjax.tuning import modes
from promptjax.tuning.recipe import TunedRecipe

_CLASS_PREFIXES = {"bert": "Bert", "roberta": "Roberta", "xlm-roberta": "XLMRoberta"}
# RoBERTa's classifier is a pooler and a linear layer like BERT's, under other names.
_ROBERTA_CLASSIFIER = {
    "classifier": "classifier.out_proj",
    "roberta.pooler.dense": "classifier.dense",
}


def export(recipe: TunedRecipe, folder: Place) -> None:
    checkpoint = recipe.model.checkpoint
    config = _config(recipe, json.loads((checkpoint.folder / "config.json").read_bytes()))
    tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoint.folder, local_files_only=True)
    with staged_export(folder) as staged:
        tensors = safetensors.numpy.save(_tensors(recipe), metadata={"format": "pt"})
        (staged / "model.safetensors").write_bytes(tensors)
        (staged / "config.json").write_text(json.dumps(config, indent=2) + "\n")
        tokenizer.save_pretrained(staged)


def _config(recipe: TunedRecipe, hub: dict[str, Any]) -> dict[str, Any]:
    hub = {key: value for key, value in hub.items() if key != "torch_dtype"} | {"dtype": "float32"}
    if recipe.model.kind == "causal":
        return hub | {"architectures": ["GPT2LMHeadModel"]}
    prefix = _CLASS_PREFIXES[hub["model_type"]]
    if recipe.model.mode == "full":
        return hub | {"architectures": [f"{prefix}ForMaskedLM"]}
    return hub | {
        "architectures": [f"{prefix}ForSequenceClassification"],
        "id2label": dict(enumerate(recipe.classes)),
        "label2id": {name: number for number, name in enumerate(recipe.classes)},
    }


def _tensors(recipe: TunedRecipe) -> dict[str, np.ndarray]:
    model, family = recipe.model, recipe.model.checkpoint.family
    tensors = {}
    for path, weight in nnx.to_flat_state(modes.split(model.module)[1]):
        module, _, parameter = model.name(path).replace(".kernel", ".weight").rpartition(".")
        if family.base == "roberta":
            module = _ROBERTA_CLASSIFIER.get(module, module)
        array = np.asarray(weight.get_value(), np.float32)
        array = np.ascontiguousarray(
            array.T if family.transposed and path[-1] == "kernel" else array
        )
        tensors[f"{module}.{parameter}"] = array
        if path == ("body", "word_head", "bias"):  # transformers keeps it under two names.
            tensors[f"{module.removesuffix('.decoder')}.bias"] = array
    return tensors
