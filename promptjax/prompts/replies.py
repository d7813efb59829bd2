"""A reply apart from the thread that it quotes."""

from typing import NamedTuple

from promptjax.core.inputs import Text, is_pair, text_of
from promptjax.prompts.messages import as_message
from promptjax.prompts.quotes import WORD, quoted_lines

# A shorter reply, such as "FYI" or "See below", says nothing by itself.
_FEWEST_WORDS = 4


class Split(NamedTuple):
    reply: Text
    thread: str


def likely_judged(text: Text) -> Text:
    """Without asking a model: most replies that are long enough stand alone."""
    return split.reply if (split := split_reply(text)) else text


def split_reply(text: Text) -> Split | None:
    if is_pair(text) or "\n" not in str(text):
        return None
    own, thread, words = list[str](), list[str](), 0
    for part in [text] if isinstance(text, str) else text.parts:
        lines = list(zip(part.split("\n"), quoted_lines(part), strict=True))
        own.append("\n".join(line for line, is_quoted in lines if not is_quoted).strip())
        if quoted := [line for line, is_quoted in lines if is_quoted]:
            thread += quoted
            words += len(WORD.findall(str(as_message(own[-1], "en"))))
    return Split(text_of(own), "\n".join(thread)) if words >= _FEWEST_WORDS else None
