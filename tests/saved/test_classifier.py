import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file
from scipy import special
from sklearn.feature_extraction.text import HashingVectorizer

from promptjax import PromptClassifier, PromptjaxError
from tests import tiny
from tests.naive import naive

BERT = tiny.MODELS / "bert"
FORMATS = tiny.MODELS.parent / "formats"
TEXTS = tiny.texts(60)
TWO = ["{text} It was {label}.", "{label}: {text}"]
KINDS = {
    "auto": dict(model=BERT),
    "selected": dict(model=BERT, method="cloze", templates=TWO, calibration="batch", select="mi"),
    "demonstrations": dict(model=tiny.MODELS / "gpt2", method="direct++", reduction="sum"),
}


def fitted(kind):
    labels = None if kind == "selected" else [0, 1, 1, 0] + [None] * 56
    return PromptClassifier(["negative", "positive"], **KINDS[kind]).fit(TEXTS, labels)


@pytest.mark.parametrize("kind", KINDS)
def test_a_saved_classifier_answers_alike_whatever_the_other_rows(kind, tmp_path):
    classifier = fitted(kind)
    classifier.save(tmp_path / "saved")
    loaded, expected = PromptClassifier.load(tmp_path / "saved"), classifier.predict_proba(TEXTS)
    np.testing.assert_allclose(loaded.predict_proba(TEXTS[::-3]), expected[::-3], atol=1e-4)
    np.testing.assert_allclose(loaded.predict_proba(TEXTS[7:8]), expected[7:8], atol=1e-4)


def test_the_command_line_saves_and_loads_in_a_new_process(cli, tmp_path):
    source, saved = tiny.write_csv(tmp_path / "in.csv", text=TEXTS), tmp_path / "a" / "b"
    first = cli("classify", input=source, labels="bad,good", model=BERT, save=saved).records
    command = [sys.executable, "-m", "promptjax", "classify", f"--classifier={saved}", "--input=-"]
    second = json.loads(subprocess.check_output(command, input=TEXTS[5], text=True))
    assert second["probabilities"] == pytest.approx(first[5]["probabilities"], abs=1e-4)


def test_a_folder_is_replaced_only_when_asked_and_other_files_stay(tmp_path):
    fitted("auto").save(tmp_path / "saved")
    (tmp_path / "saved" / "notes.txt").write_text("mine")
    classifier = fitted("selected")
    with pytest.raises(PromptjaxError, match="`overwrite`"):
        classifier.save(tmp_path / "saved")
    classifier.save(tmp_path / "saved", overwrite=True)
    assert PromptClassifier.load(tmp_path / "saved").select == "mi"
    assert (tmp_path / "saved" / "notes.txt").read_text() == "mine"
    assert [path.name for path in tmp_path.iterdir()] == ["saved"]


def test_format_version_1_with_a_rule():
    # The folder selects its second template, whose offsets are 0.5 and -0.5.
    raw = np.array([naive("bert").cloze(TWO[1], "a fun film", word) for word in ("bad", "good")])
    loaded = PromptClassifier.load(FORMATS / "rule_v1", model=BERT)
    expected = special.softmax(raw + np.array([0.5, -0.5]))
    np.testing.assert_allclose(loaded.predict_proba(["a fun film"])[0], expected, atol=1e-4)


def test_format_version_1_with_a_linear_decision():
    oracle, weights = naive("bert"), load_file(FORMATS / "linear_v1" / "decision.safetensors")
    ids = oracle.tokenizer.encode("[MASK]: a fun film")
    table = oracle.log_probabilities(ids)[1]
    scores = np.array([table[oracle.encode(words)].mean() for words in ("bad terrible", "good")])
    logits = np.asarray(oracle.states(ids)[1]) @ weights["state_weights"] + weights["bias"]
    expected = special.softmax(logits + (scores - scores.mean()) @ weights["score_weights"])
    loaded = PromptClassifier.load(FORMATS / "linear_v1", model=BERT)
    np.testing.assert_allclose(loaded.predict_proba(["a fun film"])[0], expected, atol=1e-4)


def test_format_version_2_with_a_committee(monkeypatch):
    # Its shortcut is 40 times the embedder's scores, where that is over 0.6 sure. For other texts,
    # the shortlist leaves out the second class, and the two sources count 10 and 1.
    monkeypatch.chdir(tiny.MODELS.parent)

    def raw(method, model, words, template):
        labels = dict(zip(["film", "plot", "fun"], words, strict=True))
        named = PromptClassifier(labels, method=method, model=model, templates=template).fit()
        return named.raw_scores(TEXTS)[0][:, [0, 2, 1]]

    described = "fun: a great one"
    cosines = raw(
        "embedding", "models/mpnet", ["film", "plot", ["fun", described]], "{text} {label}"
    )
    odds = raw(
        "nli", "models/deberta", ["film", "plot", described], "{text} This example is {label}."
    )
    odds[:, 1] = odds[:, [0, 2]].min(1)
    short = special.softmax(40 * cosines, axis=1)
    whole = special.softmax(10 * cosines + odds + np.array([0.5, 0, -0.5]), axis=1)
    settled = short.max(1, keepdims=True) > 0.6
    assert 0 < settled.mean() < 1
    loaded = PromptClassifier.load(FORMATS / "committee_v2")
    np.testing.assert_allclose(
        loaded.predict_proba(TEXTS)[:, [0, 2, 1]], np.where(settled, short, whole), atol=1e-3
    )
    assert (loaded.effort, loaded.descriptions) == ("low", {"fun": "a great one"})


@pytest.mark.parametrize("name", ["gated_v2", "tagger_v2"])
def test_format_version_2_with_a_class_for_the_rest(name, monkeypatch):
    # In both, a class's logit is twice its log odds of entailment, plus or minus a half.
    monkeypatch.chdir(tiny.MODELS.parent)
    loaded = PromptClassifier.load(FORMATS / name)
    [source] = json.loads((FORMATS / name / "classifier.json").read_text())["sources"]
    words = {each: source["labels"][each] for each in ("film", "plot")}
    named = PromptClassifier(
        words, method="nli", model="models/deberta", templates=source["templates"]
    )
    odds, shifts = named.fit().raw_scores(TEXTS)[0], np.array([0.5, -0.5])
    if name == "gated_v2":
        rest = special.expit(-odds.max(1, keepdims=True) - 0.25)
        expected = np.c_[special.softmax(2 * odds + shifts, axis=1) * (1 - rest), rest]
    else:
        each = special.expit(2 * odds + shifts)
        expected = np.c_[each, (1 - each).prod(1)]
        assert ["plot" in row for row in loaded.predict(TEXTS)] == list(each[:, 1] >= 0.2)
    np.testing.assert_allclose(loaded.predict_proba(TEXTS), expected, atol=1e-3)
    assert "2 of the input's texts are in" in loaded.report(["a fun film", "okay", "dull"])


def test_format_version_3_of_auto(monkeypatch):
    # A logit is twice the log odds, and `film` gains every second bucket of the n-grams.
    monkeypatch.chdir(tiny.MODELS.parent)
    options = dict(
        method="nli", model="models/deberta", templates="{text} This example is {label}."
    )
    odds = PromptClassifier(["film", "fun", "plot"], **options).fit().raw_scores(TEXTS)[0]
    hashed = HashingVectorizer(analyzer="char_wb", ngram_range=(2, 5), n_features=4096)
    logits = 2 * np.c_[odds, -0.25 - odds.max(1)] + np.array([0.5, 0, -0.5, 0])
    logits[:, 0] += hashed.transform(TEXTS).toarray()[:, ::2].sum(1)
    found = PromptClassifier.load(FORMATS / "weighing_v3").predict_proba(TEXTS)
    np.testing.assert_allclose(found, special.softmax(logits, axis=1), atol=1e-3)


def test_a_version_1_folder_keeps_spaces_for_its_line_breaks():
    options = {"labels": "bad,good", "method": "direct", "model": tiny.MODELS / "gpt2"}
    kept, spaced = (
        PromptClassifier(templates=f"{{text}}{gap}It was {{label}}", **options).fit()
        for gap in "\n "
    )
    kept.save("saved")
    manifest = json.loads((file := Path("saved/classifier.json")).read_text())
    [source] = manifest.pop("sources")
    file.write_text(
        json.dumps(manifest | {"version": 1, "model": source["model"], "one_mask": False})
    )
    old = PromptClassifier.load("saved").raw_scores(TEXTS)
    np.testing.assert_allclose(old, spaced.raw_scores(TEXTS), atol=1e-5)
    assert np.abs(old - kept.raw_scores(TEXTS)).max() > 0.01


def test_another_model_is_refused():
    with pytest.raises(PromptjaxError, match="has other weights"):
        PromptClassifier.load(FORMATS / "linear_v1", model=tiny.MODELS / "bert_untied")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("classifier.json", "{", "damaged"),
        ("classifier.json", '{"version": 1, "labels": {}}', "damaged"),
        ("classifier.json", '{"version": 4}', "Upgrade promptjax"),
        ("decision.safetensors", "", "damaged"),
    ],
)
def test_a_damaged_or_newer_folder(tmp_path, name, content, message):
    folder = shutil.copytree(FORMATS / "rule_v1", tmp_path / "saved")
    (folder / name).write_text(content)
    with pytest.raises(PromptjaxError, match=message):
        PromptClassifier.load(folder, model=BERT)


@pytest.mark.parametrize("change", ["vocab.txt", "tokenizer_config.json"])
def test_a_changed_tokenizer_is_refused(change, tmp_path):
    model = shutil.copytree(BERT, tmp_path / "model")
    PromptClassifier(["bad", "good"], model=model, method="cloze").fit(TEXTS[:4]).save("saved")
    if change == "vocab.txt":
        swapped = {"film": "plot", "plot": "film"}
        words = (model / change).read_text(encoding="utf-8").splitlines()
        content = "\n".join(swapped.get(word, word) for word in words)
    else:
        content = json.dumps({"do_lower_case": False})
    (model / change).write_text(content, encoding="utf-8")
    with pytest.raises(PromptjaxError, match="has another vocabulary or tokenizer"):
        PromptClassifier.load("saved")
    assert PromptClassifier.load("saved", model=BERT).predict(["fun"])[0] in ("bad", "good")


def test_numbers_with_a_zeroed_tail_are_refused(tmp_path):
    PromptClassifier.load(FORMATS / "rule_v1", model=BERT).save("saved")
    file = tmp_path / "saved" / "decision.safetensors"
    file.write_bytes(file.read_bytes()[:-8] + bytes(8))
    with pytest.raises(PromptjaxError, match=r"decision\.safetensors is missing or has changed"):
        PromptClassifier.load("saved")


@pytest.mark.parametrize(
    ("name", "edit", "message"),
    [
        ("linear_v1", {"templates": TWO}, "fitted for other"),
        ("linear_v1", {"labels": {w: [w] for w in ("bad", "okay", "good")}}, "fitted for other"),
        ("rule_v1", {"templates": [*TWO, "{text} {label}"]}, "fitted for other"),
        ("rule_v1", {"template": 2}, "not the number of a template"),
        ("rule_v1", {"demonstrations": [{"text": "a", "label": 2}]}, "not the number of a class"),
        ("committee_v2", {"labels": {"a": ["a"], "b": ["b"]}}, "not the same classes"),
    ],
)
def test_a_manifest_that_no_longer_fits_its_numbers_is_refused(name, edit, message, tmp_path):
    file = shutil.copytree(FORMATS / name, tmp_path / "saved") / "classifier.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | edit))
    with pytest.raises(PromptjaxError, match=message):
        PromptClassifier.load("saved", model=BERT)
