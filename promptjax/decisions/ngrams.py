"""A text as counts of its character n-grams, from which labels teach words that no model knows."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from promptjax.core.inputs import Text
from promptjax.prompts.messages import blank_signature

# Saved classifiers hold a weight for each bucket, so these settings belong to their format.
BUCKETS = 4096
_LENGTHS, _CHARACTERS = (2, 5), 2000


def character_ngrams(texts: Sequence[Text]) -> Float[np.ndarray, "text bucket"]:
    """Hashed, and scaled to a length of one. A signature does not count."""
    if not texts:
        return np.zeros((0, BUCKETS), np.float32)
    from sklearn.feature_extraction.text import HashingVectorizer  # Importing it takes a second.

    hasher = HashingVectorizer(
        analyzer="char_wb", ngram_range=_LENGTHS, n_features=BUCKETS, dtype=np.float32
    )
    unsigned = (str(blank_signature(text))[:_CHARACTERS] for text in texts)
    starts = (text.encode(errors="replace").decode() for text in unsigned)
    return hasher.transform(starts).toarray()
