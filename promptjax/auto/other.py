"""The log odds that a text fits no class. The classes are fitted first, as if each text had one.

Such a text scores low for its best class, leaves the classes in doubt, and lies far from the texts
of the class that it comes closest to. Hard tasks score low throughout, so no fixed level decides:
the share of such texts is estimated from the file, and a file without any loses little.
"""

import dataclasses
from typing import NamedTuple

import msgspec
import numpy as np
from jaxtyping import Float
from scipy import special

from promptjax.auto.from_labels import Calibration, fit_labels
from promptjax.auto.from_names import FromNames, filling_of
from promptjax.auto.priors import OtherPrior, Priors
from promptjax.auto.ridge import Ridge
from promptjax.auto.sample import Sample, Term, total_logits
from promptjax.decisions.linear import Filling, Gate, Linear, stacked_states

_SHARE_ROUNDS = 10
# Cosines below this say nothing, and must not be divided by.
_LEAST_COSINE = 0.03

_ByText = Float[np.ndarray, " text"]


class Other(NamedTuple):
    """The classifier with its gate, and each text's log odds of `other` without its own label."""

    linear: Linear
    odds: _ByText
    calibration: Calibration | None


def fit_other(
    sample: Sample, classes: Linear, among: Float[np.ndarray, "text proper_class"], priors: Priors
) -> Other:
    """Fits the gate that gives the log odds of `other`, and adds it to the `classes`.

    `among` are each text's probabilities of the ordinary classes, given that it has one of them.
    """
    other, prior, count = sample.other, priors.other, len(sample.texts)
    assert other is not None and prior
    fillings = _fillings(sample, priors, factor=1)
    by_source = zip(fillings, sample.evidence.values(), strict=True)
    bias = prior.bias + prior.by_classes * np.log(among.shape[1] / 4) + prior.by_doubt
    odds = np.sum([fill(scores, other)[:, other] for fill, scores in by_source], axis=0)
    odds += bias - prior.by_doubt * among.max(1)

    ridge = Ridge(sample.scaling(sample.states), penalty=prior.penalty, weights=np.ones(count))
    targets = prior.by_neighbours * (odds - odds.sum() / max(count, 1))[:, None]
    by_state, shift = sample.scaling.unscaled(ridge.coefficients(targets))
    odds = odds + ridge.held_out(targets)[:, 0]

    members = among * special.expit(-prior.sharpening * odds)[:, None]
    if sample.labels:
        members[: sample.scored_labels] = np.delete(
            sample.labels.truth[: sample.scored_labels], other, axis=1
        )
    centres, usual, distances = _distances(sample, members, among, prior)
    odds = odds + distances

    # As a choice between two classes, so that labels teach it as they teach any other.
    pair = np.array([-0.5, 0.5])
    terms = [Term(logits=odds[:, None] * pair, state_weights=by_state * pair, bias=0 * pair)]
    offsets = prior.share_power * special.logit(_share(sample, odds, prior)) * pair
    factor, calibration = 1.0, None
    if labels := sample.labels:
        is_other = labels.truth[:, [other]]
        labels = labels._replace(truth=np.hstack([1 - is_other, is_other]))
        terms, offsets, calibration, [factor, _] = fit_labels(
            dataclasses.replace(sample, labels=labels),
            labels,
            FromNames(terms, offsets),
            msgspec.structs.replace(priors.labels, weight=prior.by_labels * priors.labels.weight),
        )
    if sample.shares is not None:
        offsets = special.logit(sample.shares[other]) * pair

    by_ngram = (
        np.diff(terms[-1].ngram_weights)[:, 0] if sample.labels and sample.uses_ngrams else ()
    )
    gate = Gate(
        state_weights=np.diff(sum(term.state_weights for term in terms))[:, 0],
        ngram_weights=np.array(by_ngram),
        centres=-factor * centres,
        by_confidence=np.array([-factor * prior.by_doubt]),
        bias=np.diff(sum(term.bias for term in terms) + offsets) + factor * (bias + shift + usual),
        offsets=np.zeros(sample.classes),
    )
    linear = dataclasses.replace(
        classes.with_blank_class(other),
        fillings=_fillings(sample, priors, factor=factor),
        gate=gate,
    )
    return Other(linear, np.diff(total_logits(terms) + offsets)[:, 0], calibration)


def _fillings(sample: Sample, priors: Priors, *, factor: float) -> list[Filling]:
    """Each source's `Filling`, set so that its score of `other` is in log odds."""
    assert priors.other
    fillings, factor = [], factor * sample.names_mean_something
    for name in sample.evidence:
        kind, own = priors.sources[sample.gives[name]], priors.other.scores[sample.gives[name]]
        best, word = factor * own.best / kind.spread, factor * own.word / kind.spread
        fillings.append(filling_of(kind)._replace(other=factor * own.bias, best=best, word=word))
    return fillings


def _distances(
    sample: Sample,
    members: Float[np.ndarray, "text class"],
    among: Float[np.ndarray, "text class"],
    prior: OtherPrior,
) -> tuple[Float[np.ndarray, "feature class"], float, _ByText]:
    """Each class's centre, the members' usual nearness to theirs, and each text's shortfall.

    All three are in log odds. A text is compared with centres that were made without it.
    """
    name, scores = next(iter(sample.evidence.items()))
    vectors, fitting = stacked_states(scores), members.sum(1)
    if sample.gives[name] != "cosine" or fitting.sum() < 2:
        return np.zeros((0, among.shape[1])), 0.0, np.zeros(len(among))
    sums = vectors.T @ members
    squares, own = np.square(sums).sum(0), np.square(vectors).sum(1, keepdims=True)
    products = vectors @ sums - members * own
    rest = np.maximum(squares - 2 * members * products - np.square(members) * own, 1e-6)
    cosines = (products / np.sqrt(rest) * among).sum(1)

    mean = np.average(cosines, weights=fitting)
    spread = np.sqrt(np.average(np.square(cosines - mean), weights=fitting))
    # Alike texts have high cosines that vary little, so the unit lies between the two.
    unit = np.sqrt(max(spread, _LEAST_COSINE) * max(mean, _LEAST_COSINE))
    weight = prior.by_distance / unit / (1 + prior.centre_texts * among.shape[1] / fitting.sum())
    # Where the classes are in doubt, many a text lies far from the one that it is given.
    weight *= np.average(among.max(1), weights=fitting) ** prior.distance_power
    return weight * sums / np.sqrt(squares + 1e-6), weight * mean, weight * (mean - cosines)


def _share(sample: Sample, odds: _ByText, prior: OtherPrior) -> float:
    """Estimates the share of `other` by EM, from log odds at even shares (Saerens et al. 2002)."""
    share, unlabelled = special.expit(prior.usual_share_odds), odds[sample.scored_labels :]
    known = prior.share_texts * share + prior.label_texts * np.sum(~sample.may_have_a_class)
    count = len(unlabelled) + prior.share_texts + prior.label_texts * sample.scored_labels
    for _ in range(_SHARE_ROUNDS):
        share = (known + special.expit(unlabelled + special.logit(share)).sum()) / count
    return float(share)
