"""Labels that repeat, contradict each other or went through a spreadsheet, and what is said."""

import collections
import json
from pathlib import Path

import pytest

from promptjax import PromptClassifier
from promptjax.io.digests import digest
from promptjax.saved.loading import load
from tests import tiny

MODEL = tiny.MODELS / "mpnet"
FLAGS = {"input": "in.csv", "labels": "film,plot", "model": MODEL}
TEXTS = list(dict.fromkeys(tiny.texts(30)))[:20]


@pytest.fixture(autouse=True)
def _input(_own_folder):
    tiny.write_csv(Path("in.csv"), text=TEXTS)


def learnt(folder="saved"):
    return [tuple(each) for each in load(folder).labelled]


@pytest.mark.parametrize(("own", "sheets"), [("\n", "\r\n"), ("\r\n", "\n"), ("\n", "\r")])
def test_other_line_breaks_are_the_same_text(cli, own, sheets):
    texts, labels = ["a fun{}film", "dull{}plot", "okay"], ["film", "plot", "film"]
    tiny.write_csv(Path("in.csv"), text=[each.format(own) for each in texts], label=labels)
    tiny.write_csv(Path("sheet.csv"), text=[t.format(sheets) for t in texts[:2]], label=labels[:2])
    run = cli("classify", **FLAGS, train="sheet.csv", save="saved")
    assert "(1 labelled rows)" in run.err
    assert run.records[0]["text"] == f"a fun{own}film"
    report = PromptClassifier.load("saved").report([t.format(sheets) for t in texts], labels)
    assert "(1 labelled rows)" in report


def test_a_text_that_looks_escaped_is_known_as_trained_on(cli):
    tiny.write_csv(Path("in.csv"), text=["'@home' is fun", "dull"], label=["film", "plot"])
    assert "2 of the input's texts are in" in cli("classify", **FLAGS, train="in.csv").err


def test_a_tuned_folder_of_version_2_still_knows_its_texts_with_crlf(cli):
    tiny.write_csv(Path("in.csv"), text=["a fun\r\nfilm", "okay"], label=["film", "plot"])
    cli("classify", **FLAGS, save="saved")
    manifest = json.loads((file := Path("saved/classifier.json")).read_text())
    file.write_text(json.dumps(manifest | {"version": 2, "tuned_on": [digest("a fun\r\nfilm")]}))
    assert "(1 labelled rows)" in cli("classify", input="in.csv", classifier="saved").err


def test_offsets_hold_in_a_text_with_crlf(cli):
    tiny.write_csv(Path("in.csv"), text=["fun\r\n\r\nfilm"])
    [row] = cli("perplexity", "--per_token", input="in.csv", model=tiny.MODELS / "bert").records
    assert "".join(row["text"][a:b] for a, b in row["token_offsets"]) == "funfilm"


def test_of_different_labels_the_commonest_counts_and_a_tie_is_left_out(cli):
    texts = ["fun", "dull", "fun ", "dull", "dull", "okay"]
    labels = ["film", "film", "plot", "plot", "plot", "film"]
    tiny.write_csv(Path("train.csv"), text=texts, label=labels)
    run = cli("classify", **FLAGS, train="train.csv", save="saved")
    assert "2 texts each have different labels" in run.err
    assert "'film' (train.csv, line 2) against 'plot' (train.csv, line 4)" in run.err
    assert learnt() == [("dull", 1), ("okay", 0)]
    with pytest.warns(UserWarning, match=r"'film' \(labels\[0\]\) against 'plot' \(labels\[2\]\)"):
        PromptClassifier(["film", "plot"], model=MODEL).fit(texts, labels).save("python")
    assert learnt("python") == learnt()


def test_a_later_file_corrects_an_earlier_one(cli):
    tiny.write_csv(Path("a.csv"), text=["fun", "dull"], label=["film", "film"])
    tiny.write_csv(Path("b.csv"), text=["dull"], label=["plot"])
    run = cli("classify", **FLAGS, train=["a.csv", "b.csv"], save="saved")
    assert "b.csv replaces 1 of the earlier files' labels" in run.err
    assert learnt() == [("fun", 0), ("dull", 1)]


def test_a_refit_gives_one_count_of_labels(cli):
    cli("classify", **FLAGS, save="saved")
    tiny.write_csv(Path("train.csv"), text=TEXTS[:4] * 2, label=["film", "plot"] * 4)
    summary = cli(
        "classify", "--verbose", input="in.csv", classifier="saved", train="train.csv"
    ).err
    assert ("and 4 labelled texts" in summary, "from 0 labels to 4;" in summary) == (True, True)


@pytest.mark.parametrize("more", [{}, {"other": "rest"}, {"prior": "film=0.99,plot=0.01"}])
def test_the_only_shares_in_a_summary_are_those_of_the_answers(cli, more):
    cli("classify", **FLAGS | more, save="saved")
    tiny.write_csv(Path("in.csv"), text=[*TEXTS[:5], ""])
    for run in (
        cli("classify", **FLAGS | more),
        cli("classify", input="in.csv", classifier="saved"),
    ):
        counts = collections.Counter(row["prediction"] for row in run.records)
        shares = ", ".join(f"{n} {counts[n] / 5:.2f}" for n in run.records[0]["probabilities"])
        lines = [line for line in run.err.splitlines() if "share" in line]
        assert lines == [f"class shares: {shares} (the classifier's, with no margin)"]


def test_an_older_folder_does_not_repeat_the_shares_that_it_assumed(monkeypatch):
    monkeypatch.chdir(tiny.MODELS.parent)
    assert "share" not in PromptClassifier.load(tiny.FORMATS / "gated_v2").summary_


@pytest.mark.parametrize(
    ("columns", "status"),
    [(["body"], 2), (["subject", "text"], 2), (["title", "text"], 2), (["text"], 0)],
)
def test_a_text_of_several_columns_is_never_read_in_part(cli, columns, status):
    prose = ["it was a very good film"]
    tiny.write_csv(Path("in.csv"), subject=prose, body=prose)
    cli("classify", **FLAGS, text_column=["subject", "body"], save="saved")
    tiny.write_csv(Path("other.csv"), **dict.fromkeys(columns, prose), label=["film"])
    for flags in ({"input": "other.csv"}, {"input": "in.csv", "train": "other.csv"}):
        run = cli("classify", classifier="saved", **flags)
        assert (run.status, "as one text. " in run.err) == (status, bool(status)), run.err
