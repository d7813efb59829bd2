"""Finds the sender's signature in a message. It names a job or a firm, and not the matter.

The library's own cut starts at any line that begins with "Thanks," or a hyphen, and runs to the
end. That would lose what people write there, so only its patterns are used.
"""

import functools
import itertools
import re
from collections.abc import Sequence

from mailparser_reply.constants import MAIL_LANGUAGES

from promptjax.prompts.quotes import LANGUAGES, LONGEST_LINE, WORD, first_header

# The English closings that the library lacks.
_MORE_CLOSINGS = (
    r"(\w+ ){0,2}(regards|wishes)|many thanks|thanks (again|in advance)|cheers|respectfully"
    r"|(yours )?(sincerely|faithfully|truly)|sincerely yours|yours"
)
# With more lines than this below a closing, it is not the end of the message.
_MOST_LINES = 15
# A name has at most so many words, and a body at least as many.
_FEW_WORDS = 4
# A blank line, a postscript, a quotation, or what announces an earlier message.
_BEYOND = re.compile(r"$|(P\.? ?)+[SD]\b|>|-{3,} ?\w|.*[:：]$", re.IGNORECASE)


def signature_span(text: str) -> tuple[int, int]:
    """Where the paragraph with a closing and a name starts and stops. Without one, nowhere."""
    if "\n" not in text:
        return 0, 0
    lines = text.split("\n")
    bare = [line.strip() for line in lines]
    if (found := _closing_and_name(bare)) is None:
        return 0, 0
    closing, name = found
    if (count := _count_signed(bare[name : name + _MOST_LINES + 1])) > _MOST_LINES:
        return 0, 0
    return len("\n".join(lines[:closing])), len("\n".join(lines[: name + count]))


def _closing_and_name(lines: Sequence[str]) -> tuple[int, int] | None:
    """The numbers of those two lines, where they stand apart below a body."""
    filled, words = [number for number, line in enumerate(lines) if line], 0
    for number, following in itertools.pairwise(filled):
        line, above = lines[number][:LONGEST_LINE], lines[number - 1]
        is_apart = words >= _FEW_WORDS and (not above or above[-1] in ".!?。！？")
        if is_apart and _closing().fullmatch(line.rstrip(",.!，")) and _is_name(lines[following]):
            return number, following
        words += len(WORD.findall(line))
    return None


def _count_signed(lines: Sequence[str]) -> int:
    """How many of these lines, from the name on, come before anything that must stay."""
    count = header.start if (header := first_header(lines)) else len(lines)
    return next((n for n, line in enumerate(lines[:count]) if _BEYOND.match(line)), count)


def _is_name(line: str) -> bool:
    """A few words with capitals, or two to four characters of a script that has none."""
    if not 1 < len(line) <= LONGEST_LINE or re.search(r"[\d:：?!？！。,，]|\w{3}\.$", line):
        return False
    words = line.split()
    if line.lower() == line.upper():
        return line.isalpha() and len(line) <= _FEW_WORDS
    is_heading = len(words) == 1 and line.isupper()
    return len(words) <= _FEW_WORDS and not is_heading and (words[0][0] + words[-1][0]).isupper()


@functools.cache
def _closing() -> re.Pattern[str]:
    listed = (each for code in LANGUAGES for each in MAIL_LANGUAGES[code].get("signatures", ()))
    # Its Swedish `/\w+` would also take a command or a folder.
    phrases = [each.rstrip(",.，") for each in listed if not each.startswith("/")]
    return re.compile("|".join([*phrases, _MORE_CLOSINGS, "--"]), re.IGNORECASE)
