"""Labels where a text may have several classes: a list in one cell, or a 0/1 column a class."""

import collections
import json
import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from jaxtyping import Int

from promptjax.core.shape import Shape, Truth
from promptjax.core.wording import listed
from promptjax.data.cells import as_number, as_text, fold
from promptjax.data.columns import name_key
from promptjax.data.input_file import Row
from promptjax.data.labels import (
    MISSING,
    MISSING_IN_FILES,
    NEEDS_MULTI_LABEL,
    LabelMatcher,
    names_in,
    split_label,
)
from promptjax.data.reading import Chunk, Table
from promptjax.errors import PromptjaxError

NONE = "none"
_BITS = {"0", "1", "true", "false"}
_MARKS = dict.fromkeys(["1", "1,0", "true", "yes", "y", "x", "✓", "wahr", "是"], True)
_MARKS |= dict.fromkeys(["0", "0,0", "false", "no", "n", "falsch", "否"], False)


class TagMatcher:
    """Finds the classes that a label names, as a row of 1 and 0. A blank one gives a row of -1."""

    def __init__(self, shape: Shape) -> None:
        self._shape, self._matcher = shape, LabelMatcher(shape.classes, shape.history)

    def row(self, label: object, *, place: str) -> Int[np.ndarray, " class"]:
        count = len(self._shape.classes)
        if isinstance(label, Iterable) and not isinstance(label, str | bytes):
            names = names_in(label)
        elif self._matcher.is_blank(label):
            return np.full(count, -1)
        else:
            names = split_label(as_text(label), self._matcher.is_name)
        fits = len(names) in (count, len(self._shape.proper))
        is_marks = fits and set(map(_mark, names)) <= _BITS
        if _is_indicator(names):
            if not fits:
                raise PromptjaxError(
                    f"{place}: the label has {len(names)} marks, and there are {count} classes."
                )
            return self.marked(names, place=place)
        if is_marks and len(names) > 1 and not all(map(self._matcher.is_name, names)):
            raise PromptjaxError(
                f"{place}: {as_text(label)} could be the numbers of classes, or a 1 or 0 for each "
                "class. Write the classes' names."
            )
        row = np.zeros(count, int)
        for name in names:
            if fold(name) != NONE or self._matcher.is_name(name):
                index = self._matcher.index(name, place=place)
                row[index or 0] |= index is not None
        return self._with_other(row, place)

    def marked(self, cells: Sequence[object], *, place: str) -> Int[np.ndarray, " class"]:
        """From a cell for each class. That of `other` may be left out. A blank one counts as 0."""
        texts = list(map(_mark, cells))
        if not any(texts):
            return np.full(len(self._shape.classes), -1)
        if odd := [text for text in texts if text and text not in _MARKS]:
            raise PromptjaxError(f"{place}: a class's column holds {odd[0][:80]!r}, not 1 or 0.")
        row = np.array([_MARKS.get(text, False) for text in texts], int)
        if len(row) < len(self._shape.classes):
            row = np.insert(row, self._shape.other or 0, 0)
        return self._with_other(row, place)

    def _with_other(self, row: Int[np.ndarray, " class"], place: str) -> Int[np.ndarray, " class"]:
        if (other := self._shape.other) is not None:
            if row[other] and row.sum() > 1:
                raise PromptjaxError(
                    f"{place}: {self._shape.classes[other]!r} says that no class fits, and the "
                    "label names another too. With `other=` it is an ordinary class."
                )
            row[other] = not row[self._shape.proper].any()
        return row


class TruthReader:
    """Reads a table's labels in the form that the `shape` of the task gives them."""

    def __init__(self, table: Table, shape: Shape) -> None:
        self._table, self._shape, wide = table, shape, shape.with_removed
        self._matcher, self._tags = LabelMatcher(wide.classes, wide.history), TagMatcher(wide)
        self._columns = _class_columns(table, wide) if shape.multi_label else []

    def __call__(self, chunk: Chunk) -> Truth:
        read = self._tagged(chunk) if self._shape.multi_label else self._matcher.numbers(chunk)
        count = len(self._shape.classes)
        note = f"{self._table.name}: labels of removed classes are left out of the figures."
        has_removed = np.any(read >= count if read.ndim == 1 else read[:, count:] > 0)
        if has_removed and note not in self._table.notes:
            self._table.notes.append(note)
        return self._shape.without_removed(read)

    def _tagged(self, chunk: Chunk) -> Truth:
        cells = [tuple(_any_mark(row, own) for own in self._columns) for row in chunk.rows]
        read = self._tags.marked if self._columns else self._tags.row
        rows: dict[object, np.ndarray] = {}
        keys = cells if self._columns else chunk.labels
        for number, key in enumerate(keys):
            if key not in rows:
                rows[key] = read(key, place=chunk.place(number))  # type: ignore[arg-type]
        return np.array([rows[key] for key in keys])


def tags_cell(names: Sequence[str], classes: Sequence[str]) -> str:
    """Some of the `classes` in one cell: joined by `;`, unless a name could then be misread."""
    if all(re.fullmatch(r"[\w -]+", name) and name.casefold() != NONE for name in classes):
        return ";".join(names) or NONE
    return json.dumps(list(names), ensure_ascii=False)


def flag_columns(table: Table) -> list[str]:
    """In a table without a column of labels, those that hold 1 and 0, or the like."""
    if _has_label_cells(table):
        return []
    columns = [c for c in table.columns if c not in (*table.text_columns, table.pair_column)]
    found = [column for column in columns if column.strip() and _holds_marks(column, table)]
    if found:
        table.notes.append(f"{table.name}: took the columns {listed(found)} for classes.")
    return found


def count_tags(labels: Mapping[str, int]) -> collections.Counter[str]:
    """From how often each cell occurs, how often each name does."""
    counts: collections.Counter[str] = collections.Counter()
    # In a file that joins names by `;` or `|`, a comma is part of a name.
    has_bars = any(set(label) & set(";；|｜") for label in labels)
    for label, count in labels.items():
        names = split_label(label, lambda text: has_bars and not set(text) & set(";；|｜\n[{"))
        if _is_indicator(names):
            raise PromptjaxError(
                f"The label {label[:80]!r} has a mark for each class; name those with `labels`."
            )
        counts.update({name: count for name in names if fold(name) not in ("", NONE)})
    return counts


def require_single(labels: Iterable[str], *, place: str) -> None:
    """Refuses a label such as `a;b` where `a` also occurs in another one."""
    parts = {label: set(map(fold, split_label(label))) for label in labels}
    uses = collections.Counter(part for each in parts.values() for part in each)
    for label, own in parts.items():
        shared = [uses[part] > 1 for part in own]
        if len(own) > 1 and (all(shared) or (any(shared) and set(label) & set(";；|["))):
            raise PromptjaxError(
                f"{place}: the label {label[:80]!r} {NEEDS_MULTI_LABEL} If it is one class, name "
                "all the classes with `labels` or `classes`."
            )


def _has_label_cells(table: Table) -> bool:
    return table.label_column is not None and not table.is_blank(table.label_column)


def _class_columns(table: Table, shape: Shape) -> list[list[str]]:
    """The column of each class, if the table keeps its labels so. A merged class has several."""
    if table.ignores_labels or _has_label_cells(table):
        return []
    by_key = {name_key(column): column for column in table.columns}
    for column in (*table.text_columns, table.pair_column):
        by_key.pop(name_key(column), None)
    found: dict[str, list[str]] = {name: [] for name in shape.classes}
    for written, name in [*zip(found, found, strict=True), *shape.history.renamed.items()]:
        found[name] += filter(None, [by_key.get(name_key(written))])
    missing = [shape.classes[n] for n in shape.proper if not found[shape.classes[n]]]
    if not missing:
        return list(filter(None, found.values()))
    if any(_holds_marks(column, table) for own in found.values() for column in own):
        table.notes.append(
            f"{table.name}: some classes have a column and {missing[0]!r} has none, so these "
            "columns are not read as labels."
        )
    return []


def _any_mark(row: Row, columns: Sequence[str]) -> str:
    """The cell that says yes, if one does."""
    cells = (as_text(row.get(column)) for column in columns)
    return max(cells, key=lambda cell: (_MARKS.get(_mark(cell), bool(_mark(cell))), bool(cell)))


def _is_indicator(names: Sequence[str]) -> bool:
    """Whether a list must be a 1 or a 0 for each class, since it repeats one of them."""
    marks = list(map(_mark, names))
    return set(marks) <= _BITS and len(set(marks)) < len(marks)


def _mark(cell: object) -> str:
    if str(cell) in MISSING or str(cell) in MISSING_IN_FILES:
        return ""
    number = as_number(text := fold(as_text(cell)))
    return str(int(number)) if number is not None and number in (0, 1) else text


def _holds_marks(column: str, table: Table) -> bool:
    """Whether most of its cells are marks. An odd one is then reported when it is read."""
    cells = (_mark(row.get(column)) for chunk in table.chunks() for row in chunk.rows)
    is_mark = collections.Counter(text in _MARKS for text in cells if text)
    return is_mark[True] > is_mark[False]
