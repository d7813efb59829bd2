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
    likeness = np.maximum(features[free] @ features[free].T, 0) ** 2
    covered = (features[free] @ features[labelled].T).max(1, initial=0) ** 2
    doubt, chosen = 1 - confidence[free] + 1e-3, list[int]()
    for number in range(min(count, len(free))):
        per_class = (labelled.sum() + number) / probabilities.shape[1]
        weights = doubt ** (per_class / (per_class + _LABELS_TO_DOUBT))
        gains = np.maximum(likeness - covered, 0) @ weights.astype(np.float32)
        gains[chosen] = -1
        chosen.append(int(gains.argmax()))
        covered = np.maximum(covered, likeness[chosen[-1]])
    return free[chosen].tolist()


def _unit(vectors: Float[np.ndarray, "text feature"]) -> Float[np.ndarray, "text feature"]:
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9)
