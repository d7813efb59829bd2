"""Parts of a summary, which must fit a screen however many classes there are."""

import re
import shlex
from collections.abc import Iterable

_CHARACTERS = 160


class Detail(str):
    """A line on how a job was done. A command prints it only with `verbose`."""


def details(lines: Iterable[str]) -> list[str]:
    return list(map(Detail, lines))


def listed(items: Iterable[str], *, most: int = 8) -> str:
    """Up to `most` of them, and fewer if they are long."""
    items = list(items)
    while most > 2 and len(", ".join(items[:most])) > _CHARACTERS:
        most -= 1
    rest = f", and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(items[:most]) + rest


def as_labels(names: Iterable[str]) -> str:
    """As the value of `labels` in a shell, where a name stays text."""
    escaped = (re.sub(r"[,，=|\\]", r"\\\g<0>", name).replace("`", "'") for name in names)
    return shlex.quote(",".join(escaped))


def count_rows(*, rows: int, empty: int, shortened: int, limit: int) -> str:
    odd = [f"{empty} empty"] * bool(empty)
    odd += [f"{shortened} shortened to {limit} tokens"] * bool(shortened)
    return f"rows: {rows}" + f" ({', '.join(odd)})" * bool(odd)
