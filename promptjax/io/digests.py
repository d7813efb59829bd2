"""Short names for content."""

import dataclasses
import hashlib
import json
from collections.abc import Collection
from pathlib import Path
from typing import Any

from promptjax.core.inputs import Text


def digest(facts: object) -> str:
    """Equal for equal facts, in every process. They are JSON values, dataclasses and arrays."""
    return hashlib.sha256(json.dumps(facts, default=_as_json).encode()).hexdigest()[:32]


def file_digest(file: Path) -> str:
    """The whole SHA-256 of its bytes, as saved folders record it."""
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def text_digest(text: Text) -> str:
    """What tells that a text was trained on. Saved classifiers hold these."""
    return digest(text.strip())


def is_among(text: Text, digests: Collection[str]) -> bool:
    return digest_among(text, digests) is not None


def digest_among(text: Text, digests: Collection[str]) -> str | None:
    """That one of the `digests` which is the text's, as it may have been read to be trained on."""
    if not digests:
        return None
    pieces = [text] if isinstance(text, str) else [*text.pieces]
    forms = [
        tuple(pieces),
        tuple(piece.removeprefix("'") for piece in pieces),  # As if it were an escaped formula.
        tuple(piece.replace("\n", "\r\n") for piece in pieces),  # Folders of version 2 kept CRLF.
    ]
    texts = (f[0] if isinstance(text, str) else text.with_pieces(f) for f in dict.fromkeys(forms))
    return next((each for each in map(text_digest, texts) if each in digests), None)


def _as_json(value: Any) -> object:
    if dataclasses.is_dataclass(value):
        return vars(value)
    if not value.ndim:
        return value.item()
    return [value.shape, str(value.dtype), hashlib.sha256(value.tobytes()).hexdigest()]
