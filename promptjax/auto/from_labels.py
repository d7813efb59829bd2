"""What labels add: a regression on the states and n-grams, a calibration, and the shares.

The labelled texts need not be a fair sample, so their own shares are not taken for the input's.
"""

import dataclasses
from typing import NamedTuple

import msgspec
import numpy as np
from jaxtyping import Float
from scipy import optimize

from promptjax.auto.from_names import FromNames
from promptjax.auto.links import Link, Sigmoid
from promptjax.auto.priors import LabelsPrior, by_classes
from promptjax.auto.ridge import Ridge
from promptjax.auto.sample import Labels, Sample, Scaling, Term, total_logits
from promptjax.decisions.ngrams import character_ngrams

_FOLDS, _SHARE_ROUNDS, _ABSENT_LOGIT = 5, 2, -50.0
# The features of so many texts are made at a time.
_BLOCK = 1024

_ByText = Float[np.ndarray, "text class"]
_ByClass = Float[np.ndarray, " class"]


@dataclasses.dataclass(frozen=True)
class Calibration:
    """Weighs terms anew, and shifts each class, so that held-out logits best predict the labels.

    Attributes:
      trust: What a label counts for, from 0 to 1.
      doubt: How far the texts were picked for being doubtful, from 0 to 1. Such a choice does not
        look at the labels, so the classes keep the odds that `input_shares` give them.
    """

    logits: Float[np.ndarray, "term label class"]
    truth: Float[np.ndarray, "label class"]
    link: Link
    prior: LabelsPrior
    trust: float
    doubt: float
    input_shares: _ByClass

    def fit(self) -> tuple[Float[np.ndarray, " term"], _ByClass]:
        """A factor for each term, and an offset for each class that has labels."""
        terms, classes = len(self.logits), self.truth.shape[1]
        # Under a softmax, a class without labels is left out: its absence says nothing about its
        # scores. Under a sigmoid, every labelled text counts for or against every class.
        seen = self.truth.any(0) | isinstance(self.link, Sigmoid)
        scales = np.r_[np.full(terms, self.prior.weight_scale), self.prior.offset_scale * seen]
        shares = np.where(seen, self._label_shares(), _ABSENT_LOGIT)

        def loss(moved: Float[np.ndarray, " value"]) -> tuple[float, Float[np.ndarray, " value"]]:
            logarithms, offsets = np.split(scales * moved, [terms])
            logits = np.tensordot(np.exp(logarithms), self.logits, 1) + offsets + shares
            errors = self.link.probabilities(logits) - self.truth
            slopes = np.r_[np.exp(logarithms) * np.tensordot(self.logits, errors), errors.sum(0)]
            surprise = self.link.loss(logits, self.truth).sum()
            return self.trust * surprise + moved @ moved / 2, self.trust * scales * slopes + moved

        # The bounds keep the first steps of the search from overflowing.
        best = optimize.minimize(
            loss, 0 * scales, jac=True, method="L-BFGS-B", bounds=[(-20, 20)] * (terms + classes)
        )
        logarithms, offsets = np.split(scales * best.x, [terms])
        return np.exp(logarithms), offsets

    def cross_validated(self) -> _ByText:
        """Each labelled text's probabilities, from a calibration that has not seen its label."""
        logits = np.empty(self.truth.shape)
        for fold in range(min(_FOLDS, len(logits))):
            unseen = np.arange(len(logits)) % _FOLDS == fold
            rest = dataclasses.replace(
                self, logits=self.logits[:, ~unseen], truth=self.truth[~unseen]
            )
            factors, offsets = rest.fit()
            logits[unseen] = np.tensordot(factors, self.logits[:, unseen], 1) + offsets
            logits[unseen] += rest._label_shares()
        return self.link.probabilities(logits)

    def _label_shares(self) -> _ByClass:
        own = self.link.share_logits(self.truth.sum(0), texts=len(self.truth), extra=0.5)
        return own + self.doubt * (self.input_shares - own)


class FromLabels(NamedTuple):
    """As `FromNames`, with the labels' term last. The `terms` already include the `factors`."""

    terms: list[Term]
    share_offsets: _ByClass
    calibration: Calibration
    factors: Float[np.ndarray, " term"]


def fit_labels(
    sample: Sample, labels: Labels, names: FromNames | None, prior: LabelsPrior
) -> FromLabels:
    """Adds a regression on the labels to the terms of the `names`, and calibrates them all."""
    link, scored = sample.link, sample.scored_labels
    trust, doubt, terms, by_names = 1.0, 0.0, list[Term](), np.zeros(sample.classes)
    if names:
        terms, by_names = names
        logits = total_logits(terms)
        unaided = link.probabilities(logits + by_names)
        trust, doubt = _trust(unaided[:scored], labels.truth, prior), _doubt(unaided, scored)
        # Where the names' logits lie close together, a small offset already changes most answers.
        spread = min(float(logits.std()), 1) if len(sample.texts) > 1 else 1
        prior = msgspec.structs.replace(prior, offset_scale=spread * prior.offset_scale)
    weight = trust * prior.weight * by_classes(sample.classes, prior.classes_power)
    weight *= prior.on_a_scale if sample.scale else 1
    terms = [*terms, _regression(sample, labels, prior).times(weight)]

    held_out = np.stack([term.logits[:scored] for term in terms])
    calibration = Calibration(held_out, labels.truth[:scored], link, prior, trust, doubt, by_names)
    factors, offsets = calibration.fit()
    *terms, last = (term.times(factor) for term, factor in zip(terms, factors, strict=True))
    terms.append(last.shifted(offsets))

    # The better labels have calibrated the logits, the more those say of the shares.
    # That takes labels of different classes: uneven counts weigh less, and a single class nothing.
    roots = np.sqrt(labels.truth.sum(0))
    per_class = trust * (roots.mean() ** 2 - roots.var() / max(sample.classes - 1, 1))
    if sample.multi_label:
        per_class = trust * max(roots.mean() ** 2, 1)
    calibrated = (1 - doubt) * per_class / (per_class + prior.share_labels)
    by_names = (1 - calibrated) * by_names
    unlabelled, shares = total_logits(terms)[scored:], by_names
    for _ in range(_SHARE_ROUNDS):  # Run to its end, this would amplify the classifier's errors.
        counts = link.probabilities(unlabelled + shares).sum(0)
        counts += prior.label_texts * labels.truth[:scored].sum(0)
        texts = len(unlabelled) + prior.label_texts * scored
        shares = link.share_logits(counts, texts=texts, extra=prior.extra_texts)
    by_labels = prior.share_power * shares * (calibrated if names else 1)
    return FromLabels(terms, by_names + by_labels, calibration, factors)


def _trust(
    unaided: Float[np.ndarray, "scored class"],
    truth: Float[np.ndarray, "label class"],
    prior: LabelsPrior,
) -> float:
    """A label's weight, from 0 to 1. It is low if a few labels mostly contradict the names.

    Such labels were probably picked as corrections, and so are not typical of the input.
    """
    right = truth[np.arange(len(unaided)), unaided.argmax(1)].sum()
    shortfall = max(1 - right / (prior.least_right * unaided.max(1).sum()), 0)
    return float(1 - shortfall / (1 + (len(truth) / prior.corrections) ** 2))


def _doubt(unaided: _ByText, scored: int) -> float:
    """From 0 to 1, how much less sure the names are of the labelled texts than of the others."""
    confidence = unaided.max(1)
    if not len(others := np.sort(confidence[scored:])):
        return 0.0
    rank = np.searchsorted(others, confidence[:scored]).mean() / len(others)
    by_chance = 0.5 * np.sqrt(1 / scored + 1 / len(others))  # Nearly two standard errors.
    return float(np.clip(5 * (0.5 - rank - by_chance), 0, 1))


def _regression(sample: Sample, labels: Labels, prior: LabelsPrior) -> Term:
    """The term of a ridge regression of the labels on the states, n-grams and a constant."""
    ngrams = character_ngrams(sample.texts) if sample.uses_ngrams else sample.states[:, :0]
    sources, width = sample.sources_with_states, sample.states.shape[1]
    ngram_weight = prior.ngrams / sources * sample.uses_ngrams  # Beside all the states together.
    # Few texts have a smaller variance than their source has.
    spread = np.sqrt(max(ngrams.var(0).sum(), 0.5) * sources / prior.ngrams)
    spreads = np.r_[sample.scaling.spread, np.full(ngrams.shape[1], spread, np.float32)]
    scaling = Scaling(
        np.r_[sample.scaling.centre, ngrams.mean(0)], spreads * (1 + ngram_weight) ** 0.5
    )

    features = np.ones((len(labels.texts), len(spreads) + 1), np.float32)
    inputs = np.hstack([sample.states, ngrams])
    features[: sample.scored_labels, :-1] = scaling(inputs[: sample.scored_labels])
    for start in range(sample.scored_labels, len(features), _BLOCK):
        rows = slice(start, start + _BLOCK)
        spelled = [character_ngrams(labels.texts[rows])] if sample.uses_ngrams else []
        features[rows, :-1] = scaling(np.hstack([labels.states[rows], *spelled]))

    targets, weights = sample.link.balanced(labels.truth)
    ridge = Ridge(features, penalty=prior.penalty, weights=weights)
    coefficients = ridge.coefficients(targets)
    by_feature, bias = scaling.unscaled(coefficients[:-1])
    bias += coefficients[-1]
    logits = inputs @ by_feature + bias
    logits[: sample.scored_labels] = ridge.held_out(targets, first=sample.scored_labels)
    by_ngram = by_feature[width:] if sample.uses_ngrams else 0.0
    term = Term(logits=logits, state_weights=by_feature[:width], ngram_weights=by_ngram, bias=bias)
    # A class with few labels is learnt by heart, so new texts would lean to the other classes.
    leaning = np.average(
        logits[: sample.scored_labels], axis=0, weights=weights[: sample.scored_labels]
    )
    return term.shifted(-leaning)
