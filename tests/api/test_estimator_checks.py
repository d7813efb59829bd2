"""scikit-learn's own checks. They feed an estimator numbers, so these are first put into words."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.utils.estimator_checks import estimator_checks_generator

from promptjax import PromptClassifier
from tests import tiny

WORDS = np.array(["bad dull okay good great fun".split(), "it was is the a one".split()])
NOT_APPLICABLE = {
    "check_fit_score_takes_y": "the argument was released as `labels`; it is passed by position",
    "check_n_features_in": "a text has no features to count, so no vectorizer counts them either",
    "check_n_features_in_after_fitting": "the same",
    "check_estimators_empty_data_messages": "it wants a message about a count of features",
    "check_fit1d": "one dimension is the usual shape of texts",
    "check_fit2d_predict1d": "the same",
    "check_complex_data": "a number among the texts is read as its digits",
    "check_estimators_nan_inf": "NaN is a missing text, which gets no answer",
    "check_array_api_input": "an array of the array API cannot hold strings",
    "check_classifiers_multilabel_output_format_decision_function": "there is no such method",
}


def in_words(rows):
    """A word for the size of each of the first two features. Other input goes through as it is."""
    if sparse.issparse(rows) or (table := np.asarray(rows)).ndim != 2:
        return rows
    steps = np.digitize(table[:, :2].real.astype(float), [-1, -0.5, 0, 0.5, 1])
    return [" ".join(WORDS[range(len(row)), row]) for row in steps]


class OnNumbers(PromptClassifier):
    def fit(self, texts, labels=None):
        return super().fit(in_words(texts), labels)

    def predict(self, texts):
        return super().predict(in_words(texts))

    def predict_proba(self, texts):
        return super().predict_proba(in_words(texts))

    def score(self, texts, labels, sample_weight=None):
        return super().score(in_words(texts), labels, sample_weight)

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = True  # Or else no check runs.
        return tags


class OfAnyWidth(OnNumbers):
    """Spares `check_classifiers_train` the one step in which it changes the number of features."""

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.no_validation = True
        return tags


def checks(*, multi_label):
    options = {"model": str(tiny.MODELS / "mpnet"), "multi_label": multi_label, "progress": False}
    for estimator, check in estimator_checks_generator(OnNumbers(**options)):
        name = name_of(check)
        if name not in NOT_APPLICABLE and ("multilabel" in name) == multi_label:
            is_training = name == "check_classifiers_train"
            yield pytest.param(OfAnyWidth(**options) if is_training else estimator, check, id=name)


def name_of(check):
    return name_of(check.func) if hasattr(check, "func") else check.__name__


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("estimator", "check"), [*checks(multi_label=False), *checks(multi_label=True)]
)
def test_check(estimator, check):
    assert check(estimator) is None
