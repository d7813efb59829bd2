"""Texts in several columns, and pairs of texts."""

from pathlib import Path

import numpy as np
import pytest
from scipy import special

from promptjax import PromptClassifier, PromptjaxError
from tests import tiny
from tests.naive import naive

pytestmark = pytest.mark.usefixtures("tiny_plan")
FIRST, SECOND = tiny.texts(12, seed=1, longest=5), tiny.texts(12, seed=2, longest=5)
PAIRS = list(zip(FIRST, SECOND, strict=True))
LABELS = ["bad", "good"] * 6
METHODS = {
    "cloze": "bert",
    "nsp": "bert",
    "direct": "gpt2",
    "channel": "gpt2",
    "nli": "deberta",
    "embedding": "mpnet",
}


def named(method, template="{text} It was {label}.", **options):
    model = tiny.MODELS / METHODS[method]
    options |= {"method": method, "model": model, "templates": template}
    return PromptClassifier(["bad", "good"], **options)


def scores(run):
    return np.array([record["scores"] for record in run.records], float).swapaxes(0, 1)


@pytest.mark.parametrize("method", METHODS)
def test_columns_score_as_when_joined_by_hand(method):
    table = {"id": range(13), "subject": [*FIRST, None], "body": [*SECOND, "fun"]}
    joined = [*map("\n".join, PAIRS), "fun"]
    actual = named(method, text_column=["subject", "body"]).fit(table).raw_scores(table)
    np.testing.assert_allclose(actual, named(method).fit().raw_scores(joined), atol=1e-4)


def test_tables_in_python():
    rows = np.array([["", "fun"], ["dull", "plot"]], object)
    expected = named("cloze").fit().raw_scores(["fun", "dull\nplot"])
    for table in (rows, dict(enumerate(rows.T))):
        classifier = named("cloze", text_column=[0, 1]).fit(table)
        np.testing.assert_allclose(classifier.raw_scores(table), expected, atol=1e-4)
    with pytest.warns(UserWarning, match="and not .'intent'."):
        classifier = named("cloze").fit({"text": ["it was very good"], "intent": ["it is fun"]})
    assert classifier.summary_.startswith("columns: text\n")


@pytest.mark.parametrize("order", [["title", "body"], ["body", "title"]])
def test_cutting_keeps_a_short_title(order):
    rows = [{"title": title, "body": "dull plot " * 200} for title in ("fun", "okay")]
    classifier = named("cloze", text_column=order, max_length=12).fit(rows)
    with pytest.warns(UserWarning, match="2 of the texts were shortened"):
        first, second = classifier.raw_scores(rows)[0]
    assert np.abs(first - second).max() > 1e-3


def test_the_summary_says_which_columns_were_read_and_a_saved_classifier_remembers(cli):
    prose = [f"it was about {text}" for text in FIRST]
    tiny.write_csv(Path("in.csv"), subject=prose, body=prose[::-1])
    flags = {"input": "in.csv", "labels": "bad,good"}
    assert "read 'body' and not 'subject'" in cli("classify", **flags).err
    both = cli("classify", "--scores", **flags, text_column=["subject", "body"], save="saved")
    assert "read 'subject', 'body' as one text" in both.err
    again = cli("classify", "--scores", input="in.csv", classifier="saved")
    np.testing.assert_allclose(scores(again), scores(both), atol=1e-4)


def test_the_training_file_may_have_its_own_columns_and_encoding(cli, saved):
    tiny.write_csv(Path("in.csv"), message=FIRST)
    flags = {"input": "in.csv", "text_column": "message", "labels": "bad,good"}
    flags |= {"method": "direct", "model": tiny.MODELS / "gpt2"}
    clean = cli("classify", "--scores", **flags, train=saved("text,label\nçà ok,good\n", "a.csv"))
    own = {"train_text_column": "Zeile", "train_label_column": "Art", "train_encoding": "cp850"}
    other = saved("Art,Zeile\ngood,çà ok\n", "b.csv", "cp850")
    assert cli("classify", "--scores", **flags, train=other, **own).records == clean.records


@pytest.mark.parametrize("method", ["cloze", "direct", "channel"])
def test_a_pair_scores_as_when_written_into_the_text(method):
    actual = named(method, "{text} , {pair} It was {label}.").fit(PAIRS).raw_scores(PAIRS)
    expected = named(method).fit().raw_scores([f"{first} , {second}" for first, second in PAIRS])
    np.testing.assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.parametrize("method", ["cloze", "nli"])
def test_a_pair_on_the_other_side_of_the_label(method):
    actual = named(method, "{text} ? {label} , {pair}").fit(PAIRS).raw_scores(PAIRS[:1])
    expected = named(method, f"{{text}} ? {{label}} , {SECOND[0]}").fit().raw_scores(FIRST[:1])
    np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_relations_are_the_entailment_models_log_odds():
    model = {"method": "nli", "model": tiny.MODELS / "deberta"}

    def odds(premise, hypothesis):
        words = {"a": hypothesis, "b": "unused"}
        classifier = PromptClassifier(words, templates="{text} {label}", **model)
        return classifier.fit().raw_scores([premise])[0, 0, 0]

    there, back = odds(*PAIRS[0]), odds(*PAIRS[0][::-1])
    leads = {"entailment": there, "duplicate": (there + back) / 2, "related": max(there, back)}
    for name, lead in leads.items():
        classifier = PromptClassifier([f"not {name}", name], **model).fit(PAIRS)
        expected = np.where(classifier.classes_ == name, lead, 0)
        np.testing.assert_allclose(classifier.raw_scores(PAIRS[:1])[0, 0], expected, atol=1e-4)


@pytest.mark.parametrize(
    "options",
    [
        {"labels": {"good": "duplicate", "bad": "new"}},
        {"labels": ["bad", "good"]},
        {"labels": ["bad", "good"], "templates": "{text} {pair} It was {label}."},
        named("channel", "{text} {pair} It was {label}.").get_params(),
    ],
)
def test_pairs_with_labels_are_saved_whole(options):
    classifier = PromptClassifier(**options).fit(PAIRS, [*LABELS[:4], *[None] * 8])
    classifier.save("saved")
    asked = [*PAIRS, ("fun", "")]
    actual = PromptClassifier.load("saved").predict_proba(asked)
    np.testing.assert_allclose(actual, classifier.predict_proba(asked), atol=1e-3)
    assert np.isnan(actual[:, 0]).tolist() == [False] * 12 + [True]


@pytest.mark.parametrize("options", [{"calibration": "content_free"}, {"select": "ppl"}])
def test_pairs_can_be_calibrated_and_their_templates_selected(options):
    templates = ["{text} {pair} It was {label}.", "{text} ? {label} , {pair}"]
    classifier = PromptClassifier(["bad", "good"], templates=templates, **options)
    classifier.set_params(model=tiny.MODELS / "bert").fit(PAIRS)
    oracle, words = naive("bert"), ["bad", "good"]

    def raw(text, pair):
        filled = [each.replace("{pair}", pair) for each in templates]
        return np.array([[oracle.cloze(each, text, word) for word in words] for each in filled])

    for (text, pair), found in zip(PAIRS[:4], classifier.predict_proba(PAIRS[:4]), strict=True):
        if "select" in options:
            filled = [each.replace("{pair}", pair) for each in templates]
            perplexities = [oracle.template_perplexity(each, text, words) for each in filled]
            logits = raw(text, pair)[np.argmin(perplexities)]
        else:
            logits = (raw(text, pair) - raw("N/A", "N/A")).mean(0)
        np.testing.assert_allclose(found, special.softmax(logits), atol=1e-4)


def test_tuning_takes_columns_and_pairs(cli):
    tiny.write_csv(Path("two.csv"), a=FIRST, b=SECOND, c=FIRST[::-1], label=LABELS)
    joined = [f"{a}\n{b} , {c}" for (a, b), c in zip(PAIRS, FIRST[::-1], strict=True)]
    tiny.write_csv(Path("one.csv"), text=joined, label=LABELS)
    columns = {"text_column": ["a", "b"], "pair_column": "c"}
    results = []
    for name, start, own in [("one", "{text}", {}), ("two", "{text} , {pair}", columns)]:
        flags = {"labels": "bad,good", "template": start + " It was {label}.", "steps": 3}
        flags |= {"model": tiny.MODELS / "bert", "mode": "head", "learning_rate": 0.1}
        assert cli("tune", train=f"{name}.csv", save=name, **flags, **own).status == 0
        results.append(scores(cli("classify", "--scores", input=f"{name}.csv", classifier=name)))
    np.testing.assert_allclose(*results, atol=1e-3)


@pytest.mark.parametrize(
    ("classifier", "texts", "message"),
    [
        (named("cloze"), PAIRS, "each template needs {pair}"),
        (named("cloze", "{text} {pair} {label}"), FIRST, "`pair_column` must name"),
        (named("cloze", None), PAIRS, "no built-in templates"),
        (named("nsp", "{text} {pair} {label} ."), PAIRS, "since it holds {pair}"),
        (PromptClassifier(["same", "different"], other="rest"), PAIRS, "exclude each other"),
        (PromptClassifier(["same", "related"], multi_label=True), PAIRS, "exclude each other"),
        (PromptClassifier(["same", "different"], calibration="batch"), PAIRS, "pairs need"),
        (named("nli", None), PAIRS, "name different relations"),
        (named("cloze", text_column=["a", "bb"]), {"a": FIRST, "b": SECOND}, "no column 'bb'"),
    ],
)
def test_refusals(classifier, texts, message):
    with pytest.raises(PromptjaxError, match=message):
        classifier.fit(texts)
