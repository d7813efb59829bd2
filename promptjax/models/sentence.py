"""What a sentence-transformers checkpoint adds to its transformer, as its own files say."""

import dataclasses
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any, NamedTuple, Protocol

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float
from scipy import special

from promptjax.errors import MissingHeadError, PromptjaxError
from promptjax.io.digests import digest
from promptjax.models.config import Config
from promptjax.models.hub import Need

MODULE_WEIGHTS = ("model.safetensors", "pytorch_model.bin")

MODULES, _MODEL_SETTINGS = "modules.json", "config_sentence_transformers.json"
_INPUT_SETTINGS = [
    f"sentence_{name}_config.json" for name in ("bert", "roberta", "distilbert", "xlm-roberta")
]
# Each pooling mode and its flag in older files, in the order in which their vectors are joined.
_MODES = {
    "cls": "pooling_mode_cls_token",
    "max": "pooling_mode_max_tokens",
    "mean": "pooling_mode_mean_tokens",
    "mean_sqrt_len_tokens": "pooling_mode_mean_sqrt_len_tokens",
    "weightedmean": "pooling_mode_weightedmean_tokens",
    "lasttoken": "pooling_mode_lasttoken",
}
_ACTIVATIONS = {
    "Identity": lambda x: x,
    "Tanh": np.tanh,
    "ReLU": lambda x: np.maximum(x, 0),
    "GELU": lambda x: x * special.ndtr(x),
    "Sigmoid": special.expit,
    "SiLU": lambda x: x * special.expit(x),
}
# The only values, but for empty ones, that we support of settings that change a vector.
_PLAIN_INPUT = {
    "transformer_task": "feature-extraction",
    "module_output_name": "token_embeddings",
    "modality_config": {"text": {"method": "forward", "method_output_name": "last_hidden_state"}},
    **dict.fromkeys(["config_args", "config_kwargs", "tokenizer_args", "processor_kwargs"]),
    "processing_kwargs": None,
}
_PLAIN_DENSE = {
    "module_input_name": "sentence_embedding",
    "module_output_name": "sentence_embedding",
    "use_residual": None,
}


class Files(Protocol):
    """What is read of a `Checkpoint`."""

    @property
    def name(self) -> str: ...

    @property
    def config(self) -> Config: ...

    def settings(self, *names: str, need: Need = ...) -> Any: ...

    def module_tensors(self, folder: str) -> dict[str, np.ndarray]: ...


class Dense(NamedTuple):
    weight: Float[np.ndarray, "outputs inputs"]
    bias: Float[np.ndarray, " outputs"]
    activation: str


@dataclasses.dataclass(frozen=True, kw_only=True)
class Modules:
    """From a text to the transformer's input, and from its last states to a vector.

    Attributes:
      text_prefix, statement_prefix: What is put in front of each. Both are the default prompt if
        the checkpoint names one, and else its prompts for a query and for a document.
      longest: The most tokens in an input, or None if that is left to the tokenizer.
      pooling: The modes, whose vectors are joined.
      pool_prefix: Whether the prefix's states are pooled too.
      steps: What follows the pooling: dense layers, and None for scaling to unit length.
      features: How many of a vector's features are kept.
    """

    text_prefix: str
    statement_prefix: str
    lower_case: bool
    longest: int | None
    pooling: tuple[str, ...]
    pool_prefix: bool
    steps: tuple[Dense | None, ...]
    features: int

    def finish(self, x: Float[np.ndarray, "text pooled"]) -> Float[np.ndarray, "text features"]:
        """Pooled states as vectors of unit length."""
        for step in self.steps:
            x = _ACTIVATIONS[step.activation](x @ step.weight.T + step.bias) if step else _unit(x)
        return _unit(x[:, : self.features])

    def fingerprint(self) -> str:
        """Tells these modules from others, whatever type their weights are stored in."""
        steps = [
            step and [*(digest(x.astype(jnp.bfloat16).astype("f4")) for x in step[:2]), step[2]]
            for step in self.steps
        ]
        inputs = [self.text_prefix, self.statement_prefix, self.lower_case, self.longest]
        return digest([inputs, self.pooling, self.pool_prefix, steps, self.features])


def has_pooling(files: Files, need: Need = Need.REQUIRED) -> bool:
    return any(kind == "Pooling" for kind, _ in _listed(files, need))


def file_names(files: Files) -> list[str]:
    """Every file that `read_modules` may read."""
    if not (listed := _listed(files)):
        return []
    names = ("config.json", *MODULE_WEIGHTS)
    own = [f"{folder}/{name}" for _, folder in listed if folder for name in names]
    return [MODULES, _MODEL_SETTINGS, *_INPUT_SETTINGS, *own]


def read_modules(files: Files) -> Modules:
    listed = _listed(files)
    for number, (kind, folder) in enumerate(listed):
        expected = [["Transformer"], ["Pooling"], ["Dense", "Normalize"]][min(number, 2)]
        if kind not in expected or (number == 0 and folder):
            raise PromptjaxError(
                f"Module {number} in {MODULES} of {files.name}, {kind} in {folder or '.'}/, is "
                "not supported. The modules must be a Transformer in the top folder, a Pooling, "
                "and then any of Dense and Normalize. Choose another `model`."
            )
    if len(listed) < 2:
        raise MissingHeadError(
            f"{files.name} has no sentence-transformers pooling (in {MODULES}), so it gives no "
            "vector for a text. Give `model` one such as sentence-transformers/all-mpnet-base-v2."
        )
    try:
        return _read_modules(files, listed[1][1], listed[2:])
    except (AttributeError, KeyError, TypeError) as error:
        raise PromptjaxError(
            f"Cannot read the sentence-transformers files of {files.name}: {error!r}. "
            "If they are damaged, fetch them again."
        ) from None


def _listed(files: Files, need: Need = Need.REQUIRED) -> list[tuple[str, str]]:
    """Each module's class and folder. A class of another package keeps its whole name."""
    try:
        modules = files.settings(MODULES, need=need) or ()
        listed = [(each["type"], each["path"]) for each in modules]
        if any(path.startswith("/") or ".." in PurePosixPath(path).parts for _, path in listed):
            raise KeyError("a path leads out of the checkpoint")
        return [(_class_name(kind, "sentence_transformers"), path) for kind, path in listed]
    except (AttributeError, KeyError, TypeError) as error:
        raise PromptjaxError(
            f"Cannot read {MODULES} of {files.name}: {error!r}. If it is damaged, fetch it again."
        ) from None


def _read_modules(files: Files, pooling_folder: str, later: list[tuple[str, str]]) -> Modules:
    inputs: dict[str, Any] = files.settings(*_INPUT_SETTINGS) or {}
    _require_plain(files, inputs, _PLAIN_INPUT)
    pooling = _module_settings(files, pooling_folder)
    modes = pooling.get("pooling_mode") or [m for m, flag in _MODES.items() if pooling.get(flag)]
    modes = (modes,) if isinstance(modes, str) else tuple(modes or ["mean"])
    if unknown := [mode for mode in modes if mode not in _MODES]:
        raise _unsupported(files, "pooling_mode", unknown[0])

    features = len(modes) * files.config.features
    steps: list[Dense | None] = []
    for kind, folder in later:
        steps.append(step := _read_dense(files, folder, features) if kind == "Dense" else None)
        features = len(step.bias) if step else features

    model = files.settings(_MODEL_SETTINGS) or {}
    prompts, default = model.get("prompts") or {}, model.get("default_prompt_name")

    def prefix(*names: str) -> str:
        found = [prompts[default]] if default else [prompts.get(name) for name in names]
        return "".join(next(filter(None, found), ""))  # Joining refuses a number.

    return Modules(
        text_prefix=prefix("query"),
        statement_prefix=prefix("document", "passage", "corpus"),
        lower_case=bool(inputs.get("do_lower_case")),
        longest=_size(files, inputs, "max_seq_length"),
        pooling=modes,
        pool_prefix=bool(pooling.get("include_prompt", True)),
        steps=tuple(steps),
        features=min(features, _size(files, model, "truncate_dim") or features),
    )


def _read_dense(files: Files, folder: str, inputs: int) -> Dense:
    settings = _module_settings(files, folder)
    _require_plain(files, settings, _PLAIN_DENSE)
    activation = _class_name(settings.get("activation_function", "Tanh"), "torch")
    if activation not in _ACTIVATIONS:
        raise _unsupported(files, "activation_function", settings["activation_function"])
    tensors = files.module_tensors(folder)
    weight, outputs = tensors["linear.weight"], settings["out_features"]
    bias = tensors["linear.bias"] if settings.get("bias", True) else np.zeros(len(weight))
    if (weight.shape, bias.shape) != ((outputs, inputs), (outputs,)):
        raise PromptjaxError(
            f"The dense layer in {folder} of {files.name} has the shape {weight.shape}, but its "
            f"settings and the module before it imply {(outputs, inputs)}."
        )
    return Dense(weight.astype(np.float32), bias.astype(np.float32), activation)


def _module_settings(files: Files, folder: str) -> dict[str, Any]:
    name = str(PurePosixPath(folder, "config.json"))
    if (settings := files.settings(name, need=Need.REQUIRED)) is None:
        raise PromptjaxError(f"{files.name} lacks {name}, which {MODULES} lists.")
    return settings


def _class_name(path: str, package: str) -> str:
    return path.rpartition(".")[2] if path.startswith(f"{package}.") else path


def _size(files: Files, settings: Mapping[str, Any], key: str) -> int | None:
    if (size := settings.get(key)) is not None and not (isinstance(size, int) and size > 0):
        raise _unsupported(files, key, size)
    return size


def _require_plain(files: Files, settings: Mapping[str, Any], plain: Mapping[str, Any]) -> None:
    for key, value in plain.items():
        if settings.get(key) and settings[key] != value:
            raise _unsupported(files, key, settings[key])


def _unsupported(files: Files, key: str, value: object) -> PromptjaxError:
    return PromptjaxError(
        f"The sentence-transformers files of {files.name} set {key} to {value!r}, which is not "
        "supported. Choose another `model`."
    )


def _unit(x: Float[np.ndarray, "text features"]) -> Float[np.ndarray, "text features"]:
    return x / np.maximum(np.linalg.norm(x, axis=-1, keepdims=True), 1e-12)
