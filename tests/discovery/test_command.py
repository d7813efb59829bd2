"""`promptjax discover`, and the same in Python."""

import csv
import json
from pathlib import Path

import pytest

import promptjax
from promptjax import PromptClassifier
from tests import tiny
from tests.chat_servers import Mock

TEXTS = [*tiny.texts(90), "", "=fun film"]
FLAGS = {"input": "in.csv", "model": tiny.MODELS / "mpnet"}


@pytest.fixture(autouse=True)
def _input(_own_folder):
    tiny.write_csv(Path("in.csv"), id=range(len(TEXTS)), text=TEXTS)


def read(name):
    with Path(name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("file", ["classes.csv", "classes.xlsx", "classes.json"])
def test_the_table_is_a_list_of_classes(cli, file):
    found = cli("discover", **FLAGS, count=4).records
    assert found == promptjax.discover({"text": TEXTS}, count=4, model=FLAGS["model"])
    assert [list(row) for row in found] == [["name", "description", "share", "examples"]] * 4
    shares = [row["share"] for row in found]
    assert (sum(shares), shares) == (pytest.approx(1, abs=1e-3), sorted(shares, reverse=True))
    assert {line for row in found for line in row["examples"].splitlines()} <= {*TEXTS}

    cli("discover", **FLAGS, count=4, output=file, other="rest")
    run = cli("classify", **FLAGS, classes=file, other="rest")
    assert list(run.records[0]["probabilities"]) == [*(row["name"] for row in found), "rest"]


def test_texts_without_a_word_get_numbered_names():
    found = promptjax.discover(map(str, range(40)), count=2, model=FLAGS["model"])
    assert [row["name"] for row in found] == ["group 1", "group 2"]


def test_an_edited_table_is_not_replaced(cli):
    assert [cli("discover", **FLAGS, output="classes.csv").status for _ in range(2)] == [0, 0]
    with Path("classes.csv").open("a") as file:
        file.write("mine,,,\n")
    assert "classes that you have edited" in cli("discover", **FLAGS, output="classes.csv").err
    assert read("classes.csv")[-1]["name"] == "mine"


def test_a_saved_classifiers_classes_are_known(cli, tiny_plan):
    models = [FLAGS["model"], tiny.MODELS / "deberta"]
    classifier = PromptClassifier(["film", "plot"], other="rest", model=models[0]).fit(TEXTS)
    classifier.save("saved")
    found = cli("discover", input="in.csv", classifier="saved", count=2, model=models).records
    assert found == classifier.discover(TEXTS, count=2, model=models)
    assert len(found) == 2
    assert not {row["name"] for row in found} & {"film", "plot", "rest"}


def test_a_server_names_the_classes_and_a_bad_reply_leaves_a_name_as_it_was(cli):
    named = json.dumps({"name": "Plot  holes", "description": "About them."})
    replies = iter([named, named, named, "no"])
    with Mock(lambda message: next(replies)) as server:
        run = cli("discover", **FLAGS, count=3, llm=server.url, llm_model="big")
    own = cli("discover", **FLAGS, count=3).records
    assert run.records == [own[0] | {"name": "Plot holes", "description": "About them."}, *own[1:]]
    assert own[0]["examples"].splitlines()[0] in server.texts[0]
    assert run.err.count("gave no new name") == 2


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"count": 60}, "takes at least 120 different texts"),
        ({"count": 1}, "from 2 up"),
        ({"count": 10**6}, "at most 200"),
        ({"labels": "1,2"}, "say nothing of their classes"),
        ({"model": tiny.MODELS / "gpt2"}, "must be an embedder"),
        ({"input": "blank.csv"}, "at least 10 different texts, and there are 0"),
    ],
)
def test_mistakes(cli, flags, message):
    tiny.write_csv(Path("blank.csv"), id=[1, 2], text=["", " "])
    run = cli("discover", **FLAGS | flags)
    assert run.status == 2
    assert message in run.err


@pytest.mark.real
def test_real_models_find_the_intent_that_is_missing(shared):
    with (shared / "data/field/travel_other/train.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    known = ["book_hotel", "exchange_rate", "lost_luggage", "timezone", "translate"]
    missing = [row["text"] for row in rows if row["label"] == "vaccines"][:20]
    texts = [row["text"] for row in rows if row["label"] in known] + missing
    first, *_ = promptjax.discover(texts, labels=known, effort="low")
    assert {*first["examples"].splitlines()} <= {*missing}
    assert first["share"] == pytest.approx(20 / len(texts), abs=0.01)
