"""Embedding and NLI, against PyTorch's results in the fixtures; see `fixtures/make_encoders.py`."""

import json
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from scipy import special

from promptjax import PromptClassifier, PromptjaxError
from promptjax.methods.embedding import Embedding
from promptjax.methods.entailment import Entailment
from promptjax.methods.registry import METHODS, suitable_method
from promptjax.models.language_model import LanguageModel
from promptjax.prompts.task import Prompts
from tests import tiny

TEXTS = json.loads((tiny.MODELS / "encoder_inputs.json").read_text(encoding="utf-8"))["texts"]
PROMPTS = Prompts.of("bad,very good", "{text} It was {label}.")


def close(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=1e-4, rtol=0)


def log_odds(name, entailment):
    logits = np.load(tiny.MODELS / name / "expected.npz")["class_logits"]
    return logits[..., entailment] - special.logsumexp(np.delete(logits, entailment, -1), axis=-1)


def test_embedding_gives_the_vectors_and_cosines_of_sentence_transformers():
    expected = np.load(tiny.MODELS / "mpnet/vectors.npz")
    scorer = Embedding(tiny.model("mpnet"), PROMPTS, keep_states=True)
    scores = scorer(TEXTS)
    close(scores.raw[0], expected["texts"] @ expected["statements"].T)
    close(scores.states[0], expected["texts"])
    close(scorer([" ", TEXTS[1]]).states[0], [np.full(16, np.nan), expected["texts"][1]])


@pytest.mark.parametrize(
    "name", ["deberta", "deberta_v2", "bert_nli", "roberta_nli", "distilbert", "modernbert", "bart"]
)
def test_nli_gives_the_log_odds_of_pytorch_in_packed_rows(name):
    scores = Entailment(tiny.model(name), PROMPTS)(TEXTS)
    close(scores.raw[0], log_odds(name, entailment=0 if name == "deberta" else 1))


def test_nli_scores_only_the_wanted_classes():
    scorer = Entailment(tiny.model("deberta"), PROMPTS)
    wanted = np.array([[1, 1], [0, 1], [0, 0], [1, 0], [1, 1]], bool)
    expected = np.vstack([np.full(2, np.nan), log_odds("deberta", 0)])
    close(scorer(["", *TEXTS], wanted=wanted).raw[0], np.where(wanted, expected, np.nan))
    assert np.isnan(scorer(TEXTS, wanted=np.zeros((4, 2), bool)).raw).all()
    assert scorer([]).raw.shape == (1, 0, 2)


@pytest.mark.parametrize(
    ("name", "heads", "method"),
    [
        ("mpnet", {"sentence"}, "embedding"),
        ("deberta", {"entailment"}, "nli"),
        ("distilbert", {"entailment", "words"}, "nli"),
        ("bert", {"words", "next_sentence"}, "cloze"),
        ("gpt2", {"words"}, "direct"),
    ],
)
def test_a_checkpoints_heads_say_which_method_suits_it(name, heads, method):
    model = tiny.model(name)
    assert (model.heads, suitable_method(model).name) == (heads, method)


def embedder(folder, body="mpnet", modules=None):
    shutil.copytree(tiny.MODELS / body, folder, dirs_exist_ok=True)
    if modules:
        shutil.copytree(tiny.MODELS / "sentence_modules" / modules, folder, dirs_exist_ok=True)
    return folder


@pytest.mark.parametrize(
    ("modules", "body", "cut"),
    [
        ("dense", "mpnet", True),
        ("prefixes", "modernbert", False),
        ("unpooled_prefixes", "mpnet", True),
    ],
)
def test_a_checkpoints_own_files_say_how_a_vector_is_made(modules, body, cut, tmp_path):
    """Between them: every pooling mode, dense layers, prefixes, lower case and a longest input."""
    scorer = Embedding(LanguageModel(embedder(tmp_path, body, modules)), PROMPTS, keep_states=True)
    expected, scores = np.load(tmp_path / "vectors.npz"), scorer(TEXTS)
    close(scores.states[0], expected["texts"])
    close(scores.raw[0], expected["texts"] @ expected["statements"].T)
    assert scores.shortened[-1] == cut


def test_a_class_of_several_words_has_their_mean_cosine():
    expected = np.load(tiny.MODELS / "mpnet/vectors.npz")
    prompts = Prompts.of("x=bad|very good,y=okay", "{text} It was {label}.")
    raw = Embedding(tiny.model("mpnet"), prompts)(TEXTS).raw
    close(raw[0, :, 0], expected["texts"] @ expected["statements"].mean(0))


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("modules.json", "models.Normalize", "models.LSTM", "LSTM in 4_Normalize/, is not"),
        ("modules.json", "1_Pooling", "../1_Pooling", "leads out of the checkpoint"),
        ("2_Dense/config.json", "Tanh", "Mish", "set activation_function to .*Mish"),
        ("2_Dense/config.json", '"bias"', '"use_residual": true, "bias"', "set use_residual"),
        ("1_Pooling/config.json", "{", '{"pooling_mode": "median",', "pooling_mode to 'median'"),
        ("1_Pooling/config.json", "true", "false", r"has the shape \(12, 96\)"),
        ("sentence_bert_config.json", "24", "-1", "set max_seq_length to -1"),
    ],
)
def test_modules_that_we_lack_are_refused_by_name(file, old, new, message, tmp_path):
    path = embedder(tmp_path, modules="dense") / file
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(PromptjaxError, match=message):
        Embedding(LanguageModel(tmp_path), PROMPTS)


@pytest.mark.parametrize(
    ("name", "method", "message"),
    [
        ("mpnet", "cloze", "no masked-word head.* takes `method=embedding`.$"),
        ("deberta", "nsp", "no next-sentence head.* takes `method=nli`.$"),
        ("bert", "nli", "class named entailment.* takes `method=cloze or nsp`.$"),
        ("roberta", "embedding", "no sentence-transformers pooling.* takes `method=cloze`.$"),
        ("gpt2", "nli", "needs a `model` that was saved with one.$"),
    ],
)
def test_a_refusal_advises_only_methods_that_work(name, method, message):
    with pytest.raises(PromptjaxError, match=message):
        METHODS[method].build(tiny.model(name), PROMPTS)


def test_templates_of_a_model_without_words_are_ranked_by_information_only(cli, tmp_path):
    flags = dict(task="sst2", model=tiny.MODELS / "mpnet")
    flags["input"] = tiny.write_csv(tmp_path / "in.csv", text=TEXTS)
    refused = cli("templates", "rank", **flags)
    assert (refused.status, "unlike --select=mi" in refused.err) == (2, True)
    assert len(cli("templates", "rank", select="mi", **flags).out.splitlines()) == 4


@pytest.mark.parametrize(
    ("name", "method", "file", "weight"),
    [
        ("deberta", "nli", "model.safetensors", "classifier.weight"),
        ("mpnet", "embedding", "2_Dense/model.safetensors", "linear.weight"),
    ],
)
def test_a_saved_classifier_knows_its_models_head(name, method, file, weight, tmp_path):
    folder = embedder(tmp_path / "model", name, "dense" if method == "embedding" else None)
    classifier = PromptClassifier(["bad", "good"], model=folder, method=method, calibration="batch")
    classifier.fit(TEXTS).save(tmp_path / "saved")
    loaded = PromptClassifier.load(tmp_path / "saved")
    close(loaded.predict_proba(TEXTS), classifier.predict_proba(TEXTS))
    weights = load_file(folder / file)
    save_file(weights | {weight: -weights[weight]}, folder / file)
    with pytest.raises(PromptjaxError, match="has other weights"):
        PromptClassifier.load(tmp_path / "saved")


def test_a_decoder_without_its_output_table_embeds_and_predicts_no_words(tmp_path):
    whole = embedder(tmp_path / "whole", "llama_biased")
    shutil.copytree(tiny.MODELS / "mpnet" / "1_Pooling", whole / "1_Pooling")
    shutil.copy(tiny.MODELS / "mpnet" / "modules.json", whole)
    headless = shutil.copytree(whole, tmp_path / "headless")
    weights = load_file(whole / "model.safetensors")
    del weights["lm_head.weight"]
    save_file(weights, headless / "model.safetensors")
    scores = [Embedding(LanguageModel(each), PROMPTS)(TEXTS).raw for each in (whole, headless)]
    close(*scores)
    with pytest.raises(PromptjaxError, match="takes `method=embedding`"):
        PromptClassifier("bad,good", model=headless, method="direct").fit()
