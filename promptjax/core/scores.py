"""The record between the two halves: scorers fill it on the devices, decisions read it in NumPy."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np
from jaxtyping import Bool, Float, Int

# What stands in for a text in direct++ and in content-free calibration.
CONTENT_FREE = "N/A"


@dataclasses.dataclass(frozen=True)
class Scores:
    """Raw scores, higher being better. Every number of an empty text is NaN.

    Attributes:
      shortened: Whether any of a text went unread.
      states: The model's last state at the mask, where a decision asked for it.
      windowed: Whether a text was read in several windows, if any may be.
    """

    raw: Float[np.ndarray, "template text class"]
    shortened: Bool[np.ndarray, " text"]
    states: Float[np.ndarray, "template text features"] | None = None
    windowed: Bool[np.ndarray, " text"] | None = None

    def __len__(self) -> int:
        return len(self.shortened)

    @property
    def present(self) -> Bool[np.ndarray, " text"]:
        """Which texts are not empty."""
        return ~np.isnan(self.raw[0]).all(-1)

    def take(self, texts: Int[np.ndarray, " chosen"] | Bool[np.ndarray, " text"]) -> "Scores":
        states = None if self.states is None else self.states[:, texts]
        windowed = None if self.windowed is None else self.windowed[texts]
        return Scores(self.raw[:, texts], self.shortened[texts], states, windowed)

    def without(self, column: int | None) -> "Scores":
        """With the scores of one class left out, if there is such a class."""
        if column is None:
            return self
        return dataclasses.replace(self, raw=np.delete(self.raw, column, axis=-1))

    def arrays(self) -> dict[str, np.ndarray]:
        """What `Scores(**arrays)` takes."""
        return {name: array for name, array in vars(self).items() if array is not None}

    @classmethod
    def concatenate(cls, parts: Sequence["Scores"]) -> "Scores":
        states = [part.states for part in parts if part.states is not None]
        windowed = [part.windowed for part in parts if part.windowed is not None]
        return cls(
            np.concatenate([part.raw for part in parts], axis=1),
            np.concatenate([part.shortened for part in parts]),
            np.concatenate(states, axis=1) if states else None,
            np.concatenate(windowed) if windowed else None,
        )


# The scores of each source, by its name. Device work ends here.
Evidence = Mapping[str, Scores]


def source_names(methods: Sequence[str]) -> list[str]:
    """A source has the name of its method, and a number if an earlier one has that method too."""
    counts = (methods[: place + 1].count(method) for place, method in enumerate(methods))
    return [f"{m} {n}" if n > 1 else m for m, n in zip(methods, counts, strict=True)]


def without(evidence: Evidence, column: int | None) -> dict[str, Scores]:
    return {name: scores.without(column) for name, scores in evidence.items()}


def take(
    evidence: Evidence, texts: Int[np.ndarray, " chosen"] | Bool[np.ndarray, " text"]
) -> dict[str, Scores]:
    return {name: scores.take(texts) for name, scores in evidence.items()}
