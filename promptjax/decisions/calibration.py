"""Calibration: one offset for each template and class, added to the class log-probabilities."""

import numpy as np
import scipy  # It loads each of its parts on first use, and most jobs use none.
from jaxtyping import Float


def normalise(scores: Float[np.ndarray, "*batch class"]) -> Float[np.ndarray, "*batch class"]:
    """Log-probabilities over the classes. An empty text stays NaN."""
    shifted = scores - scores.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def batch_offsets(
    scores: Float[np.ndarray, "*template text class"],
) -> Float[np.ndarray, "*template class"]:
    """Batch calibration: minus the mean over texts. With one text, content-free calibration."""
    return -normalise(scores).mean(-2)


def prior_offsets(
    scores: Float[np.ndarray, "text class"], shares: Float[np.ndarray, " class"]
) -> Float[np.ndarray, " class"]:
    """Prior matching: the offsets under which the mean probabilities equal `shares`."""

    def convex(offsets: Float[np.ndarray, " class"]) -> tuple[float, Float[np.ndarray, " class"]]:
        """A function whose gradient is the mean probabilities minus the shares."""
        shifted = scores + offsets
        value = scipy.special.logsumexp(shifted, axis=1).mean() - shares @ offsets
        return value, scipy.special.softmax(shifted, axis=1).mean(0) - shares

    start = batch_offsets(scores) + np.log(shares)
    options = {"gtol": 1e-9, "ftol": 0.0}
    return scipy.optimize.minimize(convex, start, jac=True, method="L-BFGS-B", options=options).x
