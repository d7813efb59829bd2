"""Labels as Python callers hand them over: a list, an array, a matrix of marks or a table."""

import numbers
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.exceptions import DataConversionWarning

from promptjax.api.arguments import column_names, has_columns
from promptjax.api.warning import warn, warn_of
from promptjax.core.inputs import Text
from promptjax.core.shape import Truth, is_labelled
from promptjax.data.cells import fold
from promptjax.data.labels import MISSING, names_in
from promptjax.errors import PromptjaxError
from promptjax.pipeline.labelled import describe_contradictions
from promptjax.prompts.task import labelled_among


class GivenLabels(NamedTuple):
    """In Python's own types, with None for whatever marks a missing value.

    Attributes:
      rows: For each text a label, a list of labels, or its row of a matrix.
      width: The number of columns, if they are a matrix with a 1 or a 0 for each class.
      columns: Their names, if they have any.
    """

    rows: list[Any]
    width: int | None = None
    columns: Sequence[Any] = ()

    @property
    def values(self) -> list[Any]:
        """Every single label that is not blank. A matrix has none."""
        rows = self.rows if self.width is None else ()
        found = (each for row in rows for each in (row if isinstance(row, list) else [row]))
        return [each for each in found if each is not None and fold(str(each))]


NO_LABELS = GivenLabels([])


def read_labels(labels: Any, *, multi_label: bool) -> GivenLabels:
    if labels is None:
        return NO_LABELS
    columns: list[Any] = []
    if sparse.issparse(labels):
        labels = labels.toarray()
    if has_columns(labels):
        columns = column_names(labels)
        labels = np.array([list(labels[name]) for name in columns], object).T
    elif hasattr(labels, "__array__"):
        labels = np.asarray(labels, object)
    rows = list(map(_plain, labels))
    width = labels.shape[1] if getattr(labels, "ndim", 1) == 2 else None
    if not multi_label:
        return GivenLabels(_one_each(rows, width))
    if width is None:
        return GivenLabels(rows, _width_of_marks(rows))
    if columns or not any(isinstance(cell, str) for row in rows for cell in row):
        return GivenLabels(rows, width, list(map(_plain, columns)))
    return GivenLabels(rows)


def _one_each(rows: list[Any], width: int | None) -> list[Any]:
    if width == 1:
        message = "A column-vector y was passed when a 1d array was expected; took its one column."
        warn(message, DataConversionWarning)  # In the words of scikit-learn, which users filter.
        return [row[0] for row in rows]
    if width is not None:
        raise PromptjaxError("The labels have several columns; that takes `multi_label=True`.")
    if any(isinstance(row, list) for row in rows):
        raise PromptjaxError("A label is a list of classes; that takes `multi_label=True`.")
    return rows


def _width_of_marks(rows: Sequence[Any]) -> int | None:
    """Lists are a matrix if all have the same length, of two or more, and hold only 1 and 0."""
    known = [row for row in rows if row is not None]
    if not all(isinstance(row, list) and all(cell in (0, 1) for cell in row) for row in known):
        return None
    widths = set(map(len, known))
    return max(widths) if len(widths) == 1 and max(widths) > 1 else None


def _plain(label: Any) -> Any:
    if isinstance(label, np.number | np.bool_ | np.str_):
        label = label.item()
    if isinstance(label, str | bytes):
        return label
    if isinstance(label, Mapping):
        return names_in(label)
    if isinstance(label, Iterable):
        items = list(map(_plain, label))
        if any(isinstance(each, list) for each in items):
            raise PromptjaxError("A label holds a list of lists; give each text one list at most.")
        return items
    return None if str(label) in MISSING else label


def labelled_of(texts: Sequence[Text], truth: Truth, classes: Sequence[str]) -> list[Any]:
    """The texts to train on, with a warning if any has different labels."""
    labelled = labelled_among(texts, truth)
    places = [f"labels[{row}]" for row in np.flatnonzero(is_labelled(truth))]
    warn_of(describe_contradictions(labelled, places, classes))
    return labelled


def type_of(values: Iterable[object]) -> type | None:
    """The narrowest of bool, int and float that holds them all, or else str; None for no values."""
    types = set(map(type, values))
    for narrow, family in ((bool, bool), (int, numbers.Integral), (float, numbers.Real)):
        if types and all(issubclass(each, family) for each in types):
            return narrow
    return str if types else None
