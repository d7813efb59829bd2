"""Texts that a tiny embedder tells apart without a fault, once it has their labels."""

import numpy as np

from promptjax import PromptClassifier
from tests import tiny

TEXTS = [f"{word} {rest}" for rest in tiny.texts(9, longest=2) for word in ("fun " * 6, "! " * 6)]
NAMES = np.array(["B", "A"] * 9)


def estimator(labels=None, **options):
    return PromptClassifier(labels, **{"model": tiny.MODELS / "mpnet", "progress": False} | options)
