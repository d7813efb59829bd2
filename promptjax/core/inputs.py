"""What is classified: a plain string, or a text in several parts, which may have a pair."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple


@dataclasses.dataclass(frozen=True)
class Parts:
    """Made by `text_of`, so no piece is empty or has white space at its ends.

    It has the two methods of a string that are used on texts.
    """

    parts: tuple[str, ...]
    pair: str | None = None

    @property
    def pieces(self) -> tuple[str, ...]:
        return self.parts if self.pair is None else (*self.parts, self.pair)

    def with_pieces(self, pieces: Sequence[str]) -> "Parts":
        count = len(self.parts)
        return Parts(tuple(pieces[:count]), None if self.pair is None else pieces[count])

    def changed_by(self, change: Callable[[str], "Text"]) -> "Parts":
        """With each piece changed by itself."""
        return self.with_pieces([str(change(piece)) for piece in self.pieces])

    def strip(self) -> "Parts":
        return self

    def lower(self) -> "Parts":
        return self.changed_by(str.lower)

    def __str__(self) -> str:
        return "\n".join(self.pieces)


Text = str | Parts


def text_of(parts: Sequence[str], pair: str | None = None) -> Text:
    """Empty parts are skipped. A pair with an empty side is an empty text."""
    if len(parts) == 1 and pair is None:
        return parts[0]
    kept = tuple(filter(None, map(str.strip, parts)))
    if pair is not None:
        return Parts(kept, pair.strip()) if kept and pair.strip() else ""
    return Parts(kept) if len(kept) > 1 else "".join(kept)


def with_plain_breaks(text: str) -> str:
    """Programs rewrite the line breaks inside a cell as they save it; it is the same text."""
    return text.replace("\r\n", "\n").replace("\r", "\n")


def is_pair(text: Text) -> bool:
    return isinstance(text, Parts) and text.pair is not None


class Pattern(NamedTuple):
    """A stretch of a prompt that holds `{text}`, `{pair}` or both, as `str.format` reads it."""

    source: str

    def fill(self, text: str, pair: str) -> str:
        return self.source.format(text=text, pair=pair)

    @property
    def holds_text(self) -> bool:
        return self.fill("text", "") != self.fill("", "")

    @property
    def holds_pair(self) -> bool:
        return self.fill("", "pair") != self.fill("", "")


TEXT_ALONE, PAIR_ALONE = Pattern("{text}"), Pattern("{pair}")
# How a text stands in a prompt. A string is what comes in front of the whole text, such as a space.
Form = str | Pattern


def in_form(text: Text, form: Form) -> str:
    if not text:
        return ""
    if isinstance(form, str):
        return form + str(text)
    if isinstance(text, str):  # One that says nothing, such as N/A, stands for both of a pair.
        return form.fill(text, text)
    return form.fill("\n".join(text.parts), text.pair or "")
