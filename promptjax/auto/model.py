"""Adds up the terms of `auto` to one linear classifier. `docs/auto.md` explains them."""

import dataclasses
from collections.abc import Callable, Mapping

import msgspec
import numpy as np
from jaxtyping import Float
from scipy import special
from threadpoolctl import ThreadpoolController

from promptjax.auto.from_labels import fit_labels
from promptjax.auto.from_names import filling_of, fit_names
from promptjax.auto.other import fit_other
from promptjax.auto.priors import Priors, fitted_priors
from promptjax.auto.sample import Sample, Term, total_logits
from promptjax.core.scores import without
from promptjax.decisions.calibration import prior_offsets
from promptjax.decisions.linear import Linear, gated_logits

# Fewer texts need not have the shares of their source, so known shares are not forced on them.
_TEXTS_TO_MATCH = 50
# Under `multi_label`, fitted thresholds shrink towards this one, which weighs as so many texts.
_USUAL_THRESHOLD, _USUAL_TEXTS = 0.35, 8
_RANKER_CENTRING = 0.75


@dataclasses.dataclass(frozen=True)
class Model:
    """A classifier, and what fitting it found.

    Attributes:
      logits: The logits of each text of the sample, computed without that text's own label.
      trust: What a label counted for, from 0 to 1.
      cross_validated: Gives the probabilities of the labelled texts that have scores, with nothing
        fitted on their labels.
    """

    sample: Sample
    linear: Linear
    logits: Float[np.ndarray, "text class"]
    trust: float = 1.0
    cross_validated: Callable[[], Float[np.ndarray, "scored class"]] | None = None

    def influence(self) -> Mapping[str, float]:
        """Each source's part in how the logits differ among texts. They add up to one."""
        sample, linear, sizes = self.sample, self.linear, {}
        by_score = np.split(linear.score_weights, len(sample.evidence))
        ends = np.cumsum(sample.widths)
        for index, (name, scores) in enumerate(sample.evidence.items()):
            own = slice(ends[index] - sample.widths[index], ends[index])
            logits = linear.fillings[index](scores, linear.other) @ by_score[index]
            logits = sample.link.centred(logits + sample.states[:, own] @ linear.state_weights[own])
            sizes[name] = float(np.linalg.norm(logits - logits.sum(0) / max(len(logits), 1))) + 1e-9
        return {name: size / sum(sizes.values()) for name, size in sizes.items()}

    def thresholds(self) -> Float[np.ndarray, " class"]:
        """Thresholds for `multi_label`, midway between the best for micro F1 and a class's own F1.

        The threshold that maximises F1 is half of that maximum (Lipton et al. 2014).
        """

        def best(values: Float[np.ndarray, "case class"]) -> Float[np.ndarray, " class"]:
            right = np.cumsum(-np.sort(-values, axis=0), axis=0)
            answers = np.arange(1, len(values) + 1)[:, None]
            return np.max(right / (answers + values.sum(0)), axis=0, initial=0)

        probabilities = self.sample.link.probabilities(self.logits)
        fitted = (best(probabilities.reshape(-1, 1)) + best(probabilities)) / 2
        firmness = len(probabilities) / (len(probabilities) + _USUAL_TEXTS)
        return firmness * fitted + (1 - firmness) * _USUAL_THRESHOLD


# NumPy and SciPy each bring a thread pool, and on these small matrices the two stall each other.
@ThreadpoolController().wrap(limits=1)
def fit_model(sample: Sample, priors: Priors | None = None) -> Model:
    """Fits all terms on the sample, and matches the classes' shares if the user knows them."""
    priors = priors or fitted_priors(multi_label=sample.multi_label)
    model = (_among_classes if sample.other is None else _with_other)(sample, priors)
    if (
        sample.shares is None
        or len(unlabelled := model.logits[sample.scored_labels :]) < _TEXTS_TO_MATCH
    ):
        return model
    offsets = prior_offsets(unlabelled, sample.shares)
    linear = model.linear.shifted(offsets)
    return dataclasses.replace(model, linear=linear, logits=model.logits + offsets)


def fit_ranker(sample: Sample) -> Linear:
    """Fits the classifier that ranks the classes for a shortlist.

    It subtracts less of each class's mean score than the full model does, so that a class that most
    texts have stays on the shortlist.
    """
    priors = fitted_priors(multi_label=sample.multi_label)
    part = 1 if sample.multi_label else _RANKER_CENTRING
    sources = {
        kind: msgspec.structs.replace(each, centring=part * each.centring)
        for kind, each in priors.sources.items()
    }
    linear = fit_model(
        sample.among_classes(), msgspec.structs.replace(priors, sources=sources)
    ).linear
    return linear.with_blank_class(sample.other)


def _among_classes(sample: Sample, priors: Priors) -> Model:
    """Fits a sample that has no class `other`."""
    names, calibration = None, None
    if sample.names_mean_something or not sample.labels:
        terms, offsets = names = fit_names(sample, priors)
    if sample.labels:
        terms, offsets, calibration, _ = fit_labels(sample, sample.labels, names, priors.labels)
    offsets = offsets if sample.shares is None else np.log(sample.shares)
    model = Model(sample, _linear(sample, terms, offsets, priors), total_logits(terms) + offsets)
    if not calibration:
        return model
    return dataclasses.replace(
        model, trust=calibration.trust, cross_validated=calibration.cross_validated
    )


def _with_other(sample: Sample, priors: Priors) -> Model:
    """Fits the ordinary classes, and then the gate that decides whether any of them applies."""
    other, scored = sample.other, sample.scored_labels
    assert other is not None
    kept = sample.may_have_a_class
    classes = _among_classes(sample.among_classes(), priors)
    logits = classes.linear.logits(without(sample.evidence, other), sample.texts)
    logits[kept] = classes.logits
    among = special.softmax(logits, axis=1)
    linear, odds, calibration = fit_other(sample, classes.linear, among, priors)

    def cross_validated() -> Float[np.ndarray, "scored class"]:
        assert calibration
        fits, none = calibration.cross_validated().T
        held_out = among[:scored].copy()
        if classes.cross_validated:
            held_out[kept[:scored]] = classes.cross_validated()
        return np.insert(fits[:, None] * held_out, other, none, axis=1)

    logits = gated_logits(logits, odds, other)
    return Model(sample, linear, logits, classes.trust, cross_validated if calibration else None)


def _linear(
    sample: Sample, terms: list[Term], offsets: Float[np.ndarray, " class"], priors: Priors
) -> Linear:
    def zeros(rows: int) -> Float[np.ndarray, "row class"]:
        return np.zeros((rows, sample.classes))

    by_source = {term.source: term.score_weights for term in terms}
    by_ngram = terms[-1].ngram_weights  # Only the labels' term has them.
    return Linear(
        fillings=[filling_of(priors.sources[sample.gives[name]]) for name in sample.evidence],
        score_weights=np.vstack(
            [zeros(sample.classes) + by_source.get(name, 0) for name in sample.evidence]
        ),
        state_weights=zeros(sum(sample.widths)) + sum(term.state_weights for term in terms),
        ngram_weights=by_ngram if isinstance(by_ngram, np.ndarray) else zeros(0),
        bias=sum((term.bias for term in terms), offsets),
    )
