"""Llama-type decoders against what PyTorch computed; see `fixtures/make_decoders.py`."""

import json

import jax
import numpy as np
import pytest
from scipy import special

from promptjax import PromptClassifier, PromptjaxError
from promptjax.core.progress import silent
from promptjax.core.ragged import Ragged
from promptjax.engines.branches import Prompt
from promptjax.engines.decoder import Decoder
from promptjax.models.families.llama import LlamaConfig
from tests import tiny
from tests.naive import naive

NAMES = ["llama", "llama_biased", "mistral", "qwen2", "qwen3"]
TEMPLATE, WORDS, TEXTS = "{text} It was {label}.", ["bad", "very good"], tiny.texts(3)


@jax.jit
def forward(model, ids, positions, visible):
    states, _ = model(embeddings=model.tokens(ids), positions=positions, visible=visible)
    return model.logits(states)


def stored(name):
    return np.load(tiny.MODELS / name / "expected.npz")


def hub(name, **changes):
    return json.loads((tiny.MODELS / name / "config.json").read_text()) | changes


def in_one_row(name, **options):
    """The logits of both stored sequences, which are longer than the windows."""
    ids = stored(name)["input_ids"]
    owners, positions = np.indices(ids.shape).reshape(2, 1, -1)
    visible = np.tril(owners[:, :, None] == owners[:, None])
    logits = forward(
        tiny.model(name, **options).runner().model, ids.reshape(1, -1), positions, visible
    )
    return logits.reshape(*ids.shape, -1)


@pytest.mark.parametrize("name", NAMES)
def test_packed_logits_agree_with_pytorch(name):
    np.testing.assert_allclose(in_one_row(name), stored(name)["logits"], atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", NAMES)
def test_scores_after_a_prefix_tree_agree_with_pytorch(name):
    """The prefix forks after three tokens, and the windows reach across the fork and the text."""
    ids, logits = stored(name)["input_ids"], stored(name)["logits"]
    by_token = np.take_along_axis(special.log_softmax(logits[:, :-1], -1), ids[:, 1:, None], -1)
    prompts = [Prompt(tuple(row[:7]), tuple(row[15:])) for row in ids.tolist()]
    decoder = Decoder(tiny.model(name).runner(), prompts, forms=["", ""], score_text=True)
    sums = decoder({"": Ragged.of(ids[:, 7:15].tolist())}, silent)
    np.testing.assert_allclose(sums.diagonal(), by_token[:, 6:].sum((1, 2)), atol=1e-4, rtol=0)


@pytest.mark.parametrize(("name", "before"), [("llama", 1), ("qwen3", 1), ("qwen2", 1390)])
def test_a_long_row_or_prefix_agrees_with_pytorch(name, before):
    ids, expected = stored(name)["long_ids"].tolist(), stored(name)["long_scores"][before - 1 :]
    decoder = Decoder(tiny.model(name).runner(), [Prompt(tuple(ids[:before]))], score_text=True)
    [[total]] = decoder({"": Ragged.of([ids[before:]])}, silent)
    assert total == pytest.approx(expected.sum(dtype=float), rel=1e-6, abs=1e-4)


@pytest.mark.parametrize("method", ["direct++", "channel"])
def test_methods_after_demonstrations_follow_their_definitions(method):
    shown = [("a dull film", "bad"), ("great fun", "very good")]
    classifier = PromptClassifier(
        WORDS, templates=TEMPLATE, model=tiny.MODELS / "qwen3", method=method, progress=False
    )
    [scores] = classifier.fit(*zip(*shown, strict=True)).raw_scores(TEXTS)
    expected = [naive("qwen3").causal_scores(TEMPLATE, x, WORDS, method, shown) for x in TEXTS]
    np.testing.assert_allclose(scores, expected, atol=1e-4)


def test_bfloat16_is_close_and_gives_float32_logits():
    logits = in_one_row("qwen3", dtype="bfloat16")
    assert logits.dtype == "float32"
    assert np.abs(logits - stored("qwen3")["logits"]).mean() < 0.03


def test_both_ways_of_writing_a_config_mean_the_same():
    old = hub("llama")
    new = {key: value for key, value in old.items() if not key.startswith("rope")}
    new["rope_parameters"] = old["rope_scaling"] | {"rope_theta": old["rope_theta"]}
    assert LlamaConfig.from_hub(new) == LlamaConfig.from_hub(old)


@pytest.mark.parametrize(
    ("name", "changes", "windows"),
    [
        ("qwen2", {}, (None, 6)),
        ("qwen2", {"max_window_layers": 28}, (None, None)),
        ("qwen2", {"use_sliding_window": False}, (None, None)),
        ("mistral", {"sliding_window": None}, (None, None)),
        ("llama", {"sliding_window": 6}, (None, None)),
    ],
)
def test_windows_without_layer_types(name, changes, windows):
    assert LlamaConfig.from_hub(hub(name, layer_types=None, **changes)).windows == windows


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rope_scaling": {"type": "yarn", "factor": 4.0}}, "'yarn'"),
        ({"rope_scaling": {"rope_type": "llama3", "factor": 4.0}}, "low_freq_factor"),
        ({"rope_parameters": {"sliding_attention": {"rope_theta": 5.0}}}, "rope_parameters"),
        ({"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        ({"is_causal": False}, "is_causal"),
        ({"layer_types": ["linear_attention"] * 2}, "layer_types"),
        ({"use_sliding_window": False}, "layer_types"),
        ({"sliding_window": 0}, "sliding_window"),
        ({"num_key_value_heads": 3}, "num_key_value_heads"),
    ],
)
def test_a_setting_that_we_lack_is_refused_by_name(changes, message):
    with pytest.raises(PromptjaxError, match=message):
        LlamaConfig.from_hub(hub("qwen3", **changes))
