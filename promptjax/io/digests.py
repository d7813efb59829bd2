"""Short names for content."""

import dataclasses
import hashlib
import json
from typing import Any


def digest(facts: object) -> str:
    """Equal for equal facts, in every process. They are JSON values, dataclasses and arrays."""
    return hashlib.sha256(json.dumps(facts, default=_as_json).encode()).hexdigest()[:32]


def _as_json(value: Any) -> object:
    if dataclasses.is_dataclass(value):
        return vars(value)
    if not value.ndim:
        return value.item()
    return [value.shape, str(value.dtype), hashlib.sha256(value.tobytes()).hexdigest()]
