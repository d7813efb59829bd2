"""Matching the labels that people write to a task's classes."""

import ast
import contextlib
import json
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np
from jaxtyping import Int

from promptjax.core.inputs import Text
from promptjax.core.wording import listed
from promptjax.data.cells import as_number, as_text, fold
from promptjax.data.columns import LABELLED_BY
from promptjax.data.reading import Chunk, Table
from promptjax.errors import PromptjaxError, did_you_mean

MISSING = {"None", "nan", "<NA>", "NaT"}  # how Python, NumPy and pandas print a missing value
# How R, Excel, pandas and databases write one into a file. A class may still have such a name.
MISSING_IN_FILES = {"NA", "#N/A", "NaN", "nan", "<NA>", "NULL", "null", "\\N"}
NEEDS_MULTI_LABEL = "is a list of classes. Give `multi_label` if a text may have several."
# A class's own name is least likely to hold the first.
_SEPARATORS = (r"[;；\n]", r"[|｜]", r"[,，、]")
_MAX_DEPTH = 10  # of brackets and separators within each other
_MAX_PYTHON_CHARS = 100_000  # its parser takes hundreds of times the memory of the text
_QUOTED = re.compile(r"""(?:^|(?<=[\s,]))(['"“‘])(.*?)['"”’](?=\s*(?:,|$|['"“‘]))""")


def split_label(
    text: str, is_name: Callable[[str], bool] = lambda text: False, *, depth: int = 0
) -> list[str]:
    """The names in a cell: joined by `;`, `|` or commas, or a JSON, Python or SQL list."""
    if is_name(text := text.strip()) or depth > _MAX_DEPTH:
        return [text]
    split = partial(split_label, is_name=is_name, depth=depth + 1)
    if text[:1] + text[-1:] in ("[]", "()", "{}"):
        if all(map(is_name, pieces := text.split(";"))):  # as in [urgent];[billing]
            return [piece.strip() for piece in pieces]
        for parse in (json.loads, _as_python):
            with contextlib.suppress(ValueError, RecursionError):
                return names_in(parse(text))
        quoted = [name.strip() for _, name in _QUOTED.findall(text[1:-1])]
        return quoted or split(text[1:-1])
    for separator in _SEPARATORS:
        if len(pieces := re.split(separator, text)) > 1:
            return [name for piece in pieces for name in split(piece)]
    return [text] if text else []


def _as_python(text: str) -> Iterable[object]:
    """A list, a tuple or a mapping, exactly as Python prints it."""
    errors = (SyntaxError, TypeError, MemoryError)
    with contextlib.suppress(*errors), warnings.catch_warnings(action="ignore"):
        value = ast.literal_eval(text) if len(text) <= _MAX_PYTHON_CHARS else None
        # NumPy prints ['a' 'b'], which Python would join into one name.
        if isinstance(value, list | tuple | dict) and repr(value) == text:
            return value
    raise ValueError(text)


def names_in(items: Iterable[object]) -> list[str]:
    """Those of a list; or of a mapping, the keys whose values are true."""
    if isinstance(items, Mapping):
        items = [key for key, value in items.items() if value and value != "0"]
    return [name for each in items if (name := as_text(each).strip())]


class LabelMatcher:
    """Finds the class that a label names."""

    def __init__(self, classes: Sequence[str]) -> None:
        self._classes = list(classes)
        self._exact = {name: i for i, name in enumerate(classes)}
        self._folded = [fold(name) for name in classes]
        self._numbers = [as_number(name) for name in self._folded]
        # With classes "1" to "5", the label 1 could be the first class or the second.
        self._takes_indices = all(number is None for number in self._numbers)

    def index(self, label: object, *, place: str) -> int | None:
        """The index of the label's class, or None if it is blank. `place` goes into messages."""
        if self.is_blank(label):
            return None
        if (text := as_text(label)) in self._exact:
            return self._exact[text]
        folded = fold(text)
        matches = self._matches(folded) or self._matches(folded.rstrip(".。"))
        if len(matches) == 1:
            return matches[0]
        if matches:
            names = " or ".join(repr(self._classes[i]) for i in matches)
            raise PromptjaxError(f"{place}: the label {text!r} could be {names}. Write it exactly.")
        parts = split_label(text)
        if parts != [text.strip()] and all(self._matches(fold(part)) for part in parts):
            raise PromptjaxError(f"{place}: the label {text[:80]!r} {NEEDS_MULTI_LABEL}")
        indices = f" (or 0 to {len(self._classes) - 1})" if self._takes_indices else ""
        raise PromptjaxError(
            f"{place}: the label {text[:80]!r} is not one of the classes "
            f"{', '.join(map(repr, self._classes))}{indices}."
            f"{did_you_mean(text[:80], self._classes)} Correct the label or the classes; "
            "`label_column` chooses another column, and `label_column=` none."
        )

    def is_name(self, text: str) -> bool:
        return fold(text) in self._folded

    def is_blank(self, label: object) -> bool:
        if not isinstance(label, str):
            return str(label) in MISSING
        return not fold(label) or (label.strip() in MISSING_IN_FILES and not self.is_name(label))

    def _matches(self, folded: str) -> list[int]:
        if by_name := [i for i, name in enumerate(self._folded) if name == folded]:
            return by_name
        if (number := as_number(folded.removesuffix(",0"))) is None:  # 1,0 is 1.0 in Europe
            return []
        numbers = range(len(self._classes)) if self._takes_indices else self._numbers
        return [i for i, candidate in enumerate(numbers) if candidate == number]


def chunk_labels(chunk: Chunk, classes: Sequence[str]) -> Int[np.ndarray, " text"]:
    """The number of each row's class, or -1 where its label is blank."""
    matcher = LabelMatcher(classes)
    known: dict[str | None, int | None] = {None: None}
    for row, label in enumerate(chunk.labels):
        if label not in known:
            known[label] = matcher.index(label, place=chunk.place(row))
    return np.array([-1 if known[label] is None else known[label] for label in chunk.labels], int)


def describe_labellers(table: Table) -> list[str]:
    """For a table whose labels train or measure a classifier, if it says who gave them."""
    if table.label_column is None or LABELLED_BY not in table.columns:
        return []
    rows = (row for c in table.chunks() for row, y in zip(c.rows, c.labels, strict=True) if y)
    names = {as_text(row.get(LABELLED_BY)).strip()[:80] for row in rows} - {""}
    line = (
        f"{table.name}: labelled by {listed(sorted(names), most=3)}. On model-labelled rows, the "
        "accuracy is only the agreement with that model."
    )
    return [line] if names else []


def labelled_texts(table: Table, classes: Sequence[str]) -> Iterator[tuple[Text, int]]:
    """Every row's text, with the number of its class or -1."""
    for chunk in table.chunks():
        yield from zip(chunk.texts, chunk_labels(chunk, classes).tolist(), strict=True)
