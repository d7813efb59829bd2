import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from promptjax.runtime.packing import pack


@settings(deadline=None, derandomize=True, database=None)
@given(
    sizes=st.lists(st.integers(1, 40) | st.integers(1, 1500), max_size=200),
    batch_tokens=st.sampled_from([1, 300, 1024, 16384]),
    devices=st.sampled_from([1, 3, 4]),
    attention=st.sampled_from([None, 300, 1500]),
)
def test_every_sequence_is_placed_once_and_none_overlap(sizes, batch_tokens, devices, attention):
    sizes, placed = np.array(sizes, int), []
    for placement in pack(
        sizes, batch_tokens=batch_tokens, devices=devices, context=512, attention_width=attention
    ):
        assert placement.shape[0] % devices == 0
        cover = np.zeros(placement.shape, int)
        np.add.at(cover, placement.cells(sizes), 1)
        assert cover.max() == 1
        assert cover.sum() == sizes[placement.sequences].sum()
        placed += placement.sequences.tolist()
    assert sorted(placed) == list(range(len(sizes)))


def test_mixed_lengths_take_few_shapes_and_little_padding():
    sizes = np.random.default_rng(0).lognormal(3.5, 0.9, 3000).astype(int).clip(4, 1024)
    shapes = [p.shape for p in pack(sizes, batch_tokens=1024, devices=1, context=1024)]
    assert len(set(shapes)) <= 5
    assert sizes.sum() / np.prod(shapes, axis=1).sum() > 0.97


def test_a_window_and_its_prompt_do_not_leave_half_a_row_empty():
    placements = pack(
        np.full(30, 270), batch_tokens=1024, devices=1, context=512, attention_width=1500
    )
    assert [each.shape for each in placements] == [(3, 288)] * 10


def test_sequences_that_would_leave_a_quarter_of_a_row_empty_share_wider_rows():
    placements = pack(
        np.full(30, 95), batch_tokens=768, devices=1, context=512, attention_width=1500
    )
    assert [each.shape for each in placements] == [(2, 288)] * 5  # Three to a row.
