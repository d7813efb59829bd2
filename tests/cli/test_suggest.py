"""Picking rows to label, and giving them back to a classifier."""

import contextlib
import sqlite3
from pathlib import Path

import numpy as np
import openpyxl
import pytest

from promptjax import PromptClassifier
from promptjax.decisions.suggestion import worth_labelling
from promptjax.pipeline import store
from promptjax.pipeline.source import Source
from tests import tiny

pytestmark = pytest.mark.usefixtures("tiny_plan")
TEXTS = list(dict.fromkeys(tiny.texts(45)))[:40]
TASK = {"input": "in.csv", "labels": "film,plot"}


def probabilities(run):
    return [list(each["probabilities"].values()) for each in run.records]


def test_representative_texts_come_first_and_doubtful_ones_later():
    group = np.repeat([0, 1, 2, 3], [40, 30, 20, 20])
    vectors = np.eye(8)[group] + np.random.default_rng(0).normal(0, 0.1, (110, 8))
    first = np.array([0.99, 0.01, 0.99, 0.6])[group]
    shares, confidence = np.c_[first, 1 - first], np.maximum(first, 1 - first)
    chosen = worth_labelling(vectors, shares, confidence, labelled=group < 0, count=4)
    assert sorted(group[chosen]) == [0, 1, 2, 3]
    labelled = np.arange(110) % 4 == 0
    chosen = worth_labelling(vectors, shares, confidence, labelled=labelled, count=4)
    assert not labelled[chosen].any()
    assert group[chosen].tolist() == [3] * 4


@pytest.mark.parametrize("suffix", ["xlsx", "csv", "jsonl"])
def test_no_row_is_repeated_or_labelled_already(cli, suffix):
    texts = [*TEXTS[:10], *TEXTS[:10], ""]
    tiny.write_csv(Path("in.csv"), id=range(21), text=texts, label=["film"] + [""] * 20)
    tiny.write_csv(Path("train.csv"), text=TEXTS[1:3], label=["film", "plot"])
    run = cli("suggest", **TASK, train="train.csv", count=9, output=f"next.{suffix}")
    assert "rows to label: 7, the most useful first; there are no more" in run.err
    rows = cli("classify", input=f"next.{suffix}", labels="film,plot").records
    assert sorted((int(row["id"]), row["text"]) for row in rows) == [*enumerate(TEXTS)][3:10]
    assert not any(row["label"] for row in rows)


@pytest.mark.parametrize(("words", "label"), [([], "plot"), (["--multi_label"], "film;plot")])
def test_a_filled_workbook_refits_a_saved_classifier(cli, words, label):
    tiny.write_csv(Path("in.csv"), a=TEXTS, b=TEXTS[::-1], kind=[""] * 40)
    tiny.write_csv(Path("first.csv"), a=["fun", "dull"], b=["", ""], kind=["film", "plot"])
    flags = TASK | {"text_column": ["a", "b"], "label_column": "kind", "other": "rest"}
    before = cli("classify", *words, **flags, train="first.csv", save="saved")
    cli("suggest", input="in.csv", classifier="saved", count=5, output="next.xlsx")

    book = openpyxl.load_workbook("next.xlsx")
    sheet, [menu] = book.worksheets[0], book.worksheets[0].data_validations.dataValidation
    assert [cell.value for cell in sheet[1]] == ["a", "b", "kind", "label", "picked"]
    assert (str(menu.sqref), menu.formula1) == ("D2:D6", "Classes!$A$1:$A$3")
    assert [cell.value for cell in book["Classes"]["A"]] == ["film", "plot", "rest"]
    for cell in sheet["D"][1:]:
        cell.value = label
    book.save("next.xlsx")

    after = cli("classify", input="in.csv", classifier="saved", train="next.xlsx", save="again")
    pairs = zip(before.records, after.records, strict=True)
    changed = sum(old["prediction"] != new["prediction"] for old, new in pairs)
    assert f"refit: from 2 labels to 7; {changed} of 40 answers changed" in after.err
    anew = cli("classify", *words, **flags, train=["first.csv", "next.xlsx"])
    np.testing.assert_allclose(probabilities(after), probabilities(anew), atol=1e-3)


def test_an_audit_is_a_uniform_sample_and_needs_no_model(cli):
    tiny.write_csv(Path("in.csv"), id=range(400), text=["fun"] * 300 + TEXTS[:20] * 5)
    rows = cli("suggest", "--audit", **TASK, model="missing", count=200).records
    assert len({row["id"] for row in rows}) == 200
    assert 135 < sum(int(row["id"]) < 300 for row in rows) < 165


def test_a_filled_audit_measures_a_classifier(cli):
    texts = ["- good film", "@plot it was bad", "=fun"]
    tiny.write_csv(Path("in.csv"), text=texts, kind=[""] * 3)
    flags = {"labels": "film,plot", "label_column": "kind"}
    cli("suggest", "--audit", input="in.csv", **flags, count=3, output="audit.csv")
    file = Path("audit.csv")
    file.write_bytes(file.read_bytes().replace(b",,random", b",film,random"))
    run = cli("classify", input="audit.csv", **flags)
    assert sorted(each["text"] for each in run.records) == sorted(texts)
    assert "(3 labelled rows)" in run.err


def test_a_text_that_is_repeated_does_not_crowd_out_the_others(cli):
    tiny.write_csv(Path("in.csv"), text=["okay one"] * 30_000 + TEXTS[:9])
    assert len(cli("suggest", **TASK, count=10, model=tiny.MODELS / "mpnet").records) == 10


def test_a_file_that_is_all_labelled(cli):
    tiny.write_csv(Path("in.csv"), text=TEXTS, label=["film"] * 40)
    assert "labelled already. --label_column=" in cli("suggest", **TASK, count=3).err
    rows = cli("suggest", **TASK, count=3, label_column="").records
    assert [(row["label_2"], row["label"]) for row in rows] == [("film", None)] * 3


def test_in_python_a_new_label_replaces_the_old():
    classifier = PromptClassifier(["film", "plot"]).fit(TEXTS, ["film"] * 2 + [None] * 38)
    chosen = classifier.suggest(TEXTS, 38)
    assert sorted(chosen) == list(range(2, 40))
    labels = [None, "plot", "plot", *[None] * 37]
    classifier.refit(TEXTS, labels)
    assert "refit: from 2 labels to 3" in classifier.summary_
    anew = PromptClassifier(["film", "plot"]).fit(TEXTS, ["film", *labels[1:]])
    np.testing.assert_allclose(
        classifier.predict_proba(TEXTS), anew.predict_proba(TEXTS), atol=1e-3
    )


def test_a_refit_without_the_unlabelled_texts_warns():
    classifier = PromptClassifier(["film", "plot"]).fit(TEXTS)
    with pytest.warns(UserWarning, match="Give it the unlabelled texts too"):
        classifier.refit(TEXTS[:2], ["film", "plot"])


def test_a_classifier_that_takes_no_labels_says_so(cli):
    tiny.write_csv(Path("in.csv"), text=TEXTS, label=["film"] * 40)
    cli("classify", **TASK, method="cloze", model=tiny.MODELS / "bert", save="saved")
    run = cli("classify", input="in.csv", classifier="saved", train="in.csv")
    assert (run.status, "learns nothing from --train" in run.err) == (2, True)


@pytest.fixture
def asked(monkeypatch):
    """The texts that reach a model."""
    texts, score = [], Source.score

    def spy(self, own, *rest):
        texts.extend(set(own) & set(TEXTS))
        return score(self, own, *rest)

    monkeypatch.setattr(Source, "score", spy)
    return texts


def test_the_cache_spares_a_second_round_unless_it_is_off_or_damaged(cli, asked, monkeypatch):
    monkeypatch.setenv("PROMPTJAX_CACHE", "cache")
    tiny.write_csv(Path("in.csv"), text=TEXTS[12:])
    tiny.write_csv(Path("train.csv"), text=TEXTS[12:16], label=["film", "plot"] * 2)
    plain = cli("classify", "--nocache", **TASK, train="train.csv")
    assert not Path("cache/evidence").exists()
    cli("classify", **TASK, save="saved")
    asked.clear()
    again = cli("classify", input="in.csv", classifier="saved", train="train.csv")
    assert not asked
    np.testing.assert_allclose(probabilities(again), probabilities(plain), atol=1e-3)
    assert cli("classify", **TASK | {"labels": "film,fun"}).records
    assert set(asked) == set(TEXTS[12:])

    Path("cache/evidence/cache.db").write_bytes(b"damaged" * 1000)
    damaged = cli("classify", **TASK, train="train.csv")
    np.testing.assert_allclose(probabilities(damaged), probabilities(plain), atol=1e-3)


def test_labels_leave_the_shortlists_as_they_were(cli, asked):
    classes = ["film", "plot", "fun", "dull", "okay", "great"]
    tiny.write_csv(Path("in.csv"), text=TEXTS)
    tiny.write_csv(Path("train.csv"), text=TEXTS[:12], label=classes * 2)
    run = cli("classify", "--verbose", **TASK | {"labels": ",".join(classes)}, save="saved")
    assert "likeliest classes" in run.err
    asked.clear()
    assert cli("classify", input="in.csv", classifier="saved", train="train.csv").records
    assert not asked


def test_the_cache_is_bounded(cli, monkeypatch):
    monkeypatch.setenv("PROMPTJAX_CACHE", "cache")
    monkeypatch.setattr(store, "MOST_BYTES", 200_000)
    tiny.write_csv(Path("in.csv"), text=[f"fun {number}" for number in range(3000)])
    assert len(cli("classify", **TASK, model=tiny.MODELS / "mpnet").records) == 3000
    with contextlib.closing(sqlite3.connect("cache/evidence/cache.db")) as database:
        database.execute("PRAGMA wal_checkpoint")  # The latest changes are in a log beside it.
    assert Path("cache/evidence/cache.db").stat().st_size < 400_000


def test_a_long_run_keeps_only_its_first_texts(asked, monkeypatch):
    monkeypatch.setattr(store, "MOST_TEXTS", 20)
    rounds = []
    for _ in range(2):
        asked.clear()
        classifier = PromptClassifier(labels=["film", "plot"]).fit(TEXTS[:20])
        rounds.append(classifier.predict_proba(TEXTS))
    assert set(asked) == set(TEXTS[20:])
    np.testing.assert_allclose(*rounds, atol=1e-3)


def test_texts_that_come_again_do_not_use_up_the_cache(asked, monkeypatch):
    monkeypatch.setattr(store, "MOST_TEXTS", 50)
    classifier = PromptClassifier(labels=["film", "plot"]).fit(TEXTS[:20])
    classifier.predict(TEXTS)
    asked.clear()
    for _ in range(3):
        classifier.predict(TEXTS)
    assert not asked
