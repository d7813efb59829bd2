"""The answer for a text that fits no class."""

import numpy as np
import pytest
from scipy import special

from promptjax import PromptClassifier, PromptjaxError
from tests import tiny

pytestmark = pytest.mark.usefixtures("tiny_plan")
TEXTS = list(dict.fromkeys(tiny.texts(40)))
NLI = {"method": "nli", "model": tiny.MODELS / "deberta"}


@pytest.mark.parametrize("name", ["other", "None of the above", "misc", "其他"])
def test_the_name_has_no_part_in_the_answer(name):
    named = PromptClassifier(["film", name, "plot"]).fit(TEXTS)
    flagged = PromptClassifier(["film", "plot"], other="great").fit(TEXTS)
    assert list(flagged.classes_) == ["film", "great", "plot"]
    columns = np.searchsorted(named.classes_, ["film", name, "plot"])
    np.testing.assert_allclose(
        named.predict_proba(TEXTS)[:, columns], flagged.predict_proba(TEXTS), atol=2e-3
    )


def test_an_empty_flag_makes_it_an_ordinary_class():
    classifier = PromptClassifier(["film", "other"], other="").fit(TEXTS)
    assert not np.isnan(classifier.raw_scores(TEXTS)).any()


def test_under_nli_other_scores_log_odds_of_zero():
    odds = PromptClassifier(["film", "plot"], **NLI).fit().raw_scores(TEXTS)[0]
    classifier = PromptClassifier(["film", "plot"], other="none", **NLI).fit()
    expected = special.softmax(np.insert(odds, 1, 0, axis=1), axis=1)
    np.testing.assert_allclose(classifier.predict_proba(TEXTS), expected, atol=1e-5)


def test_a_saved_classifier_gives_other_from_a_new_threshold(cli, tmp_path):
    texts = tiny.write_csv(tmp_path / "in.csv", text=[*TEXTS, ""])
    train = tiny.write_csv(tmp_path / "train.csv", text=TEXTS[:4], label=["film", "rest"] * 2)
    first = cli("classify", input=texts, labels="film,plot", other="rest", train=train, save="s")
    shares = np.array([each["probabilities"]["rest"] for each in first.records[:-1]])
    ordered = np.sort(shares)
    widest = np.diff(ordered).argmax()
    threshold = ordered[widest : widest + 2].mean()
    *moved, empty = cli("classify", input=texts, classifier="s", threshold=threshold).records
    assert [each["prediction"] == "rest" for each in moved] == list(shares >= threshold)
    assert empty["prediction"] is None


def test_one_class_and_the_rest():
    classifier = PromptClassifier(["film"], other="rest").fit(TEXTS)
    np.testing.assert_allclose(classifier.predict_proba(TEXTS).sum(1), 1)
    assert list(classifier.classes_) == ["film", "rest"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"other": "rest", "method": "cloze"}, "only compares classes"),
        ({"other": "rest", "calibration": "batch"}, "only compares classes"),
        ({"threshold": 0.4}, "`other`"),
        ({"other": "rest", "threshold": 7}, "between 0 and 1"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(PromptjaxError, match=message):
        PromptClassifier(["film", "plot"], **options).fit(TEXTS)
