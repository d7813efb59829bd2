"""Which texts are most worth labelling next.

Each pick is the text that is most like the texts that no labelled one stands for yet. Those count
by how doubtful they are, and the more so the more labels there are (after Bae et al. 2025).
"""

import numpy as np
from jaxtyping import Bool, Float

# The part that the classes' probabilities have in the likeness of two texts, beside their vectors.
_BY_CLASS = 0.85
# With so many labels a class, doubt counts half as much as it ever will.
_LABELS_TO_DOUBT = 0.1


def worth_labelling(
    vectors: Float[np.ndarray, "text feature"],
    probabilities: Float[np.ndarray, "text class"],
    confidence: Float[np.ndarray, " text"],
    *,
    labelled: Bool[np.ndarray, " text"],
    count: int,
) -> list[int]:
    """The numbers of up to `count` texts that are not `labelled`, the best first."""
    by_vector, by_class = _unit(vectors - vectors.mean(0)), _unit(np.sqrt(probabilities))
    features = np.c_[np.sqrt(1 - _BY_CLASS) * by_vector, np.sqrt(_BY_CLASS) * by_class]
    features = _unit(features).astype(np.float32)
    free = np.flatnonzero(~labelled)
    likeness = features[free] @ features[free].T
    np.square(np.maximum(likeness, 0, out=likeness), out=likeness)  # It may take 400 MB.
    covered = (features[free] @ features[labelled].T).max(1, initial=0) ** 2
    doubt, chosen = 1 - confidence[free] + 1e-3, list[int]()
    # With no doubt above 1, no weight grows from pick to pick, and so no gain does.
    doubt /= doubt.max(initial=1e-3)
    bounds, known = np.full(len(free), np.inf, np.float32), labelled.sum()
    for number in range(min(count, len(free))):
        per_class = (known + number) / probabilities.shape[1]
        weights = doubt ** (per_class / (per_class + _LABELS_TO_DOUBT))
        chosen.append(best := _best(bounds, likeness, covered, weights.astype(np.float32)))
        bounds[best], covered = -np.inf, np.maximum(covered, likeness[best])
    return free[chosen].tolist()


def _best(
    bounds: Float[np.ndarray, " text"],
    likeness: Float[np.ndarray, "text text"],
    covered: Float[np.ndarray, " text"],
    weights: Float[np.ndarray, " text"],
) -> int:
    """The text with the highest gain, of which `bounds` hold the last that was worked out.

    It works out anew only those that could still be the highest, and notes them in `bounds`.
    """
    fresh = set[int]()
    while (best := int(bounds.argmax())) not in fresh:
        bounds[best] = np.maximum(likeness[best] - covered, 0) @ weights
        fresh.add(best)
    return best


def _unit(vectors: Float[np.ndarray, "text feature"]) -> Float[np.ndarray, "text feature"]:
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9)
