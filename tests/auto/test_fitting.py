"""`auto` with several sources, on tiny models: what each is asked, and what is saved."""

import dataclasses
import json
import shutil

import numpy as np
import pytest
from sklearn.base import clone

from promptjax import PromptClassifier, PromptjaxError
from promptjax.auto import plan
from promptjax.errors import UnreachableError
from promptjax.pipeline.source import open_model
from promptjax.workflows import fitting
from tests import tiny

MODELS = {method: tiny.SOURCES[method] for method in ("embedding", "chat", "nli")}
TEXTS = list(dict.fromkeys(tiny.texts(60)))
MANY = ["good", "film", "plot", "dull", "fun", "okay", "one"]
pytestmark = pytest.mark.usefixtures("tiny_plan")


def change_effort(monkeypatch, **changes):
    monkeypatch.setitem(
        plan.EFFORTS, "medium", dataclasses.replace(plan.EFFORTS["medium"], **changes)
    )


def test_the_summary_names_each_source_and_its_weight():
    summary = PromptClassifier(["film", "plot"]).fit(TEXTS).summary_
    for method, model in MODELS.items():
        assert f"{method}: {tiny.MODELS / model}" in summary
    weights = summary.split("part in the answers: ")[1].splitlines()[0].split(", ")
    assert sum(int(each.split()[1][:-1]) for each in weights) == pytest.approx(100, abs=2)


def test_raw_scores_are_the_named_methods_and_null_off_the_shortlist(cli, tmp_path):
    texts = tiny.write_csv(tmp_path / "in.csv", text=[*TEXTS, ""])
    *records, empty = cli("classify", "--scores", input=texts, labels=",".join(MANY)).records
    assert empty["prediction"] is None
    raw = np.array([record["scores"] for record in records], float)
    asked = ~np.isnan(raw[:, -1])
    assert not np.isnan(raw[:, :-1]).any()
    assert (asked.sum(1) == 2).all()  # The shortlist of docs/auto.md.
    named = PromptClassifier(MANY, method="nli", model=tiny.MODELS / "deberta").fit()
    expected = named.raw_scores(TEXTS)[0][:, np.searchsorted(named.classes_, MANY)]
    np.testing.assert_allclose(raw[:, -1][asked], expected[asked], atol=1e-4)


def test_a_saved_classifier_answers_alike_whatever_the_other_rows(monkeypatch):
    change_effort(monkeypatch, sample=20)
    labels = MANY[:4] + [None] * (len(TEXTS) - 4)
    classifier = PromptClassifier(MANY, descriptions={"fun": "a great one"}).fit(TEXTS, labels)
    assert "likeliest classes" in classifier.summary_
    classifier.save("saved")
    loaded, expected = PromptClassifier.load("saved"), classifier.predict_proba(TEXTS)
    np.testing.assert_allclose(loaded.predict_proba(TEXTS[::-3]), expected[::-3], atol=1e-3)
    np.testing.assert_allclose(loaded.predict_proba(TEXTS[7:8]), expected[7:8], atol=1e-3)
    refitted = clone(loaded).fit(TEXTS, labels)
    np.testing.assert_allclose(refitted.predict_proba(TEXTS), expected, atol=1e-3)


def test_saving_does_not_read_the_task_file_again(tmp_path):
    (task := tmp_path / "task.toml").write_text('labels = ["film", "plot"]')
    classifier = PromptClassifier(task=task).fit(TEXTS)
    task.unlink()
    classifier.save("saved")
    assert PromptClassifier.load("saved").classes_.tolist() == ["film", "plot"]


def test_a_model_given_on_loading_replaces_the_source_that_has_the_same_weights(tmp_path):
    classifier = PromptClassifier(["film", "plot"]).fit(TEXTS)
    classifier.save("saved")
    copy = shutil.copytree(tiny.MODELS / tiny.T5, tmp_path / "copy")
    loaded = PromptClassifier.load("saved", model=copy)
    assert f"chat: {copy}" in loaded.summary_
    expected = classifier.predict_proba(TEXTS)
    np.testing.assert_allclose(loaded.predict_proba(TEXTS), expected, atol=1e-3)
    with pytest.raises(PromptjaxError, match="has other weights"):
        PromptClassifier.load("saved", model=tiny.MODELS / "bert")


@pytest.mark.parametrize(("method", "model"), tiny.SOURCES.items())
def test_a_model_alone_is_one_source_by_the_method_that_suits_it(method, model):
    classifier = PromptClassifier(["film", "plot"], model=tiny.MODELS / model).fit(TEXTS)
    assert f"method: auto, on {method}\n" in classifier.summary_
    assert not np.isnan(classifier.raw_scores(TEXTS)).any()


def test_offline_it_uses_what_it_has_and_says_so(monkeypatch):
    def open_cached(name, options):
        if not name.endswith(cached):
            raise UnreachableError(f"{name} is not in the cache")
        return open_model(name, options)

    monkeypatch.setattr(fitting, "open_model", open_cached)
    cached = "t5_flan"
    summary = PromptClassifier(["film", "plot"]).fit(TEXTS).summary_
    assert "method: auto, on chat\n" in summary
    assert "deberta could not be downloaded" in summary
    cached = "nothing"
    with pytest.raises(PromptjaxError, match="is not in the cache"):
        PromptClassifier(["film", "plot"]).fit(TEXTS)


def test_labels_teach_classes_whose_names_say_nothing(cli, tmp_path):
    texts = [f"{word} {' '.join([word] * n)}" for word in ("good", "plot") for n in range(12)]
    train = tiny.write_csv(tmp_path / "train.csv", text=texts[::2], label=["A"] * 6 + ["B"] * 6)
    run = cli("classify", input=tiny.write_csv(tmp_path / "in.csv", text=texts[1::2]), train=train)
    assert [record["prediction"] for record in run.records] == ["A"] * 6 + ["B"] * 6
    with pytest.raises(PromptjaxError, match="nli cannot learn them from labels"):
        PromptClassifier(["A", "B"], model=tiny.MODELS / "deberta").fit(texts[:2], ["A", "B"])
    assert "say nothing" in PromptClassifier(["A", "B"]).fit(texts).summary_


def test_rows_that_were_trained_on_are_left_out_of_the_figures(cli, tmp_path):
    labels = ["film", "plot"] * 10
    texts = tiny.write_csv(tmp_path / "in.csv", text=TEXTS[:20], label=labels)
    train = tiny.write_csv(tmp_path / "train.csv", text=TEXTS[:6], label=labels[:6])
    run = cli("classify", input=texts, train=train)
    assert len(run.records) == 20
    assert "(14 labelled rows)" in run.err
    all_trained = cli("classify", input=train, train=train)
    assert len(all_trained.records) == 6
    assert "\naccuracy" not in all_trained.err


def test_effort_is_for_auto_alone():
    with pytest.raises(PromptjaxError, match="`effort` is for `method=auto`"):
        PromptClassifier(["film", "plot"], method="cloze", effort="low").fit()


def test_a_sweep_keeps_the_sources_of_each_effort_apart(cli, tmp_path):
    data = {"name": "own", "task": "sst2", "test": [(text, "positive") for text in TEXTS]}
    (tmp_path / "grid.py").write_text(
        "import ml_collections\n"
        "def get_config():\n"
        f"    return ml_collections.ConfigDict(dict(data=[{data}], effort=['low', 'medium']))\n"
    )
    run = cli("sweep", config="grid.py", workdir="work")
    assert run.status == 0, run.err
    [study] = json.loads((tmp_path / "work" / "sweep.json").read_text())["studies"]
    assert [cell["model"].count(" + ") for cell in study["cells"]] == [1, 2]
