"""The one exception that promptjax raises on purpose."""

import difflib
import functools
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

Value = TypeVar("Value")


class PromptjaxError(ValueError):
    """A mistake that the user can mend. The message names the cause and the remedy."""


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence to append to a message if `name` looks like a slip for one of `known`."""
    close = difflib.get_close_matches(name, list(known), n=1)
    return f" Did you mean {close[0]!r}?" if close else ""


def once(function: Callable[..., Value]) -> Callable[..., Value]:
    """`functools.cache`, for refusals too: a server that is down is not asked again and again."""

    @functools.cache
    def outcome(*arguments: Any) -> Value | PromptjaxError:
        try:
            return function(*arguments)
        except PromptjaxError as error:
            return error

    def cached(*arguments: Any) -> Value:
        if isinstance(value := outcome(*arguments), PromptjaxError):
            raise value.with_traceback(None)
        return value

    return cached
