"""Takes the sender's signature off a message, since it names a job or a firm and not the matter."""

import functools
import itertools
import re
from collections.abc import Sequence

from mailparser_reply.constants import MAIL_LANGUAGES
from mailparser_reply.parser import EmailMessage

# The library's patterns for Polish take any one line such as `Data: ...` for a header.
_LANGUAGES = [code for code in MAIL_LANGUAGES if len(code) == 2 and code != "pl"]
# Its patterns take time that grows with the square of a line's length.
_LONGEST_LINE = 200
# With more lines than this below a closing, it is not the end of the message.
_MOST_LINES = 15
# A closing such as "With best wishes," and a name have at most so many words, and a body more.
_FEW_WORDS = 4
# Chinese and Japanese have no spaces, and their words average two characters.
_WORD = re.compile(r"[\u3040-\u9fff]{1,2}|[^\W\u3000-\u9fff][^\s\u3000-\u9fff]*")
# A postscript, a quotation, or the start of a forwarded message.
_BEYOND = re.compile(r"P\.? ?S\b|>|-{3,} ?\w|begin forwarded message", re.IGNORECASE)


def without_signature(text: str) -> str:
    """From its closing and name up to any postscript or earlier message, which stay.

    The library's own cut starts at any line that begins with "Thanks," or a hyphen, and runs to
    the end. That would lose what people write there.
    """
    if "\n" not in text:
        return text
    lines = text.split("\n")
    bare = [line.strip() for line in lines]
    if (start := _first_closing(bare)) is None:
        return text
    filled = [number for number in range(start, len(lines)) if bare[number]]
    count = _count_signed([bare[number] for number in filled[: _MOST_LINES + 4]])
    if count > _MOST_LINES:
        return text
    stop = [*filled, len(lines)][count]
    return "\n".join(lines[:start] + lines[stop:]).strip()


def _first_closing(lines: Sequence[str]) -> int | None:
    """The number of a line that stands apart below a body, and above a name."""
    filled, words = [number for number, line in enumerate(lines) if line], 0
    for number, following in itertools.pairwise(filled):
        line, above = lines[number], lines[number - 1]
        if words >= _FEW_WORDS and (not above or above[-1] in ".!?。！？"):
            is_rule = line == "--"
            if (is_rule or _is_closing(line)) and _is_name(lines[following]):
                return number
        words += len(_WORD.findall(line[:_LONGEST_LINE]))
    return None


def _count_signed(lines: Sequence[str]) -> int:
    """How many of these lines, from a closing on, come before anything that must stay."""
    short = "\n".join(line * (len(line) <= _LONGEST_LINE) for line in lines)
    count = len(lines)
    if header := _header().search(short):
        count = short.count("\n", 0, short.index(header[0].strip(), header.start()))
    return next((n for n, line in enumerate(lines[:count]) if _BEYOND.match(line)), count)


def _is_closing(line: str) -> bool:
    """One that the library knows, or any few words before a comma, as in every language."""
    if len(line) > _LONGEST_LINE or line.startswith(">"):
        return False
    is_short = len(_WORD.findall(line)) <= _FEW_WORDS and not any(map(str.isdigit, line))
    is_usual = is_short and line[-1] in ",，" and not line[0].islower()
    return is_usual or bool(_known_closing().fullmatch(line.rstrip(",.!，")))


def _is_name(line: str) -> bool:
    words = _WORD.findall(line[:_LONGEST_LINE])
    is_short = 0 < len(words) <= _FEW_WORDS and line[-1] not in ",?!:，。？！"
    is_sentence = line.endswith(".") and len(line.split()[-1]) > len("Jr.")
    return is_short and not is_sentence and not (words[0][0].islower() or words[-1][0].islower())


@functools.cache
def _header() -> re.Pattern[str]:
    return EmailMessage("", languages=[*_LANGUAGES]).HEADER_REGEX


@functools.cache
def _known_closing() -> re.Pattern[str]:
    listed = (each for code in _LANGUAGES for each in MAIL_LANGUAGES[code].get("signatures", ()))
    return re.compile("|".join(each.rstrip(",.，") for each in listed), re.IGNORECASE)
