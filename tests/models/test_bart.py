"""BART as an entailment classifier. `test_encoders.py` compares its states with PyTorch's."""

import json
import re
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


def test_a_bart_without_entailment_is_refused_before_its_weights_are_needed(cli, tmp_path):
    """Like bart-large-cnn and bart-base, whose three classes have no names."""
    folder = altered(tmp_path / "model", id2label={n: f"LABEL_{n}" for n in range(3)})
    (folder / "model.safetensors").unlink()
    file = tiny.write_csv(tmp_path / "in.csv", text=TEXTS)
    for method in ("auto", "nli", "cloze"):
        run = cli("classify", input=file, model=folder, method=method, **TASK)
        assert run.status == 2
        assert "no classifier with a class named entailment" in run.err
        assert "only for --method=nli" in run.err


def test_a_classifier_that_only_the_config_has_is_not_made_up(tmp_path):
    altered(tmp_path, lambda name: None if name.startswith("classification_head") else name)
    with pytest.raises(PromptjaxError, match="no classifier with a class named entailment"):
        scores(TEXTS, LanguageModel(tmp_path))


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("classify --method=cloze", "The cloze method needs a .* only for --method=nli"),
        ("classify --method=nsp", "The nsp method needs a .* only for --method=nli"),
        ("classify --method=channel", "The channel method needs a .* only for --method=nli"),
        ("classify --method=chat", "The chat method needs .* is not one"),
        ("classify --method=embedding", "The embedding method needs a .* only for --method=nli"),
        ("templates rank", "unlike --select=mi, needs a .* only for --method=nli"),
        ("templates generate --output=task.toml", "must be a T5, .* is not one"),
        ("perplexity", "Perplexity needs a .* only for --method=nli"),
        ("tune --mode=prompt --save=out", "Tuning needs a .* only for --method=nli"),
        ("tune --mode=conventional --save=out", "Tuning needs a .* only for --method=nli"),
    ],
)
def test_all_else_is_refused_with_the_reason(command, message, cli, tmp_path):
    file = tiny.write_csv(tmp_path / "in.csv", text=TEXTS, label=["terrible", "great"] * 2)
    flags = {"train" if "tune" in command else "input": file}
    flags["generator" if "generate" in command else "model"] = BART
    if command != "perplexity":
        flags["labels"] = "terrible,great"
    run = cli(*command.split(), **flags)
    assert run.status == 2
    assert re.search(message, run.err), run.err


def test_it_is_no_student():
    texts = tiny.texts(20)
    teacher = PromptClassifier(["bad", "good"], model=BART, method="nli").fit()
    with pytest.raises(PromptjaxError, match=r"A student needs a .* only for `method=nli`"):
        teacher.distill(texts, model=BART)
