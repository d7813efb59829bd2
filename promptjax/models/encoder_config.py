"""What every encoder's config has: the settings of its sequence classifier."""

import dataclasses
from collections.abc import Callable, Collection, Mapping
from typing import Any

import jax
import jax.numpy as jnp

from promptjax.errors import PromptjaxError
from promptjax.models.activations import ACTIVATIONS
from promptjax.models.config import Config

HEAD_ACTIVATIONS: Mapping[str, Callable[[jax.Array], jax.Array]] = {"tanh": jnp.tanh, **ACTIVATIONS}


@dataclasses.dataclass(frozen=True, kw_only=True)
class EncoderConfig(Config):
    """A `Config` and its classifier's.

    Attributes:
      entailment, contradiction: The number of that one of the `classes`, if one is so named.
      class_pooling: What the classifier reads: the first token's state (`cls`), the last one's
        (`lasttoken`), or the `mean`.
      head_activation: That of the pooler.
    """

    classes: int = dataclasses.field(metadata={"least": 0})
    entailment: int | None
    contradiction: int | None = None
    class_pooling: str = "cls"
    head_activation: str = "tanh"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.features % self.heads:
            raise PromptjaxError(
                f"config.json gives {self.heads} attention heads, which do not divide its "
                f"{self.features} features."
            )


def classifier_settings(hub: Mapping[str, Any]) -> dict[str, Any]:
    """`classes`, `entailment` and `contradiction`, whose numbers differ between checkpoints."""
    names = {int(number): str(name).lower() for number, name in (hub.get("id2label") or {}).items()}

    def find(start: str, *, among: int) -> int | None:
        found = [number for number, name in names.items() if name.startswith(start)]
        usable = len(found) == 1 and len(names) >= among and 0 <= found[0] < len(names)
        return found[0] if usable else None

    return {
        "classes": len(names),
        "entailment": find("entail", among=2),
        "contradiction": find("contradict", among=3),
    }


def read_choice(hub: Mapping[str, Any], key: str, default: str, choices: Collection[str]) -> str:
    """The setting `key`, which is refused unless it is among `choices`."""
    if (value := hub.get(key, default)) not in choices:
        raise PromptjaxError(
            f"config.json sets {key} to {value!r}, which is not supported; "
            f"these are: {', '.join(choices)}."
        )
    return value
