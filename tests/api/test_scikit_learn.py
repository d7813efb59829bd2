"""The estimator among scikit-learn's own tools."""

import pickle

import numpy as np
import pytest
import sklearn
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import StackingClassifier, VotingClassifier
from sklearn.metrics import get_scorer, roc_auc_score
from sklearn.model_selection import GridSearchCV, TunedThresholdClassifierCV, cross_val_predict
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from promptjax import PromptClassifier, PromptjaxError
from promptjax.models.language_model import LanguageModel
from tests import tiny
from tests.api.cases import NAMES, TEXTS, estimator

NUMBERING = {
    "hard": lambda each: VotingClassifier([("prompt", each)]),
    "soft": lambda each: VotingClassifier([("prompt", each)], voting="soft"),
    "stacking": lambda each: StackingClassifier([("prompt", each)], cv=2),
    "one_vs_rest": OneVsRestClassifier,
}
NAMING = {
    "calibrated": lambda each: CalibratedClassifierCV(each, cv=2),
    "threshold": lambda each: TunedThresholdClassifierCV(each, cv=2),
    "search": lambda each: GridSearchCV(each, {"seed": [0, 1]}, scoring="roc_auc", cv=2),
}


@pytest.mark.parametrize("labels", [None, ["A", "B"]])
@pytest.mark.parametrize("wrapper", NUMBERING)
def test_wrappers_that_number_the_classes(wrapper, labels):
    fitted = NUMBERING[wrapper](estimator(labels)).fit(TEXTS, NAMES)
    assert fitted.predict(TEXTS).tolist() == NAMES.tolist()


@pytest.mark.parametrize("wrapper", NUMBERING)
def test_their_numbers_are_refused_beside_unsorted_labels(wrapper):
    with pytest.raises(PromptjaxError, match="sort `labels`"):
        NUMBERING[wrapper](estimator(["B", "A"])).fit(TEXTS, NAMES)


@pytest.mark.parametrize("wrapper", NAMING)
def test_wrappers_that_pass_the_names_on_take_any_order(wrapper):
    fitted = NAMING[wrapper](estimator(["B", "A"])).fit(TEXTS, NAMES)
    assert fitted.predict(TEXTS).tolist() == NAMES.tolist()
    assert roc_auc_score(NAMES, fitted.predict_proba(TEXTS)[:, 1]) == 1
    assert getattr(fitted, "best_score_", 1) == 1


@pytest.mark.parametrize("labels", [None, ["A", "B"]])
def test_held_out_probabilities(labels):
    held_out = cross_val_predict(estimator(labels), TEXTS, NAMES, cv=2, method="predict_proba")
    assert roc_auc_score(NAMES, held_out[:, 1]) == 1


def test_metadata_routing():
    labels, weights = ["A", *NAMES[1:]], [3, *[1] * 17]
    with sklearn.config_context(enable_metadata_routing=True):
        classifier = estimator().set_score_request(sample_weight=True)
        pipeline = make_pipeline(FunctionTransformer(list), classifier).fit(TEXTS, NAMES)
        assert pipeline.score(TEXTS, labels) == 17 / 18
        assert pipeline.score(TEXTS, labels, sample_weight=weights) == 17 / 20
        routing = classifier.get_metadata_routing()
    methods = ("fit", "predict", "predict_proba", "score")
    assert [name for each in methods for name in getattr(routing, each).requests] == [
        "sample_weight"
    ]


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
        assert get_scorer("f1_macro")(clone(loaded).fit(TEXTS, y), TEXTS, y) == 1
    with monkeypatch.context() as patch:
        patch.delattr(LanguageModel, "__init__")
        copy = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(classifier))))
        assert copy.classes_.tolist() == [3, 7]
    np.testing.assert_allclose(
        copy.predict_proba(TEXTS), classifier.predict_proba(TEXTS), atol=1e-4
    )
    assert copy.predict(TEXTS).tolist() == classifier.predict(TEXTS).tolist()


def test_one_column_and_a_number_among_the_texts():
    classifier = estimator(["okay", "very"]).fit(TEXTS)
    expected = classifier.predict_proba(["fun", "12"])
    for texts in (["fun", 12], {"answer": ["fun", 12]}, np.array([["fun"], [12]], object)):
        np.testing.assert_allclose(classifier.predict_proba(texts), expected, atol=1e-5)


@pytest.mark.usefixtures("tiny_plan")
@pytest.mark.parametrize(
    "options",
    [
        {"labels": ["B", "A"], "other": "rest", "model": None},
        {"labels": {"B": "good", "A": "bad"}, "method": "direct", "model": tiny.MODELS / "gpt2"},
    ],
)
def test_the_clone_of_a_loaded_classifier_fits_alike(options):
    texts, labels = TEXTS[:4], NAMES[:4]
    (first := estimator(**options).fit(texts, labels)).save("saved")
    again = clone(PromptClassifier.load("saved")).fit(texts, labels)
    np.testing.assert_allclose(again.predict_proba(texts), first.predict_proba(texts), atol=1e-3)


@pytest.mark.parametrize(("labels", "values"), [(["a", "B"], ["b", "a"]), (["A", "B"], ["1", "0"])])
def test_answers_are_spelled_as_the_labels_that_a_scorer_compares_with(labels, values):
    classifier = estimator(labels).fit(TEXTS, y := np.array(values * 9))
    assert classifier.classes_.tolist() == sorted(values)
    assert [get_scorer(name)(classifier, TEXTS, y) for name in ("accuracy", "roc_auc")] == [1, 1]
