"""A logistic regression on a few signs, which few labels cannot move far from its start."""

import numpy as np
from jaxtyping import Bool, Float
from scipy import optimize, special


def refit(
    signs: Float[np.ndarray, "sign text class"],
    truth: Bool[np.ndarray, "text class"],
    *,
    start: Float[np.ndarray, " sign"],
    doubts: Float[np.ndarray, " sign"],
    class_doubts: Float[np.ndarray, " sign"] | None = None,
    offset: float = 0.0,
) -> Float[np.ndarray, "sign class"]:
    """The weights under a normal prior.

    Args:
      doubts, class_doubts: Its standard deviations: of what all classes share around the `start`,
        and of each class's weights around that.
    """
    own = np.zeros(len(start)) if class_doubts is None else class_doubts
    scales = np.c_[doubts, np.repeat(own[:, None], truth.shape[1], axis=1)]

    def weights_of(moved: Float[np.ndarray, " value"]) -> Float[np.ndarray, "sign class"]:
        changes = scales * moved.reshape(scales.shape)
        return start[:, None] + changes[:, :1] + changes[:, 1:]

    def loss(moved: Float[np.ndarray, " value"]) -> tuple[float, Float[np.ndarray, " value"]]:
        logits = np.einsum("stc,sc->tc", signs, weights_of(moved)) + offset
        surprise = np.logaddexp(0, np.where(truth, -logits, logits)).sum()
        slopes = np.einsum("stc,tc->sc", signs, special.expit(logits) - truth)
        gradient = scales * np.c_[slopes.sum(1), slopes]
        return surprise + moved @ moved / 2, gradient.ravel() + moved

    return weights_of(optimize.minimize(loss, np.zeros(scales.size), jac=True, method="L-BFGS-B").x)
