import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score

import promptjax
from promptjax import PromptClassifier, PromptjaxError
from tests import tiny
from tests.naive import naive

BERT = tiny.MODELS / "bert"
TEMPLATE = "{text} It was {label}."


def cloze(**options):
    options = dict(templates=TEMPLATE, model=BERT, method="cloze") | options
    return PromptClassifier({"z": "bad", "a": "good"}, **options)


def test_scores_and_probabilities_follow_the_sorted_classes():
    classifier, texts = cloze().fit(), np.array(["a fun film", None, float("nan")], object)
    expected = [naive("bert").cloze(TEMPLATE, "a fun film", word) for word in ("good", "bad")]
    assert classifier.classes_.tolist() == ["a", "z"]
    np.testing.assert_allclose(classifier.raw_scores(texts)[0, 0], expected, atol=1e-4)
    probabilities = classifier.predict_proba(texts)
    np.testing.assert_allclose(probabilities[0], np.exp(expected) / np.exp(expected).sum(), 1e-4)
    assert np.isnan(probabilities[1:]).all()
    right, wrong = "az"[np.argmax(expected)], "az"[np.argmin(expected)]
    assert classifier.predict(texts).tolist() == [right, None, None]
    assert classifier.predict_proba([]).shape == (0, 2)
    texts, labels = ["a fun film"] * 3 + [""], [right, wrong, None, right]
    assert classifier.score(texts, labels) == 0.5
    assert classifier.score(texts, labels, sample_weight=[3, 1, 5, 7]) == 0.75


def test_labels_teach_auto_what_no_prompt_says():
    texts = [
        f"{word} {rest}" for rest in tiny.texts(20, longest=2) for word in ("great " * 6, "! " * 6)
    ]
    classifier = PromptClassifier(["x", "y"], model=BERT)
    assert clone(classifier).get_params() == classifier.get_params()
    assert cross_val_score(classifier, texts, [0, 1] * 20, cv=2).mean() > 0.9
    assert (
        "cross-validated accuracy" in classifier.fit(texts, ["x", None] * 19 + ["x", "y"]).summary_
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cloze().fit("a text"), "wrap a single text in a list"),
        (lambda: cloze().fit(np.full((2, 3), "a")), "is ndarray, not a string"),
        (lambda: cloze().fit(["a", b"b"]), r"texts\[1\] is bytes"),
        (lambda: cloze().fit(["a"], ["z", "a"]), "1 texts and 2 labels"),
        (lambda: cloze().fit(["a"], ["q"]), r"labels\[0\]: the label 'q'"),
        (lambda: cloze(method="chanel").fit(), "Did you mean 'channel'"),
        (lambda: cloze(max_length=0.5).fit(), "whole number"),
        (lambda: cloze().fit().score(["a"], [None]), "no text has a label"),
        (lambda: cloze().fit().score(["a"], ["a"], [1, 2]), "a number for each of 1 texts"),
        (lambda: cloze().fit().score(["a"], ["a"], [0]), "the weights add up to 0"),
        (lambda: cloze().fit(["a"], [[["a"]]]), "a list of lists"),
        (lambda: promptjax.perplexity(["a"], model=BERT, variant="x"), "`variant`"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(PromptjaxError, match=message):
        call()


def test_predicting_before_fitting():
    with pytest.raises(NotFittedError):
        cloze().predict(["a"])


def test_perplexity():
    expected = np.exp(-np.mean(naive("bert").token_scores(naive("bert").encode("a good film"))))
    np.testing.assert_allclose(
        promptjax.perplexity(["a good film", ""], model=BERT), [expected, np.nan], rtol=1e-4
    )


def test_auto_counts_a_repeated_or_empty_training_text_once_or_not_at_all():
    texts, labels = [*sorted(set(tiny.texts(20)))[:12], " "], [0, 1] * 6 + [0]
    once, thrice = (
        PromptClassifier("bad,good", model=tiny.MODELS / "bert").fit(texts * n, labels * n)
        for n in (1, 3)
    )
    assert "12 labelled texts" in once.summary_
    assert once.summary_ == thrice.summary_
