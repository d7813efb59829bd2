"""The kinds of decision that a saved classifier may hold, and the upgrades of the earlier ones."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy  # It loads each of its parts on first use, and most jobs use none.
from jaxtyping import Float

from promptjax.core.inputs import Text
from promptjax.core.scores import Evidence
from promptjax.decisions.cascade import Cascade, Doubt, Stage
from promptjax.decisions.linear import Filling, Linear, stacked_states
from promptjax.decisions.rule import Rule
from promptjax.decisions.weighing import Shortlist, Weighing
from promptjax.pipeline.fitted import Decision

_Arrays = dict[str, np.ndarray]


@dataclasses.dataclass(frozen=True)
class Gated(Weighing):
    """Version 2 judged whether a text fits no class apart from which class fits it best.

    Attributes:
      stored: Its arrays, which it is saved with again.
    """

    stored: _Arrays = dataclasses.field(default_factory=dict)

    def probabilities(
        self, evidence: Evidence, texts: Sequence[Text]
    ) -> Float[np.ndarray, "text class"]:
        other = self.stored["gate.class"].item()
        by_entailment, by_nearness, bias = self.stored["gate.weights"]
        logits = np.delete(self.linear.logits(evidence, texts), other, axis=1)
        among_classes, odds = scipy.special.softmax(logits, axis=1), np.full(len(texts), bias)
        if "nli" in evidence:
            entailed = np.delete(evidence["nli"].raw.mean(0), other, axis=1)
            odds += by_entailment * np.fmax.reduce(entailed, axis=1)
        if "embedding" in evidence:
            vectors = stacked_states(evidence["embedding"]).astype(np.float64)
            odds += by_nearness * (vectors @ self.stored["gate.centres"] * among_classes).sum(1)
            odds += vectors @ self.stored["gate.vector_weights"]
        none = scipy.special.expit(odds)
        return np.insert(among_classes * (1 - none[:, None]), other, none, axis=1)

    def arrays(self) -> _Arrays:
        return self.stored

    @classmethod
    def from_arrays(cls, arrays: _Arrays) -> "Gated":
        weighing = _upgraded(arrays)
        return cls(weighing.linear, shortlist=weighing.shortlist, stored=arrays)


def _upgraded(arrays: _Arrays) -> Weighing:
    """The arrays of versions 1 and 2 left the class `other` out, and had one way to read scores.

    With several classes a text, a class that was off the shortlist had log odds of -4.5. Else it
    scored as the worst one on the list, and each text's scores were centred.
    """
    thresholds = arrays.get("thresholds")
    other = next((arrays[name].item() for name in ("other", "gate.class") if name in arrays), None)

    def linear(prefix: str) -> Linear:
        bias = arrays[prefix + "bias"]
        by_source = arrays[prefix + "score_weights"].reshape(-1, len(bias), len(bias))
        filling = Filling(unasked=-4.5)
        if thresholds is None:
            filling, by_source = Filling(worst=1), by_source - by_source.mean(1, keepdims=True)
        return Linear(
            fillings=[filling] * len(by_source),
            score_weights=by_source.reshape(-1, len(bias)),
            state_weights=arrays[prefix + "state_weights"],
            ngram_weights=np.zeros((0, len(bias))),
            bias=bias,
        ).with_blank_class(other)

    size, sure = arrays.get("shortlist.size"), arrays.get("shortcut.sure")
    return Weighing(
        linear(""),
        thresholds,
        None if size is None else Shortlist(linear("shortlist."), size.item()),
        None if sure is None else _as_cascade(linear("shortcut."), sure.item()),
    )


def _as_cascade(student: Linear, sure: float) -> Cascade:
    """A shortcut answered by the first source, where that gave a class over `sure` probability."""
    classes, odds = len(student.bias), (1 - sure) / sure if sure else np.inf
    stage = Stage(0, student, threshold=odds, passed=0.5)  # That share was not stored.
    return Cascade([stage], Doubt(np.zeros(classes), np.ones(classes)), np.zeros(0, np.float32))


# By the name that `classifier.json` has for each kind.
READERS: dict[str, Callable[[_Arrays], Decision]] = {
    "rule": Rule.from_arrays,
    "weighing": Weighing.from_arrays,
    "gated": Gated.from_arrays,
    "committee": _upgraded,
    "tagger": _upgraded,
}
KINDS: dict[type, Any] = {Rule: "rule", Weighing: "weighing", Gated: "gated"}
