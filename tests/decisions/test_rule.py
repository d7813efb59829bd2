import numpy as np
import pytest
from scipy import special
from sklearn import metrics

from promptjax import PromptjaxError
from promptjax.core.scores import Scores
from promptjax.decisions.by_class import parse_shares
from promptjax.decisions.metrics import Evaluation
from promptjax.decisions.rule import Rule
from promptjax.decisions.selection import at_random, lowest_perplexity, mutual_information

RAW = np.random.default_rng(0).normal(size=(3, 50, 4)) * 2 + [5, 0, -3, 1]
DATA = ("douban", "weibo", "waimai", "ecommerce")


def probabilities(rule, raw, chosen=None):
    return rule.probabilities(Scores(raw, np.zeros(raw.shape[1], bool)), chosen)


@pytest.mark.parametrize(
    ("calibration", "basis", "expected"),
    [
        ("none", [0, 1], [8, 2]),  # The geometric means of 16 and 4, and of 4 and 1.
        ("batch", [0, 1], [2, 1 / 2]),  # Those, divided by their own geometric mean, 4.
        ("content_free", [1], [4, 1]),  # Divided by the odds of the second text, 2.
    ],
)
def test_the_ensembles_odds_are_the_geometric_mean_of_the_calibrated_odds(
    calibration, basis, expected
):
    # As [template, text, class]. The first class's odds are 16 and 4, and then 4 and 1.
    raw = np.log([[[0.8, 0.05], [0.4, 0.1]], [[0.04, 0.01], [0.3, 0.3]]])
    first, second = probabilities(Rule.fit(raw[:, basis], calibration=calibration), raw).T
    np.testing.assert_allclose([first / second, first + second], [expected, [1, 1]])


@pytest.mark.parametrize("shares", [None, np.array([0.01, 0.09, 0.7, 0.2])])
@pytest.mark.parametrize("scale", [1, 30])
def test_prior_matching_gives_each_template_the_shares(shares, scale):
    rule = Rule.fit(RAW * scale, calibration="prior", shares=shares)
    means = np.exp(rule.calibrated(RAW * scale)).mean(1)
    assert np.abs(means - (0.25 if shares is None else shares)).max() < 1e-5


def test_one_text_cannot_calibrate_itself():
    with pytest.raises(PromptjaxError, match="at least two"):
        Rule.fit(RAW[:, :1], calibration="batch")


def test_mutual_information():
    sure, constant, unsure = [[1, 0], [0, 1]], [[1, 0], [1, 0]], [[0.5, 0.5]] * 2
    measured = mutual_information(np.log(np.array([sure, constant, unsure]) + 1e-300))
    np.testing.assert_allclose(measured, [np.log(2), 0, 0], atol=1e-12)


def test_a_random_template_depends_on_the_text_and_the_seed_alone():
    texts = [str(number) for number in range(3000)]
    chosen = at_random(texts, templates=3, seed=1)
    assert np.abs(np.bincount(chosen) - 1000).max() < 100  # Four standard deviations.
    np.testing.assert_array_equal(at_random(texts[::-2], templates=3, seed=1), chosen[::-2])
    assert 0.25 < (at_random(texts, templates=3, seed=2) == chosen).mean() < 0.42


@pytest.mark.parametrize(
    ("model", "select", "expected"),
    [
        ("roberta", True, [60.75, 66.50, 75.48, 85.21]),
        ("bert", True, [59.87, 64.72, 79.04, 81.79]),
        ("roberta", False, [66.56, 80.44, 85.48, 92.38]),
    ],
)
def test_the_accuracies_of_lu_et_al_from_their_own_logits(shared, model, select, expected):
    accuracies = []
    for name in DATA:
        stored = np.load(shared / f"reference/lu2022/{model}_{name}.npz")
        raw = stored["logits"].astype(float)
        rule = Rule.fit(raw, calibration="none" if select else "batch")
        chosen = lowest_perplexity(stored["perplexity"]) if select else None
        result = Evaluation(2).add(stored["labels"], probabilities(rule, raw, chosen))
        accuracies.append(round(100 * result.accuracy, 2))
    assert accuracies == expected


def test_metrics_agree_with_scikit_learn():
    predicted = np.c_[special.softmax(RAW[0] - RAW[0].mean(0), axis=1), np.zeros(50)]
    labels = np.random.default_rng(1).integers(3, size=50)
    result = Evaluation(5).add(labels[:20], predicted[:20]).add(labels[20:], predicted[20:])
    result.add(np.array([-1, 0]), np.array([predicted[0], predicted[0] * np.nan]))
    pair = labels, predicted.argmax(1)
    assert result.accuracy == metrics.accuracy_score(*pair)
    assert result.macro_f1 == pytest.approx(metrics.f1_score(*pair, average="macro"))
    recall = metrics.recall_score(*pair, average="macro", labels=range(3))
    assert result.balanced_accuracy == pytest.approx(recall)
    np.testing.assert_array_equal(
        result.confusion, metrics.confusion_matrix(*pair, labels=range(5))
    )


def test_calibration_error():
    # Two texts at 0.95, one of them right, and two at 0.65, both right.
    predicted = np.array([[0.95, 0.05]] * 2 + [[0.35, 0.65]] * 2)
    result = Evaluation(2).add(np.array([0, 1, 1, 1]), predicted)
    assert result.calibration_error == pytest.approx((0.45 + 0.35) / 2)


@pytest.mark.parametrize("prior", [r"b\,c=0.9, a = 0.1", "a=10%，b,c=90%", {"a": 0.1, "b,c": 0.9}])
def test_shares(prior):
    np.testing.assert_allclose(parse_shares(prior, ["a", "b,c"]), [0.1, 0.9])


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        ("0.1,0.9", "Cannot read"),
        ("a=0.1,c=0.9", "names 'c'"),
        ("a=0.1", "each of a, b once"),
        ("a=0.1,a=0.1,b=0.9", "each of a, b once"),
        ("a=0.5,b=0.9", "add up to 1.4"),
        ("a=0,b=1", "between 0 and 1"),
        ("a=x,b=0.5", "between 0 and 1"),
    ],
)
def test_bad_shares(prior, message):
    with pytest.raises(PromptjaxError, match=message):
        parse_shares(prior, ["a", "b"])
