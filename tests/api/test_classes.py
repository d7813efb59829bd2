"""The order and the type of the classes, and the labels that could mean either order."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.metrics import get_scorer, roc_auc_score

from promptjax import PromptClassifier, PromptjaxError
from tests import tiny
from tests.api.cases import NAMES, TEXTS, estimator

MARKS = np.array([[1, 0], [0, 1]] * 9)
NUMBERS = [1, 0] * 9


def typed(values):
    return [(type(each), each) for each in np.asarray(values, object).tolist()]


@pytest.mark.parametrize(
    ("labels", "pair"),
    [
        *(
            (None, pair)
            for pair in ([10, 2], ["10", "9"], [" B", " A"], [True, False], [1.0, -1.0])
        ),
        (["B", "A"], ["B", "A"]),
        (["A", "B"], [1, 0]),
        (["A", "B"], [1.0, 0.0]),
        ([10, 2], [10, 2]),
        ([2, 10], ["2", "10"]),
        ({"1": "B", "0": "A"}, [1, 0]),
        ({"1": "B", "0": "A"}, [True, False]),
        ({True: "B", False: "A"}, [True, False]),
    ],
)
def test_classes_are_sorted_and_have_the_labels_type(labels, pair):
    y = np.array(pair * 9)
    (fitted := estimator(labels).fit(TEXTS, y)).save("saved")
    assert get_scorer("roc_auc")(fitted, TEXTS, y) == fitted.score(TEXTS, y) == 1
    loaded = PromptClassifier.load("saved", progress=False)
    for each in (fitted, loaded, pickle.loads(pickle.dumps(fitted))):
        assert typed(each.classes_) == typed(np.unique(y))
        assert typed(each.predict(TEXTS)) == typed(y)


def test_without_labels_the_names_keep_their_type():
    assert typed(estimator([10, 2]).fit(TEXTS).classes_) == typed([2, 10])
    assert typed(estimator("10,2").fit(TEXTS).classes_) == typed(["10", "2"])


def test_a_tasks_classes_are_sorted_too():
    classifier = estimator(task="agnews")
    with pytest.raises(PromptjaxError, match="numbers are ambiguous"):
        classifier.fit(TEXTS, NUMBERS)
    classes = classifier.fit(TEXTS).classes_.tolist()
    assert (classes, len(classes)) == (sorted(classes), 4)
    assert estimator(task="sst2").fit(TEXTS, NUMBERS).predict(TEXTS).tolist() == NUMBERS


@pytest.mark.parametrize("numbers", [NUMBERS, np.array(NUMBERS, float), list(map(str, NUMBERS))])
def test_every_method_refuses_numbers_beside_unsorted_labels(numbers):
    fitted = estimator(["B", "A"]).fit(TEXTS, NAMES)
    for call in (
        clone(fitted).fit,
        lambda *data: clone(fitted).tune(*data, mode="conventional"),
        lambda *data: clone(fitted).tune(TEXTS, NAMES, mode="conventional", dev=data, steps=1),
        fitted.score,
        fitted.report,
        fitted.refit,
        fitted.distill,
    ):
        with pytest.raises(PromptjaxError, match=r"given \(B, A\), or sorted.*\(A, B\)"):
            call(TEXTS, numbers)


def test_a_boolean_is_no_position():
    with pytest.raises(PromptjaxError, match="Say which is which"):
        estimator(["urgent", "whenever"]).fit(TEXTS, [True, False] * 9)


def test_the_first_labels_settle_the_type():
    classifier = estimator(["A", "B"]).fit(TEXTS)
    assert classifier.refit(TEXTS, NUMBERS).predict(TEXTS).tolist() == NUMBERS
    assert classifier.refit(TEXTS, NAMES).predict(TEXTS).tolist() == NUMBERS
    assert classifier.score(TEXTS, NAMES) == 1
    student = classifier.distill(tiny.texts(20), model=tiny.MODELS / "bert", epochs=1)
    assert typed(student.classes_) == typed([0, 1])


@pytest.mark.parametrize(
    ("labels", "other", "classes", "rest"),
    [
        (None, "rest", [-1, 0, 1], -1),
        (None, 7, [0, 1, 7], 7),
        ({1: "B", 0: "A"}, "rest", [-1, 0, 1], -1),
        (["A", "B"], "rest", [0, 1, 2], 2),
    ],
)
def test_among_integers_other_is_one_too(labels, other, classes, rest):
    estimator(labels, other=other).fit(TEXTS, NUMBERS).save("saved")
    loaded = PromptClassifier.load("saved", threshold=1e-30)
    assert typed(loaded.classes_) == typed(classes)
    assert loaded.predict(TEXTS).tolist() == [rest] * 18
    assert loaded.score(TEXTS, [rest] * 9 + [0] * 9) == 0.5


def test_other_takes_its_sorted_place():
    classifier = estimator(["A", "B"], other="Absent")
    with pytest.raises(PromptjaxError, match="with any `other` among them"):
        classifier.fit(TEXTS, NUMBERS)
    assert classifier.fit(TEXTS, NAMES).classes_.tolist() == ["A", "Absent", "B"]


@pytest.mark.parametrize(
    "labels", [MARKS, [None, *MARKS[1:].tolist()], [[0], [0, 1]] * 9, ["0;1", "B"] * 9]
)
def test_several_classes_need_names_beside_unsorted_labels(labels):
    classifier = estimator(["B", "A"], multi_label=True)
    with pytest.raises(PromptjaxError, match="are ambiguous"):
        classifier.fit(TEXTS, labels)
    with pytest.raises(PromptjaxError, match="are ambiguous"):
        classifier.fit(TEXTS, NAMES).score(TEXTS, labels)


@pytest.mark.parametrize("labels", [None, ["A", "B"]])
def test_lists_of_integers_give_such_lists(labels):
    lists = [[1], [0]] * 9
    assert estimator(labels, multi_label=True).fit(TEXTS, lists).predict(TEXTS).tolist() == lists


@pytest.mark.parametrize("other", [None, "Absent"])
@pytest.mark.parametrize(
    ("labels", "y", "classes"),
    [
        (None, MARKS, [0, 1]),
        (["A", "B"], MARKS, ["A", "B"]),
        (None, {"B": MARKS[:, 0], "A": MARKS[:, 1]}, ["B", "A"]),
        (["A", "B"], {"B": MARKS[:, 0], "A": MARKS[:, 1]}, ["B", "A"]),
    ],
)
def test_a_matrix_comes_back_with_its_own_columns(labels, y, classes, other):
    estimator(labels, multi_label=True, other=other).fit(TEXTS, y).save("saved")
    loaded = PromptClassifier.load("saved")
    assert loaded.classes_.tolist() == classes
    assert loaded.predict(TEXTS).tolist() == MARKS.tolist()
    assert roc_auc_score(MARKS, loaded.predict_proba(TEXTS)) == loaded.score(TEXTS, MARKS) == 1


@pytest.mark.parametrize(("labels", "y"), [(["B", "A"], NAMES), ({1: "B", 0: "A"}, NUMBERS)])
def test_the_command_line_keeps_the_names_and_their_order(cli, labels, y):
    (fitted := estimator(labels).fit(TEXTS, y)).save("saved")
    file = tiny.write_csv(Path("in.csv"), text=TEXTS)
    records = cli("classify", input=file, classifier="saved").records
    assert list(records[0]["probabilities"]) == list(map(str, labels))
    assert [each["prediction"] for each in records] == list(map(str, y))
    by_class = [[each["probabilities"][str(n)] for n in fitted.classes_] for each in records]
    np.testing.assert_allclose(by_class, fitted.predict_proba(TEXTS), atol=1e-3)
