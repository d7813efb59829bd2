"""A name and a description for each group, of the phrases that an embedder finds nearest to it."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from sklearn.preprocessing import normalize

from promptjax.data.cells import fold

# What a phrase loses of its cosine: for its cosine with another group, for each word after its
# first, and for the logarithm of its rank by commonness.
_RIVAL, _WORD, _RANK = 0.3, 0.04, 0.02
# A second phrase joins the name if it adds this much to the cosine, and the name stays short.
_GAIN, _LONGEST_NAME = 0.05, 32
_DESCRIBING, _STEM = 8, 5


class Named(NamedTuple):
    name: str
    description: str


def name_groups(
    phrases: Sequence[Sequence[str]],
    vectors: Mapping[str, Float[np.ndarray, " features"]],
    centres: Float[np.ndarray, "group features"],
    *,
    taken: Collection[str] = (),
) -> list[Named]:
    """Names each group from its `phrases`, avoiding `taken` names. Earlier groups choose first."""
    # The phrases' mean vector is subtracted: what all short phrases share describes no group.
    offset, used, named = sum(vectors.values()) / (len(vectors) or 1), set(map(fold, taken)), []
    for group, own in enumerate(phrases):
        picks, gains = list[str](), list[float]()
        if own := [phrase for phrase in own if fold(phrase) not in used]:
            own_vectors = normalize(np.array([vectors[phrase] for phrase in own]) - offset)
            picks, gains = _nearest_together(own, own_vectors, centres, group)
        name = picks[0] if picks else f"group {group + 1}"
        used.add(fold(name))
        if len(picks) > 1 and gains[1] > _GAIN and len(name + picks[1]) <= _LONGEST_NAME:
            name += f" / {picks[1]}"
        named.append(Named(name, ", ".join(picks)))
    return named


def _nearest_together(
    phrases: Sequence[str],
    vectors: Float[np.ndarray, "phrase features"],
    centres: Float[np.ndarray, "group features"],
    group: int,
) -> tuple[list[str], list[float]]:
    """Greedily picks phrases whose summed vector is nearest to the group's centre.

    Returns the phrases, and what each one adds to that cosine.
    """
    rivals = np.delete(vectors @ centres.T, group, axis=1).max(1, initial=0)
    costs = _RIVAL * rivals + _RANK * np.log1p(np.arange(len(phrases)))
    costs += _WORD * np.array([phrase.count(" ") for phrase in phrases])
    total, picks, cosines = np.zeros(vectors.shape[1]), list[str](), [0.0]
    while len(picks) < _DESCRIBING and np.isfinite(costs).any():
        together = normalize(total + vectors) @ centres[group]
        best = int(np.argmax(together - costs / (1 + len(picks))))
        total += vectors[best]
        picks.append(phrases[best])
        cosines.append(float(together[best]))
        costs[[_repeats(phrase, phrases[best]) for phrase in phrases]] = np.inf
    return picks, np.diff(cosines).tolist()


def _repeats(first: str, second: str) -> bool:
    """Whether one phrase contains the other, or they share a word's stem."""
    own, others = (
        {word[:_STEM] for word in each.split() if len(word) > 3} for each in (first, second)
    )
    return first in second or second in first or bool(own & others)
