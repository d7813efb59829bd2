"""The estimator among scikit-learn's own tools."""

import pickle

import numpy as np
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import VotingClassifier
from sklearn.metrics import get_scorer, roc_auc_score
from sklearn.model_selection import cross_val_predict
from sklearn.utils import estimator_checks

from promptjax import PromptClassifier
from promptjax.models.language_model import LanguageModel
from tests import tiny

TEXTS = [f"{word} {rest}" for rest in tiny.texts(9, longest=2) for word in ("fun " * 6, "! " * 6)]
NAMES = np.array(["B", "A"] * 9)


def estimator(labels=None, **options):
    return PromptClassifier(labels, model=tiny.MODELS / "mpnet", progress=False, **options)


@pytest.mark.parametrize("values", [[10, 2], ["B", "A"], [True, False], [1.0, -1.0]])
def test_classes_from_y_are_sorted_and_keep_their_type(values):
    y = np.array(values * 9)
    classifier = estimator().fit(TEXTS, y)
    assert classifier.classes_.tolist() == sorted(values)
    assert {type(each) for each in classifier.predict(TEXTS).tolist()} == {type(values[0])}
    assert get_scorer("f1_macro")(classifier, TEXTS, y) == classifier.score(TEXTS, y) == 1
    assert get_scorer("roc_auc")(classifier, TEXTS, y) == 1


def test_its_wrappers_keep_the_classes_apart():
    held_out = cross_val_predict(estimator(), TEXTS, NAMES, cv=2, method="predict_proba")
    assert roc_auc_score(NAMES, held_out[:, 1]) == 1
    for wrapper in (
        VotingClassifier([("prompt", estimator())], voting="soft"),
        VotingClassifier([("prompt", estimator(["A", "B"]))], voting="soft"),
        VotingClassifier([("prompt", estimator())]),
        CalibratedClassifierCV(estimator(), cv=2),
    ):
        assert wrapper.fit(TEXTS, NAMES).score(TEXTS, NAMES) == 1


def test_numbers_beside_unsorted_labels_are_warned_of():
    with pytest.warns(UserWarning, match="leave `labels` out"):
        estimator(["very", "okay"]).fit(TEXTS, [1, 0] * 9)


@pytest.mark.parametrize("tuned", [False, True])
def test_a_pickle_answers_alike_and_loads_no_model_until_asked(tuned, monkeypatch):
    y = np.array([7, 3] * 9)
    classifier = estimator(prior={"3": 0.3, "7": 0.7})
    if tuned:
        classifier = PromptClassifier(model=tiny.MODELS / "bert")
        classifier.tune(TEXTS, y, mode="conventional", steps=1)
    else:
        classifier.fit(TEXTS, y).save("saved")
        loaded = PromptClassifier.load("saved")
        assert (loaded.prior, loaded.classes_.tolist()) == ({"3": 0.3, "7": 0.7}, [3, 7])
    with monkeypatch.context() as patch:
        patch.delattr(LanguageModel, "__init__")
        copy = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(classifier))))
    np.testing.assert_allclose(
        copy.predict_proba(TEXTS), classifier.predict_proba(TEXTS), atol=1e-4
    )
    assert copy.predict(TEXTS).tolist() == classifier.predict(TEXTS).tolist()


def test_one_column_and_a_number_among_the_texts():
    classifier = estimator(["okay", "very"]).fit(TEXTS)
    expected = classifier.predict_proba(["fun", "12"])
    for texts in (["fun", 12], {"answer": ["fun", 12]}, np.array([["fun"], [12]], object)):
        np.testing.assert_allclose(classifier.predict_proba(texts), expected, atol=1e-5)


@pytest.mark.parametrize(
    "check",
    [
        "check_estimator_cloneable",
        "check_estimator_repr",
        "check_estimator_tags_renamed",
        "check_valid_tag_types",
        "check_mixin_order",
        "check_no_attributes_set_in_init",
        "check_do_not_raise_errors_in_init_or_set_params",
        "check_parameters_default_constructible",
        "check_get_params_invariance",
        "check_set_params",
        "check_estimators_unfitted",
    ],
)
def test_the_estimator_checks_that_need_no_matrix_of_numbers(check):
    assert getattr(estimator_checks, check)("PromptClassifier", PromptClassifier()) is None
