"""Single values: comparing them, and turning them into text."""

import base64
import datetime
import json
import math
import re
import unicodedata
from decimal import Decimal
from typing import Any

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,3})?")
_SURROGATE = re.compile("[\ud800-\udfff]")
# Legal inside a JSON string, but UTF-8 cannot hold the first range and the rest break lines.
_ESCAPED_IN_JSON = re.compile("[\ud800-\udfff\x85\u2028\u2029]")


def fold(name: str) -> str:
    """A name without its case, spacing, character width and invisible marks."""
    return re.sub(r"[\s\u200b-\u200f\ufeff]+", "", unicodedata.normalize("NFKC", name)).casefold()


def as_number(text: str) -> Decimal | None:
    """The number that a text spells, if it spells one."""
    text = text.strip().lower()
    return Decimal(text) if _NUMBER.fullmatch(text) else None


def as_text(value: Any) -> str:
    """A value as a cell of text: empty if it is missing, JSON if it is nested."""
    if isinstance(value, str):
        # JSON can hold half an emoji, which neither a tokenizer nor a UTF-8 file accepts.
        return value if value.isascii() else _SURROGATE.sub("\ufffd", value)
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, dict | list | tuple):
        return as_json(value)
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return base64.b64encode(value).decode()
    return str(value)


def as_json(value: Any) -> str:
    """A value as one line of standard JSON, which has no NaN or infinity: those become null."""
    try:
        text = json.dumps(value, ensure_ascii=False, allow_nan=False, default=_plain)
    except ValueError:
        return as_json(json.loads(json.dumps(value, default=_plain), parse_constant=lambda _: None))
    return _ESCAPED_IN_JSON.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else as_text(value)  # NumPy's, or a date
