"""The decision of `auto` where a text may fit no class: a gate in front of the committee."""

import dataclasses

import numpy as np
import scipy  # It loads each of its parts on first use, and most jobs use none.
from jaxtyping import Bool, Float

from promptjax.core.scores import Evidence, without
from promptjax.decisions.committee import Committee
from promptjax.decisions.linear import stacked_states


@dataclasses.dataclass(frozen=True)
class Gate:
    """The log odds that a text fits no class, from the sources that can tell.

    Attributes:
      centres: The direction of each class among the embedder's vectors.
      entailment, nearness: The weights of a text's best entailment score, and of the cosine
        between it and its class's centre.
      vector_weights: What labelled texts have taught of the vectors themselves.
    """

    centres: Float[np.ndarray, "feature class"]
    entailment: float
    nearness: float
    vector_weights: Float[np.ndarray, " feature"]
    bias: float

    def log_odds(
        self, evidence: Evidence, probabilities: Float[np.ndarray, "text class"]
    ) -> Float[np.ndarray, " text"]:
        vectors = vectors_of(evidence)
        cosines = (vectors @ self.centres * probabilities).sum(1)
        signs = self.entailment * best_entailment(evidence) + self.nearness * cosines
        return signs + vectors @ self.vector_weights + self.bias


@dataclasses.dataclass(frozen=True)
class Gated:
    """The `committee` and the `gate` know only the classes beside `other`."""

    committee: Committee
    gate: Gate
    other: int

    def wanted(self, earlier: Evidence, *, last: bool) -> Bool[np.ndarray, "text class"]:
        wanted = self.committee.wanted(without(earlier, self.other), last=last)
        return np.insert(wanted, self.other, False, axis=1)

    def probabilities(self, evidence: Evidence) -> Float[np.ndarray, "text class"]:
        proper = without(evidence, self.other)
        among_classes = self.committee.probabilities(proper)
        none = scipy.special.expit(self.gate.log_odds(proper, among_classes))
        return np.insert(among_classes * (1 - none[:, None]), self.other, none, axis=1)

    def arrays(self) -> dict[str, np.ndarray]:
        """All its numbers, under the names that saved classifiers have for them."""
        gate = self.gate
        return self.committee.arrays() | {
            "gate.class": np.array([self.other]),
            "gate.centres": gate.centres,
            "gate.vector_weights": gate.vector_weights,
            "gate.weights": np.array([gate.entailment, gate.nearness, gate.bias]),
        }

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> "Gated":
        entailment, nearness, bias = arrays["gate.weights"].tolist()
        gate = Gate(
            arrays["gate.centres"], entailment, nearness, arrays["gate.vector_weights"], bias
        )
        return cls(Committee.from_arrays(arrays), gate, arrays["gate.class"].item())


def best_entailment(evidence: Evidence) -> Float[np.ndarray, " text"]:
    """Each text's highest log odds of any class, or zero without an entailment model."""
    if "nli" not in evidence:
        return np.zeros(len(next(iter(evidence.values()))))
    return np.fmax.reduce(evidence["nli"].raw.mean(0), axis=1)


def vectors_of(evidence: Evidence) -> Float[np.ndarray, "text feature"]:
    """The embedder's, which have no features if there is no embedder."""
    if "embedding" not in evidence:
        return np.zeros((len(next(iter(evidence.values()))), 0))
    return stacked_states(evidence["embedding"]).astype(np.float64)
