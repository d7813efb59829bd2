"""The picks against their definition, and the work that they take."""

import numpy as np
import pytest
from scipy import special

from promptjax.decisions.suggestion import worth_labelling


def pool(size, classes, *, sharpness=2):
    generator = np.random.default_rng(size)
    topics = generator.normal(size=(classes, 24))
    vectors = topics[generator.integers(classes, size=size)] + 2 * generator.normal(size=(size, 24))
    probabilities = special.softmax(sharpness * vectors @ topics.T / 24, axis=1)
    return vectors, probabilities, probabilities.max(1)


def naive(vectors, probabilities, confidence, labelled, count):
    """Works out every text's gain anew for each pick."""
    centred = vectors - vectors.mean(0)
    centred /= np.linalg.norm(centred, axis=1, keepdims=True)
    roots = np.sqrt(probabilities)
    likeness = np.maximum(0.15 * centred @ centred.T + 0.85 * roots @ roots.T, 0) ** 2
    known = np.flatnonzero(labelled).tolist()
    for _ in range(count):
        per_class = len(known) / probabilities.shape[1]
        weights = (1.001 - confidence) ** (per_class / (per_class + 0.1)) * ~labelled
        gains = np.maximum(likeness - likeness[known].max(0, initial=0), 0) @ weights
        gains[known] = -1
        known.append(int(gains.argmax()))
    return known[-count:]


@pytest.mark.parametrize(("classes", "labels"), [(2, 0), (5, 12), (60, 0), (60, 40)])
def test_the_picks_are_those_of_the_definition(classes, labels):
    texts, labelled = pool(300, classes), np.arange(300) < labels
    chosen = worth_labelling(*texts, labelled=labelled, count=150)
    assert chosen == naive(*texts, labelled, 150)


def test_every_text_comes_once_even_if_many_are_equal():
    texts = [np.concatenate([each] * 20) for each in pool(5, 3)]
    chosen = worth_labelling(*texts, labelled=np.arange(100) < 1, count=500)
    assert sorted(chosen) == list(range(1, 100))
    assert sorted(number % 5 for number in chosen[:4]) == [1, 2, 3, 4]


@pytest.mark.parametrize("classes", [2, 60])
def test_the_work_grows_with_the_square_of_the_count(classes, monkeypatch):
    compared, maximum = [], np.maximum

    def counting(values, *others, **options):
        compared[-1] += np.size(values)
        return maximum(values, *others, **options)

    pools = [pool(2 * count, classes) for count in (100, 400)]
    monkeypatch.setattr(np, "maximum", counting)
    for texts in pools:
        compared.append(0)
        worth_labelling(*texts, labelled=np.zeros(len(texts[0]), bool), count=len(texts[0]) // 2)
    # The square is 16 times as much, and the cube 64 times.
    assert compared[1] / compared[0] < 24
