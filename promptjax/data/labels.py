"""Matching the labels that people write to a task's classes."""

import ast
import contextlib
import difflib
import json
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np
from jaxtyping import Int

from promptjax.core.inputs import Text
from promptjax.core.shape import ClassHistory
from promptjax.core.wording import as_labels, listed
from promptjax.data.cells import as_number, as_text, fold
from promptjax.data.columns import FOR_DOUBT, LABELLED_BY, PICKED
from promptjax.data.reading import Chunk, Table
from promptjax.errors import PromptjaxError
from promptjax.io.digests import text_digest

MISSING = {"None", "nan", "<NA>", "NaT"}  # how Python, NumPy and pandas print a missing value
# How R, Excel, pandas and databases write one into a file. A class may still have such a name.
MISSING_IN_FILES = {"NA", "#N/A", "NaN", "nan", "<NA>", "NULL", "null", "\\N"}
NEEDS_MULTI_LABEL = "is a list of classes. Give `multi_label` if a text may have several."
# A class's own name is least likely to hold the first.
_SEPARATORS = (r"[;；\n]", r"[|｜]", r"[,，、]")
# From this likeness to a class's name, a label is taken for a typing mistake.
_SLIP, _CLASSES_SHOWN = 0.7, 8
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

    def __init__(self, classes: Sequence[str], history: ClassHistory | None = None) -> None:
        """With a `history`, a class's former names are read as it too."""
        self._classes, history = list(classes), history or ClassHistory()
        self._exact = {name: i for i, name in enumerate(classes)}
        self._exact |= {old: self._exact[new] for old, new in history.renamed.items()}
        self._folded = [(fold(name), i) for name, i in self._exact.items()]
        self._names = {name for name, _ in self._folded}
        self._numbers = [(as_number(name), i) for name, i in self._folded]
        # With classes "1" to "5", the label 1 could be the first class or the second.
        self._has_numbers = any(number is not None for number, _ in self._numbers)
        self._takes_indices = not (self._has_numbers or history.renumbered)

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
            f"{', '.join(map(repr, self._classes))}{indices}. {self._remedy(text[:80])} "
            "`label_column` chooses another column, and `label_column=` none."
        )

    def _remedy(self, label: str) -> str:
        """For a slip of the fingers, a number, or a name that is meant as a new class."""
        if as_number(fold(label)) is not None and not self._has_numbers:
            moved = " The classes have changed, so a number names none." * (not self._takes_indices)
            return f"Write the class's name.{moved}"
        names = {fold(name): self._classes[i] for name, i in self._exact.items()}
        if close := difflib.get_close_matches(fold(label), names, n=1, cutoff=_SLIP):
            return f"Did you mean {names[close[0]]!r}? Correct it, or add it to `labels`."
        shown = [*self._classes, label] if len(self._classes) <= _CLASSES_SHOWN else ["...", label]
        return (
            "It looks like a new class. To add it, also to a saved classifier, list it with the "
            f"others in `classes`, or in `labels={as_labels(shown)}`."
        )

    def is_name(self, text: str) -> bool:
        return fold(text) in self._names

    def is_blank(self, label: object) -> bool:
        if not isinstance(label, str):
            return str(label) in MISSING
        return not fold(label) or (label.strip() in MISSING_IN_FILES and not self.is_name(label))

    def _matches(self, folded: str) -> list[int]:
        if by_name := {i for name, i in self._folded if name == folded}:
            return sorted(by_name)
        if (number := as_number(folded.removesuffix(",0"))) is None:  # 1,0 is 1.0 in Europe
            return []
        if self._takes_indices:
            return [i for i in range(len(self._classes)) if i == number]
        return sorted({i for candidate, i in self._numbers if candidate == number})

    def numbers(self, chunk: Chunk) -> Int[np.ndarray, " text"]:
        """The number of each row's class, or -1 where its label is blank."""
        known: dict[str | None, int | None] = {None: None}
        for row, label in enumerate(chunk.labels):
            if label not in known:
                known[label] = self.index(label, place=chunk.place(row))
        return np.array([-1 if known[each] is None else known[each] for each in chunk.labels], int)


def model_labelled(records: Sequence[object], texts: Sequence[Text]) -> set[str]:
    """The digests of the texts whose rows name a model in `labelled_by`."""
    names = (each.get(LABELLED_BY) if isinstance(each, dict) else None for each in records)
    return {text_digest(t) for t, name in zip(texts, names, strict=True) if as_text(name).strip()}


def describe_labellers(table: Table, *, measures: bool = False) -> list[str]:
    """Who gave a table's labels, if it says so; if it `measures`, also how rows were picked."""
    if table.label_column is None or not {LABELLED_BY, PICKED} & {*table.columns}:
        return []
    rows = (row for c in table.chunks() for row, y in zip(c.rows, c.labels, strict=True) if y)
    cells = {
        (column, as_text(row.get(column)).strip()[:80])
        for row in rows
        for column in (LABELLED_BY, PICKED)
    }
    lines = []
    if names := sorted(name for column, name in cells if name and column == LABELLED_BY):
        lines.append(
            f"{table.name}: labelled by {listed(names, most=3)}. On model-labelled rows, the "
            "accuracy is only the agreement with that model."
        )
    if measures and (PICKED, FOR_DOUBT) in cells:
        lines.append(
            f"{table.name}: its rows were picked for doubt, so its figures hold for no others."
        )
    return lines


def labelled_texts(table: Table, classes: Sequence[str]) -> Iterator[tuple[Text, int]]:
    """Every row's text, with the number of its class or -1."""
    for chunk in table.chunks():
        yield from zip(chunk.texts, LabelMatcher(classes).numbers(chunk).tolist(), strict=True)
