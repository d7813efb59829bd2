"""Which texts are picked for labelling, and the work that it takes."""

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


@pytest.mark.parametrize(("classes", "labels"), [(2, 0), (5, 12), (60, 0), (60, 40)])
def test_many_picks_at_once_are_those_of_labelling_one_text_at_a_time(classes, labels):
    """A single pick weighs every text, so this checks the shortcuts that later picks take."""
    texts, labelled = pool(300, classes), np.arange(300) < labels
    for number in worth_labelling(*texts, labelled=labelled, count=150):
        assert worth_labelling(*texts, labelled=labelled, count=1) == [number]
        labelled[number] = True
    assert labelled.sum() == labels + 150


def picked_kinds(kinds, *, count, labelled=None):
    """Of texts given as `(copies, topic, probabilities)`, the kind of each pick."""
    copies, topics, probabilities = map(np.array, zip(*kinds, strict=True))
    kind = np.repeat(np.arange(len(kinds)), copies)
    texts = np.eye(4)[topics[kind]], probabilities[kind], probabilities[kind].max(1)
    return kind[worth_labelling(*texts, labelled=kind == labelled, count=count)].tolist()


def test_each_predicted_class_gets_a_pick_before_a_second_topic_does():
    first, second = [0.99, 0.01], [0.01, 0.99]
    assert picked_kinds([(30, 0, first), (20, 1, first), (15, 0, second)], count=3) == [0, 2, 1]


def test_the_first_pick_is_typical_and_with_labels_it_is_doubtful():
    common, doubtful = (30, 0, [0.98, 0.01, 0.01]), (10, 1, [0.01, 0.55, 0.44])
    kinds = [common, doubtful, (6, 2, [0.01, 0.01, 0.98])]
    assert picked_kinds(kinds, count=1) == [0]
    assert picked_kinds(kinds, count=1, labelled=2) == [1]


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
