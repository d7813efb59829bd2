"""`auto` on its default models, with small files of the kinds that people have.

The files in `fixtures/cases` are model-labelled.
"""

import csv
from pathlib import Path

import numpy as np
import pytest

from promptjax import PromptClassifier
from promptjax.core.inputs import text_of
from promptjax.models.language_model import LanguageModel
from promptjax.pipeline.options import Options
from promptjax.prompts.task import Example
from promptjax.workflows.fitting import fit
from tests import tiny

pytestmark = pytest.mark.real
CASES = Path(__file__).parents[1] / "fixtures" / "cases"
REPORTS = {
    "negative": [
        "Blood culture: no growth after five days.",
        "PCR did not detect viral RNA in the swab.",
        "No antibodies were found in the serum.",
        "The biopsy is free of malignant cells.",
    ],
    "positive": [
        "Blood culture grew Staphylococcus aureus.",
        "PCR detected viral RNA in the swab.",
        "High levels of antibodies were found in the serum.",
        "The biopsy contains malignant cells.",
    ],
}


@pytest.fixture(scope="module")
def right():
    """Counts the right answers for some texts, with each model loaded once."""
    models = {}

    def opener(name):
        return models.get(name) or models.setdefault(name, LanguageModel(name))

    def count(texts, labels, *, train=((), ()), seen=None):
        classes = sorted(set(labels))
        labelled = [Example(text, classes.index(label)) for text, label in zip(*train, strict=True)]
        seen = texts if seen is None else seen
        count.pipeline = fit(Options(labels=classes), seen, labelled, opener=opener)
        return np.sum(np.array(classes)[count.pipeline.run(texts).answers.argmax(1)] == labels)

    return count


def read(path):
    with (CASES / path).open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    return [row["text"] for row in rows], [row["label"] for row in rows]


def test_a_name_and_its_denial(right):
    assert right(*read("urgent.csv")) >= 11


@pytest.mark.parametrize(
    ("names", "is_usual"),
    [
        (["spam", "not spam"], True),
        (["toxic", "non-toxic"], True),
        (["safe", "unsafe"], False),
        (["working", "not_working"], False),
    ],
)
def test_only_a_denial_of_something_unusual_is_read_as_normal(right, names, is_usual):
    right(["A text.", "Another."], names)
    assert ("normal" in right.pipeline.source.prompts.verbalizer.flat_words) == is_usual


def test_skewed_labels_or_those_of_one_class_do_no_harm(right):
    tickets, (texts, labels) = read("tickets.csv"), read("tickets_train_skewed.csv")
    assert right(*tickets) >= 17
    assert right(*tickets, train=(texts, labels), seen=[]) >= 17
    assert right(*tickets, train=(texts[:5], labels[:5]), seen=[]) >= 17


def test_corrections_of_hard_rows_do_no_harm(right, shared):
    texts, labels = read(shared / "cases" / "bank_corrected.csv")
    corrected = texts[:12], labels[:12]
    known = dict(zip(*read(shared / "data" / "field" / "banking77" / "test.csv"), strict=True))
    known |= zip(*read(shared / "data" / "field" / "banking77" / "train.csv"), strict=True)
    others = texts[12:], [known[text] for text in texts[12:]]
    assert right(*others, train=corrected) >= right(*others, seen=texts)


def test_other_finds_its_texts_and_takes_few_from_the_classes(right, shared):
    texts, labels = read(shared / "cases" / "bank_other.csv")
    proper = [(text, label) for text, label in zip(texts, labels, strict=True) if label != "other"]
    right(texts, labels)
    answers = np.array(sorted(set(labels)))[right.pipeline.run(texts).answers.argmax(1)]
    is_other = np.array(labels) == "other"
    assert np.mean(answers[is_other] == "other") >= 0.7
    assert np.sum((answers == labels)[~is_other]) >= right(*zip(*proper, strict=True)) - 3


def test_a_subject_and_a_body(right):
    with (CASES / "subject_body.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    texts = [text_of([row["subject"], row["body"]]) for row in rows]
    assert right(texts, [row["category"] for row in rows]) >= 0.9 * len(rows)


def test_the_deciding_sentence_at_the_end_of_3000_words():
    filler = "We met on Tuesday and talked about the weather and the plans for the garden. " * 200
    texts = [filler + end for end in ("You charged my card twice.", "I cannot sign in any more.")]
    classifier = PromptClassifier(["billing", "login"], effort="low", windows=40).fit()
    assert classifier.predict(texts).tolist() == ["billing", "login"]


def test_positive_and_negative_lab_results_are_not_read_as_sentiment(right):
    texts, labels = zip(*((t, name) for name, each in REPORTS.items() for t in each), strict=True)
    assert right(list(texts), list(labels)) >= 6
    assert "not taken as sentiment" in right.pipeline.notes[0]


@pytest.mark.parametrize(
    ("file", "least"),
    [
        ("negation.csv", 13),
        ("quoted_replies.csv", 16),
        ("signatures.csv", 15),
        ("mild_praise.csv", 11),
        ("emoji.csv", 13),
        ("mixed_languages.csv", 23),
    ],
)
def test_kinds_of_text_that_mislead_a_model(right, file, least):
    assert right(*read(file)) >= least


@pytest.mark.parametrize(
    "above",
    [
        "FYI\n\n---------- Forwarded message ---------\nFrom: Ann Lee\nDate: Monday\n",
        "FYI\n\nFrom: Ann <ann@example.com>\nSent: Monday\nTo: Support\n",
        "Is there any news on this?\n\nOn 3 March 2026, Ann <ann@example.com> wrote:",
    ],
)
def test_a_thread_decides_below_a_note_that_says_nothing(right, above):
    texts, labels = read("tickets.csv")
    assert right([f"{above}\n{text}" for text in texts], labels) >= right(texts, labels) - 2


def test_a_few_texts_in_other_languages_are_answered_or_else_counted(right, cli):
    texts, labels = read("mixed_languages.csv")
    right(texts, labels)
    foreign = [
        (text, label) for text, label in zip(texts, labels, strict=True) if not text.isascii()
    ]
    answers = right.pipeline.run([text for text, _ in foreign]).answers.argmax(1)
    assert np.array(sorted(set(labels)))[answers].tolist() == [label for _, label in foreign]
    english = tiny.write_csv(Path("english.csv"), text=texts[:4])
    cli("classify", input=english, labels="billing,login", effort="low", save="saved")
    summary = cli("classify", input=tiny.write_csv(Path("in.csv"), text=texts), classifier="saved")
    assert f"other languages: {len(foreign)} texts are not English" in summary.err


def test_german(right):
    texts, labels = read("tickets_de.csv")
    assert right(texts, labels) >= 0.9 * len(texts)


def test_capitals_among_chinese(right, cli):
    assert right(*read("capitals_zh.csv")) >= 7
    run = cli("classify", input=CASES / "capitals_zh.csv", labels="负面,正面", method="cloze")
    assert "unknown tokens: " in run.err
    assert "lower case" in run.err


def test_the_estimator_with_the_least_effort():
    texts, labels = read("tickets.csv")
    assert PromptClassifier(sorted(set(labels)), effort="low").fit(texts).score(texts, labels) > 0.8
