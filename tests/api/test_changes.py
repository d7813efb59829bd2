"""Arguments that are set after a fit."""

import pickle

import numpy as np
import pytest

from promptjax import PromptClassifier, PromptjaxError
from promptjax.pipeline.source import Source
from tests import tiny
from tests.api.cases import NAMES, TEXTS, estimator


def test_a_threshold_takes_effect_and_is_kept(monkeypatch):
    classifier = estimator(other="rest").fit(TEXTS, NAMES)
    before = classifier.predict(TEXTS).tolist()
    assert "rest" not in before
    copy = pickle.loads(pickle.dumps(classifier.set_params(threshold=1e-30)))
    classifier.save("saved")
    for each in (classifier, copy, PromptClassifier.load("saved")):
        assert each.predict(TEXTS).tolist() == ["rest"] * 18
    monkeypatch.delattr(Source, "score")  # The scores of the fit are still remembered.
    assert classifier.set_params(threshold=None).predict(TEXTS).tolist() == before
    monkeypatch.undo()
    classifier.threshold = 1e-30
    assert classifier.refit(TEXTS, NAMES).predict(TEXTS).tolist() == ["rest"] * 18


def test_thresholds_by_class_may_change_in_place():
    classifier = estimator(multi_label=True, threshold={"A": 1e-30, "B": 1e-30}).fit(TEXTS, NAMES)
    assert classifier.predict(TEXTS[:1])[0] == ["A", "B"]
    classifier.threshold["A"] = 0.99
    assert classifier.predict(TEXTS[:1])[0] == ["B"]


@pytest.mark.filterwarnings("ignore:.*shortened")
@pytest.mark.parametrize(
    "change", [{"max_length": 2}, {"windows": 9}, {"dtype": "bfloat16"}, {"text_column": "body"}]
)
def test_a_change_gives_the_scores_of_a_new_classifier(change):
    rows = [{"text": "a good film about a very dull plot", "body": "okay"}]
    options = {"method": "embedding", "calibration": "content_free", "max_length": 4}
    classifier = estimator(["bad", "good"], text_column="text", **options).fit(rows)
    before, params = classifier.raw_scores(rows), classifier.get_params()
    expected = PromptClassifier(**params | change).fit(rows).raw_scores(rows)
    assert np.abs(expected - before).max() > 1e-5
    np.testing.assert_allclose(
        classifier.set_params(**change).raw_scores(rows), expected, atol=1e-6
    )
    np.testing.assert_allclose(classifier.set_params(**params).raw_scores(rows), before, 1e-5)


def test_another_model_or_other_classes_wait_for_the_next_fit():
    classifier = estimator(["A", "B"]).fit(TEXTS, NAMES)
    classifier.set_params(model=tiny.MODELS / "bert", labels=["C", "D"])
    assert classifier.predict(TEXTS).tolist() == NAMES.tolist()
    assert classifier.fit(TEXTS).classes_.tolist() == ["C", "D"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"threshold": 0.3}, "`other` or `multi_label`"),
        ({"pair_column": "second"}, "reads single texts"),
        ({"windows": 0}, "whole number"),
    ],
)
def test_a_bad_change_is_refused_and_never_saved(change, message):
    classifier = estimator().fit(TEXTS, NAMES).set_params(**change)
    with pytest.raises(PromptjaxError, match=message):
        classifier.save("saved")
    assert classifier.set_params(**dict.fromkeys(change)).score(TEXTS, NAMES) == 1


def test_a_tuned_model_keeps_its_weights_when_it_loads_again():
    classifier = estimator(model=tiny.MODELS / "bert")
    classifier.tune(TEXTS, NAMES, mode="conventional", steps=1)
    before = classifier.predict_proba(TEXTS[:2])
    after = classifier.set_params(batch_tokens=512).predict_proba(TEXTS[:2])
    np.testing.assert_allclose(after, before, atol=1e-5)
