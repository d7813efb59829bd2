"""The hub's `config.json`, translated once into the sizes that our models are built from."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

from promptjax.errors import PromptjaxError
from promptjax.models.activations import ACTIVATIONS


@dataclasses.dataclass(frozen=True, kw_only=True)
class Config:
    """What every family has. `context` is the most tokens that one sequence may hold."""

    vocabulary: int
    context: int
    features: int
    inner_features: int
    layers: int
    heads: int
    activation: str
    epsilon: float
    tied: bool
    embedding_dropout: float
    attention_dropout: float
    residual_dropout: float
    cudnn_attention: tuple[str, ...] = ()  # The forms that work here, which the loader fills in.

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value, least = getattr(self, field.name), field.metadata.get("least", 1)
            if field.type is int and not (isinstance(value, int) and value >= least):
                raise PromptjaxError(f"config.json gives {value!r} as the size of {field.name}.")
            limit = 1 if field.name.endswith(("dropout", "epsilon")) else math.inf
            if field.type is float and not (isinstance(value, int | float) and 0 <= value < limit):
                raise PromptjaxError(f"config.json gives {value!r} as the {field.name}.")
        if self.activation not in ACTIVATIONS:
            raise PromptjaxError(
                f"The activation {self.activation!r} in config.json is not supported; "
                f"these are: {', '.join(ACTIVATIONS)}."
            )

    @property
    def attention_width(self) -> int:
        """In a row this wide, attention takes a CPU about as long as all else."""
        return 5 * self.features // 2


def require_defaults(hub: Mapping[str, Any], **defaults: Any) -> None:
    """Refuses options that would change the maths and that our port does not have."""
    for key, default in defaults.items():
        if hub.get(key) not in (None, default):
            raise PromptjaxError(
                f"config.json sets {key} to {hub[key]!r}; only {default!r} is supported."
            )


def refuse_quantised(hub: Mapping[str, Any]) -> None:
    if hub.get("quantization_config"):
        raise PromptjaxError(
            "config.json has a quantization_config, and quantised weights are not supported. Give "
            "`model` the checkpoint that they were made from; `dtype=bfloat16` halves its memory."
        )
