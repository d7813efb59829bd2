"""Finds the texts of a job that came before, so that each is answered once."""

import collections
from collections.abc import Sequence
from typing import NamedTuple

from promptjax.core.inputs import Text
from promptjax.core.records import as_records, from_records
from promptjax.pipeline.source import Source
from promptjax.runtime.journal import Arrays

# Of the texts that are remembered and their results. Those that came least recently make room.
_MOST_BYTES, _BYTES_AN_ENTRY = 2**26, 400


class Chunk(NamedTuple):
    """The `new` texts need an answer. Each text of the chunk has a list that will hold its own."""

    new: Sequence[Text]
    new_slots: Sequence[list[bytes]]
    slots: Sequence[list[bytes]]


class Repeats:
    """Call `split` and `joined` in the chunks' order. `split` may be several chunks ahead."""

    def __init__(self, sources: Sequence[Source]) -> None:
        rows = 1 + sum(len(each.prompts.templates) for each in sources)
        result_bytes = 8 * rows * len(sources[0].classes)
        self._slots = collections.OrderedDict[Text, list[bytes]]()
        self._entry_bytes, self._bytes = result_bytes + _BYTES_AN_ENTRY, 0

    def can_hold(self, texts: int, *, characters: float) -> bool:
        return texts * (self._entry_bytes + characters) <= _MOST_BYTES

    def split(self, texts: Sequence[Text]) -> Chunk:
        new, slots = dict[Text, list[bytes]](), []
        for text in texts:
            if text not in self._slots:
                self._slots[text] = new[text] = []
                self._bytes += self._entry_bytes + len(str(text))
            self._slots.move_to_end(text)
            slots.append(self._slots[text])
        while self._bytes > _MOST_BYTES:
            oldest, _ = self._slots.popitem(last=False)
            self._bytes -= self._entry_bytes + len(str(oldest))
        return Chunk([*new], [*new.values()], slots)

    def joined(self, chunk: Chunk, results: Arrays) -> Arrays:
        """For all its texts, from the `results` of the new ones."""
        records = as_records(dict(sorted(results.items())))  # A journal keeps no order.
        for slot, record in zip(chunk.new_slots, records, strict=True):
            slot.append(record.tobytes())
        return from_records(bytearray().join(slot[0] for slot in chunk.slots), records.dtype)
