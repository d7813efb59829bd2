"""How sure `auto` should be without labels.

Models that were trained apart agree about as often as they are right (Jiang et al. 2022). So the
logits are scaled towards a mean confidence that matches the experts' agreement.
"""

import itertools
from collections.abc import Mapping

import numpy as np
from jaxtyping import Float
from scipy import special

from promptjax.auto.sample import Expert, Sample
from promptjax.auto.self_training import NEIGHBOURS

# The factor that suits a usual task of two classes; more classes need more.
_USUAL_FACTOR, _CLASS_POWER = 0.3, 0.25
# The experts share some mistakes, so their agreement is this much above their accuracy.
_SHARED_MISTAKES = 0.05
# The part that agreement has in the factor, of which it gets half with `_FEW_TEXTS`.
_AGREEMENT_PART, _FEW_TEXTS = 0.6, 30
_FACTORS = np.geomspace(0.02, 3, 50)


def source_agreement(sample: Sample, experts: Mapping[str, Expert]) -> float | None:
    """The share of texts for which two sources like the same name best; the mean of all pairs."""
    votes = [each.held_out[sample.complete] for name, each in experts.items() if name != NEIGHBOURS]
    if len(votes) < 2 or len(votes[0]) < _FEW_TEXTS:
        return None
    pairs = itertools.combinations([vote.argmax(1) for vote in votes], 2)
    return float(np.mean([first == second for first, second in pairs]))


def sharpness(
    sample: Sample, experts: Mapping[str, Expert], offsets: Float[np.ndarray, " class"]
) -> float:
    """The factor for the sum of the `experts` and the `offsets`."""
    usual = _USUAL_FACTOR * (sample.classes / 2) ** _CLASS_POWER
    votes = {name: expert.held_out[sample.complete] for name, expert in experts.items()}
    neighbours = votes.pop(NEIGHBOURS)
    if not (votes and sample.features and len(neighbours)):
        return 2 * usual  # A lone vote is not counted twice, as overlapping ones are.

    def agreement(
        a: Float[np.ndarray, "text class"], b: Float[np.ndarray, "text class"]
    ) -> np.floating:
        return np.mean((a + offsets).argmax(1) == (b + offsets).argmax(1))

    by_names = np.sum(list(votes.values()), axis=0)
    agreements = [agreement(by_names, neighbours)]
    if len(votes) > 1:  # The best source counts, since one that is useless has little weight.
        agreements.append(max(agreement(vote, by_names - vote) for vote in votes.values()))
    logits = by_names + neighbours + offsets
    confidences = [special.softmax(each * logits, axis=1).max(1).mean() for each in _FACTORS]
    matched = np.interp(np.mean(agreements) - _SHARED_MISTAKES, confidences, _FACTORS)
    part = _AGREEMENT_PART * len(logits) / (len(logits) + _FEW_TEXTS)
    return float(usual ** (1 - part) * matched**part)
