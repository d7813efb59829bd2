"""Runs a checkpoint's chat template, such that it writes the same on any day."""

import datetime
from collections.abc import Sequence
from typing import Any

# A role, and what it says.
Turn = tuple[str, str]

_DAY = datetime.datetime(2024, 7, 26)
_FIELDS = {f"%{code}": _DAY.strftime(f"%{code}") for code in "aAbBcdDeFHIjmMpSTuwxXyYzZ"}
_FIELDS |= {f"%-{code}": str(int(_FIELDS[f"%{code}"])) for code in "dHIjmM"}
# This hides transformers' own `strftime_now`. It is a macro, since a template is given only plain
# data and never a function. Jinja drops the last line break.
_FIXED_DATE = (
    "{% macro strftime_now(pattern) %}{% set date = namespace(text=pattern) %}"
    "{% for code, value in date_fields.items() %}"
    "{% set date.text = date.text.replace(code, value) %}"
    "{% endfor %}{{ date.text }}{% endmacro %}\n"
)


def render(loaded: Any, turns: Sequence[Turn], *, generation_prompt: bool = False) -> str:
    """The conversation as transformers' tokenizer writes it, without thinking where it can."""
    return loaded.apply_chat_template(
        [{"role": role, "content": content} for role, content in turns],
        chat_template=_FIXED_DATE + loaded.get_chat_template(),
        tokenize=False,
        add_generation_prompt=generation_prompt,
        enable_thinking=False,
        date_fields=_FIELDS,
    )


def tokens_after_reply(loaded: Any) -> set[int]:
    """The added tokens that follow a reply, up to the user's next words or to the very end."""
    try:
        rendered = render(loaded, [("user", "@@text@@"), ("assistant", "@@reply@@")] * 2)
    except Exception:  # A template can raise anything. The chat method reports that.
        return set()
    after = "".join(part.partition("@@reply@@")[2] for part in rendered.split("@@text@@"))
    added = loaded.get_added_vocab()
    return {token for name, token in added.items() if name.strip() and name in after}
