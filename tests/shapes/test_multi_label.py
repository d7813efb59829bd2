"""Any number of classes a text."""

import csv
import re
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse, special
from sklearn.metrics import f1_score

from promptjax import PromptClassifier, PromptjaxError
from promptjax.core.shape import Shape
from promptjax.data.reading import open_table
from promptjax.data.tags import TruthReader
from tests import tiny

pytestmark = pytest.mark.usefixtures("tiny_plan")
TEXTS = list(dict.fromkeys(tiny.texts(40)))
CLASSES = ["film", "plot", "fun"]
MATRIX = np.random.default_rng(0).integers(0, 2, (len(TEXTS), 3))
LISTS = [[name for name, mark in zip(CLASSES, row, strict=True) if mark] for row in MATRIX]
CELLS = [";".join(names) or "none" for names in LISTS]
NLI = {"method": "nli", "model": tiny.MODELS / "deberta"}


def truth_in(path, classes=CLASSES):
    table = open_table(path)
    read = TruthReader(table, Shape(tuple(classes), multi_label=True))
    return read(next(table.chunks())).tolist()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "text,label\na,film;fun\nb,plot\nc,none\nd,\n"),
        ("a.csv", "text,labels\na,Fun | film\nb,plot;\nc,None\nd, \n"),
        ("a.csv", 'text,label\na,"film, fun"\nb,plot\nc,[]\nd,\n'),
        ("a.csv", 'text,label\na,"[""film"", ""fun""]"\nb,[\'plot\']\nc,[]\nd,\n'),
        ("a.csv", "text,fun,film,plot\na,1,1,0\nb,0,0,1\nc,0,0,0\nd,,,\n"),
        ("a.csv", "text,Film,Plot,Fun\na,x,,x\nb,,TRUE,\nc,no,no,no\nd,,,\n"),
        ("a.csv", 'text,label\na,"[1.0, 0.0, 1.0]"\nb,"[0, 1, 0]"\nc,"[0.0, 0.0, 0.0]"\nd,\n'),
        ("a.csv", "text,film,plot,fun,label\na,1,0,1,\nb,0,1,0,\nc,0,0,0,\nd,,,,\n"),
        (
            "a.jsonl",
            '{"text": "a", "label": {"film": 1, "plot": 0, "fun": true}}\n'
            '{"text": "b", "label": {"plot": 1}}\n{"text": "c", "label": {"fun": 0}}\n'
            '{"text": "d"}\n',
        ),
        (
            "a.jsonl",
            '{"text": "a", "label": ["film", "fun"]}\n{"text": "b", "label": [1]}\n'
            '{"text": "c", "label": []}\n{"text": "d", "label": null}\n',
        ),
    ],
)
def test_labels_as_people_keep_them(saved, name, content):
    assert truth_in(saved(content, name)) == [[1, 0, 1], [0, 1, 0], [0, 0, 0], [-1, -1, -1]]


def test_a_comma_may_be_part_of_a_name(saved):
    path = saved('text,label\na,"food, drink"\nb,"food, drink;fun"\n')
    assert truth_in(path, ["food, drink", "fun"]) == [[1, 0], [1, 1]]


@pytest.mark.parametrize("flags", [{"labels": "film,plot,fun"}, {}])
def test_a_list_without_the_flag_names_it(cli, flags):
    tiny.write_csv(Path("in.csv"), text=TEXTS[:3], label=["film", "film;plot", "plot"])
    run = cli("classify", input="in.csv", train="in.csv", **flags)
    assert run.status == 2
    assert "'film;plot' is a list of classes. Give --multi_label" in run.err


def test_under_nli_each_class_has_its_own_odds_and_the_summary_its_f1(cli):
    odds = PromptClassifier(CLASSES, **NLI).fit().raw_scores(TEXTS)[0][:, [0, 2, 1]]
    threshold = np.mean(special.expit(np.sort(odds.ravel())[50:52]))
    given = special.expit(odds) >= threshold
    tiny.write_csv(Path("in.csv"), text=[*TEXTS, ""], label=[*CELLS, "fun"])
    flags = NLI | {"input": "in.csv", "labels": "film,plot,fun", "threshold": threshold}
    *records, empty = (run := cli("classify", "--multi_label", **flags)).records
    assert empty["prediction"] is None
    expected = [np.array(CLASSES)[row].tolist() for row in given]
    assert [each["prediction"] for each in records] == expected
    probabilities = [list(each["probabilities"].values()) for each in records]
    np.testing.assert_allclose(probabilities, special.expit(odds), atol=1e-5)
    for average in ("micro", "macro"):
        shown = float(re.search(rf"{average} F1: (\S+)", run.err)[1])
        assert shown == pytest.approx(100 * f1_score(MATRIX, given, average=average), abs=0.01)

    cli("classify", "--multi_label", **flags, output="out.csv")
    with Path("out.csv").open(encoding="utf-8-sig", newline="") as file:
        cells = [row["prediction"] for row in csv.DictReader(file)]
    assert cells == [*map(";".join, expected), ""]


def test_lists_cells_and_matrices_fit_alike():
    classes, matrix = sorted(CLASSES), MATRIX[:, np.argsort(CLASSES)]
    first = PromptClassifier(classes, multi_label=True).fit(TEXTS, LISTS)
    expected = first.predict_proba(TEXTS)
    for labels in (CELLS, matrix, sparse.csr_array(matrix)):
        other = PromptClassifier(classes, multi_label=True).fit(TEXTS, labels)
        np.testing.assert_allclose(other.predict_proba(TEXTS), expected, atol=1e-6)
    marks = [[int(name in names) for name in classes] for names in first.predict(TEXTS)]
    other.save("saved")
    assert PromptClassifier.load("saved").predict(TEXTS).tolist() == marks


def test_a_saved_tagger_with_a_shortlist_answers_alike_and_takes_thresholds():
    names = "film plot fun dull good bad great very okay one about is other".split()
    classifier = PromptClassifier(names, multi_label=True)
    classifier.fit(TEXTS, [*LISTS[:9], *[None] * (len(TEXTS) - 9)]).save("saved")
    assert "likeliest classes" in classifier.summary_
    expected = classifier.predict_proba(TEXTS)
    is_other = classifier.classes_ == "other"
    np.testing.assert_allclose(expected[:, is_other][:, 0], (1 - expected[:, ~is_other]).prod(1))
    loaded = PromptClassifier.load("saved", threshold={"fun": 1e-9})
    np.testing.assert_allclose(loaded.predict_proba(TEXTS[::-3]), expected[::-3], atol=1e-3)
    assert all("fun" in each and "other" not in each for each in loaded.predict(TEXTS))
    strict = PromptClassifier.load("saved", threshold=1 - 1e-9)
    assert strict.predict(TEXTS[:2]).tolist() == [["other"]] * 2


def test_the_labels_alone_name_the_classes(cli):
    tiny.write_csv(Path("cells.csv"), text=TEXTS, label=CELLS)
    tiny.write_csv(Path("marks.csv"), text=TEXTS, **dict(zip(CLASSES, MATRIX.T, strict=True)))
    for train in ("cells.csv", "marks.csv"):
        records = cli("classify", "--multi_label", input=train, train=train).records
        assert sorted(records[0]["probabilities"]) == sorted(CLASSES)


def test_an_odd_cell_does_not_hide_a_classs_column(cli, saved):
    file = saved("text,film,plot,fun\na,1e0,0,1\nb,0,1,0\nc,maybe,1,0\n")
    run = cli("classify", "--multi_label", input=file, train=file)
    assert "line 4: a class's column holds 'maybe', not 1 or 0" in run.err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "channel"}, "only compares classes"),
        ({"model": tiny.MODELS / "bert"}, "is neither"),
        ({"prior": "film=0.2,plot=0.3,fun=0.5"}, "one class a text"),
        ({"threshold": "flim=0.2"}, "Did you mean 'film'"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(PromptjaxError, match=message):
        PromptClassifier(CLASSES, multi_label=True, **options).fit(TEXTS)
