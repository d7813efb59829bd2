"""A text as `auto` gives it to a model: without its signature, and with emoji as words."""

import re

from promptjax.core.inputs import Parts, Text
from promptjax.prompts.quotes import quoted_lines
from promptjax.prompts.signatures import signature_span

# The blocks that hold pictures. Signs such as ©, ™, arrows and bullets are not among them.
_PICTURE = re.compile("[\u2300-\u23ff\u2600-\u27bf\u2b50-\u2b55\U0001f000-\U0001faff]")
# Their names would put words about skin into a text.
_SKIN_TONES = re.compile("[\U0001f3fb-\U0001f3ff]")


def as_message(text: Text, language: str) -> Text:
    """Most texts stay as they are. `language` is that of the emoji's names."""
    if isinstance(text, Parts):
        return text.changed_by(lambda piece: as_message(piece, language))
    start, stop = signature_span(text)
    return spell_emoji(text[:start].rstrip() + text[stop:] if stop else text, language)


def blank_signature(text: Text) -> Text:
    """With spaces in its place, so that every other word stays where it is."""
    if isinstance(text, Parts):
        return text.changed_by(blank_signature)
    start, stop = signature_span(text)
    return text[:start] + " " * (stop - start) + text[stop:]


def blank_thread(text: Text) -> Text:
    """The same for the earlier messages that it quotes."""
    if isinstance(text, Parts):
        return text.changed_by(blank_thread)
    lines = zip(text.split("\n"), quoted_lines(text), strict=True)
    return "\n".join(" " * len(line) if is_quoted else line for line, is_quoted in lines)


def spell_emoji(text: str, language: str) -> str:
    """By their Unicode names in brackets. A run of one is counted, as in `(5 star)`."""
    if text.isascii() or not _PICTURE.search(text):
        return text
    import emoji  # Most files have none, and it reads a large table.

    plain, words, done = _SKIN_TONES.sub("", text), list[str](), 0
    for found in emoji.emoji_list(plain):
        picture, start = found["emoji"], found["match_start"]
        if start < done or not _PICTURE.search(picture):
            continue
        run = re.compile(f"(?:{re.escape(picture)}\ufe0f?)+").match(plain, start)
        count, stop = (run[0].count(picture), run.end()) if run else (1, found["match_end"])
        name = emoji.demojize(picture, ("", ""), language=language).replace("_", " ")
        words += [plain[done:start].strip(" "), f"({count} {name})" if count > 1 else f"({name})"]
        done = stop
    return " ".join(filter(None, [*words, plain[done:].lstrip(" ")])) if words else text
