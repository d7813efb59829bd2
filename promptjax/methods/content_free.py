"""What makes direct++ of direct: a text's score, minus that of a text that says nothing."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from promptjax.core.inputs import Text
from promptjax.core.progress import Progress, silent
from promptjax.core.scores import CONTENT_FREE, Scores


class MinusContentFree:
    def __init__(self, scorer: Any) -> None:
        self._scorer, self.limit, self.notes = scorer, scorer.limit, scorer.notes

    @property
    def used(self) -> int:
        return self._scorer.used

    def __call__(self, texts: Sequence[Text], progress: Progress = silent) -> Scores:
        scores = self._scorer([*texts, CONTENT_FREE], progress)
        corrected = dataclasses.replace(scores, raw=scores.raw - scores.raw[:, -1:])
        return corrected.take(np.arange(len(texts)))
