"""Text classification by prompting a pre-trained language model, with no labels or a few."""

import importlib
from typing import TYPE_CHECKING, Any

from promptjax.errors import PromptjaxError

if TYPE_CHECKING:
    from promptjax.api.classifier import PromptClassifier
    from promptjax.api.discovery import discover
    from promptjax.api.likelihood import likelihoods, perplexity

__version__ = "0.1.0"
__all__ = ["PromptClassifier", "PromptjaxError", "discover", "likelihoods", "perplexity"]

# Imported on first use, so that `promptjax --help` does not wait for JAX.
_HOMES = {
    "PromptClassifier": "promptjax.api.classifier",
    "discover": "promptjax.api.discovery",
    "likelihoods": "promptjax.api.likelihood",
    "perplexity": "promptjax.api.likelihood",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'promptjax' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
