"""Shares, targets and rows to review, on texts whose probabilities the test decides."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest

from promptjax import PromptClassifier, PromptjaxError
from promptjax.pipeline.fitted import Pipeline
from tests import tiny

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
ROWS, RANDOM = 1200, np.random.default_rng(0)
TEXTS = [f"fun film {number}" for number in range(ROWS)]
IS_SPAM = RANDOM.random(ROWS) < np.where(np.arange(ROWS) < 600, 0.2, 0.6)
LABELS = np.where(IS_SPAM, "spam", "ham")
# It ranks well, and gives spam too often.
P_SPAM = 1 / (1 + np.exp(-RANDOM.normal(3 * IS_SPAM - 0.6)))
REGIONS, AUDITED = np.repeat(["north", "south"], 600), RANDOM.permutation(ROWS)[:400]
TASK = {"input": "in.csv", "labels": "ham,spam", "model": tiny.MODELS / "mpnet", "effort": "low"}


@pytest.fixture(autouse=True)
def _files(_own_folder, monkeypatch):
    run = Pipeline._run

    def with_known_probabilities(self, texts, progress):
        arrays = run(self, ["fun" if text else "" for text in texts], progress)
        for row, text in zip(arrays["probabilities"], texts, strict=True):
            if text in TEXTS:
                row[:] = 0
                row[:2] = 1 - (spam := P_SPAM[int(text.split()[-1])]), spam
        return arrays

    monkeypatch.setattr(Pipeline, "_run", with_known_probabilities)
    monkeypatch.setattr("promptjax.workflows.fitting.FIT_TEXTS", 30)
    tiny.write_csv(Path("in.csv"), text=TEXTS, region=REGIONS)
    sheet("audit.csv", AUDITED)


def sheet(name, rows, **more):
    columns = {key: [value] * len(rows) for key, value in more.items()}
    return tiny.write_csv(Path(name), text=np.array(TEXTS)[rows], label=LABELS[rows], **columns)


def read(name):
    with Path(name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def spam_shares(name="shares.csv"):
    rows = (row for row in read(name) if row["class"] == "spam")
    return {r["group"]: [float(r[c] or "nan") for c in ("share", "low", "high")] for r in rows}


def test_without_an_audit_the_shares_are_the_classifiers_and_have_no_margin(cli):
    run = cli("classify", **TASK, shares="shares.csv", by="Region")
    assert "with no margin" in run.err
    table = read("shares.csv")
    assert list(table[0]) == ["group", "class", "rows", "share", "low", "high"]
    assert [row["group"] for row in table] == ["", "", "north", "north", "south", "south"]
    assert int(table[3]["rows"]) == (count := np.sum(P_SPAM[:600] > 0.5))
    assert float(table[3]["share"]) == pytest.approx(count / 600, abs=5e-5)
    assert {row[end] for row in table for end in ("low", "high")} == {""}


@pytest.mark.parametrize("words", [[], ["--multi_label"], ["--other=rest"]])
def test_an_audit_corrects_the_shares_of_the_file_and_of_its_groups(cli, words):
    flags = {"audited": "audit.csv", "shares": "shares.csv", "by": "region", "report": "r.html"}
    run = cli("classify", *words, **TASK, **flags)
    assert "(400 labelled rows)" in run.err
    truths = {"": IS_SPAM.mean(), "north": IS_SPAM[:600].mean(), "south": IS_SPAM[600:].mean()}
    for group, (_, low, high) in spam_shares().items():
        assert low < truths.pop(group) < high < low + 0.09
    assert not truths
    assert spam_shares()[""][2] < np.mean(P_SPAM > 0.5)
    assert Path("r.html").read_text("utf-8").count('<line class="margin"') >= 4


def test_rows_that_were_trained_on_count_by_their_labels_also_without_their_texts(cli):
    trained = np.setdiff1d(np.arange(60), AUDITED[:5])
    tiny.write_csv(Path("in.csv"), text=TEXTS[:60])
    sheet("audit.csv", np.setdiff1d(np.arange(60), trained[5:]))
    cli("classify", "--bundle", **TASK, train=sheet("train.csv", trained[5:]), save="saved")
    cli("classify", input="in.csv", classifier="saved", audited="audit.csv", shares="shares.csv")
    assert spam_shares()[""] == pytest.approx([IS_SPAM[:60].mean()] * 3, abs=5e-5)


def test_shares_are_exact_if_every_row_outside_the_audit_has_a_label(cli):
    labels = np.where(np.isin(np.arange(ROWS), AUDITED), "", LABELS)
    tiny.write_csv(Path("in.csv"), text=TEXTS, label=labels)
    cli("classify", **TASK, audited="audit.csv", shares="shares.csv")
    assert spam_shares()[""] == pytest.approx([IS_SPAM.mean()] * 3, abs=5e-5)


def test_suggest_draws_an_audit_and_then_more_rows(cli):
    cli("suggest", "--audit", **TASK, count=1000, audited="audit.csv", output="more.csv")
    more = read("more.csv")
    assert {row["text"] for row in more} == {*np.delete(TEXTS, AUDITED)}
    assert {row["picked"] for row in more} == {"random"}
    assert 70 < [row["region"] for row in more[:200]].count("north") < 130  # Any start is a sample.


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"audited": "doubtful.csv"}, "doubtful.csv, line 2: this row was picked for being doubt"),
        ({"audited": "model.csv"}, "model-labelled, by 'big'"),
        ({"audited": "foreign.csv"}, "2 of the 2 audited rows are not among the input's"),
        ({"audited": ["audit.csv"] * 2}, "has no row twice"),
        ({"audited": "audit.csv", "train": "audit.csv"}, "trained on all the rows"),
        ({"recall": "spam=0.9"}, "--recall needs --audited"),
        ({"audited": "audit.csv", "recall": "spma=0.9"}, "Did you mean 'spam'"),
        ({"audited": "audit.csv", "recall": "spam=0.99"}, "at least 299 audited rows"),
        ({"audited": "audit.csv", "recall": "spam=0.9,ham=0.9"}, "one class at a time"),
        ({"by": "country"}, "there is no column 'country'"),
        ({"shares": "out.csv", "output": "out.csv"}, "Give each its own file"),
        ({"review": "audit.csv"}, "holds labels"),
        ({"review": "audit.csv", "audited": "audit.csv"}, "which is an input"),
        ({"threshold": "0.3"}, "must name its class"),
    ],
)
def test_what_cannot_work_is_refused_before_a_model_loads(cli, flags, message):
    sheet("doubtful.csv", AUDITED, picked="doubtful")
    sheet("model.csv", AUDITED, picked="random", labelled_by="big")
    tiny.write_csv(Path("foreign.csv"), text=["dull", "okay"], label=["ham", "spam"])
    run = cli("classify", **TASK | {"model": "missing"}, **flags)
    assert run.status == 2
    assert message in run.err


@pytest.mark.parametrize("words", [[], ["--multi_label"]])
def test_a_recall_is_met_and_saved_and_says_how_many_rows_it_flags(cli, words):
    run = cli("classify", *words, **TASK, audited="audit.csv", recall="spam=95%", save="saved")
    flagged = np.array(["spam" in each["prediction"] for each in run.records])
    assert 0.95 <= flagged[IS_SPAM].mean() < 1
    assert f"flags {flagged.mean():.0%} of rows" in run.err
    again = cli("classify", input="in.csv", classifier="saved")
    assert again.records == run.records
    assert "a recall of at least 0.95" in again.err
    for change in ({"threshold": "spam=0.9"}, {"train": sheet("train.csv", [0, 1])}):
        err = cli("classify", input="in.csv", classifier="saved", **change).err
        assert "promise is void" in err
        assert "a recall of" not in err


def test_a_precision_out_of_reach_says_what_can_be_promised_and_writes_nothing(cli):
    flags = {"audited": "audit.csv", "output": "out.csv", "save": "saved"}
    run = cli("classify", **TASK, **flags, precision="spam=0.995")
    assert (run.status, Path("out.csv").exists(), Path("saved").exists()) == (2, False, False)
    offer = run.err.split("--precision=")[-1].split()[0]
    assert cli("classify", **TASK, **flags, precision=offer).status == 0


def test_with_both_targets_the_rows_between_the_thresholds_are_for_a_person(cli):
    targets = {"recall": "spam=0.97", "precision": "spam=0.95"}
    run = cli("classify", **TASK, **targets, audited="audit.csv", review="open.csv", save="saved")
    promises = json.loads(Path("saved/classifier.json").read_text())["promises"]
    (*_, low), (*_, high) = promises
    between = (low <= P_SPAM) & (high > P_SPAM)
    assert between.any()
    assert [row["text"] for row in read("open.csv")] == [*np.array(TEXTS)[between]]
    assert [each["prediction"] == "spam" for each in run.records] == [*(high <= P_SPAM)]
    assert PromptClassifier.load("saved").review(TEXTS).tolist() == np.flatnonzero(between).tolist()

    (file := Path("open.csv")).write_bytes(file.read_bytes().replace(b",,doubt", b",ham,doubt", 3))
    refit = cli("classify", input="in.csv", classifier="saved", train=file)
    assert "from 0 labels to 3" in refit.err


def test_python_gives_what_the_command_does(cli):
    flags = {"audited": "audit.csv", "shares": "shares.json", "by": "region", "save": "saved"}
    run = cli("classify", **TASK, **flags, recall="spam=0.9", output="out.csv", name="junk")
    frame = {"text": TEXTS, "region": REGIONS}
    classifier = PromptClassifier(["ham", "spam"], model=TASK["model"]).fit(TEXTS[:9])
    labels = [label if number in AUDITED else None for number, label in enumerate(LABELS)]
    classifier.set_target(frame, audited=labels, recall={"spam": 0.9})
    assert classifier.summary_.splitlines()[-1] in run.err
    assert classifier.threshold == PromptClassifier.load("saved").threshold
    written = json.loads(Path("shares.json").read_text())
    for audited in (labels, "audit.csv", read("audit.csv")):
        shares = classifier.shares(frame, audited=audited, by="region")
        assert shares == [pytest.approx(each) for each in written]
    results = classifier.results(frame, name="junk")
    assert list(results) == list(read("out.csv")[0])[2:]
    assert results["junk_prediction"] == [row["junk_prediction"] for row in read("out.csv")]
    with pytest.raises(PromptjaxError, match="1200 texts, and `by` has 2 values"):
        classifier.shares(TEXTS, by=["a", "b"])


def test_a_recall_covers_the_hard_rows_that_were_labelled_before_the_audit(cli):
    is_hard = IS_SPAM & (P_SPAM < 0.7)
    tiny.write_csv(Path("in.csv"), text=TEXTS, label=np.where(is_hard, LABELS, ""))
    run = cli(
        "classify", **TASK, audited=sheet("a.csv", AUDITED[~is_hard[AUDITED]]), recall="spam=0.95"
    )
    assert np.mean([each["prediction"] == "spam" for each in run.records], where=IS_SPAM) >= 0.95


def test_a_models_labels_are_not_taken_for_the_truth(cli):
    tiny.write_csv(
        Path("model.csv"), text=TEXTS[:500], label=["spam"] * 500, labelled_by=["big"] * 500
    )
    cli("classify", **TASK, train="model.csv", save="saved")
    saved = {"input": "in.csv", "classifier": "saved"}
    assert len(cli("suggest", "--audit", **saved, count=ROWS).records) == ROWS
    cli("classify", **saved, audited="audit.csv", shares="shares.csv")
    _, low, high = spam_shares()[""]
    assert low < IS_SPAM.mean() < high < low + 0.09


def test_an_audit_that_is_older_than_a_class_or_of_one_group_alone(cli):
    cli("classify", **TASK, save="saved")
    saved = {"input": "in.csv", "classifier": "saved"}
    run = cli("classify", **saved, labels="ham,spam,scam", audited="audit.csv")
    assert "'scam' is new, and no audited row has it" in run.err
    run = cli("classify", **saved, audited=sheet("north.csv", np.arange(40)), by="region")
    assert "far too few rows of south" in run.err
