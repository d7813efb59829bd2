"""Few-shot training sets and test samples, each a pure function of the labels and a seed."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Int

from promptjax.errors import PromptjaxError


def draw_shots(
    labels: Int[np.ndarray, " row"],
    usable: Bool[np.ndarray, " row"],
    *,
    classes: Sequence[str],
    k: int | None,
    seed: int,
    balanced: bool = False,
    imbalance: float | None = None,
    unseen: int = 0,
) -> Int[np.ndarray, " k"]:
    """The first `k` usable rows of a shuffle, as Min et al. draw them; without `k`, all.

    Args:
      balanced: The classes get equal shares.
      imbalance: The first class gets this share, and the others equal ones.
      unseen: This many classes, drawn at random, get none.
    """
    if unseen and imbalance is not None:
        raise PromptjaxError("unseen and imbalance both set the classes' shares; give one.")
    if unseen >= len(classes):
        raise PromptjaxError(f"unseen={unseen} leaves none of the {len(classes)} classes.")
    generator = np.random.RandomState(seed % 2**32)
    order = generator.permutation(len(labels))
    seen = generator.permutation(len(classes))[unseen:]
    order = order[usable[order] & np.isin(labels[order], seen)]
    if k is None or not (balanced or imbalance is not None):
        if len(order) < (k or 1):
            raise PromptjaxError(f"There are {len(order)} training texts, too few for k={k}.")
        return order[:k]

    quotas = {}
    if imbalance is not None:
        quotas[0], seen = round(imbalance * k), seen[seen != 0]
    rest = np.array_split(range(k - sum(quotas.values())), len(seen))
    quotas |= dict(zip(seen.tolist(), map(len, rest), strict=True))
    for label, quota in quotas.items():
        if (count := (labels[order] == label).sum()) < quota:
            raise PromptjaxError(
                f"k={k} takes {quota} training texts of the class {classes[label]!r}, and there "
                f"are {count}."
            )
    return _within(order, labels, quotas)


def draw_rows(
    labels: Int[np.ndarray, " row"],
    usable: Bool[np.ndarray, " row"],
    *,
    most: int | None,
    seed: int,
    balanced: bool = False,
) -> Int[np.ndarray, " drawn"]:
    """Up to `most` usable rows, in their order. With `balanced`, equally many of each label."""
    order = np.random.RandomState(seed % 2**32).permutation(len(labels))
    order = order[usable[order]]
    if balanced and len(order := order[labels[order] >= 0]):
        present, counts = np.unique(labels[order], return_counts=True)
        quota = min(counts.min(), (most or len(order)) // len(present))
        order = _within(order, labels, dict.fromkeys(present.tolist(), quota))
    return np.sort(order[:most])


def _within(
    order: Int[np.ndarray, " row"], labels: Int[np.ndarray, " all"], quotas: dict[int, int]
) -> Int[np.ndarray, " kept"]:
    """The first rows of each label, up to its quota."""
    kept = [np.flatnonzero(labels[order] == label)[:quota] for label, quota in quotas.items()]
    return order[np.sort(np.concatenate(kept))]
