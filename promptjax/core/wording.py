"""Lists in a summary, which must fit a screen however many classes there are."""

from collections.abc import Iterable


def listed(items: Iterable[str], *, most: int = 8) -> str:
    items = list(items)
    rest = f", and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(items[:most]) + rest
