"""What a class's share of the file adds to its logit, as estimated from guesses.

Guesses are more even than the truth, so their shares are amplified. That feeds back into the next
guesses, and too much of it would let one class take a whole file. So it is held back where guesses
are noisy: with few texts, and with few classes on which the sources differ.
"""

import dataclasses
import itertools

import numpy as np
from jaxtyping import Float

from promptjax.auto.priors import NamesPrior
from promptjax.auto.sample import Sample

# From a gain of π/2 up, guesses of two classes on pure noise would confirm themselves.
_MOST_GAIN = 1.5
# The agreement beyond chance (0 is chance, 1 is always) at which `_unanimity` is 1, and is 0.
_AGREED, _NOT_AGREED = 0.75, 0.45

_ByText = Float[np.ndarray, "text class"]
_ByClass = Float[np.ndarray, " class"]


@dataclasses.dataclass(frozen=True)
class ShareOffsets:
    """Turns the classes' shares into offsets. Shares that the user knows replace guessed ones.

    Attributes:
      gain: The logits of a share of one, in units of what a text scores for its own class.
      power: The weight of the logarithm of a class's share, beside that.
    """

    sample: Sample
    prior: NamesPrior
    gain: float
    power: float

    @classmethod
    def of(
        cls, sample: Sample, scores: Float[np.ndarray, "source text class"], prior: NamesPrior
    ) -> "ShareOffsets":
        gain = prior.share_gain
        if len(scores) > 1 and not sample.multi_label:
            gain = _MOST_GAIN - (1 - _unanimity(scores)) / sample.classes
        count = len(sample.texts)
        firmness = count**2 / (count**2 + prior.share_texts**2) if sample.shares is None else 1
        return cls(sample, prior, 1 + firmness * (gain - 1), firmness * prior.share_power)

    def excess(self, guesses: _ByText) -> _ByClass:
        """How far each class's share is above an even one."""
        return self._movable(self._counts(guesses) / max(len(guesses), 1))

    def offsets(self, guesses: _ByText, lifts: _ByClass) -> _ByClass:
        """What the shares of the `guesses` add to each class's logit.

        `lifts` are what the mean logit of each class would gain if every text had the class.
        """
        logits = self.sample.link.share_logits(
            self._counts(guesses), texts=len(guesses), extra=self.prior.extra_texts
        )
        amplified = (self.gain - 1) * lifts * self.excess(guesses)
        # Scores that are worth under one logit get a weaker pull, or it would outweigh them.
        power = self.power * np.clip(lifts.mean(), 0, 1)
        return amplified + power * self._movable(logits) + self.prior.bias

    def _counts(self, guesses: _ByText) -> _ByClass:
        known = self.sample.shares
        return guesses.sum(0) if known is None else len(guesses) * known

    def _movable(self, values: _ByClass) -> _ByClass:
        """Centres values by class, or for grades keeps only their linear trend along the scale.

        Neighbouring grades score so alike that an offset for each would decide every answer.
        """
        scale = self.sample.scale
        return scale.along(values) if scale else self.sample.link.centred(values)


def _unanimity(scores: Float[np.ndarray, "source text class"]) -> float:
    """How often the sources favour the same class, from 0 to 1. It is 0 with fewer than three."""
    sources, texts, classes = scores.shape
    if sources < 3 or not texts:
        return 0.0
    same = np.mean([a == b for a, b in itertools.combinations(scores.argmax(-1), 2)])
    return float(np.interp((classes * same - 1) / (classes - 1), [_NOT_AGREED, _AGREED], [0, 1]))
