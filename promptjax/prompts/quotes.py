"""Finds the earlier messages that a mail quotes, by the patterns of mail-parser-reply."""

import functools
import re
from collections.abc import Sequence

from mailparser_reply.constants import MAIL_LANGUAGES
from mailparser_reply.parser import EmailMessage

LANGUAGES = [code for code in MAIL_LANGUAGES if len(code) == 2]
# The library's patterns take time that grows with the square of a line's length.
LONGEST_LINE = 200
# Chinese and Japanese have no spaces, and their words average two characters.
WORD = re.compile(r"[\u3040-\u9fff]{1,2}|[^\W\u3000-\u9fff][^\s\u3000-\u9fff]*")
# A header is looked for in so many lines. Below a longer reply, a thread counts little anyway.
_MOST_LINES = 100
# How mail programs announce a forwarded message. The library takes it for one that is answered.
_FORWARDED = re.compile(
    r"(-{2,} ?|begin |anfang |début |inicio ).*(forwarded|weitergeleitet|transféré|reenviado|转发)",
    re.IGNORECASE,
)


def first_header(lines: Sequence[str]) -> range | None:
    """The numbers of the lines that first announce an earlier message, if any do."""
    short = "\n".join(line * (len(line) <= LONGEST_LINE) for line in lines[:_MOST_LINES])
    if not (found := _header().search(short)):
        return None
    start = short.count("\n", 0, short.index(found[0].strip(), found.start()))
    return range(start, start + found[0].strip().count("\n") + 1)


def quoted_lines(text: str) -> list[bool]:
    """For each line, whether it belongs to a message that this one answers.

    Where those lines are marked with `>`, the writer's own may stand between and below them.
    """
    lines = [line.strip() for line in text.split("\n")]
    marked = [line.startswith(">") for line in lines]
    if len(lines) == 1:
        return [False]
    if header := first_header(lines):
        if any(_FORWARDED.match(line[:LONGEST_LINE]) for line in lines[: header.start + 1]):
            return [False] * len(lines)
        below = next((n for n in range(header.stop, len(lines)) if lines[n]), header.start)
        stop = header.stop if marked[below] else len(lines)
        return [n >= header.start and (n < stop or marked[n]) for n in range(len(lines))]
    # Without a header, only a quotation that ends the text is taken for a thread.
    own = [n for n, line in enumerate(lines) if line and not marked[n]]
    start = own[-1] + 1 if own and any(marked[own[-1] :]) else len(lines)
    return [n >= start for n in range(len(lines))]


@functools.cache
def _header() -> re.Pattern[str]:
    return EmailMessage("", languages=[*LANGUAGES]).HEADER_REGEX
