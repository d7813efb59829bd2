"""How much each source's scores of the class names count, judged without labels."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from promptjax.auto.sample import Expert, Sample, centred, correlation
from promptjax.auto.scales import Scale
from promptjax.core.scores import method_of


class Usual(NamedTuple):
    """What is known of a kind of score before any text is read.

    Attributes:
      spread: Its usual standard deviation on a task that the model understands.
      weight: The logits that this spread is worth.
      recentring: How far its zero gives way to the midpoint of the classes found in the texts.
    """

    spread: float
    weight: float
    recentring: float


# An entailment model was trained to say yes or no, so its zero and its spread mean something.
_USUAL = {"nli": Usual(3.5, 1.1, 0.4), "embedding": Usual(0.06, 0.7, 0.6)}
_LOG_PROBABILITIES = Usual(1.0, 0.7, 0.9)
# A source whose scores hardly vary does not know the classes, so they are not scaled up in full.
_LEAST_SPREAD = 0.3
# Two sources that both know a task correlate about so.
_USUAL_AGREEMENT = 0.6
# What is usual counts as much as this many texts.
_USUAL_TEXTS = 8
# Lone sources, and many classes, need larger logits for the same confidence.
_ALONE, _CLASS_POWER = 2.0, 0.3


def usual_of(source: str) -> Usual:
    return _USUAL.get(method_of(source), _LOG_PROBABILITIES)


def name_experts(
    sample: Sample,
    *,
    zeros: Mapping[str, Float[np.ndarray, " class"]],
    scale: Scale | None,
) -> dict[str, Expert]:
    """Each source's scores as logits, which are larger the more it agrees with the others.

    Args:
      zeros: For a source that favours some names, its scores of texts that favour none.
    """
    experts = {
        name: _standardised(sample, name, zeros.get(name, np.zeros(sample.classes)), scale)
        for name in sample.scores
    }
    logits = {name: expert.held_out[sample.complete] for name, expert in experts.items()}
    weighted = {}
    for name, expert in experts.items():
        weight = usual_of(name).weight
        if len(experts) == 1:
            weight *= _ALONE
        else:
            others = sum(each for other, each in logits.items() if other != name)
            trust = agreement(logits[name], np.asarray(others))
            # The entailment model's own spread already says when it is sure.
            weight *= min(trust, 1) if method_of(name) == "nli" else trust
        if method_of(name) != "nli":
            weight *= (sample.classes / 4) ** _CLASS_POWER
        weighted[name] = expert.times(weight)
    return weighted


def agreement(a: Float[np.ndarray, "text class"], b: Float[np.ndarray, "text class"]) -> float:
    """One if two votes are as alike as usual, or too few to tell; near zero if unrelated."""
    measured = max(correlation(a, b), 0.05) / _USUAL_AGREEMENT
    return (len(a) * measured + _USUAL_TEXTS) / (len(a) + _USUAL_TEXTS)


def _standardised(
    sample: Sample, name: str, zero: Float[np.ndarray, " class"], scale: Scale | None
) -> Expert:
    scores, usual = sample.scores[name] - zero, usual_of(name).spread
    deviations = centred(scores[sample.complete])

    def spread(values: Float[np.ndarray, "text *rest"]) -> Float[np.ndarray, "*rest"]:
        squares = np.square(values).sum(0) + _USUAL_TEXTS * usual**2
        return np.sqrt(squares / (len(values) + _USUAL_TEXTS))

    if scale:
        shapes = scale.shapes(sample.scored[name])
        height, distance = (np.outer(by / spread(deviations @ by), to) for by, to in shapes)
        # Only the height has a zero that means something.
        mean = scores[sample.complete].sum(0) / (len(deviations) + 1)
        mixing, offsets = height + distance, -mean @ distance
    else:
        spreads = np.hypot(spread(deviations), _LEAST_SPREAD * usual)
        if method_of(name) == "nli":
            spreads *= usual / spreads.mean()
        else:
            spreads = np.sqrt(spreads * spreads.mean())
        mixing, offsets = np.diag(1 / spreads), np.zeros(sample.classes)
    linear = sample.linear(scores={name: mixing}).shifted(-zero @ mixing)
    return Expert(linear, scores @ mixing).shifted(offsets)
