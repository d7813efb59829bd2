"""Several questions of one file."""

import csv
from pathlib import Path

import numpy as np
import pytest

from promptjax.methods.embedding import Embedding
from tests import tiny

TEXTS = [*list(dict.fromkeys(tiny.texts(30)))[:20], "=fun", ""]
MODEL = {"model": tiny.MODELS / "mpnet"}


def read(name):
    with Path(name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def first(cli):
    tiny.write_csv(Path("in.csv"), comment=TEXTS)
    cli("classify", input="in.csv", labels="film,plot", name="topic", output="a.csv", **MODEL)


def test_runs_chain_and_one_answer_is_crossed_with_another(cli, first):
    flags = {"labels": "dull,fun", "name": "tone", "by": "topic_prediction", "shares": "s.csv"}
    cli("classify", input="a.csv", **flags, output="b.csv", **MODEL)
    rows = read("b.csv")
    assert list(rows[0]) == [
        *["comment", "topic_prediction", "topic_p_film", "topic_p_plot", "topic_confidence"],
        *["tone_prediction", "tone_p_dull", "tone_p_fun", "tone_confidence"],
    ]
    assert rows[-2]["comment"] == "'=fun"  # Escaped once, and not again.
    pairs = [(row["topic_prediction"], row["tone_prediction"]) for row in rows]
    crossed = [row for row in read("s.csv") if row["group"]]
    assert sum(int(row["rows"]) for row in crossed) == 21
    assert all(int(row["rows"]) == pairs.count((row["group"], row["class"])) for row in crossed)

    run = cli("classify", "--replace_results", input="b.csv", labels="a,b", name="topic", **MODEL)
    assert list(run.records[0])[-4:] == [
        "tone_confidence", "topic_prediction", "topic_probabilities", "topic_confidence"
    ]  # fmt: skip
    assert "topic_p_film" not in run.records[0]


def test_a_corrected_answer_is_not_overwritten(cli, first):
    rows = read("a.csv")
    rows[0]["topic_prediction"] = "neither"
    tiny.write_csv(Path("a.csv"), **{column: [row[column] for row in rows] for column in rows[0]})
    run = cli("classify", input="in.csv", labels="film,plot", name="topic", output="a.csv", **MODEL)
    assert "holds labels" in run.err


def test_a_later_question_reads_no_text_again(cli, first, monkeypatch):
    seen, read_texts = [], Embedding._read
    monkeypatch.setattr(Embedding, "_read", lambda e, t, p: seen.extend(t) or read_texts(e, t, p))
    flags = {"input": "in.csv", "labels": "dull,fun,okay"} | MODEL
    runs = [cli("classify", "--scores", **flags)]
    assert not {*seen} & {*TEXTS[:-1]}
    runs.append(cli("classify", "--scores", "--nocache", **flags))
    np.testing.assert_allclose(
        *([each["scores"] for each in r.records[:-1]] for r in runs), atol=1e-6
    )
