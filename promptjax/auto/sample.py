"""What `auto` is fitted on, and the terms of the logits that the fit finds."""

import dataclasses
import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from promptjax.auto.links import Link, Sigmoid, Softmax
from promptjax.auto.scales import Scale
from promptjax.core.inputs import Text
from promptjax.core.scores import Evidence, take, without
from promptjax.decisions.linear import stacked_states


class Labels(NamedTuple):
    """Labelled texts, with the states of all sources side by side. `truth` holds 1 and 0."""

    texts: Sequence[Text]
    states: Float[np.ndarray, "label feature"]
    truth: Float[np.ndarray, "label class"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Sample:
    """The texts that every source has read for a fit, with their evidence.

    Attributes:
      gives: Each source's `kind_of_score`.
      labels: All labelled texts, including those that have only states and are not in `texts`.
      scored_labels: How many `texts`, from the first, are labelled. `labels` starts with those.
      zeros: For a source that favours some names, its scores of texts that favour none.
      names_mean_something: If not, only labels can teach the classes.
      uses_ngrams: Whether character n-grams are features. They cannot tell how the two texts of a
        pair are related.
      shares: The classes' shares of the input, if the user knows them.
    """

    texts: Sequence[Text]
    evidence: Evidence
    gives: Mapping[str, str]
    labels: Labels | None = None
    scored_labels: int = 0
    zeros: Mapping[str, Float[np.ndarray, " class"]] = dataclasses.field(default_factory=dict)
    multi_label: bool = False
    other: int | None = None
    scale: Scale | None = None
    names_mean_something: bool = True
    uses_ngrams: bool = True
    shares: Float[np.ndarray, " class"] | None = None

    @property
    def classes(self) -> int:
        by_class = self.labels.truth if self.labels else next(iter(self.evidence.values())).raw
        return by_class.shape[-1]

    @property
    def link(self) -> Link:
        return Sigmoid() if self.multi_label else Softmax()

    @property
    def may_have_a_class(self) -> Bool[np.ndarray, " text"]:
        """False for the texts that are labelled `other`, and true for the rest."""
        kept = np.ones(len(self.texts), bool)
        if self.labels and self.other is not None:
            kept[: self.scored_labels] = self.labels.truth[: self.scored_labels, self.other] == 0
        return kept

    def among_classes(self) -> "Sample":
        """This sample without the class `other`, and without the texts that have that label."""
        other, labels, kept = self.other, self.labels, self.may_have_a_class
        if other is None:
            return self
        if labels:
            rows = np.flatnonzero(labels.truth[:, other] == 0).tolist()
            truth = np.delete(labels.truth[rows], other, axis=1)
            labels = Labels([labels.texts[row] for row in rows], labels.states[rows], truth)
        labelled = int(kept[: self.scored_labels].sum())
        shares = None if self.shares is None else np.delete(self.shares, other)
        return dataclasses.replace(
            self,
            texts=list(itertools.compress(self.texts, kept)),
            evidence=without(take(self.evidence, kept), other),
            labels=labels if labelled else None,
            scored_labels=labelled,
            zeros={name: np.delete(zero, other) for name, zero in self.zeros.items()},
            other=None,
            shares=None if shares is None else shares / shares.sum(),
        )

    @functools.cached_property
    def states(self) -> Float[np.ndarray, "text feature"]:
        return states_of(self.evidence)

    @functools.cached_property
    def widths(self) -> list[int]:
        """How many columns of `states` each source has."""
        return [stacked_states(scores).shape[1] for scores in self.evidence.values()]

    @property
    def sources_with_states(self) -> int:
        """How many sources have states, but at least one, since it is a divisor."""
        return max(sum(map(bool, self.widths)), 1)

    @functools.cached_property
    def scaling(self) -> "Scaling":
        """The scaling of `states` that gives each source the same weight."""
        by_source = np.split(self.states, np.cumsum(self.widths)[:-1], axis=1)
        centres, spreads = map(np.concatenate, zip(*map(_scaling, by_source), strict=True))
        return Scaling(centres, spreads * self.sources_with_states**0.5)


class Scaling(NamedTuple):
    """Centres features, and brings their mean square length to one."""

    centre: Float[np.ndarray, " feature"]
    spread: Float[np.ndarray, " feature"]

    def __call__(
        self, values: Float[np.ndarray, "text feature"]
    ) -> Float[np.ndarray, "text feature"]:
        return ((values - self.centre) / self.spread).astype(np.float32, copy=False)

    def unscaled(
        self, weights: Float[np.ndarray, "feature class"]
    ) -> tuple[Float[np.ndarray, "feature class"], Float[np.ndarray, " class"]]:
        """Converts weights for scaled features into weights and a bias for unscaled ones."""
        weights = weights / self.spread[:, None].astype(np.float64)
        return weights, -self.centre @ weights


@dataclasses.dataclass(frozen=True, kw_only=True)
class Term:
    """One part of the logits. Its weights are those of a `Linear`, and zero where it has none.

    Attributes:
      logits: Its value for each text of the sample, computed without that text's own label.
    """

    logits: Float[np.ndarray, "text class"]
    bias: Float[np.ndarray, " class"]
    source: str | None = None
    score_weights: Float[np.ndarray, "class class"] | float = 0.0
    state_weights: Float[np.ndarray, "feature class"] | float = 0.0
    ngram_weights: Float[np.ndarray, "bucket class"] | float = 0.0

    def times(self, weight: float) -> "Term":
        numbers = {name: weight * each for name, each in vars(self).items() if name != "source"}
        return Term(source=self.source, **numbers)

    def shifted(self, offsets: Float[np.ndarray, " class"]) -> "Term":
        return dataclasses.replace(self, logits=self.logits + offsets, bias=self.bias + offsets)


def total_logits(terms: Sequence[Term]) -> Float[np.ndarray, "text class"]:
    return np.sum([term.logits for term in terms], axis=0)


def states_of(evidence: Evidence) -> Float[np.ndarray, "text feature"]:
    return np.hstack(list(map(stacked_states, evidence.values())))


def _scaling(states: Float[np.ndarray, "text feature"]) -> Scaling:
    if not states.size:
        return Scaling(np.zeros(states.shape[1], np.float32), np.ones(states.shape[1], np.float32))
    spread = states.std(0)
    # A feature that hardly varies among a few texts must not be blown up for later ones.
    least = max(spread.mean(), 0.1 * np.abs(states).mean(), 1e-6)
    return Scaling(states.mean(0), np.maximum(spread, least) * states.shape[1] ** 0.5)
