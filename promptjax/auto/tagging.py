"""Weighs the sources' evidence where a text may have any number of classes.

A class's log odds are a sum of signs: how much nearer the text is to its name than other texts
are, whether it is entailed, and the votes of similar texts. Labels move the weights of the signs,
first for all classes together and then for each.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import special
from threadpoolctl import threadpool_limits

from promptjax.auto.logistic import refit
from promptjax.auto.ridge import ridge_votes
from promptjax.auto.sample import Expert, Sample
from promptjax.core.scores import Evidence, method_of
from promptjax.decisions.linear import Linear
from promptjax.decisions.tagger import absolute_scores


class _Belief(NamedTuple):
    """A sign's weight before any label, and how far labels may move it for all classes and one."""

    weight: float
    doubt: float
    class_doubt: float


_BELIEFS = {
    "embedding": _Belief(1.0, 0.5, 0.3),
    "nli": _Belief(0.33, 0.15, 0.1),
    "neighbours": _Belief(3.0, 3.0, 0.5),
    "labels": _Belief(2.0, 3.0, 0.5),
}
_BIAS = _Belief(-0.5, 1.0, 0.8)
# A source's weight is so many times as large if it is alone, and the embedder's bias then lower.
_ALONE, _BIAS_OF_EMBEDDER_ALONE = 1.3, -1.4
# The usual mean and spread of a class's cosines count as much as so many texts.
_USUAL_COSINE, _USUAL_SPREAD, _USUAL_TEXTS = 0.2, 0.07, 8
# With this many classes, half of a text's mean cosine is taken for likeness to any statement.
_MANY_CLASSES = 6
# For features of unit length. A labelled text counts as `_LABEL_WEIGHT` unlabelled ones.
_PENALTY, _LABEL_WEIGHT, _ROUNDS = 0.5, 4.0, 2
_USUAL_THRESHOLD = 0.35


class Tagging(NamedTuple):
    """`held_out` are the log odds of each text of the sample, without its own vote."""

    linear: Linear
    held_out: Float[np.ndarray, "text class"]
    thresholds: Float[np.ndarray, " class"]
    influence: dict[str, float]


@threadpool_limits.wrap(limits=1)
def fit_tagging(
    evidence: Evidence, truth: Int[np.ndarray, "text class"], *, use_names: bool = True
) -> Tagging:
    """`truth` has 1 and 0 for a labelled text, and -1 for the others."""
    sample = Sample(evidence, truth[:, 0], read=absolute_scores)
    known, given = sample.known, truth > 0
    judged, ones = known & sample.complete, np.ones(truth.shape)
    signs = _name_signs(sample) if use_names else {}
    # Sources of one method say much the same, so they share its weight.
    methods = list(map(method_of, signs))
    beliefs = {
        name: _BELIEFS[method]._replace(weight=_BELIEFS[method].weight / methods.count(method))
        for name, method in zip(signs, methods, strict=True)
    }
    # The more classes there are, the rarer each is.
    bias = _BIAS.weight + (1.9 - np.log(sample.classes)) / 2 * ("embedding" in signs)
    if len(set(methods)) == 1:
        beliefs = {name: b._replace(weight=_ALONE * b.weight) for name, b in beliefs.items()}
        bias += _BIAS_OF_EMBEDDER_ALONE * ("embedding" in signs)
    elif not signs:
        bias = special.logit((given.sum() + 1) / (given[known].size + 2))
    signs["bias"] = Expert(sample.linear().shifted(np.ones(sample.classes)), ones)
    beliefs["bias"] = _BIAS._replace(weight=bias)

    def weighed() -> tuple[Float[np.ndarray, "sign class"], Float[np.ndarray, "text class"]]:
        values = np.stack([sign.held_out for sign in signs.values()])
        start, doubts, own = np.array([(_BELIEFS | beliefs)[name] for name in signs]).T
        weights = refit(
            values[:, judged], given[judged], start=start, doubts=doubts, class_doubts=own
        )
        return weights, np.einsum("stc,sc->tc", values, weights)

    if sample.features and known.any():
        signs["labels"] = _votes(sample, given.astype(float), known.astype(float))
    weights, logits = weighed()
    for _ in range(_ROUNDS * bool(sample.features and len(sample))):
        targets = np.where(known[:, None], given, special.expit(logits))
        signs["neighbours"] = _votes(sample, targets, 1 + (_LABEL_WEIGHT - 1) * known)
        weights, logits = weighed()

    parts = [sign.linear.scaled(own) for sign, own in zip(signs.values(), weights, strict=True)]
    linear = Linear.weighted_sum(parts, np.ones(len(parts)))
    thresholds = _thresholds(special.expit(logits[sample.in_input]))
    return Tagging(linear, logits, thresholds, sample.influence(linear))


def _name_signs(sample: Sample) -> dict[str, Expert]:
    signs = {}
    for name, scores in sample.scores.items():
        mixing, zero = np.eye(sample.classes), np.zeros(sample.classes)
        if method_of(name) == "embedding":
            count = len(scores) + _USUAL_TEXTS
            usual = (scores.mean(1).sum() + _USUAL_COSINE) / (len(scores) + 1)
            zero = (scores.sum(0) + _USUAL_TEXTS * usual) / count
            squares = np.square(scores - zero).sum(0) + _USUAL_TEXTS * _USUAL_SPREAD**2
            spreads = np.sqrt(squares / count)
            mixing -= 1 / (sample.classes + _MANY_CLASSES)
            mixing /= np.sqrt(spreads * spreads.mean())[:, None]
        linear = sample.linear(scores={name: mixing})
        signs[name] = Expert(linear, scores @ mixing).shifted(-zero @ mixing)
    return signs


def _votes(
    sample: Sample, targets: Float[np.ndarray, "text class"], weights: Float[np.ndarray, " text"]
) -> Expert:
    """A regression of the `targets` on embedders' vectors. A text of no weight has no part."""
    features, penalty = np.hstack(list(sample.features.values())), _PENALTY * len(sample.features)
    used: Bool[np.ndarray, " text"] = weights > 0
    centred = targets[used] - targets[used].mean(0)
    coefficients, votes = ridge_votes(
        features, used, centred, penalty=penalty, weights=weights[used]
    )
    return Expert(sample.linear(features=sample.by_source(coefficients)), votes)


def _thresholds(probabilities: Float[np.ndarray, "text class"]) -> Float[np.ndarray, " class"]:
    """Midway between those that are best for micro F1 and for each class's own.

    F1 is highest at a threshold of half of itself (Lipton et al. 2014).
    """

    def best(values: Float[np.ndarray, "case class"]) -> Float[np.ndarray, " class"]:
        right = np.cumsum(-np.sort(-values, axis=0), axis=0)
        answers = np.arange(1, len(values) + 1)[:, None]
        return np.max(right / (answers + values.sum(0)), axis=0, initial=0)

    fitted = (best(probabilities.reshape(-1, 1)) + best(probabilities)) / 2
    firmness = len(probabilities) / (len(probabilities) + _USUAL_TEXTS)
    return firmness * fitted + (1 - firmness) * _USUAL_THRESHOLD
