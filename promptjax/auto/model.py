"""Adds up the terms of `auto` to one linear classifier. `docs/auto.md` explains them."""

import dataclasses
from collections.abc import Mapping

import msgspec
import numpy as np
from jaxtyping import Float
from threadpoolctl import ThreadpoolController

from promptjax.auto.from_labels import Calibration, fit_labels
from promptjax.auto.from_names import filling_of, fit_names
from promptjax.auto.priors import Priors, fitted_priors
from promptjax.auto.sample import Sample, Term, total_logits
from promptjax.decisions.calibration import prior_offsets
from promptjax.decisions.linear import Linear

# Fewer texts need not have the shares of their source, so known shares are not forced on them.
_TEXTS_TO_MATCH = 50
# The threshold for several classes a text, which counts as much as so many texts.
_USUAL_THRESHOLD, _USUAL_TEXTS = 0.35, 8
_RANKER_CENTRING = 0.75


@dataclasses.dataclass(frozen=True)
class Model:
    """A classifier, and what fitting it found.

    Attributes:
      logits: For the texts of the sample. None of them rests on that text's own label.
      calibration: What the labels have fitted, if there are any.
    """

    sample: Sample
    linear: Linear
    logits: Float[np.ndarray, "text class"]
    calibration: Calibration | None

    def influence(self) -> Mapping[str, float]:
        """Each source's part in how the logits differ among texts. They add up to one."""
        sample, linear, sizes = self.sample, self.linear, {}
        by_score = np.split(linear.score_weights, len(sample.evidence))
        ends = np.cumsum(sample.widths)
        for place, (name, scores) in enumerate(sample.evidence.items()):
            own = slice(ends[place] - sample.widths[place], ends[place])
            logits = linear.fillings[place](scores, linear.other) @ by_score[place]
            logits = sample.link.centred(logits + sample.states[:, own] @ linear.state_weights[own])
            sizes[name] = float(np.linalg.norm(logits - logits.sum(0) / max(len(logits), 1))) + 1e-9
        return {name: size / sum(sizes.values()) for name, size in sizes.items()}

    def thresholds(self) -> Float[np.ndarray, " class"]:
        """For several classes a text: midway between the best for micro F1 and for a class's own.

        F1 is highest at a threshold of half of itself (Lipton et al. 2014).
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
    priors = priors or fitted_priors(multi_label=sample.multi_label)
    names, calibration = None, None
    if sample.names_mean_something or not sample.labels:
        terms, offsets = names = fit_names(sample, priors)
    if sample.labels:
        terms, offsets, calibration = fit_labels(sample, sample.labels, names, priors.labels)

    logits = total_logits(terms)
    if sample.shares is not None:
        unlabelled = logits[sample.judged :]
        is_matched = len(unlabelled) >= _TEXTS_TO_MATCH
        offsets = prior_offsets(unlabelled, sample.shares) if is_matched else np.log(sample.shares)
    return Model(sample, _linear(sample, terms, offsets, priors), logits + offsets, calibration)


def fit_ranker(sample: Sample) -> Linear:
    """For a shortlist. It takes less for bias, so that a class that fills the file stays on it."""
    priors = fitted_priors(multi_label=sample.multi_label)
    part = 1 if sample.multi_label else _RANKER_CENTRING
    sources = {
        kind: msgspec.structs.replace(each, centring=part * each.centring)
        for kind, each in priors.sources.items()
    }
    return fit_model(sample, msgspec.structs.replace(priors, sources=sources)).linear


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
        other=sample.other,
    )
