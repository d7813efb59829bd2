"""A text as `auto` gives it to a model: without its signature, and with emoji as words."""

import re
from typing import Any

from promptjax.auto.signatures import without_signature
from promptjax.core.inputs import Parts, Text

# The blocks that hold pictures. Signs such as © and ™ lie before them.
_MAY_BE_EMOJI = re.compile("[\u2190-\u2bff\U0001f000-\U0001faff]")
# Their names would put words about skin into a text.
_SKIN_TONES = re.compile("[\U0001f3fb-\U0001f3ff]")


def as_message(text: Text, language: str) -> Text:
    """Most texts stay as they are. `language` is that of the emoji's names."""
    if isinstance(text, Parts):
        return text.with_pieces([str(as_message(piece, language)) for piece in text.pieces])
    return spell_emoji(without_signature(text), language)


def spell_emoji(text: str, language: str) -> str:
    """By their Unicode names, in brackets, and one that is repeated only once."""
    if text.isascii() or not _MAY_BE_EMOJI.search(text):
        return text
    import emoji  # Most files have none, and it reads a large table.

    last, last_end = "", -1

    def spelled(found: str, facts: dict[str, Any]) -> str:
        nonlocal last, last_end
        is_repeat = found == last and facts["match_start"] == last_end
        last, last_end = found, facts["match_end"]
        if not _MAY_BE_EMOJI.search(found):
            return found
        name = emoji.demojize(found, ("", ""), language=language).replace("_", " ")
        return "" if is_repeat else f" ({name}) "

    spaced = emoji.replace_emoji(_SKIN_TONES.sub("", text), spelled)
    return re.sub(" {2,}", " ", spaced).strip() or text
