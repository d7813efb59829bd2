"""The decision of `auto`: what to ask the costly sources, and how to weigh all the answers."""

import dataclasses

import numpy as np
from jaxtyping import Bool, Float

from promptjax.core.scores import Evidence, Scores
from promptjax.decisions.calibration import normalise
from promptjax.decisions.linear import Linear, Read


@dataclasses.dataclass(frozen=True)
class Shortlist:
    """Picks each text's `size` likeliest classes for the last source, by all the earlier ones."""

    ranker: Linear
    size: int

    def of(self, earlier: Evidence, read: Read | None = None) -> Bool[np.ndarray, "text class"]:
        return best_few(self.ranker.logits(earlier, read), self.size)

    def arrays(self) -> dict[str, np.ndarray]:
        return self.ranker.arrays("shortlist.") | {"shortlist.size": np.array([self.size])}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> "Shortlist | None":
        if "shortlist.size" not in arrays:
            return None
        return cls(Linear.from_arrays(arrays, "shortlist."), arrays["shortlist.size"].item())


@dataclasses.dataclass(frozen=True)
class Shortcut:
    """Answers by the first source alone, where that gives some class over `sure` probability."""

    student: Linear
    sure: float

    def probabilities(self, first: Scores) -> Float[np.ndarray, "text class"]:
        return np.exp(normalise(self.student.logits({"first": first})))

    def settles(self, first: Scores) -> Bool[np.ndarray, " text"]:
        return self.probabilities(first).max(1) > self.sure


@dataclasses.dataclass(frozen=True)
class Committee:
    """The first source reads every text. The others are asked only what is `wanted`."""

    weighing: Linear
    shortlist: Shortlist | None = None
    shortcut: Shortcut | None = None

    def wanted(self, earlier: Evidence, *, last: bool) -> Bool[np.ndarray, "text class"]:
        """What to ask of the source that comes after the `earlier` ones."""
        first = next(iter(earlier.values()))
        wanted = np.ones(first.raw.shape[1:], bool)
        if self.shortlist and last:
            wanted = self.shortlist.of(earlier)
        if self.shortcut:
            wanted[self.shortcut.settles(first)] = False
        return wanted

    def probabilities(self, evidence: Evidence) -> Float[np.ndarray, "text class"]:
        probabilities = np.exp(normalise(self.weighing.logits(evidence)))
        if self.shortcut:
            first = next(iter(evidence.values()))
            settled = self.shortcut.settles(first)
            probabilities[settled] = self.shortcut.probabilities(first)[settled]
        return probabilities

    def arrays(self) -> dict[str, np.ndarray]:
        """All its numbers, under the names that saved classifiers have for them."""
        arrays = self.weighing.arrays() | (self.shortlist.arrays() if self.shortlist else {})
        if self.shortcut:
            arrays |= self.shortcut.student.arrays("shortcut.")
            arrays["shortcut.sure"] = np.array([self.shortcut.sure])
        return arrays

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> "Committee":
        shortcut = None
        if "shortcut.sure" in arrays:
            student = Linear.from_arrays(arrays, "shortcut.")
            shortcut = Shortcut(student, arrays["shortcut.sure"].item())
        return cls(Linear.from_arrays(arrays), Shortlist.from_arrays(arrays), shortcut)


def best_few(logits: Float[np.ndarray, "text class"], count: int) -> Bool[np.ndarray, "text class"]:
    return np.argsort(np.argsort(-logits, axis=1, kind="stable"), axis=1) < count
