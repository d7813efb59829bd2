"""BART as an entailment classifier. `test_encoders.py` compares its states with PyTorch's."""

import json
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from scipy import special

from promptjax import PromptClassifier, PromptjaxError
from promptjax.methods.entailment import Entailment
from promptjax.models.language_model import LanguageModel
from promptjax.prompts.task import Prompts
from tests import tiny

BART = tiny.MODELS / "bart"
INPUTS = json.loads((tiny.MODELS / "encoder_inputs.json").read_text(encoding="utf-8"))
TEXTS, STATEMENTS = INPUTS["texts"], INPUTS["statements"]
TASK = dict(labels="bad,very good", template="{text} It was {label}.")
PROMPTS = Prompts.of(*TASK.values())
# PyTorch's, as [text, statement, class]. The classes are contradiction, entailment and neutral.
LOGITS = np.load(BART / "expected.npz")["class_logits"]


def log_odds(logits):
    return logits[..., 1] - special.logsumexp(logits[..., [0, 2]], axis=-1)


def close(actual, expected, atol=1e-4):
    np.testing.assert_allclose(actual, expected, atol=atol, rtol=0)


def scores(texts, model=None):
    return Entailment(model or tiny.model("bart"), PROMPTS)(texts).raw[0]


def altered(folder, rename=str, **settings):
    """A copy with other settings, whose weights are renamed, or left out if that gives None."""
    shutil.copytree(BART, folder, dirs_exist_ok=True)
    hub = json.loads((BART / "config.json").read_text()) | settings
    (folder / "config.json").write_text(json.dumps(hub))
    weights = load_file(BART / "model.safetensors")
    kept = {new: weight for name, weight in weights.items() if (new := rename(name))}
    save_file(kept, folder / "model.safetensors")
    return folder


def test_a_score_is_pytorchs_alone_and_anywhere_in_a_row():
    for text, expected in zip(TEXTS, log_odds(LOGITS), strict=True):
        close(scores([text])[0], expected)
    order = np.random.default_rng(0).integers(len(TEXTS), size=9)
    close(scores([TEXTS[each] for each in order]), log_odds(LOGITS)[order])


def test_an_end_token_in_a_text_stays_text():
    expected = log_odds(np.load(BART / "spelled_logits.npy"))
    close(scores(["good</s></s>bad <s> <pad></s>", *TEXTS])[0, 0], expected)


def test_a_text_that_fills_the_context_keeps_its_start():
    scorer = Entailment(tiny.model("bart"), PROMPTS)
    words = ["a", *["good", "film", "bad"] * tiny.CONTEXT]  # One token each.
    found = scorer([" ".join(words[:count]) for count in (None, scorer.limit, scorer.limit - 1)])
    assert found.shortened.tolist() == [True, False, False]
    close(found.raw[0, 0], found.raw[0, 1])
    assert np.abs(found.raw[0, 0] - found.raw[0, 2]).max() > 1e-4


def test_bfloat16_is_near_pytorchs_float32():
    close(scores(TEXTS, tiny.model("bart", dtype="bfloat16")), log_odds(LOGITS), atol=0.05)


def test_the_token_table_may_be_stored_as_the_decoders(tmp_path):
    altered(tmp_path, lambda name: name.replace("shared", "decoder.embed_tokens"))
    close(scores(TEXTS, LanguageModel(tmp_path)), log_odds(LOGITS))


def test_a_pair_is_judged_as_pytorch_does(cli, tmp_path):
    file = tiny.write_csv(tmp_path / "in.csv", text=TEXTS, pair=[STATEMENTS[1]] * len(TEXTS))
    classes = ["contradiction", "entailment", "neutral"]
    run = cli(
        "classify",
        input=file,
        pair_column="pair",
        labels=",".join(classes),
        model=BART,
        method="nli",
    )
    found = [[row["probabilities"][name] for name in classes] for row in run.records]
    close(found, special.softmax(LOGITS[:, 1], axis=-1))


@pytest.mark.filterwarnings("ignore:by their confidence")
def test_a_classifier_of_auto_is_saved_and_knows_the_decoder(tmp_path):
    folder = altered(tmp_path / "model")
    classifier = PromptClassifier(["bad", "good"], model=folder).fit(TEXTS)
    classifier.save(tmp_path / "saved")
    loaded = PromptClassifier.load(tmp_path / "saved")
    close(loaded.predict_proba(TEXTS), classifier.predict_proba(TEXTS))
    weights, last = load_file(BART / "model.safetensors"), "model.decoder.layers.1.fc2.bias"
    save_file(weights | {last: -weights[last]}, folder / "model.safetensors")
    with pytest.raises(PromptjaxError, match="has other weights"):
        PromptClassifier.load(tmp_path / "saved")
