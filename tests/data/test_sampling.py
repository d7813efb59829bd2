import random

import numpy as np

from promptjax.data.sampling import sample


def test_a_sample_depends_on_the_data_and_the_seed_alone():
    first = sample(range(1000), size=10, seed=3)
    random.seed(1), np.random.seed(1), sample(range(50), size=5, seed=4)
    assert first == sample(range(1000), size=10, seed=3) != sample(range(1000), size=10, seed=4)


def test_a_sorted_file_is_sampled_from_end_to_end():
    drawn = sample(range(100_000), size=1000, seed=0)
    assert drawn == sorted(set(drawn))
    # A tenth holds 100 on average, with a standard deviation under 10.
    assert all(60 < count < 140 for count in np.bincount(np.array(drawn) // 10_000))
