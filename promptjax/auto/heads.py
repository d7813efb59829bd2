"""What a stage of a cascade makes of its evidence, as learnt from the full classifier's answers."""

from typing import NamedTuple

import msgspec
import numpy as np
from jaxtyping import Float

from promptjax.auto.from_labels import Calibration
from promptjax.auto.priors import fitted_priors
from promptjax.auto.ridge import Ridge
from promptjax.auto.sample import Sample, Term, total_logits
from promptjax.core.scores import Evidence
from promptjax.decisions.linear import Filling, Linear

_PENALTY = 1.0
# Probabilities count as at least this, or the fit would spend itself on classes that never win.
_FLOOR = 0.01
# So many texts can set every weight and offset, so these hardly hold them back.
_FREE = 2.0


class Head(NamedTuple):
    """`logits` are for the texts that it has learnt from, each as if it had been left out."""

    linear: Linear
    logits: Float[np.ndarray, "text class"]


def fit_head(
    evidence: Evidence, lessons: Float[np.ndarray, "text class"], *, multi_label: bool
) -> Head:
    """Each source's scores, and a regression on all their states, weighed to give the `lessons`."""
    sample = Sample(texts=[""] * len(lessons), evidence=evidence, gives={}, multi_label=multi_label)
    link, classes = sample.link, sample.classes
    mixing, terms = link.centred(np.eye(classes)), []
    for name, scores in evidence.items():
        mixed = scores.raw.mean(0) @ mixing
        bias = -mixed.mean(0)
        terms.append(Term(source=name, logits=mixed + bias, score_weights=mixing, bias=bias))

    targets = np.log(lessons + _FLOOR) - multi_label * np.log(1 - lessons + _FLOOR)
    targets = link.centred(targets - targets.mean(0))
    ridge = Ridge(sample.scaling(sample.states), penalty=_PENALTY, weights=np.ones(len(targets)))
    by_state, bias = sample.scaling.unscaled(ridge.coefficients(targets))
    terms.append(Term(logits=ridge.held_out(targets), state_weights=by_state, bias=bias))
    terms = [term.times(0.5 / max(term.logits.std(), 1e-6)) for term in terms]

    prior = fitted_priors(multi_label=multi_label).labels
    prior = msgspec.structs.replace(prior, weight_scale=_FREE, offset_scale=_FREE)
    usual = link.share_logits(lessons.sum(0), texts=len(lessons), extra=0.5)
    held_out = np.stack([term.logits for term in terms])
    factors, offsets = Calibration(held_out, lessons, link, prior, 1, 0, usual).fit()
    *by_scores, learnt = (term.times(each) for term, each in zip(terms, factors, strict=True))
    terms = [*by_scores, learnt.shifted(usual + offsets)]
    linear = Linear(
        fillings=[Filling()] * len(evidence),
        score_weights=np.vstack([term.score_weights for term in by_scores]),
        state_weights=np.asarray(learnt.state_weights, np.float32),
        ngram_weights=np.zeros((0, classes)),
        bias=np.sum([term.bias for term in terms], axis=0),
    )
    return Head(linear, total_logits(terms))
