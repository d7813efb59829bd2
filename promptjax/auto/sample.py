"""The evidence that `auto` is fitted on, as matrices, and linear experts that read it."""

import dataclasses
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from promptjax.core.scores import Evidence
from promptjax.decisions.linear import Linear, Read, mean_scores, stacked_states


class Expert(NamedTuple):
    """One vote on the classes.

    Attributes:
      held_out: Its logits for each text of the sample, as if it had not been fitted on that text.
    """

    linear: Linear
    held_out: Float[np.ndarray, "text class"]

    def shifted(self, offsets: Float[np.ndarray, " class"]) -> "Expert":
        return Expert(self.linear.shifted(offsets), self.held_out + offsets)

    def times(self, weight: float) -> "Expert":
        linear = Linear.weighted_sum([self.linear], np.array([weight]))
        return Expert(linear, weight * self.held_out)


@dataclasses.dataclass(frozen=True)
class _Scaled:
    """States that are centred, and scaled to a mean square length of one."""

    values: Float[np.ndarray, "text feature"]
    centre: Float[np.ndarray, " feature"]
    spread: Float[np.ndarray, " feature"]

    @classmethod
    def of(cls, states: Float[np.ndarray, "text feature"]) -> "_Scaled":
        if not states.size:
            return cls(states, np.zeros(states.shape[1]), np.ones(states.shape[1]))
        centre, spread = states.mean(0), states.std(0)
        # A feature that hardly varies among a few texts must not be blown up for later ones.
        least = max(spread.mean(), 0.1 * np.abs(states).mean(), 1e-6)
        spread = np.maximum(spread, least) * states.shape[1] ** 0.5
        return cls((states - centre) / spread, centre, spread)


class Sample:
    """Texts that are not empty, with or without labels.

    Attributes:
      scores, features: By source. Only sources with states have features.
      scored: By source, the classes that it was asked about for any text.
      labels: Each text's class, or -1.
      in_input: The texts that stand for the input: those without a label, if there are any.
      complete: The texts that every source has scored. The others all have labels.
    """

    def __init__(
        self, evidence: Evidence, labels: Int[np.ndarray, " text"], read: Read = mean_scores
    ) -> None:
        self.scores = {name: np.nan_to_num(read(each)) for name, each in evidence.items()}
        self.scored = {
            name: np.isfinite(each.raw).any((0, 1)) | (not len(each))
            for name, each in evidence.items()
        }
        self._states = {name: _Scaled.of(stacked_states(each)) for name, each in evidence.items()}
        self.features = {n: each.values for n, each in self._states.items() if len(each.centre)}
        self.classes = next(iter(self.scores.values())).shape[1]
        self.labels, self.known = labels, labels >= 0
        self.complete = np.all([each.present for each in evidence.values()], axis=0)
        self.in_input = self.complete if self.known.all() else ~self.known

    def __len__(self) -> int:
        return len(self.labels)

    def linear(
        self,
        *,
        scores: Mapping[str, Float[np.ndarray, "class class"]] = {},
        features: Mapping[str, Float[np.ndarray, "feature class"]] = {},
    ) -> Linear:
        """What gives any text the sum of these sources' scores and features times their weights."""
        state_weights = []
        bias = np.zeros(self.classes)
        for name, states in self._states.items():
            weights = features.get(name, np.zeros((len(states.centre), self.classes)))
            state_weights.append(weights / states.spread[:, None])
            bias -= states.centre @ state_weights[-1]
        nothing = np.zeros((self.classes, self.classes))
        score_weights = [scores.get(name, nothing) for name in self.scores]
        return Linear(np.vstack(state_weights), np.vstack(score_weights), bias)

    def by_source(
        self, weights: Float[np.ndarray, "feature class"]
    ) -> dict[str, Float[np.ndarray, "own_feature class"]]:
        """Each source's part of the weights of all the `features` side by side."""
        ends = np.cumsum([each.shape[1] for each in self.features.values()], dtype=int)
        return dict(zip(self.features, np.split(weights, ends), strict=False))

    def influence(self, linear: Linear) -> dict[str, float]:
        """Each source's share of the variance of the logits. With no texts, they are equal."""
        parts = self._contributions(linear)
        total = np.sum(list(parts.values()), axis=0)
        sizes = {
            name: max(correlation(part, total), 0) * float(np.linalg.norm(part)) + 1e-9
            for name, part in parts.items()
        }
        return {name: size / sum(sizes.values()) for name, size in sizes.items()}

    def _contributions(self, linear: Linear) -> dict[str, Float[np.ndarray, "text class"]]:
        """How each source makes the logits of `linear` differ among texts and among classes."""
        ends = np.cumsum([len(states.centre) for states in self._states.values()])
        by_state = np.split(linear.state_weights, ends[:-1])
        by_score = np.split(linear.score_weights, len(self.scores))
        parts = {}
        for name, state_weights, score_weights in zip(self.scores, by_state, by_score, strict=True):
            states = self._states[name]
            logits = states.values @ (state_weights * states.spread[:, None])
            parts[name] = centred((logits + self.scores[name] @ score_weights)[self.complete])
        return parts


def centred(values: Float[np.ndarray, "text class"]) -> Float[np.ndarray, "text class"]:
    """With a mean of zero for every class and for every text."""
    values = values - values.sum(0) / max(len(values), 1)
    return values - values.mean(1, keepdims=True)


def correlation(a: Float[np.ndarray, "text class"], b: Float[np.ndarray, "text class"]) -> float:
    a, b = centred(a), centred(b)
    return float((a * b).sum() / np.sqrt(np.square(a).sum() * np.square(b).sum() + 1e-12))
