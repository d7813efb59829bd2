"""Labelled texts that repeat or contradict each other."""

import collections
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from promptjax.core.inputs import Text
from promptjax.core.shape import Shape, Truth
from promptjax.core.wording import listed
from promptjax.io.digests import digest
from promptjax.prompts.task import Example, Labelled, Tagged, labelled_among


def merged(earlier: Labelled, later: Labelled) -> list[Any]:
    """Both, where a text's later label replaces its earlier one."""
    relabelled = {each.text.strip() for each in later}
    return [*(each for each in earlier if each.text.strip() not in relabelled), *later]


def divided(labelled: Labelled, shape: Shape) -> tuple[list[Any], list[Any]]:
    """Of labels that count `Shape.with_removed`: those to learn, and those with a removed class.

    A text with several classes may be among both.
    """
    if not (shape.history.removed and labelled):
        return [*labelled], []
    truth = shape.without_removed(truth_of(labelled, shape.with_removed))
    aside = [each for each in labelled if np.any(np.array(each[1]) >= len(shape.classes))]
    return labelled_among([each.text for each in labelled], truth), aside


def truth_of(labelled: Labelled, shape: Shape) -> Truth:
    labels = [each[1] for each in labelled]
    return (marks_of(labels, len(shape.classes)) if shape.multi_label else np.array(labels)).astype(
        int
    )


def not_contradicted(labelled: Labelled, *, by: Labelled) -> list[Any]:
    """Without those whose text has only other labels in `by`."""
    texts, pairs = {each.text.strip() for each in by}, {(t.strip(), label) for t, label in by}
    return [e for e in labelled if e.text.strip() not in texts or (e.text.strip(), e[1]) in pairs]


def agreed(labelled: Labelled) -> list[Any]:
    """Each text once, with its commonest label. One whose labels tie is left out."""
    kept = []
    for rows in _rows_by_text(labelled).values():
        (label, count), *others = collections.Counter(labelled[r][1] for r in rows).most_common()
        if not others or count > others[0][1]:
            kept.append(next(labelled[row] for row in rows if labelled[row][1] == label))
    return kept


def contradicted(labelled: Labelled) -> list[tuple[int, int]]:
    """For each text that has different labels, the first two rows that differ."""
    pairs = (
        (first, next((row for row in rest if labelled[row][1] != labelled[first][1]), None))
        for first, *rest in _rows_by_text(labelled).values()
    )
    return [(first, second) for first, second in pairs if second is not None]


def describe_contradictions(
    labelled: Labelled, places: Sequence[str], classes: Sequence[str]
) -> list[str]:
    """As a line of a summary. `places` say where each label stands."""

    def at(row: int) -> str:
        return f"{';'.join(label_names(labelled[row], classes))!r} ({places[row]})"

    pairs = [f"{at(first)} against {at(second)}" for first, second in contradicted(labelled)]
    texts = "one text has" if len(pairs) == 1 else f"{len(pairs)} texts each have"
    line = f"warning: {texts} different labels: {listed(pairs, most=3)}. Give each text one."
    return [line] if pairs else []


def label_names(labelled: Example | Tagged, classes: Sequence[str]) -> list[str]:
    numbers = labelled.labels if isinstance(labelled, Tagged) else [labelled.label]
    return [classes[number] for number in numbers]


def row_digests(labelled: Labelled, classes: Sequence[str]) -> set[str]:
    """One for each text with its label."""
    return {digest([each.text.strip(), sorted({*label_names(each, classes)})]) for each in labelled}


def _rows_by_text(labelled: Labelled) -> dict[Text, list[int]]:
    rows: dict[Text, list[int]] = {}
    for row, (text, _) in enumerate(labelled):
        if text.strip():
            rows.setdefault(text.strip(), []).append(row)
    return rows


def marks_of(
    labels: Sequence[int | Sequence[int]], classes: int
) -> Float[np.ndarray, "label class"]:
    """1 for each class that a label has, and else 0."""
    marks = np.zeros((len(labels), classes), np.float32)
    for row, label in zip(marks, labels, strict=True):
        row[np.array(label, int)] = 1
    return marks
