"""Short names for content."""

import dataclasses
import hashlib
import json
from typing import Any

from promptjax.core.inputs import Text


def digest(facts: object) -> str:
    """Equal for equal facts, in every process. They are JSON values, dataclasses and arrays."""
    return hashlib.sha256(json.dumps(facts, default=_as_json).encode()).hexdigest()[:32]


def text_digest(text: Text) -> str:
    """What tells that a text was trained on. Saved classifiers hold these."""
    return digest(text.strip())


def _as_json(value: Any) -> object:
    if dataclasses.is_dataclass(value):
        return vars(value)
    if not value.ndim:
        return value.item()
    return [value.shape, str(value.dtype), hashlib.sha256(value.tobytes()).hexdigest()]
