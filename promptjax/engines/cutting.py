"""Fitting a long text to a model: by cutting its parts fairly, or by dividing it into windows."""

import math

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


def cut_parts(text: Text, tokenizer: Tokenizer, *, limit: int) -> tuple[Text, bool]:
    """With its longest pieces cut until all fit in `limit` tokens, and whether any was."""
    if isinstance(text, str) or _surely_fits(text, limit):
        return text, False
    encodings = tokenizer.encode(text.pieces, limit=limit).encodings
    lengths = np.array(list(map(len, encodings)))
    most = _fair_length(lengths, room=limit - _SPARE_TOKENS * (len(lengths) - 1))
    pieces = [
        _stretch(piece, encoding, 0, most)
        for piece, encoding in zip(text.pieces, encodings, strict=True)
    ]
    return text.with_pieces(pieces), bool(lengths.max() > most)


def cut_to_string(text: Text, tokenizer: Tokenizer, *, limit: int) -> Text:
    """Stripped, and cut before the first token that is over the limit."""
    if isinstance(text, Parts):
        return cut_parts(text, tokenizer, limit=limit)[0]
    [encoding] = tokenizer.encode([text := text.strip()], limit=limit).encodings
    return _stretch(text, encoding, 0, limit)


def windows(text: Text, tokenizer: Tokenizer, *, limit: int, most: int) -> tuple[list[Text], bool]:
    """Up to `most` texts of `limit` tokens, and whether they leave anything out.

    Of several pieces the longest is divided, and the others stand beside it in each window.
    """
    if _surely_fits(text := text.strip(), limit):
        return [text], False
    if isinstance(text, str):
        stretches, skipped = _divide(text, tokenizer, size=limit, most=most)
        return list(stretches), skipped
    if not cut_parts(text, tokenizer, limit=limit)[1]:
        return [text], False

    longest = max(range(len(text.pieces)), key=lambda number: len(text.pieces[number]))
    pieces = list(cut_parts(text, tokenizer, limit=limit)[0].pieces)  # type: ignore[union-attr]
    size = len(tokenizer.piece(pieces[longest]))
    stretches, skipped = _divide(text.pieces[longest], tokenizer, size=size, most=most)
    pieces[longest] = text.pieces[longest]
    skipped |= tuple(pieces) != text.pieces
    before, after = pieces[:longest], pieces[longest + 1 :]
    return [text.with_pieces([*before, each, *after]) for each in stretches], skipped


def _divide(text: str, tokenizer: Tokenizer, *, size: int, most: int) -> tuple[list[str], bool]:
    """Evenly spaced stretches, of which the first starts the text and the last ends it."""
    window = max(size - _SPARE_TOKENS, 1)
    step = math.ceil(window * (1 - _OVERLAP))
    reach = max(window * most, size)
    [encoding] = tokenizer.encode([text], limit=reach).encodings
    if len(encoding) <= size:
        return [text], False
    if len(encoding) <= reach:
        count = min(math.ceil((len(encoding) - window) / step) + 1, most)
        starts = np.linspace(0, len(encoding) - window, count).round().astype(int)
        return [_stretch(text, encoding, start, start + window) for start in starts], False

    # The rest of a very long text is never tokenised, so its windows are spaced by characters.
    span = _CHARACTERS * window
    near = [text[start : start + span] for start in np.arange(most - 1) * len(text) // most]
    *encodings, last = tokenizer.encode([*near, text[-span:]]).encodings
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
    pieces = [text] if isinstance(text, str) else text.pieces
    return all(len(piece) < limit for piece in pieces) and limit >= sum(
        len(piece.encode(errors="replace")) + _SPARE_TOKENS for piece in pieces
    )
