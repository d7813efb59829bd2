"""T5 against PyTorch transformers, whose answers tests/fixtures/make_t5.py stored."""

import shutil
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest
import safetensors.numpy
from flax import nnx

from promptjax.errors import PromptjaxError
from promptjax.models.checkpoint import open_checkpoint
from promptjax.models.families.t5 import PositionBias, T5Config
from promptjax.models.weights import load_model
from tests import naive

FIXTURES = Path(__file__).parents[1] / "fixtures"


def ours_and_theirs(name, dtype, reads=None):
    expected = np.load(FIXTURES / name / "expected.npz")
    model = load_model(open_checkpoint(FIXTURES / name), dtype=dtype)
    ours = naive.decoded(model, expected["inputs"][:2], expected["targets"], reads)
    return ours, expected["logits"]


@pytest.mark.parametrize("name", ["t5", "t5_v1_1"])
def test_logits_of_a_padded_batch_match_pytorch(name):
    np.testing.assert_allclose(*ours_and_theirs(name, "float32"), atol=1e-4, rtol=0)


def test_for_few_reads_the_same_logits_come_without_the_encoders_keys_and_values():
    model, states = load_model(open_checkpoint(FIXTURES / "t5_v1_1")), np.zeros((2, 140, 16))
    assert all(each is states for each in model.memorise(states, reads=1))
    np.testing.assert_allclose(*ours_and_theirs("t5_v1_1", "float32", 1), atol=1e-4, rtol=0)


@pytest.mark.parametrize("reads", [None, 1])
def test_bfloat16_stays_close_and_gives_float32_logits(reads):
    ours, theirs = ours_and_theirs("t5_v1_1", "bfloat16", reads)
    assert ours.dtype == np.float32
    assert np.abs(ours - theirs).mean() < 0.05 * theirs.std()


def test_states_beyond_the_range_of_float16_give_the_same_logits(tmp_path):
    # Every layer reads normalised states, so scaling all that is added to them changes nothing.
    shutil.copy(FIXTURES / "t5_v1_1/config.json", tmp_path)
    weights = safetensors.numpy.load_file(FIXTURES / "t5_v1_1/model.safetensors")
    for name in weights:
        if name.endswith(("shared.weight", ".o.weight", ".wo.weight")):
            weights[name] = weights[name] * 2**20
    safetensors.numpy.save_file(weights, tmp_path / "model.safetensors")
    expected = np.load(FIXTURES / "t5_v1_1/expected.npz")
    model = load_model(open_checkpoint(tmp_path), dtype="bfloat16")
    ours = naive.decoded(model, expected["inputs"][:2], expected["targets"])
    assert np.abs(ours - expected["logits"]).mean() < 0.05 * expected["logits"].std()


@pytest.mark.parametrize(
    ("two_sided", "buckets"),
    [
        # 8 exact buckets a side; the rest start at 8 * 2 ** (n / 2). Later keys add 16.
        (True, {0: 0, -7: 7, -11: 8, -12: 9, -16: 10, -63: 13, -64: 14, -999: 15, 1: 17, 32: 28}),
        # 16 exact buckets; the rest start at 16 * 8 ** (n / 16).
        (False, {0: 0, -15: 15, -18: 16, -19: 17, -45: 23, -46: 24, -113: 31, -999: 31}),
    ],
)
def test_distances_fall_into_their_buckets(two_sided, buckets):
    bias = PositionBias(T5Config.from_hub({"num_heads": 1}), two_sided=two_sided, rngs=nnx.Rngs(0))
    bias.table.embedding[...] = jnp.arange(32.0)[:, None]
    found = bias(jnp.array([[0]]), jnp.array([list(buckets)]))
    assert found.ravel().tolist() == list(buckets.values())


def test_a_v1_1_that_transformers_5_saved_is_still_untied():
    assert not T5Config.from_hub({"tie_word_embeddings": True, "scale_decoder_outputs": False}).tied


def test_an_untied_head_is_never_replaced_by_the_embeddings(tmp_path):
    shutil.copy(FIXTURES / "t5_v1_1/config.json", tmp_path)
    weights = safetensors.numpy.load_file(FIXTURES / "t5_v1_1/model.safetensors")
    del weights["lm_head.weight"]
    safetensors.numpy.save_file(weights, tmp_path / "model.safetensors")
    with pytest.raises(PromptjaxError, match=r"lm_head\.weight"):
        load_model(open_checkpoint(tmp_path))
