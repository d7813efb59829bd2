"""Which examples each step takes, packed into rows of at most three shapes for a whole run."""

import heapq
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Array, Int

from promptjax.core.ragged import Ragged
from promptjax.engines.encoder import Rows
from promptjax.runtime.packing import Placement
from promptjax.tuning.examples import Examples

# Attention is cheap in a row this wide, and it holds enough short texts to fill evenly.
_WIDTH = 128

Group = Int[np.ndarray, " example"]


class Batch(NamedTuple):
    """One step's examples, in parts that go through the model one after another.

    Attributes:
      rows: As in scoring, with an axis for the parts after that of the rows.
      slots: Which word of which example a read counts toward, or -1.
      divisors: What a read's log-probability is divided by.
    """

    rows: Rows
    targets: Int[Array, "rows parts reads"]
    slots: Int[Array, "rows parts reads"]
    divisors: Int[Array, "rows parts reads"]


def upsampled(labels: Int[np.ndarray, " example"]) -> Group:
    """The examples, with those of each class repeated until it is as large as the largest."""
    members = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    return np.concatenate([np.resize(each, max(map(len, members))) for each in members])


def shuffled_groups(pool: Group, *, size: int, steps: int, seed: int) -> list[Group]:
    """The examples of each step. Every epoch has a new order, and may end on a smaller batch."""
    generator = np.random.default_rng(seed)

    def epochs() -> Iterator[Group]:
        while True:
            yield from in_groups(generator.permutation(pool), size=size)

    return list(itertools.islice(epochs(), steps))


def in_groups(pool: Group, *, size: int) -> list[Group]:
    return np.split(pool, range(size, len(pool), size))


class Batches(Sequence[Batch]):
    """Groups of examples, each spread evenly over the same number of rows.

    What is in a row does not depend on the number of devices, which only adds empty rows at the
    end. Dropout goes by the row, so any layout of devices trains the same weights.

    Attributes:
      slots: The most examples in a batch, and the most label words of one.
      part_tokens: The tokens that a device works on at a time.
    """

    def __init__(
        self, examples: Examples, groups: Sequence[Group], *, devices: int, batch_tokens: int
    ) -> None:
        self._examples, self.groups = examples, groups
        sequences = examples.sequences
        self.slots = max(map(len, groups)), int(sequences.lengths.max())
        self._sizes = sequences.sum(examples.ids.lengths[sequences.values]).astype(int)
        self._reads = sequences.sum(examples.reads.lengths[sequences.values]).astype(int)

        tokens = max(int(self._sizes[group].sum()) for group in groups)
        width = max(min(_WIDTH, batch_tokens), int(self._sizes.max()))
        self._filled = min(self.slots[0], max(1, round(tokens / width)))
        self._parts = -(-self._filled // (devices * max(1, batch_tokens // width)))
        self._rows = -(-self._filled // (self._parts * devices)) * devices

        needs = np.array([self._place(group)[1:] for group in groups])
        widest, self._most_reads = -(-int(needs[:, 0].max()) // 8) * 8, int(needs[:, 1].max())
        # A rare long text must not make every step as slow as its own.
        self._widths = [w for w in (widest // 4, widest // 2) if w >= _WIDTH] + [widest]
        self.part_tokens = self._rows // devices * widest

    def __len__(self) -> int:
        return len(self.groups)

    def __getitem__(self, step: int) -> Batch:  # type: ignore[override]
        examples, group = self._examples, self.groups[step]
        rows, needed, _ = self._place(group)
        width = next(each for each in self._widths if each >= needed)
        order = np.argsort(rows, kind="stable")
        chosen = examples.sequences.take(group[order])
        shape = (self._rows * self._parts, width)
        placement = Placement(shape, chosen.values, rows[order][chosen.owners])
        ids, reads, targets = (
            each.take(chosen.values) for each in (examples.ids, examples.reads, examples.targets)
        )
        segments = examples.segments and examples.segments.take(chosen.values)
        cells, read_cells = map(placement.cells, (examples.ids.lengths, examples.reads.lengths))

        def by_token(values: np.ndarray, fill: int = 0) -> Int[Array, "rows parts width"]:
            return placement.lay_out(cells, values, fill=fill).reshape(self._rows, self._parts, -1)

        def by_read(values: np.ndarray, fill: int = 0) -> Int[Array, "rows parts reads"]:
            laid = placement.lay_out(read_cells, values, fill=fill)[:, : self._most_reads]
            return laid.reshape(self._rows, self._parts, -1)

        slots = Ragged.ranges(chosen.lengths, order * self.slots[1]).values
        divisors = reads.lengths if examples.mean else np.ones_like(reads.lengths)
        return Batch(
            Rows(
                ids=by_token(ids.values),
                positions=by_token(Ragged.ranges(ids.lengths).values),
                owners=by_token(ids.owners, fill=-1),
                reads=by_read(reads.shifted(placement.columns(examples.ids.lengths)).values),
                segments=None if segments is None else by_token(segments.values),
            ),
            targets=by_read(targets.values),
            slots=by_read(slots[reads.owners], fill=-1),
            divisors=by_read(divisors[reads.owners], fill=1),
        )

    def _place(self, group: Group) -> tuple[Int[np.ndarray, " example"], int, int]:
        """Each example's row, and the most tokens and reads in a row.

        The longest example that is left goes to the emptiest row.
        """
        sizes, rows = self._sizes[group], np.empty(len(group), int)
        loads = [(0, row) for row in range(self._filled)]
        for example in np.argsort(-sizes, kind="stable"):
            load, rows[example] = loads[0]
            heapq.heapreplace(loads, (load + sizes[example], rows[example]))
        return rows, max(loads)[0], int(np.bincount(rows, self._reads[group]).max())
