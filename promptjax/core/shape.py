"""What an answer or a label may be."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int

# For each text, the number of its class or -1; with several, a row of 1 and 0, or else of -1.
Truth = Int[np.ndarray, "text *class"]


@dataclasses.dataclass(frozen=True)
class ClassHistory:
    """How a classifier's classes have been changed, so that older labels can still be read.

    Attributes:
      renamed: For each former name, the name that took its place.
      added, removed: The classes that came later, and the names that are classes no more.
      renumbered: Whether a class has changed its position, so that an index names none for sure.
    """

    renamed: Mapping[str, str] = dataclasses.field(default_factory=dict)
    added: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()
    renumbered: bool = False


@dataclasses.dataclass(frozen=True)
class Shape:
    """One of the `classes`, or with `multi_label` any number of them.

    Attributes:
      other: The number of the class that stands for a text that fits no other, if there is one.
    """

    classes: tuple[str, ...]
    other: int | None = None
    multi_label: bool = False
    history: ClassHistory = dataclasses.field(default_factory=ClassHistory, compare=False)

    @property
    def proper(self) -> list[int]:
        """The numbers of the classes that a text can fit."""
        return [number for number in range(len(self.classes)) if number != self.other]

    @property
    def with_removed(self) -> "Shape":
        """With the removed classes after the others, for reading and keeping their labels."""
        history = dataclasses.replace(self.history, removed=())
        classes = (*self.classes, *self.history.removed)
        return dataclasses.replace(self, classes=classes, history=history)

    def without_removed(self, truth: Truth) -> Truth:
        """From labels that were read `with_removed`. A text whose one class is gone has none."""
        if truth.ndim == 1:
            return np.where(truth < len(self.classes), truth, -1)
        kept = truth[:, : len(self.classes)].copy()
        if self.other is not None:
            kept[~kept.any(1), self.other] = 1
        return kept


class LabelForm(NamedTuple):
    """How a Python caller gave the labels, and so is given the answers.

    Attributes:
      values: What stands for each class, in their order, unless that is its name. For a matrix,
        the classes that have a column, from left to right.
      matrix: Whether several classes a text came as rows of 1 and 0.
    """

    values: Sequence[object] = ()
    matrix: bool = False


def is_labelled(truth: Truth) -> Bool[np.ndarray, " text"]:
    return (truth if truth.ndim == 1 else truth[:, 0]) >= 0


def as_marks(truth: Truth, classes: int) -> Int[np.ndarray, "text class"]:
    """1 for each class that a text's label has."""
    return (truth[:, None] == np.arange(classes) if truth.ndim == 1 else truth > 0).astype(int)
