"""The classes that a user's table lists, or that its labels name."""

import collections
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from promptjax.data.cells import as_number, as_text, fold
from promptjax.data.columns import name_key
from promptjax.data.input_file import InputFile, Request
from promptjax.data.labels import MISSING_IN_FILES
from promptjax.data.reading import Table, open_records
from promptjax.data.tags import count_tags, flag_columns, require_single
from promptjax.errors import PromptjaxError

_LAYOUT = (
    "`classes` takes a table, such as a CSV file, whose header has the column name and may have "
    "the column description."
)


class Classes(NamedTuple):
    """Each class's description by its name, in order, and what was guessed on the way."""

    descriptions: dict[str, str]
    notes: list[str]


def read_classes(path: str | Path, *, encoding: str | None = None) -> Classes:
    """From a table with a column `name` and, optionally, `description`."""
    asked = Request(
        text_columns=["name"], label_column="description", encoding=encoding, borrowed=["encoding"]
    )
    file, records = open_records(path, asked)
    names = _column(file, records.columns, "name")
    if names is None:
        raise file.error(f"there is no column 'name'. {_LAYOUT}")
    described = _column(file, records.columns, "description")
    others = [column for column in records.columns if column != names and column.strip()]
    if described is None and others:
        file.note(f"there is no column 'description'; ignored {', '.join(map(repr, others[:10]))}.")

    descriptions: dict[str, str] = {}
    places: dict[str, str] = {}
    for number, row in records.rows():
        place, cells = f"{records.unit} {number}", (row.get(names), row.get(described or names))
        if any(isinstance(cell, dict | list) for cell in cells):
            raise file.error("a name or a description is nested, not a text.", at=place)
        name = as_text(cells[0]).strip()
        description = as_text(cells[1]).strip() if described else ""
        if description and not name:
            raise file.error(f"the description {description[:80]!r} has no name.", at=place)
        if name in places:
            raise file.error(f"the class {name!r} is in {places[name]} too.", at=place)
        if name not in ("", "```"):  # A table that was pasted from Markdown ends in a fence.
            descriptions[name], places[name] = description, place
    if len(descriptions) < 2:
        raise file.error(f"at least two classes are needed, and it lists {len(descriptions)}.")
    return Classes(descriptions, file.notes)


def classes_of_labels(tables: Sequence[Table], *, multi_label: bool = False) -> Classes:
    """Those that the labels in training files name."""
    return name_classes(
        collections.Counter(
            label for table in tables for chunk in table.chunks() for label in chunk.labels if label
        ),
        columns=[column for table in tables if multi_label for column in flag_columns(table)],
        multi_label=multi_label,
        place=" and ".join(table.name for table in tables),
        remedy="Check `label_column`, or give the classes as `labels` or `classes`.",
    )


def name_classes(
    cells: Mapping[str, int], *, columns: Sequence[str], multi_label: bool, place: str, remedy: str
) -> Classes:
    """The classes of labels from a file or from Python. The most frequent spelling names each.

    Args:
      cells: How often each label occurs.
      columns: The names of those that hold a 1 or a 0 for a class.
      remedy: What to do if there are too few classes.
    """
    counts: collections.Counter[str] = collections.Counter()
    for label, count in cells.items():
        if fold(label):
            counts[label.strip()] += count
    missing = [label for label in sorted(MISSING_IN_FILES) if counts.pop(label, 0)]
    if multi_label:
        counts = count_tags(counts) + collections.Counter(columns)
    else:
        require_single(counts, place=place)
    spellings: dict[Decimal | str, list[str]] = {}
    for label, _ in counts.most_common():
        number = as_number(fold(label))
        spellings.setdefault(fold(label) if number is None else number, []).append(label)
    if len(spellings) < 2:
        raise PromptjaxError(
            f"The labels in {place} name {len(spellings)} of the two classes or more that are "
            f"needed. {remedy}"
        )
    names = in_order(each[0] for each in spellings.values())
    notes = [
        f"warning: in {place}, took the labels {', '.join(map(repr, each))} to be one class."
        for each in spellings.values()
        if len(each) > 1
    ]
    notes += [
        f"warning: in {place}, the labels {name!r} and {bare!r} are two classes."
        for name in names
        if (bare := name.rstrip(".,;:。")) != name and bare in names
    ]
    notes += [
        f"warning: in {place}, took {label!r} for a missing label. If it is a class, name all the "
        "classes with `labels`."
        for label in missing
    ]
    return Classes(dict.fromkeys(names, ""), notes)


def in_order(names: Iterable[str]) -> list[str]:
    """Sorted, and by value if all are numbers."""
    numbers = {name: as_number(fold(name)) for name in names}
    if None in numbers.values():
        return sorted(numbers)
    return sorted(numbers, key=lambda name: numbers[name] or 0)


def _column(file: InputFile, columns: list[str], name: str) -> str | None:
    matches = [column for column in columns if name_key(column) in (name, f"{name}s")]
    if len(matches) > 1:
        raise file.error(f"the columns {matches[0]!r} and {matches[1]!r} are alike; keep one.")
    return matches[0] if matches else None
