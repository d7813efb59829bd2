"""Parts of a summary, which must fit a screen however many classes there are."""

from collections.abc import Iterable

_CHARACTERS = 160


def listed(items: Iterable[str], *, most: int = 8) -> str:
    """Up to `most` of them, and fewer if they are long."""
    items = list(items)
    while most > 2 and len(", ".join(items[:most])) > _CHARACTERS:
        most -= 1
    rest = f", and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(items[:most]) + rest


def count_rows(*, rows: int, empty: int, shortened: int, limit: int) -> str:
    return f"rows: {rows} ({empty} empty, {shortened} shortened to {limit} tokens)"
