"""Arrays by text as one record for each, whose bytes can be kept apart from those of others."""

from collections.abc import Mapping

import numpy as np
from jaxtyping import Shaped

# These are `[template, text, ...]`. All others have the text first.
_BY_TEMPLATE = ("raw", "states")


def as_records(arrays: Mapping[str, np.ndarray]) -> Shaped[np.ndarray, " text"]:
    fields = {name: _turned(name, array) for name, array in arrays.items()}
    layout = [(name, array.dtype, array.shape[1:]) for name, array in fields.items()]
    records = np.empty(len(fields["raw"]), layout)
    for name, array in fields.items():
        records[name] = array
    return records


def from_records(content: bytes | bytearray, layout: np.dtype) -> dict[str, np.ndarray]:
    """From the bytes of some records, one after another."""
    records = np.frombuffer(content, layout)
    return {name: _turned(name, records[name]).copy() for name in layout.names or ()}


def _turned(name: str, array: np.ndarray) -> np.ndarray:
    return array.swapaxes(0, 1) if name in _BY_TEMPLATE else array
