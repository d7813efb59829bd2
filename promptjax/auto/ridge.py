"""Ridge regression that is solved once for many targets, and can leave each text out for free."""

import numpy as np
from jaxtyping import Float
from scipy import linalg

# The features of so many texts are copied at a time.
_BLOCK = 2048


class Ridge:
    """Weighted ridge regression with no intercept, in the primal or the dual form."""

    def __init__(
        self,
        features: Float[np.ndarray, "text feature"],
        *,
        penalty: float,
        weights: Float[np.ndarray, " text"],
    ) -> None:
        self._features, self._weights = features, weights.astype(features.dtype)[:, None]
        texts, width = features.shape
        self._by_text = texts <= width  # The two forms are equal. The smaller matrix is inverted.
        if self._by_text:
            products = (features @ features.T).astype(np.float64)
            products[np.diag_indices(texts)] += penalty / weights
        else:
            products = penalty * np.eye(width)
            for start in range(0, texts, _BLOCK):
                rows = slice(start, start + _BLOCK)
                block = features[rows] * np.sqrt(self._weights[rows])
                products += block.T @ block
        self._inverse = linalg.inv(products.T, overwrite_a=True).astype(features.dtype)

    def coefficients(
        self, targets: Float[np.ndarray, "text class"]
    ) -> Float[np.ndarray, "feature class"]:
        targets = targets.astype(self._features.dtype, copy=False)
        if self._by_text:
            return self._features.T @ (self._inverse @ targets)
        return self._inverse @ (self._features.T @ (self._weights * targets))

    def held_out(
        self, targets: Float[np.ndarray, "text class"], *, first: int | None = None
    ) -> Float[np.ndarray, "first class"]:
        """For each of the `first` texts, what a fit on all the other texts would predict."""
        own = targets[:first]
        if self._by_text:
            errors = self._inverse[:first] @ targets.astype(self._features.dtype, copy=False)
            return own - errors / self._inverse.diagonal()[:first, None]
        features = self._features[:first]
        leverage = (features @ self._inverse * features).sum(1, keepdims=True)
        errors = own - features @ self.coefficients(targets)
        return own - errors / (1 - self._weights[:first] * leverage)
