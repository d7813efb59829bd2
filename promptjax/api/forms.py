"""What a caller's labels settle at a fit: the classes, and the form that the answers take."""

import collections
from collections.abc import Iterable, Sequence
from typing import Any

from promptjax.api.classes import ambiguous, columns_by_name, other_number, takes_positions
from promptjax.api.labels import GivenLabels, type_of
from promptjax.api.warning import warn_of
from promptjax.core.shape import LabelForm, Shape
from promptjax.data.cells import as_number, as_text, fold
from promptjax.data.classes import in_order, name_classes
from promptjax.data.labels import MISSING_IN_FILES, LabelMatcher
from promptjax.errors import PromptjaxError

_BOOLEANS = {"false": False, "true": True}


def classes_named_by(given: GivenLabels, *, multi_label: bool) -> list[str]:
    """The same that the command line finds in a file of these labels."""
    if not given.rows:
        raise PromptjaxError(
            "The classes are needed: give `labels` or `task`. Without them, fitting requires y to "
            "be passed, but the target y is None or empty."
        )
    if any(isinstance(each, float) and not each.is_integer() for each in given.values):
        raise PromptjaxError("Unknown label type: the labels are continuous, and not classes.")
    is_matrix = given.width is not None
    classes, notes = name_classes(
        collections.Counter(() if is_matrix else map(as_text, given.rows)),
        columns=list(map(as_text, given.columns or range(given.width or 0))),
        multi_label=multi_label,
        place="this call",
        remedy="Where they have one class or none, give the constructor the classes as `labels`.",
    )
    warn_of(notes)
    return list(classes)


def form_of(given: GivenLabels, shape: Shape, *, asked: Any) -> LabelForm:
    """The answers take the type of the labels, or without those that of the classes' names.

    `asked` is the constructor's `labels`, or None if it was `given` that named the classes.
    """
    if given.width is not None:
        return _matrix_form(given, shape)
    values = [
        each
        for each in given.values
        if not (isinstance(each, str) and each.strip() in MISSING_IN_FILES)
    ]
    kind = type_of(values) or type_of(asked if isinstance(asked, Iterable) else ()) or str
    if kind is str:
        if asked is None:
            return LabelForm(_as_given(values, shape.classes))
        is_whole = len(values) == len(given.rows) and not shape.multi_label
        return LabelForm(_as_spelled(values, shape.classes) if is_whole else ())
    if numbers := _numbers(shape, kind):
        return LabelForm(numbers)
    if kind is not bool and takes_positions(shape.classes):
        return LabelForm(list(map(kind, range(len(shape.classes)))))
    return LabelForm()


def _matrix_form(given: GivenLabels, shape: Shape) -> LabelForm:
    if (found := columns_by_name(given, shape)) is not None:
        values = [given.columns[column] for column in found.values()]
        names = [shape.classes[number] for number in found]
        return LabelForm(names if type_of(values) is str else values, matrix=True)
    has_other = given.width == len(shape.classes)
    names = [shape.classes[n] for n in (range(len(shape.classes)) if has_other else shape.proper)]
    if len(names) == given.width and names != in_order(names):
        raise ambiguous("columns", shape.classes)
    numbers = list(range(len(names)))
    return LabelForm(numbers if names == list(map(str, numbers)) else names, matrix=True)


def _numbers(shape: Shape, kind: type) -> list[Any]:
    """What the classes' names spell, if all but that of `other` spell a value of this type."""
    values: list[Any] = []
    for name in map(fold, shape.classes):
        if kind is bool and name in _BOOLEANS:
            values.append(_BOOLEANS[name])
        elif (number := as_number(name)) is None:
            values.append(None)
        else:
            values.append(kind(number) if kind(number) == number else float(number))
    if shape.other is not None and values[shape.other] is None:
        values[shape.other] = other_number(values)
    return values if None not in values and len(set(values)) == len(values) else []


def _as_spelled(values: Sequence[Any], classes: Sequence[str]) -> list[str]:
    """Where every text has a label, a scorer compares with those, so answers take their spelling.

    It is empty if each class is written at least once as it is named, or not at all.
    """
    matcher, names = LabelMatcher(classes), list(classes)
    counts = collections.Counter(each for each in values if isinstance(each, str))
    for label, _ in reversed(counts.most_common()):
        number = matcher.index(label, place=f"labels[{values.index(label)}]")
        if number is not None and classes[number] not in counts:
            names[number] = label
    return names if names != list(classes) else []


def _as_given(values: Sequence[Any], classes: Sequence[str]) -> list[Any]:
    """A name has lost a label's type and outer spaces, and a scorer compares with the label."""
    counts = collections.Counter(each for each in values if type_of([each]) is str)
    by_name = {as_text(each).strip(): each for each, _ in reversed(counts.most_common())}
    return [by_name.get(name, name) for name in classes]
