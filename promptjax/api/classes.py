"""The classes that a Python caller's labels name, and labels that may mean other classes."""

import numbers
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from jaxtyping import Shaped

from promptjax.api.arguments import as_matrix, flat
from promptjax.data.cells import as_number
from promptjax.data.labels import MISSING
from promptjax.data.tags import count_tags, require_single
from promptjax.errors import PromptjaxError


def classes_of(labels: Any, *, multi_label: bool) -> Shaped[np.ndarray, " class"]:
    """Sorted and of the labels' own type, as scikit-learn has them."""
    if multi_label and (matrix := as_matrix(labels)) is not None:
        return np.array(list(getattr(labels, "columns", range(matrix.shape[1]))))
    given = [each for each in (labels if multi_label else flat(labels)) if not _is_blank(each)]
    if multi_label:
        lists = [each for each in given if not isinstance(each, str)]
        given = [*count_tags(Counter(each for each in given if isinstance(each, str)))]
        given += [
            name for each in lists for name in (each if isinstance(each, Iterable) else [each])
        ]
    elif any(isinstance(each, list | tuple | set) for each in given):
        raise PromptjaxError("A label is a list of classes; that takes `multi_label=True`.")
    else:
        require_single({each for each in given if isinstance(each, str)}, place="labels")
    if any(isinstance(each, float | np.floating) and not each.is_integer() for each in given):
        raise PromptjaxError("Unknown label type: the labels are continuous, and not classes.")
    if len(classes := np.unique(given)) < 2:
        raise PromptjaxError(
            f"The labels name {len(classes)} class of the two or more that are needed. Give the "
            "classes as `labels`."
        )
    return classes.astype(object) if classes.dtype.kind == "U" else classes


def warn_if_encoded(labels: Sequence[Any], classes: Sequence[str]) -> None:
    """scikit-learn's wrappers number the classes in sorted order, and an index goes by ours."""
    known = [each for each in labels if not _is_blank(each)]
    are_indices = known and all(isinstance(each, numbers.Real) for each in known)
    if are_indices and list(classes) != sorted(classes) and not any(map(as_number, classes)):
        warnings.warn(
            f"The labels are numbers, and are read as places in {list(classes)}, which is not "
            "sorted. scikit-learn's wrappers and LabelEncoder number the classes in sorted order. "
            "If they made these, leave `labels` out, or at least sort it.",
            stacklevel=4,
        )


def _is_blank(label: Any) -> bool:
    return not label.strip() if isinstance(label, str) else str(label) in MISSING
