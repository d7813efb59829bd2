"""Seeded samples of a file. Files are often sorted by class, so their start is no sample."""

import heapq
import random
from collections.abc import Iterable
from typing import TypeVar

from promptjax.core.inputs import Text
from promptjax.data.reading import Table
from promptjax.io.digests import digest

Item = TypeVar("Item")


def sample(items: Iterable[Item], *, size: int, seed: int) -> list[Item]:
    """Up to `size` items, drawn uniformly in one pass and kept in their order."""
    generator = random.Random(int(seed))
    drawn = heapq.nsmallest(size, enumerate(items), key=lambda _: generator.random())
    return [item for _, item in sorted(drawn, key=lambda pair: pair[0])]


def sample_present(texts: Iterable[Text], *, size: int, seed: int) -> list[Text]:
    """Of those that are not blank. A file that was itself drawn with this seed must not skew it."""
    return sample((text for text in texts if text.strip()), size=size, seed=seed + 2**40)


def sample_beside(
    taken: Iterable[Text], texts: Iterable[Text], *, size: int, seed: int
) -> list[Text]:
    """Distinct texts that are not `taken`, since a copy of a held-out text would vote for it.

    Taking a few more leaves the rest of the sample as it was, whose scores may be in a cache.
    """
    stripped, generator = {text.strip() for text in taken}, random.Random(int(seed))
    distinct = list({text.strip(): text for text in texts}.values())
    lots = [(generator.random(), number) for number in range(len(distinct))]
    drawn = heapq.nsmallest(size, (lot for lot in lots if distinct[lot[1]].strip() not in stripped))
    return [distinct[number] for number in sorted(number for _, number in drawn)]


def sample_distinct(texts: Iterable[Text], *, size: int, seed: int) -> list[Text]:
    """Up to `size` distinct texts, each as likely as another however often it is repeated."""
    kept: dict[str, Text] = {}
    for text in texts:
        kept.setdefault(digest([seed, text.strip()]), text)
        if len(kept) > 2 * size:
            kept = {lot: kept[lot] for lot in sorted(kept)[:size]}
    return [kept[lot] for lot in sorted(kept)[:size]]


def sample_texts(table: Table, *, size: int, seed: int) -> list[Text]:
    """A sample of the texts that are not blank."""
    texts = (text for chunk in table.chunks() for text in chunk.texts if text.strip())
    return sample(texts, size=size, seed=seed)
