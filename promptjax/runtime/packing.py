"""Packs sequences into batches of a few fixed shapes.

Padding wastes arithmetic and each new shape costs a compilation, so many sequences share a row,
and an attention mask keeps them apart. Attention costs more in a wider row, so rows are as narrow
as their longest sequence allows, and shorter sequences fill the gaps in the wide ones. On a CPU a
wider row is taken where it saves more padding than that costs.
"""

import bisect
import copy
import dataclasses
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from jaxtyping import Int, Shaped

from promptjax.core.ragged import Ragged

_USUAL = 128
# Beyond this width padding costs more than compiling, so there are four widths to a doubling.
_WIDE = 1024
# Other widths to choose from. The last three hold a window of 256 tokens with its prompt.
_TIGHT = (64, 128, 256, 288, 320, 384)
# Tracing a new shape and loading its cached program takes about as long as so many tokens.
_NEW_SHAPE = 400


@dataclasses.dataclass(frozen=True)
class Placement:
    """Where in one batch each of its sequences stands, row by row and left to right."""

    shape: tuple[int, int]
    sequences: Int[np.ndarray, " placed"]
    rows: Int[np.ndarray, " placed"]

    def columns(self, lengths: Int[np.ndarray, " sequences"]) -> Int[np.ndarray, " placed"]:
        """Where each placed sequence starts, if they have these lengths and touch."""
        placed = lengths[self.sequences]
        starts = np.cumsum(placed) - placed
        return starts - starts[np.searchsorted(self.rows, self.rows)]

    def cells(
        self, lengths: Int[np.ndarray, " sequences"]
    ) -> tuple[Int[np.ndarray, " total"], Int[np.ndarray, " total"]]:
        """The row and the column of each value of the placed sequences."""
        placed = lengths[self.sequences]
        return np.repeat(self.rows, placed), Ragged.ranges(placed, self.columns(lengths)).values

    def narrowed(self, width: int) -> "Placement":
        """The same rows with at most so many columns."""
        return dataclasses.replace(self, shape=(self.shape[0], min(self.shape[1], width)))

    def lay_out(
        self,
        cells: tuple[Int[np.ndarray, " total"], Int[np.ndarray, " total"]],
        values: Shaped[np.ndarray, " total *rest"],
        *,
        stride: int = 1,
        fill: int = 0,
    ) -> Int[Any, "rows columns *rest"]:
        """`values` at their cells, in an array with one column for every `stride` of the batch."""
        rows, width = self.shape
        laid = np.full((rows, width // stride, *values.shape[1:]), fill, np.int32)
        laid[cells] = values
        return laid


def pack(
    sizes: Int[np.ndarray, " sequences"],
    *,
    batch_tokens: int,
    devices: int,
    context: int,
    attention_width: int | None = None,
) -> Iterator[Placement]:
    """Places every sequence once, longest first.

    Args:
      sizes: The room that each sequence takes; at least 1.
      batch_tokens: The size of a batch on one device, which is still given at least one row.
      devices: The rows of a batch divide evenly among this many.
      context: Rows are wider than the model's context only where a sequence is.
      attention_width: Where attention takes as long as all else. With it, each batch takes the
        width that is cheapest for a token. That needs more shapes, and on a TPU a width should be
        a multiple of 128.
    """
    stock, used = _Stock(sizes), set[tuple[int, int]]()

    def height_of(width: int) -> int:
        height = max(1, batch_tokens // width)
        if width == _USUAL and stock.total <= (height - height // 4) * devices * width * 0.95:
            return max(1, height // 4)  # The last few rows do not pay for a whole batch.
        return height

    if len(sizes) == 1:  # A text that is served by itself does not pay for a batch.
        yield stock.fill(devices, _width(int(sizes[0]), context=0))
    while stock.sizes:
        longest = stock.sizes[-1]
        usual = _width(longest, context)
        widest = max(usual, min(context, batch_tokens))
        widths = {
            usual,
            *(each for each in _TIGHT if attention_width and longest <= each <= widest),
        }
        trials: list[tuple[float, Placement, _Stock]] = []
        for width in sorted(widths):
            cost = 1 + width / (attention_width or math.inf)  # Of a token, if the rows are full.
            if any(other <= cost for other, _, _ in trials):
                break
            placement = (rest := stock.copy()).fill(height_of(width) * devices, width)
            cost *= math.prod(placement.shape) / (stock.total - rest.total)
            if placement.shape not in used and width != _USUAL:
                cost *= 1 + _NEW_SHAPE / stock.total
            trials.append((cost, placement, rest))
        _, placement, stock = min(trials, key=lambda trial: trial[0])
        used.add(placement.shape)
        yield placement


def round_up(width: int) -> int:
    """To one of four widths in each doubling, and a multiple of eight."""
    step = max(8, 1 << max((width - 1).bit_length() - 3, 0))
    return -(-width // step) * step


def _width(longest: int, context: int) -> int:
    """Room for two of the longest sequence if the context allows, so that rows can fill up."""
    width = _USUAL
    while width < max(longest, min(2 * longest, context, 512)):
        width *= 2
    step = width // 8 if width > _WIDE else width
    return -(-longest // step) * step


class _Stock:
    """The sequences not yet placed, grouped by size."""

    def __init__(self, sizes: Int[np.ndarray, " sequences"]) -> None:
        order = np.argsort(sizes, kind="stable")
        distinct, starts = np.unique(sizes[order], return_index=True)
        self.sizes: list[int] = distinct.tolist()
        self.total = int(sizes.sum())
        self._waiting = dict(zip(self.sizes, np.split(order, starts[1:]), strict=False))

    def fill(self, height: int, width: int) -> Placement:
        """Takes the sequences for one batch. A row's pattern is repeated while it lasts."""
        sequences, rows = [], []
        row = 0
        while row < height and self.sizes:
            pattern = self._pattern(width)
            repeats = min(height - row, *(len(self._waiting[s]) // n for s, n in pattern.items()))
            block = [self._take(s, n * repeats).reshape(repeats, n) for s, n in pattern.items()]
            sequences.append(np.hstack(block).ravel())
            rows.append(np.repeat(np.arange(row, row + repeats), sum(pattern.values())))
            row += repeats
        return Placement((height, width), np.concatenate(sequences), np.concatenate(rows))

    def copy(self) -> "_Stock":
        """To try a batch on."""
        other = copy.copy(self)
        other.sizes, other._waiting = list(self.sizes), dict(self._waiting)
        return other

    def _pattern(self, room: int) -> dict[int, int]:
        """How many sequences of each size make the next row: always the largest that fits."""
        pattern = {}
        index = len(self.sizes)
        while index := bisect.bisect_right(self.sizes, room, hi=index):
            index -= 1
            size = self.sizes[index]
            count = min(room // size, len(self._waiting[size]))
            # One fewer leaves room for two short sequences where the gap would hold none.
            gap, shortest = room - count * size, self.sizes[0]
            if count > 1 and 2 < gap < shortest and gap + size >= 2 * shortest:
                count -= 1
            pattern[size] = count
            room -= count * size
        return pattern

    def _take(self, size: int, count: int) -> Int[np.ndarray, " count"]:
        taken, self._waiting[size] = self._waiting[size][:count], self._waiting[size][count:]
        self.total -= size * count
        if not len(self._waiting[size]):
            self.sizes.remove(size)
        return taken
