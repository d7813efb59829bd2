"""Choosing among templates without labels."""

import hashlib
from collections.abc import Sequence

import numpy as np
import scipy  # It loads each of its parts on first use, and most jobs use none.
from jaxtyping import Float, Int

from promptjax.core.inputs import Text


def mutual_information(
    log_probabilities: Float[np.ndarray, "template text class"],
) -> Float[np.ndarray, " template"]:
    """`H(E p) - E H(p)`, in nats: high for a template that is sure and uses every class."""
    probabilities, entropy = np.exp(log_probabilities), scipy.special.entr
    return entropy(probabilities.mean(1)).sum(-1) - entropy(probabilities).sum(-1).mean(1)


def lowest_perplexity(
    perplexities: Float[np.ndarray, "template text class"],
) -> Int[np.ndarray, " text"]:
    """For each text the template whose perplexity, averaged over classes, is lowest.

    The mean is of the perplexities, not of their logarithms. An empty text gets the first.
    """
    return np.nan_to_num(perplexities.mean(-1)).argmin(0)


def at_random(texts: Sequence[Text], *, templates: int, seed: int) -> Int[np.ndarray, " text"]:
    """A template for each text, from a hash of the text so that other rows do not matter."""
    keys = (f"{seed} {text.strip()}".encode(errors="replace") for text in texts)
    return np.array([int.from_bytes(hashlib.sha256(key).digest()) % templates for key in keys], int)


def combine(
    scores: Float[np.ndarray, "template text class"], chosen: Int[np.ndarray, " text"] | None
) -> Float[np.ndarray, "text class"]:
    """Each text's scores under its chosen template, or their mean over templates."""
    return scores.mean(0) if chosen is None else scores[chosen, np.arange(len(chosen))]
