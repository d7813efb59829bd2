"""Weighs the sources' evidence into one linear classifier, by unlabelled texts and by labels.

`docs/auto.md` explains the steps and gives their figures.
"""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy import special
from threadpoolctl import threadpool_limits

from promptjax.auto.confidence import sharpness, source_agreement
from promptjax.auto.names import Grades
from promptjax.auto.sample import Expert, Sample
from promptjax.auto.scales import Scale
from promptjax.auto.self_training import self_train, shares_power
from promptjax.auto.supervision import (
    Stack,
    Start,
    adapt_shares,
    caution,
    cross_validate,
    fit_stack,
    odd_share,
    probes,
    rare_class_offsets,
    selection_offsets,
)
from promptjax.auto.weighing import name_experts
from promptjax.core.scores import Evidence
from promptjax.core.wording import listed
from promptjax.decisions.calibration import prior_offsets
from promptjax.decisions.linear import Linear
from promptjax.decisions.metrics import Evaluation

# Fewer texts need not have the shares of their source, so a prior is not forced on them.
_TEXTS_TO_MATCH = 50
_CLASSES_SHOWN = 4
# Sources disagree if they agree less than this, on a scale from chance to always.
_LEAST_AGREEMENT = 0.4
# From this share of labels that are taken for corrections, the summary says so.
_MANY_CORRECTIONS = 0.5
# With this many labels a class, their estimate of the shares counts half.
_LABELS_TO_CALIBRATE = 30


@dataclasses.dataclass(frozen=True)
class Refined:
    """A classifier, and what fitting it found.

    Attributes:
      held_out: Its logits for each text that it was fitted on, had that text been left out.
      influence: Each source's part in the decisions. They add up to one.
      unseen: The classes that no labelled text has, if there are labelled texts.
      agreement: The share of texts for which two sources like the same name best, if it has two.
      odd: The share of labels that were taken for corrections.
    """

    linear: Linear
    held_out: Float[np.ndarray, "text class"]
    influence: Mapping[str, float]
    shares: Float[np.ndarray, " class"]
    unlabelled: int
    labelled: int
    unseen: Sequence[int]
    validation: Evaluation | None
    agreement: float | None
    odd: float

    def describe(self, classes: Sequence[str]) -> list[str]:
        """As lines of a summary."""
        lines = describe_fit(self.unlabelled, self.labelled, self.influence)
        if self.validation:
            lines.append(
                f"cross-validated accuracy: {100 * self.validation.accuracy:.2f}, "
                f"on {self.validation.count} labelled texts and with a "
                f"calibration error of {100 * self.validation.calibration_error:.2f}"
            )
        if absent := listed((classes[each] for each in self.unseen), most=_CLASSES_SHOWN):
            lines.append(
                f"warning: no labelled text has the class {absent}, so the labels do not teach "
                "it, and the cross-validated accuracy says nothing of it."
            )
        if self.odd > _MANY_CORRECTIONS:
            lines.append(
                "warning: most labels contradict the class names, so they were taken for "
                "corrections and count little. If the names mislead, describe or rename them."
            )
        chance = 1 / len(classes)
        least = chance + _LEAST_AGREEMENT * (1 - chance)
        if not self.labelled and self.agreement is not None and self.agreement < least:
            lines.append(
                f"warning: the sources disagree; two of them pick the same class for only "
                f"{self.agreement:.0%} of the texts. Check the answers, and label some."
            )
        return lines


class _Fit(NamedTuple):
    """A stack of experts, and what it found.

    Attributes:
      shares_power: How far the `shares` count in the logits.
      calibrated: How far labels have calibrated the logits, from 0 to 1.
    """

    experts: Sequence[Expert]
    stack: Stack
    shares: Float[np.ndarray, " class"]
    shares_power: float
    validation: Evaluation | None = None
    odd: float = 0.0
    calibrated: float = 0.0

    @property
    def votes(self) -> Float[np.ndarray, "expert text class"]:
        return np.stack([expert.held_out for expert in self.experts])

    @property
    def share_offsets(self) -> Float[np.ndarray, " class"]:
        return self.shares_power * np.log(self.shares)


# NumPy and SciPy each bring a thread pool, and on these small matrices the two stall each other.
@threadpool_limits.wrap(limits=1)
def refine(
    evidence: Evidence,
    labels: Int[np.ndarray, " text"],
    *,
    zeros: Mapping[str, Float[np.ndarray, " class"]] = {},
    grades: Grades | None = None,
    use_names: bool = True,
    prior: Float[np.ndarray, " class"] | None = None,
    seed: int = 0,
) -> Refined:
    """Fits the classifier.

    Args:
      evidence: Of texts that are not empty, by the name of each source's method.
      labels: Each text's class, or -1. The texts without one stand for the input.
      zeros: For a source that favours some names, its scores of texts that favour none.
      grades: Each class's place on a scale, if they have one.
      use_names: False if the names mean nothing, so that only the labels teach.
      prior: The input's class shares, if the user knows them.
    """
    sample = Sample(evidence, labels)
    unlabelled = ~sample.known
    matched = prior if unlabelled.sum() >= _TEXTS_TO_MATCH else None
    scale = Scale.of(grades)
    names = name_experts(sample, zeros=zeros, scale=scale) if use_names else {}
    train = functools.partial(self_train, sample, names, scale=scale, prior=matched)
    trained, shares = train(label_trust=0.0)
    factor = sharpness(sample, trained, shares_power(scale) * np.log(shares))
    stack = Stack(np.full(len(trained), factor), np.zeros(sample.classes))
    fit = _Fit(list(trained.values()), stack, shares, shares_power(scale))
    if sample.known.any():
        fit = _with_labels(sample, fit, train, seed=seed)

    linear = Linear.weighted_sum([expert.linear for expert in fit.experts], fit.stack.weights)
    linear, offsets = linear.shifted(fit.stack.offsets), fit.share_offsets
    if matched is not None:
        offsets = prior_offsets(linear.logits(evidence)[unlabelled], matched)
    elif prior is not None:
        offsets = np.log(prior)
    elif unlabelled.sum() >= _TEXTS_TO_MATCH and fit.calibrated:
        logits = linear.logits(evidence)[unlabelled] + offsets
        offsets = offsets + rare_class_offsets(logits, calibrated=fit.calibrated)
    counts = np.bincount(labels[sample.known], minlength=sample.classes)
    return Refined(
        linear=linear.shifted(offsets),
        held_out=fit.stack.logits(fit.votes) + offsets,
        influence=sample.influence(linear),
        shares=fit.shares if prior is None else prior,
        unlabelled=int(unlabelled.sum()),
        labelled=int(counts.sum()),
        unseen=np.flatnonzero(counts == 0).tolist() if counts.any() else [],
        validation=fit.validation,
        agreement=source_agreement(sample, trained),
        odd=fit.odd if use_names else 0.0,
    )


def _with_labels(sample: Sample, unaided: _Fit, train: Callable[..., Any], *, seed: int) -> _Fit:
    """Goes on from the fit that ignored the labels. `train` self-trains with a trust in them."""
    judged = sample.known & sample.complete
    labels = sample.labels[judged]
    logits, offsets = unaided.stack.logits(unaided.votes), unaided.share_offsets
    odd = odd_share(logits[judged] + offsets, labels, count=int(sample.known.sum()))
    trained, shares = train(label_trust=1 - odd)
    experts = [*trained.values(), *probes(sample)]
    weights = [*unaided.stack.weights, *[1 - odd] * len(sample.features)]
    start = Start(weights, odd, selection_offsets(logits, sample.labels, offsets))
    votes = np.stack([expert.held_out for expert in experts])

    stack = fit_stack(votes[:, judged], labels, start)
    crossed = cross_validate(votes[:, judged], labels, start, seed=seed)
    factor = caution(crossed, labels, trust=1 - odd)
    stack = Stack(factor * stack.weights, factor * stack.offsets)
    validation = Evaluation(sample.classes).add(labels, special.softmax(factor * crossed, axis=1))

    # The more labels have calibrated the logits, the more those say of the shares.
    calibrated = len(labels) / (len(labels) + _LABELS_TO_CALIBRATE * sample.classes)
    adapted = adapt_shares(stack.logits(votes[:, ~sample.known]), shares)
    shares = shares + calibrated * (adapted - shares)
    power = unaided.shares_power + calibrated * (1 - unaided.shares_power)
    checked = validation if validation.count else None
    return _Fit(experts, stack, shares, power, checked, odd, calibrated)


def describe_fit(unlabelled: int, labelled: int, influence: Mapping[str, float]) -> list[str]:
    parts = ", ".join(f"{name} {part:.0%}" for name, part in influence.items())
    weights = [f"weight of evidence: {parts}"] * (len(influence) > 1)
    return [f"fitted on: {unlabelled} unlabelled and {labelled} labelled texts", *weights]
