"""The classes as scikit-learn has them, which is sorted and of the labels' type.

A pipeline keeps the order of `labels` and knows only names, as files and the command line do.
"""

import numbers
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Shaped

from promptjax.api.labels import NO_LABELS, GivenLabels, type_of
from promptjax.core.shape import LabelForm, Shape, Truth
from promptjax.core.wording import listed
from promptjax.data.cells import as_number, as_text, fold
from promptjax.data.columns import name_key
from promptjax.data.labels import LabelMatcher, split_label
from promptjax.data.tags import TagMatcher
from promptjax.decisions.policy import Answers
from promptjax.errors import PromptjaxError


class Classes:
    """Translates a caller's labels for a pipeline, and its answers for the caller.

    Attributes:
      values: What the caller sees as `classes_`.
      order: For each of those, the number of its class in the pipeline.
    """

    def __init__(self, shape: Shape, form: LabelForm) -> None:
        self._shape, self._form, values = shape, form, list(form.values or shape.classes)
        is_numeric = type_of(values) is not str
        if form.matrix:  # scikit-learn compares matrices by position, so the columns stay put.
            matcher = LabelMatcher(shape.classes)
            self.order: list[Any] = [matcher.index(each, place="classes_") for each in values]
        else:
            if len(values) < len(shape.classes):
                values.append(other_number(values) if is_numeric else shape.classes[-1])
            keys: list[Any] = values if is_numeric else list(map(str, values))
            self.order = sorted(range(len(values)), key=keys.__getitem__)
            values = [values[number] for number in self.order]
        self.values: Shaped[np.ndarray, " class"] = np.array(values, None if is_numeric else object)

    def predictions(self, answers: Answers, *, is_empty: np.ndarray) -> np.ndarray:
        answers = answers[:, self.order]
        if self._form.matrix:
            return answers.astype(int)
        if self._shape.multi_label:
            lists = (self.values[row].tolist() for row in answers)
            given = np.fromiter(lists, object, len(answers))
        else:
            given = self.values[answers.argmax(1)]
        return np.where(is_empty, None, given) if is_empty.any() else given  # type: ignore[call-overload]

    def form_for(self, shape: Shape) -> LabelForm:
        """For a new list of classes. A matrix stays one, and classes that are integers stay so."""
        if self._form.matrix:
            numbers = range(len(shape.classes)) if self._shape.other in self.order else shape.proper
            return LabelForm([shape.classes[number] for number in numbers], matrix=True)
        names = [shape.classes[number] for number in shape.proper]
        if self.values.dtype.kind != "i" or not all(re.fullmatch(r"-?\d+", each) for each in names):
            return LabelForm()
        values = list(map(int, names))
        if shape.other is not None:
            values.insert(shape.other, other_number(values))
        return LabelForm(values)

    def label(self, numbers: Sequence[int]) -> Any:
        """The label of a text with these classes, in the form of a prediction."""
        marks = np.isin(np.arange(len(self._shape.classes)), numbers)
        return self.predictions(marks[None], is_empty=np.array([False])).tolist()[0]

    def truth(self, given: GivenLabels, *, count: int) -> Truth:
        """Refuses labels whose meaning depends on which of the two orders was meant.

        It counts the classes of `Shape.with_removed`.
        """
        shape = self._shape.with_removed
        size = (count, len(shape.classes)) if shape.multi_label else (count,)
        if given is NO_LABELS:
            return np.full(size, -1)
        if len(given.rows) != count:
            raise PromptjaxError(
                f"There are {count} texts and {len(given.rows)} labels; None is no label."
            )
        rows = self._by_label(given) if given.width is None else self._by_column(given)
        return np.array(rows, int).reshape(size)

    def _by_label(self, given: GivenLabels) -> list[Any]:
        classes, rows, wide = self._shape.classes, given.rows, self._shape.with_removed
        matcher = LabelMatcher(wide.classes, wide.history)
        if takes_positions(classes):
            self._check_positions(set(given.values), matcher)
        elif self.values.dtype != object:  # No name spells the number of `other`, or True for 1.
            names = {v: classes[n] for v, n in zip(self.values.tolist(), self.order, strict=True)}
            rows = [
                [names.get(each, each) for each in row]
                if isinstance(row, list)
                else names.get(row, row)
                for row in rows
            ]
        read: Any = TagMatcher(wide).row if self._shape.multi_label else matcher.index
        found = (read(row, place=f"labels[{i}]") for i, row in enumerate(rows))
        return [-1 if each is None else each for each in found]

    def _check_positions(self, labels: set[Any], matcher: LabelMatcher) -> None:
        classes = self._shape.classes
        if any(isinstance(each, bool) and not matcher.is_name(str(each)) for each in labels):
            raise PromptjaxError(
                f"The labels are True and False, and the classes are {listed(classes, most=5)}. "
                'Say which is which, as in `labels={False: "negative", True: "positive"}`.'
            )
        parts = (part for each in labels for part in split_label(as_text(each), matcher.is_name))
        if list(classes) != sorted(classes) and any(as_number(fold(p)) is not None for p in parts):
            raise ambiguous("numbers", classes)

    def _by_column(self, given: GivenLabels) -> list[Any]:
        shape = self._shape
        if (columns := columns_by_name(given, shape)) is None:
            has_all = given.width == len(self.order)
            order = [number for number in self.order if has_all or number != shape.other]
            if len(order) != given.width:
                raise PromptjaxError(
                    f"The labels have {given.width} columns, and there are {len(order)} classes."
                )
            if not self._form.matrix and order != sorted(order):
                raise ambiguous("columns", shape.classes)
            columns = {number: column for column, number in enumerate(order)}
        tags, taken = TagMatcher(shape), [columns[number] for number in sorted(columns)]
        rows = (
            tags.marked([row[column] for column in taken] if row else [], place=f"labels[{i}]")
            for i, row in enumerate(given.rows)
        )
        return [np.r_[row, [min(row[0], 0)] * len(shape.history.removed)] for row in rows]


def columns_by_name(given: GivenLabels, shape: Shape) -> dict[int, int] | None:
    """Each class's column in a matrix, from left to right; None if the columns have no names."""
    by_key = {name_key(name): column for column, name in enumerate(given.columns)}
    found = {n: by_key[k] for n, k in enumerate(map(name_key, shape.classes)) if k in by_key}
    if found.keys() >= set(shape.proper):
        return dict(sorted(found.items(), key=lambda item: item[1]))
    if all(isinstance(name, numbers.Integral) for name in given.columns):
        return None
    raise PromptjaxError(f"The labels need a column for each of {', '.join(shape.classes)}.")


def takes_positions(classes: Sequence[str]) -> bool:
    """Whether an integer label is a position. Beside a class such as "2", it is a name."""
    return all(as_number(fold(name)) is None for name in classes)


def other_number(values: Sequence[Any]) -> int:
    """Among classes that are numbers, `other` is -1, as scikit-learn's outliers are, or lower."""
    return next(number for number in range(-1, -len(values) - 2, -1) if number not in values)


def ambiguous(what: str, classes: Sequence[str]) -> PromptjaxError:
    remedy = "Give the labels as names"
    if what == "columns":
        remedy = "Give lists of names, or a table with a named column for each class"
    return PromptjaxError(
        f"The labels' {what} are ambiguous: they could count the classes as they were given "
        f"({listed(classes, most=5)}), or sorted, as scikit-learn and `classes_` do "
        f"({listed(sorted(classes), most=5)}). {remedy}; or sort `labels`, with any `other` among "
        f"them, and check that the {what} follow that order."
    )
