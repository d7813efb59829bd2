"""The texts of a job, from a file or from a list. A job reads them a chunk at a time."""

import time
from collections.abc import Callable, Container, Iterator, Sequence
from typing import Any, NamedTuple

from promptjax.core.inputs import Text
from promptjax.core.shape import Shape, Truth
from promptjax.data.groups import Groups
from promptjax.data.reading import Table
from promptjax.data.sampling import sample_present
from promptjax.data.tags import TruthReader
from promptjax.pipeline.options import FIT_TEXTS
from promptjax.pipeline.workload import DistinctTexts, Workload
from promptjax.runtime.journal import chunks
from promptjax.workflows import Report

# The rows that are held at a time in a pass that asks no model.
CHUNK = 2048


class Rows(NamedTuple):
    """A chunk of consecutive rows.

    A record is a file's row or a position in a list. `place` says, for a message, where the chunk's
    nth row is.
    """

    records: Sequence[Any]
    texts: Sequence[Text]
    truth: Truth
    place: Callable[[int], str]


class Input(NamedTuple):
    """All the rows of a job.

    Attributes:
      to_fit: The texts to fit on: a uniform sample of a file's, or all of a list's.
      chunks: Reads the rows from the start, in chunks of the given size.
      groups_of: Gives the numbers of a record's `groups`, if the rows are divided into any.
    """

    workload: Workload
    to_fit: Sequence[Text]
    chunks: Callable[[int], Iterator[Rows]]
    groups: Groups | None = None
    groups_of: Callable[[Any], tuple[int, ...]] = lambda record: ()

    @property
    def size(self) -> int:
        return self.workload.rows

    @classmethod
    def of_table(cls, table: Table, shape: Shape, *, seed: int) -> "Input":
        """Reads the table once to count and sample it, so a bad row fails before a model loads."""
        truth_of, sizes = TruthReader(table, shape), []
        started, distinct = time.monotonic(), DistinctTexts()

        def read(size: int) -> Iterator[Rows]:
            return (Rows(c.rows, c.texts, truth_of(c), c.place) for c in table.chunks(size))

        def texts() -> Iterator[Text]:
            for chunk in read(CHUNK):
                sizes.append(len(chunk.texts))
                distinct.add(present := [text for text in chunk.texts if text.strip()])
                yield from present

        to_fit = sample_present(texts(), size=FIT_TEXTS, seed=seed)
        pass_seconds = time.monotonic() - started
        workload = Workload(
            rows=sum(sizes),
            distinct=len(distinct),
            sample=distinct.sample,
            pass_seconds=pass_seconds,
            started=started,
        )
        return cls(workload, to_fit, read)

    @classmethod
    def of_list(cls, texts: Sequence[Text], truth: Truth) -> "Input":
        def rows(at: Sequence[int]) -> Rows:
            return Rows(at, [texts[n] for n in at], truth[list(at)], lambda n: f"texts[{at[n]}]")

        return cls(
            Workload.of(texts), texts, lambda size: map(rows, chunks(range(len(texts)), size))
        )

    def limited(self, minutes: float | None, report: Report | None) -> "Input":
        """This input with a time limit. `report` is told how long the job will take."""
        return self._replace(workload=self.workload.limited(minutes, report))

    def grouped(self, column: str, cell_of: Callable[[Any], object], *, joined: bool) -> "Input":
        """This input, grouped by each record's cell in a `column`. See `Groups` for `joined`."""
        cells = (cell_of(record) for chunk in self.chunks(CHUNK) for record in chunk.records)
        groups = Groups(column, cells, joined=joined)
        return self._replace(groups=groups, groups_of=lambda record: groups.of(cell_of(record)))

    def present(self, but: Container[int] = ()) -> Iterator[tuple[Text, Any]]:
        """Each non-blank text with its record, except at the positions in `but`."""
        rows = (pair for c in self.chunks(CHUNK) for pair in zip(c.texts, c.records, strict=True))
        return (pair for at, pair in enumerate(rows) if pair[0].strip() and at not in but)
