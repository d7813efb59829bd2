"""Self-training: texts with similar states should have the same class.

A ridge regression learns the current probabilities from the states, and gives each text the vote
of all the others. Left alone, such votes drift to whatever varies most, which is often the topic.
The guard is that the names' scores count again in every round.
"""

from collections.abc import Mapping

import numpy as np
from jaxtyping import Float
from scipy import special

from promptjax.auto.ridge import Ridge
from promptjax.auto.sample import Expert, Sample
from promptjax.auto.scales import Scale
from promptjax.auto.weighing import agreement, usual_of
from promptjax.decisions.calibration import prior_offsets

NEIGHBOURS = "neighbours"

_ROUNDS = 8
# For features of unit length.
_PENALTY = 3.0
# The logits that a class gains if all similar texts have it.
_NEIGHBOURS_WEIGHT = 3.5
# The regression learns from probabilities that are this much sharper than the logits make them.
_SHARPENING = 2.0
# A labelled text counts as this many unlabelled ones.
_LABEL_WEIGHT = 4.0
# A class with fewer texts than this may be absent, and says little about the midpoint.
_SMALL_CLASS = 3.0
# Shares are estimated as if each class had this many more texts, since those of a few are chance.
_EVEN_TEXTS = 6
# With this many texts, a zero moves half as far as it would with very many.
_FEW_TEXTS = 8


def shares_power(scale: Scale | None) -> float:
    """How far the estimated shares count. In full, they would feed on their own errors.

    Neighbouring grades differ so little that any part of the shares would empty some.
    """
    return 0.0 if scale else 0.4


def self_train(
    sample: Sample,
    names: Mapping[str, Expert],
    *,
    label_trust: float,
    scale: Scale | None,
    prior: Float[np.ndarray, " class"] | None,
) -> tuple[dict[str, Expert], Float[np.ndarray, " class"]]:
    """The experts, free of bias towards any class and joined by the neighbours; and the shares.

    Bias is measured at the midpoint of the classes and not at the mean of the texts, since in a
    skewed file that lies inside the largest class.

    Args:
      label_trust: From 0, which ignores the labels, to 1.
      prior: The shares that the input's texts are known to have.
    """
    count, classes = int(sample.complete.sum()), sample.classes
    weights = 1 + label_trust * (_LABEL_WEIGHT - 1) * sample.known
    given = np.eye(classes)[sample.labels[sample.known]]
    features = np.hstack([np.zeros((len(sample), 0), np.float32), *sample.features.values()])
    ridge = Ridge(features, penalty=_PENALTY * max(len(sample.features), 1), weights=weights)
    firmness = count / (count + _FEW_TEXTS)

    def offsets_of(
        experts: Mapping[str, Float[np.ndarray, "text class"]], midpoint: Float[np.ndarray, " text"]
    ) -> dict[str, Float[np.ndarray, " class"]]:
        offsets = {}
        for name, logits in experts.items():
            part = 1 if name == NEIGHBOURS else firmness * usual_of(name).recentring
            offsets[name] = -part * (midpoint @ logits)
            if scale:
                offsets[name] += scale.bend((logits + offsets[name])[sample.complete])
        return offsets

    named = {name: expert.held_out for name, expert in names.items()}
    by_names = sum(named.values(), np.zeros((len(sample), classes)))
    logits = by_names + sum(offsets_of(named, sample.complete / max(count, 1)).values())
    for _ in range(_ROUNDS):
        if prior is not None:
            logits = logits + prior_offsets(logits[sample.in_input], prior)
        membership = special.softmax(_SHARPENING * logits, axis=1)
        membership[sample.known] += label_trust * (given - membership[sample.known])
        shares = membership[sample.in_input].sum(0) + _EVEN_TEXTS
        shares /= shares.sum()
        midpoint = membership @ (membership[sample.complete].sum(0) + _SMALL_CLASS) ** -1
        midpoint *= sample.complete / max(midpoint @ sample.complete, 1e-9)

        sizes = weights @ membership
        targets = membership - sizes / max(weights.sum(), 1)
        coefficients, votes = ridge.fit(targets)
        # A small class has few neighbours to vote for it, so each of their votes counts more.
        trust = _NEIGHBOURS_WEIGHT * agreement(votes, targets) * (sizes.mean() + 2) / (sizes + 2)
        votes *= trust
        offsets = offsets_of(named | {NEIGHBOURS: votes}, midpoint)
        logits = by_names + votes + sum(offsets.values()) + shares_power(scale) * np.log(shares)

    by_source = sample.by_source(coefficients * trust)
    experts = {**names, NEIGHBOURS: Expert(sample.linear(features=by_source), votes)}
    return {name: expert.shifted(offsets[name]) for name, expert in experts.items()}, shares
