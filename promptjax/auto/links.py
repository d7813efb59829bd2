"""The links from logits to probabilities: softmax for one class a text, sigmoid for several."""

import numpy as np
from jaxtyping import Float
from scipy import special

_ByText = Float[np.ndarray, "text class"]
_ByClass = Float[np.ndarray, " class"]


class Softmax:
    """A text has one class."""

    def probabilities(self, logits: _ByText) -> _ByText:
        return special.softmax(logits, axis=1)

    def centred(self, values: Float[np.ndarray, "*rest class"]) -> Float[np.ndarray, "*rest class"]:
        """The values less their mean over classes, which a softmax ignores."""
        return values - values.mean(-1, keepdims=True)

    def share_logits(self, counts: _ByClass, *, texts: float, extra: float) -> _ByClass:
        """The logits of the classes' shares, had each class so many `extra` texts."""
        return self.centred(np.log(counts + extra))

    def loss(self, logits: _ByText, truth: _ByText) -> _ByText:
        """Each text's and class's part in the negative log-likelihood."""
        return -truth * special.log_softmax(logits, axis=1)

    def balanced(self, truth: _ByText) -> tuple[_ByText, Float[np.ndarray, " text"]]:
        """Targets and weights for a regression that learns nothing from the labels' shares.

        A class without labels gets no vote for or against it.
        """
        counts = truth.sum(0)
        weights = 1 / (truth @ counts)
        usual = (counts > 0) / np.count_nonzero(counts)
        return truth - usual.astype(truth.dtype), weights / weights.mean()


class Sigmoid:
    """A text has any number of classes."""

    def probabilities(self, logits: _ByText) -> _ByText:
        return special.expit(logits)

    def centred(self, values: Float[np.ndarray, "*rest class"]) -> Float[np.ndarray, "*rest class"]:
        return values

    def share_logits(self, counts: _ByClass, *, texts: float, extra: float) -> _ByClass:
        return np.log((counts + extra) / (texts - counts + extra))

    def loss(self, logits: _ByText, truth: _ByText) -> _ByText:
        return np.logaddexp(0, logits) - truth * logits

    def balanced(self, truth: _ByText) -> tuple[_ByText, Float[np.ndarray, " text"]]:
        return truth - truth.mean(0), np.ones(len(truth))


Link = Softmax | Sigmoid
