"""The newer encoders against what PyTorch computed; see `fixtures/make_encoders.py`."""

import json
import shutil

import jax
import numpy as np
import pytest

from promptjax import PromptjaxError
from promptjax.models.checkpoint import open_checkpoint
from tests import tiny

NAMES = ["distilbert", "mpnet", "deberta", "deberta_v2", "modernbert", "bart"]
# A short and a long sequence share a row, and padding follows.
SHORT, LONG, WIDTH = 9, 150, 170


def expected(name):
    return np.load(tiny.MODELS / name / "expected.npz")


@jax.jit
def packed(model, ids, **more):
    lengths = [SHORT, LONG, WIDTH - SHORT - LONG]
    positions = np.concatenate(list(map(np.arange, lengths)))[None]
    owners = np.repeat(np.arange(3), lengths)[None]
    return model(
        embeddings=model.tokens(ids[0, positions]),
        positions=positions,
        visible=owners[:, :, None] == owners[:, None, :],
        **more,
    ).states[0]


def packed_by_pytorch(name):
    return np.vstack([expected(name)["short_states"], expected(name)["states"]])


@pytest.mark.parametrize("name", NAMES)
def test_packed_states_and_word_logits_agree_with_pytorch(name):
    """The long sequence is wider than ModernBERT's window, and than MPNet's and DeBERTa's reach."""
    model = tiny.model(name).runner().model
    states = packed(model, expected(name)["input_ids"])[: SHORT + LONG]
    np.testing.assert_allclose(states, packed_by_pytorch(name), atol=1e-4, rtol=0)
    if name not in ("mpnet", "deberta", "bart"):
        logits = model.logits(states[:SHORT])
        np.testing.assert_allclose(logits, expected(name)["short_logits"], atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", ["mpnet", "deberta_v2", "modernbert", "bart"])
@pytest.mark.parametrize(("dtype", "bound"), [("float32", 1e-5), ("bfloat16", 0.03)])
def test_a_last_layer_on_some_columns_gives_their_states(name, dtype, bound):
    reads = np.array([[158, 0, 8, 9, 77]])
    model = tiny.model(name, dtype=dtype).runner().model
    states = packed(model, expected(name)["input_ids"], reads=reads)
    assert states.dtype == dtype
    assert np.abs(states - packed_by_pytorch(name)[reads[0]]).mean() < bound


def changed(name, folder, **settings):
    shutil.copytree(tiny.MODELS / name, folder, dirs_exist_ok=True)
    hub = json.loads((folder / "config.json").read_text()) | settings
    (folder / "config.json").write_text(json.dumps(hub))
    return open_checkpoint(folder).config


def test_modernbert_is_read_as_transformers_5_writes_it(tmp_path):
    old = changed("modernbert", tmp_path, global_rope_theta=500.0, local_rope_theta=20.0)
    new = changed(
        "modernbert",
        tmp_path,
        global_attn_every_n_layers=3,
        layer_types=["full_attention", "sliding_attention"] * 2,
        rope_parameters={
            "full_attention": {"rope_type": "default", "rope_theta": 500.0},
            "sliding_attention": {"rope_type": "default", "rope_theta": 20.0},
        },
    )
    assert new == old
    assert (new.global_rotary.theta, new.local_rotary.theta) == (500, 20)


@pytest.mark.parametrize(
    ("name", "key", "value"),
    [
        ("mpnet", "relative_attention_num_buckets", 64),
        ("bert_nli", "position_embedding_type", "relative_key"),
        ("deberta", "pos_att_type", ["c2p", "p2p"]),
        ("deberta", "embedding_size", 8),
        ("deberta", "attention_head_size", 4),
        ("deberta", "pooler_hidden_act", "mish"),
        ("deberta_v2", "conv_groups", 2),
        ("deberta_v2", "conv_kernel_size", 4),
        ("modernbert", "classifier_pooling", "max"),
        ("modernbert", "layer_types", ["chunked_attention"] * 4),
        ("modernbert", "partial_rotary_factor", 0.5),
        ("bart", "normalize_before", True),
        ("bart", "tie_word_embeddings", False),
        ("bart", "decoder_layers", 0),
        ("bart", "decoder_attention_heads", 3),
        ("bart", "decoder_start_token_id", 1000),
    ],
)
def test_a_setting_that_we_lack_is_refused_by_name(name, key, value, tmp_path):
    with pytest.raises(PromptjaxError, match=key):
        changed(name, tmp_path, **{key: value})
