"""The terms that need no labels: each source's scores of the names, neighbours, and the shares.

They depend on each other, so they are estimated in rounds from the guesses of the round before:

- A class's mean score is partly the bias of its name and partly its share of the file. The guesses
  tell the two apart.
- A source counts by how well it agrees with the others.
- A regression of the guesses on the states gives each text the vote of similar texts.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from promptjax.auto.priors import Priors, SourcePrior, by_classes
from promptjax.auto.ridge import Ridge
from promptjax.auto.sample import Sample, Term
from promptjax.auto.shares import ShareOffsets
from promptjax.decisions.linear import Filling

_ROUNDS = 6

# A usual spread or agreement counts as much as this many texts.
_USUAL_TEXTS = 7
# The usual correlation of two sources that are both good at a task. It is the unit of agreement.
_USUAL_CORRELATION = 0.6
_USUAL_CONFIDENCE = 0.75

_ByText = Float[np.ndarray, "text class"]
_ByClass = Float[np.ndarray, " class"]


class FromNames(NamedTuple):
    """The `terms` at even class shares, and the offsets for the unlabelled texts' shares."""

    terms: list[Term]
    share_offsets: _ByClass


def filling_of(prior: SourcePrior) -> Filling:
    return Filling(unasked=prior.unasked, worst=prior.worst)


def fit_names(sample: Sample, priors: Priors) -> FromNames:
    """Fits a term for each source and one for similar texts, in the rounds described above."""
    link, prior, count = sample.link, priors.names, len(sample.texts)
    kinds = [priors.sources[sample.gives[name]] for name in sample.evidence]
    terms = [_standardised(sample, name, priors) for name in sample.evidence]
    scores = np.stack([term.logits for term in terms])
    means = scores.sum(1) / max(count, 1)
    usual = np.array([kind.weight for kind in kinds]) * (3 / len(kinds)) ** prior.sources_power
    usual *= by_classes(sample.classes, prior.classes_power)
    centring = np.array([[kind.centring] for kind in kinds])
    centring *= count / (count + prior.bias_texts)
    shares, neighbours = ShareOffsets.of(sample, scores, prior), _Neighbours(sample, priors)

    def bend(logits: _ByText) -> _ByClass:
        if sample.scale and priors.scale:
            return sample.scale.bend(logits, priors.scale)
        return np.zeros(sample.classes)

    # More than the whole mean would count against a class for being common.
    first_biases = np.minimum(prior.first_centring * centring, 1) * means
    logits = np.tensordot(usual, scores - first_biases[:, None], 1)
    logits += bend(logits) + shares.offsets(logits[:0], np.zeros(sample.classes))
    for _ in range(_ROUNDS):
        guesses = link.probabilities(prior.sharpening * logits)
        # What each source gives a text for its own class, beyond what it gives for the others.
        own = link.centred(guesses)
        lifts = centring * (scores * own).sum((1, 2))[:, None] / (np.square(own).sum() + 0.01)
        by_share = lifts * shares.excess(guesses)
        biases = centring * means - by_share

        votes = neighbours.votes(guesses)
        debiased = link.centred(scores + ((shares.gain - 1) * by_share - biases)[:, None])
        weighted = usual[:, None, None] * debiased
        others = weighted.sum(0) - weighted if len(kinds) > 1 else votes[None]
        agreements = np.array(list(map(_agreement, debiased, others)))
        weights = usual * np.where(others.any((1, 2)), agreements, 1) ** prior.agreement_power

        logits = np.tensordot(weights, scores - biases[:, None], 1)
        bent = bend(logits)
        logits += bent + votes + shares.offsets(guesses, weights @ lifts)

    terms = [
        term.shifted(-bias).times(weight).shifted(bent * weight / weights.sum())
        for term, bias, weight in zip(terms, biases, weights, strict=True)
    ]
    # Where the models are unsure, they are right still less often than they think.
    relative = link.probabilities(logits).max(1) / _USUAL_CONFIDENCE
    confidence = (relative.sum() + _USUAL_TEXTS) / (count + _USUAL_TEXTS)
    factor = prior.confidence * confidence**prior.confidence_power
    factor *= by_classes(sample.classes, prior.confidence_classes_power)
    return FromNames(
        [term.times(factor) for term in [*terms, neighbours.term(guesses)]],
        factor * shares.offsets(guesses[sample.scored_labels :], weights @ lifts),
    )


def _standardised(sample: Sample, name: str, priors: Priors) -> Term:
    """A source's scores in units of their spread."""
    kind, classes = priors.sources[sample.gives[name]], sample.classes
    zero = kind.zero + sample.zeros.get(name, np.zeros(classes))
    scores = filling_of(kind)(sample.evidence[name], None) - zero
    mixing = sample.link.centred(np.eye(classes) - kind.common / (classes + _USUAL_TEXTS))
    if sample.scale and priors.scale:
        asked = np.isfinite(sample.evidence[name].raw).all((0, 1))
        mixing = sample.scale.mixing(asked, priors.scale)
    mixed = scores @ mixing / kind.spread
    squares = np.square(mixed - mixed.sum(0) / max(len(mixed), 1)).sum(0)
    variances = (squares + _USUAL_TEXTS) / (len(mixed) + _USUAL_TEXTS)
    # A class whose scores hardly vary is not scaled up in full. Grades keep to their one slope.
    relative = 1.0 if sample.scale else 0.9 * variances / variances.mean() + 0.1
    spreads = variances.mean() ** kind.spread_power * relative**priors.names.class_spread_power
    mixing = sample.link.centred(mixing / (kind.spread * np.sqrt(spreads)))
    return Term(source=name, logits=scores @ mixing, score_weights=mixing, bias=-zero @ mixing)


class _Neighbours:
    """The vote of similar texts: a ridge regression of the guesses on the states.

    Alone, the votes would drift to whatever varies most. The scores of the names anchor them.
    """

    def __init__(self, sample: Sample, priors: Priors) -> None:
        self._sample, self._prior = sample, priors.neighbours
        self._weight = self._prior.weight * by_classes(sample.classes, priors.names.classes_power)
        features = sample.scaling(sample.states)
        self._ridge = Ridge(features, penalty=self._prior.penalty, weights=np.ones(len(features)))

    def votes(self, guesses: _ByText) -> _ByText:
        """The logits that each text gets from the guesses for all the other texts."""
        _, votes, weights = self._fit(guesses)
        return self._sample.link.centred(votes * weights)

    def term(self, guesses: _ByText) -> Term:
        targets, _, weights = self._fit(guesses)
        by_state, bias = self._sample.scaling.unscaled(self._ridge.coefficients(targets) * weights)
        logits = self._sample.states @ by_state + bias
        return Term(logits=logits, state_weights=by_state, bias=bias)

    def _fit(self, guesses: _ByText) -> tuple[_ByText, _ByText, _ByClass]:
        prior, sizes = self._prior, guesses.sum(0)
        targets = guesses - sizes / max(len(guesses), 1)
        votes = self._ridge.held_out(targets)
        least = 1 + prior.small_class * sizes.mean()
        weights = ((sizes.mean() + least) / (sizes + least)) ** prior.small_class_power
        trust = _agreement(votes * weights, targets) ** prior.agreement_power
        return targets, votes, self._weight * trust * weights


def _agreement(a: _ByText, b: _ByText) -> float:
    """The correlation of two sets of logits, in units of `_USUAL_CORRELATION`.

    It is near zero for unrelated ones, and shrinks towards one when there are few texts.
    """
    correlation = np.vdot(a, b) / np.sqrt(np.vdot(a, a) * np.vdot(b, b) + 1e-6)
    positive = np.logaddexp(0, 10 * correlation) / 10
    return float(len(a) * positive / _USUAL_CORRELATION + _USUAL_TEXTS) / (len(a) + _USUAL_TEXTS)
