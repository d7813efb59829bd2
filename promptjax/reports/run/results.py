"""The columns that `classify` adds to each row, and the rows that it leaves to a person."""

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Bool

from promptjax.core.inputs import Text
from promptjax.core.shape import Shape
from promptjax.decisions.targets import bands_of
from promptjax.errors import PromptjaxError
from promptjax.io.digests import is_among

if TYPE_CHECKING:
    from promptjax.pipeline.fitted import Pipeline, Predictions

# An answer is doubtful below this confidence.
DOUBTFUL = 0.6
SHARE_COLUMNS = ("group", "class", "rows", "share", "low", "high")


class ResultColumns:
    """The names and values of the result columns. With a `name`, they start with `NAME_`."""

    def __init__(
        self,
        shape: Shape,
        *,
        name: str | None,
        nested: bool,
        scores: bool,
        select: str | None,
        digits: int | None = None,
    ) -> None:
        self._digits, self._classes = digits, (classes := shape.classes)
        self._as_list = shape.multi_label and nested
        if shape.multi_label and not nested and (odd := [n for n in classes if ";" in n]):
            raise PromptjaxError(
                f"A table joins a text's classes by ';', which the class {odd[0]!r} holds. Rename "
                "it, or write JSON."
            )
        if name is not None and not (str(name).strip() and str(name).isprintable()):
            raise PromptjaxError("`name` must be a word or a few, as in `name=topic`.")
        self.prefix = "" if name is None else f"{str(name).strip()}_"
        self._own = [
            "prediction",
            *(["probabilities"] if nested else [f"p_{each}" for each in classes]),
            *(["template"] if select not in (None, "ensemble") else []),
            *(["scores"] if scores else []),
            "confidence",
        ]
        self.names = [self.prefix + each for each in self._own]

    def records(self, results: "Predictions", templates: Sequence[object]) -> list[dict[str, Any]]:
        """For each text its results, by column. An empty text has none."""
        probabilities, confidence = results.probabilities, results.confidence
        if self._digits is not None:
            probabilities, confidence = (e.round(self._digits) for e in (probabilities, confidence))
        by_column = dict[str, Sequence[Any]]()
        given = ([*itertools.compress(self._classes, row)] for row in results.answers.tolist())
        by_column["prediction"] = [each if self._as_list else ";".join(each) for each in given]
        by_column["confidence"] = confidence.tolist()
        if "probabilities" in self._own:
            rows = probabilities.tolist()
            by_column["probabilities"] = [dict(zip(self._classes, r, strict=True)) for r in rows]
        else:
            names = (f"p_{name}" for name in self._classes)
            by_column |= zip(names, probabilities.T.tolist(), strict=True)
        if results.chosen is not None:
            by_column["template"] = [str(templates[number]) for number in results.chosen]
        if "scores" in self._own:
            by_column["scores"] = results.raw.swapaxes(0, 1).tolist()
        empty, columns = (
            np.isnan(probabilities[:, 0]).tolist(),
            [self.prefix + c for c in by_column],
        )
        return [
            {} if is_empty else dict(zip(columns, values, strict=True))
            for is_empty, *values in zip(empty, *by_column.values(), strict=True)
        ]


def for_a_person(
    pipeline: "Pipeline", texts: Sequence[Text], results: "Predictions"
) -> Bool[np.ndarray, " text"]:
    """Whether a person should decide each text. A text that was trained on needs no one.

    If a class has both a recall and a precision target, these are the texts between its two
    thresholds. Otherwise they are the texts with a confidence under `DOUBTFUL`.
    """
    is_doubtful = results.confidence < DOUBTFUL
    if bands := bands_of(pipeline.kept_promises):
        own, (low, high) = results.probabilities[:, list(bands)], np.array([*bands.values()]).T
        is_doubtful = ((low <= own) & (own < high)).any(1)
    for row in np.flatnonzero(is_doubtful).tolist():
        is_doubtful[row] = not is_among(texts[row], pipeline.trained_on)
    return is_doubtful
