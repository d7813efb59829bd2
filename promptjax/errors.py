"""The one exception that promptjax raises on purpose."""

import difflib
from collections.abc import Iterable


class PromptjaxError(ValueError):
    """A mistake that the user can mend. The message names the cause and the remedy."""


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence to append to a message if `name` looks like a slip for one of `known`."""
    close = difflib.get_close_matches(name, list(known), n=1)
    return f" Did you mean {close[0]!r}?" if close else ""
