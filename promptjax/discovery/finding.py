"""The classes of a sample of texts: all of them, or those that a known list lacks."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from promptjax.discovery.clusters import Clusters, Neighbourhood, merged
from promptjax.discovery.naming import name_groups
from promptjax.discovery.phrases import typical_phrases
from promptjax.discovery.reading import Reader
from promptjax.errors import PromptjaxError
from promptjax.runtime import hosts

_PHRASES, _TYPICAL = 60, 8
# Groups merge from this cosine of their centres. The second is for groups that no class covers.
_SAME, _SAME_IF_MISSING = 0.6, 0.45
# A class of a few percent gets a group of its own only among many small ones.
_SMALL_GROUPS, _TEXTS_A_GROUP = 45, 15
# The entailment model compares so many typical texts of a small group with so many known classes.
_TEXTS_ASKED, _CLASSES_ASKED = 4, 2
# In ranking the known classes, a cosine counts so many times beside its standard score.
_COSINE = 10
# A small group's fit is the log odds that a known class applies, plus this much for each standard
# deviation by which it is nearer to one than the median group is. Below the limit it is missing.
_NEARNESS, _LEAST_FIT, _MOST_MISSING = 2.0, -3.0, 8


class Found(NamedTuple):
    """A proposed class. `typical` are the texts nearest to its centre, the nearest first."""

    name: str
    description: str
    share: float
    typical: list[str]


def find_classes(
    reader: Reader,
    counts: Mapping[str, int],
    *,
    count: int | None,
    known: Sequence[str],
    covering: Sequence[int],
    seed: int,
) -> list[Found]:
    """Proposes classes, the commonest first; with `known` ones, the most clearly missing first.

    `counts` say how often each text was drawn. `covering` are the numbers of the known classes
    apart from `other`.
    """
    scores = reader.embedded(texts := list(counts), title="reading")
    texts = [text for text, is_read in zip(texts, scores.present, strict=True) if is_read]
    scores, weights = scores.take(scores.present), np.array([counts[text] for text in texts])
    if len(texts) < (least := max(10, 2 * (count or 0))):
        raise PromptjaxError(
            f"Finding {count or 'the'} classes takes at least {least} different texts, and there "
            f"are {len(texts)}."
        )
    assert scores.states is not None
    space = Neighbourhood(scores.states[0], seed=seed)
    if covering:
        groups, count = _missing(reader, space, texts, scores.raw.mean(0), covering, count)
    else:
        groups = _by_size(space.split(count) if count else _distinct_groups(space), weights)
        groups = hosts.broadcast(groups)
        count = groups.max() + 1
    if not count:
        return []

    as_read = list(map(str, reader.embedder.as_read(texts)))
    phrases = hosts.from_leader(lambda: typical_phrases(as_read, groups, most=_PHRASES))
    centres = space.centres(groups)
    named = name_groups(phrases, reader.vectors(phrases), centres, taken=known)
    shares = np.bincount(groups, weights) / weights.sum()
    typical = (_typical(space, groups, centres, group)[:_TYPICAL] for group in range(count))
    return [
        Found(*named[group], float(shares[group]), [texts[row] for row in rows])
        for group, rows in enumerate(typical)
    ]


def _distinct_groups(space: Neighbourhood) -> Clusters:
    groups = space.natural_groups()
    return merged(space.centres(groups), alike=_SAME)[groups]


def _by_size(groups: Clusters, weights: Int[np.ndarray, " text"]) -> Clusters:
    """The same groups, renumbered from the largest to the smallest."""
    return np.argsort(np.argsort(-np.bincount(groups, weights), kind="stable"))[groups]


def _typical(
    space: Neighbourhood, groups: Clusters, centres: Float[np.ndarray, "group features"], group: int
) -> Int[np.ndarray, " member"]:
    """The rows of a group's texts, the nearest to its centre first."""
    members = np.flatnonzero(groups == group)
    return members[np.argsort(-space.vectors[members] @ centres[group], kind="stable")]


def _missing(
    reader: Reader,
    space: Neighbourhood,
    texts: Sequence[str],
    cosines: Float[np.ndarray, "text class"],
    covering: Sequence[int],
    count: int | None,
) -> tuple[Clusters, int]:
    """Each text's group, and how many groups no known class covers. Those are numbered first."""
    small = hosts.broadcast(
        space.split(max(min(_SMALL_GROUPS, len(texts) // _TEXTS_A_GROUP), 3, count or 0))
    )
    centres, members = space.centres(small), np.eye(small.max() + 1)[small]
    means = (members / members.sum(0)).T @ (own := cosines[:, covering])
    nearness = (means - own.mean(0)) / (own.std(0) + 1e-9)
    fit = _NEARNESS * (nearness.max(1) - np.median(nearness.max(1)))
    if reader.can_entail:
        asked = [
            np.resize(_typical(space, small, centres, n), _TEXTS_ASKED) for n in range(len(centres))
        ]
        nearest = np.array(covering)[np.argsort(-nearness - _COSINE * means)[:, :_CLASSES_ASKED]]
        wanted = (nearest[..., None] == np.arange(cosines.shape[1])).any(1).repeat(_TEXTS_ASKED, 0)
        rows = hosts.broadcast(np.ravel(asked))
        odds = np.fmax.reduce(reader.entailed([texts[row] for row in rows], wanted), axis=1)
        fit += np.nan_to_num(odds).reshape(-1, _TEXTS_ASKED).mean(1)
    else:
        fit += _LEAST_FIT / 2  # Then nearness alone decides.
    order = np.argsort(fit, kind="stable")
    for size in range(np.sum(fit < _LEAST_FIT), len(order) + 1):
        joined = merged(centres[lacking := order[:size]], alike=_SAME_IF_MISSING)
        if len({*joined}) >= (count or 0):
            break
    kept = list(dict.fromkeys(joined.tolist()))[: count or _MOST_MISSING]
    # The other groups stay apart, so that the names are chosen against what is near.
    numbers = len(kept) + np.arange(len(centres))
    for number, group in enumerate(kept):
        numbers[lacking[joined == group]] = number
    groups = np.unique(numbers, return_inverse=True)[1][small]
    return hosts.broadcast(groups), int(hosts.broadcast(np.array(len(kept))))
