"""The few texts of a file that its report shows, picked a chunk at a time."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from promptjax.core.inputs import Text
from promptjax.core.shape import Shape, Truth, as_marks, is_labelled
from promptjax.pipeline.fitted import Predictions

# Each shown text is scored again without each of its words, and takes room on the page.
_TEXTS_IN_ALL, _MOST_OF_A_KIND, _CHARACTERS = 320, 5, 300
_SUSPECTS = 30
# A label looks wrong where the classifier is at least this sure of something else.
_SURE = 0.7


class Specimen(NamedTuple):
    """The start of a text. `figure` is the probability for which it was picked."""

    figure: float
    text: Text
    place: str
    labels: tuple[str, ...]
    answers: tuple[str, ...]


class Specimens:
    """Keeps the texts that the page shows.

    Attributes:
      typical, doubtful: For each class, the texts that got it most and least surely.
      suspects: The texts whose labels the classifier most surely contradicts.
    """

    def __init__(self, shape: Shape) -> None:
        self._names = np.array(shape.classes, object)
        self._count = int(np.clip(_TEXTS_IN_ALL // (2 * len(shape.classes)), 1, _MOST_OF_A_KIND))
        self.typical: list[list[Specimen]] = [[] for _ in shape.classes]
        self.doubtful: list[list[Specimen]] = [[] for _ in shape.classes]
        self.suspects: list[Specimen] = []

    def add(
        self, texts: Sequence[Text], results: Predictions, truth: Truth, place: Callable[[int], str]
    ) -> None:
        """Keeps a chunk's best examples. `place` says where a text of the chunk is in its file."""
        marks = as_marks(truth, len(self._names)) > 0

        def merged(
            kept: list[Specimen],
            rows: Iterable[int],
            figures: Float[np.ndarray, " text"],
            *,
            count: int,
            sign: int = -1,
        ) -> list[Specimen]:
            distinct = {texts[row].strip(): row for row in reversed(list(rows))}.values()
            fresh = [
                Specimen(
                    float(figures[row]),
                    _excerpt(texts[row]),
                    place(row),
                    *(tuple(self._names[each[row]]) for each in (marks, results.answers)),
                )
                for row in sorted(distinct, key=lambda row: (sign * figures[row], row))[:count]
            ]
            shown = {each.text: each for each in [*fresh, *kept]}.values()
            return sorted(shown, key=lambda each: sign * each.figure)[:count]

        for number in np.flatnonzero(results.answers.any(0)):
            given = np.flatnonzero(results.answers[:, number]), results.probabilities[:, number]
            self.typical[number] = merged(self.typical[number], *given, count=self._count)
            self.doubtful[number] = merged(self.doubtful[number], *given, count=self._count, sign=1)

        gaps = np.abs(np.nan_to_num(results.probabilities) - marks) * (marks != results.answers)
        sureness = results.confidence if truth.ndim == 1 else gaps.max(1)
        is_wrong = is_labelled(truth) & ~np.isnan(results.confidence) & gaps.any(1)
        suspects = np.flatnonzero(is_wrong & (sureness >= _SURE))
        self.suspects = merged(self.suspects, suspects, sureness, count=_SUSPECTS)

    def of_class(self, number: int) -> tuple[list[Specimen], list[Specimen]]:
        """A class's typical and doubtful texts. One in both lists stays where it ranks higher."""
        typical, doubtful = self.typical[number], self.doubtful[number]
        ranks = {each.text: rank for rank, each in enumerate(doubtful)}
        kept = [each for rank, each in enumerate(typical) if rank <= ranks.get(each.text, rank)]
        return kept, [each for each in doubtful if each.text not in {own.text for own in kept}]


def _excerpt(text: Text) -> Text:
    pieces = [text.strip()] if isinstance(text, str) else text.pieces
    room = _CHARACTERS // len(pieces) + 1
    cut = [piece[:room] + "…" * (len(piece) > room) for piece in pieces]
    return cut[0] if isinstance(text, str) else text.with_pieces(cut)
