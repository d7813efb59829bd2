import numpy as np
import pytest

from promptjax.data.shots import draw_rows, draw_shots
from promptjax.errors import PromptjaxError

LABELS = np.repeat([0, 1, 2], [20, 30, 150])
ALL = np.ones(200, bool)


def counts(**settings):
    rows = draw_shots(LABELS, ALL, classes="abc", **{"seed": 0} | settings)
    assert len(set(rows)) == len(rows)
    return np.bincount(LABELS[rows], minlength=3).tolist()


@pytest.mark.parametrize("seed", [13, 21])
def test_a_uniform_draw_is_the_start_of_numpys_shuffle(seed):
    rows = list(range(200))
    np.random.RandomState(seed).shuffle(rows)
    assert draw_shots(LABELS, ALL, classes="abc", k=16, seed=seed).tolist() == rows[:16]


def test_shares_of_the_classes():
    assert sorted(counts(k=16, balanced=True)) == [5, 5, 6]
    assert counts(k=16, imbalance=0.125) == [2, 7, 7]
    assert counts(k=16, imbalance=0.0) == [0, 8, 8]
    assert counts(k=None) == [20, 30, 150]
    with pytest.raises(PromptjaxError, match="takes 30 training texts of the class 'a'"):
        counts(k=90, balanced=True)


def test_the_seed_decides_which_class_is_unseen():
    found = {tuple(counts(k=16, balanced=True, unseen=1, seed=seed)) for seed in range(20)}
    assert found == {(0, 8, 8), (8, 0, 8), (8, 8, 0)}


def test_a_sample_of_rows_is_seeded_ordered_and_from_the_whole_file():
    first, again, other = (draw_rows(LABELS, ALL, most=40, seed=s).tolist() for s in (0, 0, 1))
    assert first == again == sorted(first) != other
    assert set(LABELS[first]) == {0, 1, 2}
    rows = draw_rows(LABELS, np.arange(200) >= 5, most=None, seed=0, balanced=True)
    assert (rows.min(), np.bincount(LABELS[rows]).tolist()) == (5, [15, 15, 15])
