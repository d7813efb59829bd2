"""Fitting a long text to a model: by cutting its parts fairly, or by dividing it into windows."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tokenizers
from jaxtyping import Int

from promptjax.core.inputs import Parts, Text
from promptjax.models.tokenizer import Tokenizer

# For what separates two pieces, and since a piece may get other tokens once it is cut or joined.
_SPARE_TOKENS = 2
# Windows share this part of their tokens, so that a sentence on a border is whole in one of them.
_OVERLAP = 1 / 8
# Few tokens are longer, so this many characters a token are enough to fill a window.
_CHARACTERS = 16
_GROUP = 256


def cut_parts(
    texts: Sequence[Text], tokenizer: Tokenizer, *, limit: int
) -> list[tuple[Text, bool]]:
    """Each with its longest pieces cut until all fit in `limit` tokens, and whether any was."""
    fitted: list[tuple[Text, bool]] = [(text, False) for text in texts]
    doubtful = {
        row: text
        for row, text in enumerate(texts)
        if isinstance(text, Parts) and not _surely_fits(text, limit)
    }
    all_pieces = [piece for text in doubtful.values() for piece in text.pieces]
    found = iter(tokenizer.encode(all_pieces, limit=limit, offsets=True).encodings)
    for row, text in doubtful.items():
        encodings = list(itertools.islice(found, len(text.pieces)))
        lengths = np.array(list(map(len, encodings)))
        most = _fair_length(lengths, room=limit - _SPARE_TOKENS * (len(lengths) - 1))
        pieces = [_stretch(*each, 0, most) for each in zip(text.pieces, encodings, strict=True)]
        fitted[row] = text.with_pieces(pieces), bool(lengths.max() > most)
    return fitted


def cut_to_string(text: Text, tokenizer: Tokenizer, *, limit: int) -> Text:
    """Stripped, and cut before the first token that is over the limit."""
    if isinstance(text, Parts):
        return cut_parts([text], tokenizer, limit=limit)[0][0]
    [encoding] = tokenizer.encode([text := text.strip()], limit=limit, offsets=True).encodings
    return _stretch(text, encoding, 0, limit)


def windows(
    texts: Sequence[Text], tokenizer: Tokenizer, *, limit: int, most: int
) -> list[tuple[list[Text], bool]]:
    """For each text up to `most` of `limit` tokens, and whether they leave anything out.

    Of several pieces the longest is divided, and the others stand beside it in each window.
    """
    texts = [text.strip() for text in texts]
    divided: list[tuple[list[Text], bool]] = [([text], False) for text in texts]
    cut = cut_parts(texts, tokenizer, limit=limit)
    long: list[_Long] = []
    for row, (text, (fitted, was_cut)) in enumerate(zip(texts, cut, strict=True)):
        if isinstance(text, str) and not _surely_fits(text, limit):
            long.append(_Long(row, text, limit))
        elif was_cut and isinstance(text, Parts) and isinstance(fitted, Parts):
            at = max(range(len(text.pieces)), key=lambda number: len(text.pieces[number]))
            size = len(tokenizer.piece(fitted.pieces[at]))
            long.append(_Long(row, text.pieces[at], size, fitted, at))

    # In groups, since an encoding takes far more memory than its text.
    for group in (long[start : start + _GROUP] for start in range(0, len(long), _GROUP)):
        strings = [each.string for each in group]
        encodings = tokenizer.encode(strings, limit=limit * most, offsets=True).encodings
        for (row, string, size, beside, at), encoding in zip(group, encodings, strict=True):
            stretches, skipped = _divide(string, encoding, tokenizer, size=size, most=most)
            if beside is None:
                divided[row] = [*stretches], skipped
                continue
            before, after = beside.pieces[:at], beside.pieces[at + 1 :]
            skipped |= beside.with_pieces([*before, string, *after]) != texts[row]
            divided[row] = [beside.with_pieces([*before, e, *after]) for e in stretches], skipped
    return divided


class _Long(NamedTuple):
    """A string to divide into windows of `size` tokens, which may be a piece of a text `beside`."""

    row: int
    string: str
    size: int
    beside: Parts | None = None
    at: int = 0


def _divide(
    text: str, encoding: tokenizers.Encoding, tokenizer: Tokenizer, *, size: int, most: int
) -> tuple[list[str], bool]:
    """Evenly spaced stretches, of which the first starts the text and the last ends it."""
    window = max(size - _SPARE_TOKENS, 1)
    step = math.ceil(window * (1 - _OVERLAP))
    reach = max(window * most, size)
    if len(encoding) <= size:
        return [text], False
    if len(encoding) <= reach:
        count = min(math.ceil((len(encoding) - window) / step) + 1, most)
        starts = np.linspace(0, len(encoding) - window, count).round().astype(int)
        return [_stretch(text, encoding, start, start + window) for start in starts], False

    # The rest of a very long text is never tokenised, so its windows are spaced by characters.
    span = _CHARACTERS * window
    near = [text[start : start + span] for start in np.arange(most - 1) * len(text) // most]
    *encodings, last = tokenizer.encode([*near, text[-span:]], offsets=True).encodings
    stretches = [_stretch(*each, 0, window) for each in zip(near, encodings, strict=True)]
    return [*stretches, _stretch(text[-span:], last, max(len(last) - window, 0), len(last))], True


def _stretch(text: str, encoding: tokenizers.Encoding, start: int, stop: int) -> str:
    """The characters of the tokens from `start` up to `stop`."""
    offsets = encoding.offsets
    first = offsets[start][0] if start else 0
    return text[first : offsets[stop][0] if stop < len(offsets) else None].strip()


def _fair_length(lengths: Int[np.ndarray, " piece"], *, room: int) -> int:
    """The most tokens that each piece may keep, if the shorter ones are kept whole."""
    ordered = np.sort(lengths)
    left = room - (np.cumsum(ordered) - ordered)
    return max(int(np.max(left // np.arange(len(ordered), 0, -1))), 1)


def _surely_fits(text: Text, limit: int) -> bool:
    """No token is under a byte long, but a tokenizer may put a space in front."""
    if isinstance(text, str) and text.isascii():
        return len(text) + _SPARE_TOKENS <= limit
    pieces = [text] if isinstance(text, str) else text.pieces
    return all(len(piece) < limit for piece in pieces) and limit >= sum(
        len(piece.encode(errors="replace")) + _SPARE_TOKENS for piece in pieces
    )
