"""The summary, the workbook and the page of one run."""

import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import openpyxl
import pytest
from scipy import stats
from sklearn.metrics import precision_recall_fscore_support

from promptjax import PromptClassifier
from promptjax.core.inputs import text_of
from promptjax.core.scores import Scores
from promptjax.core.shape import Shape
from promptjax.data.columns import earlier_results
from promptjax.decisions.metrics import share_interval
from promptjax.decisions.policy import OneClass
from promptjax.decisions.rule import Rule
from promptjax.pipeline.explaining import mark_words
from promptjax.pipeline.fitted import Predictions
from promptjax.reports.run.specimens import Specimens
from promptjax.reports.run.tally import Tally
from tests import tiny
from tests.reports.browser import opened

pytestmark = pytest.mark.usefixtures("tiny_plan")
HOSTILE = "<script>alert(1)</script><b>好</b> & {{ 1 }}"
TEXTS = list(dict.fromkeys(tiny.texts(45)))[:40]
NAMES = ["film", "plot", "fun"]
LABELS = [NAMES[number % 3] for number in range(40)]


def results(probabilities):
    probabilities, policy = np.array(probabilities, float), OneClass()
    nothing = np.zeros(len(probabilities), bool)
    answers, confidence = policy(probabilities), policy.confidence(probabilities)
    return Predictions(probabilities[None], nothing, probabilities, answers, confidence)


def test_the_summary_has_the_figures_of_scikit_learn_without_the_trained_rows(cli):
    tiny.write_csv(Path("in.csv"), text=TEXTS, label=LABELS)
    tiny.write_csv(Path("train.csv"), text=TEXTS[:6], label=LABELS[:6])
    cli("classify", input="in.csv", train="train.csv", labels=",".join(NAMES), save="saved")
    run = cli("classify", input="in.csv", classifier="saved")
    assert [e["confidence"] for e in run.records] == [
        max(each["probabilities"].values()) for each in run.records
    ]
    answers = [each["prediction"] for each in run.records][6:]
    right = int(np.sum(np.array(answers) == LABELS[6:]))
    low, high = stats.binomtest(right, 34).proportion_ci(method="wilson")
    assert "6 of the input's texts are in --train" in run.err
    assert f"accuracy: {100 * right / 34:.2f} (34 labelled rows)" in run.err
    assert f"95% interval: {100 * low:.1f} to {100 * high:.1f}" in run.err
    table = precision_recall_fscore_support(LABELS[6:], answers, labels=NAMES, zero_division=np.nan)
    for name, precision, recall in zip(NAMES, *table[:2], strict=True):
        shown = f"{100 * precision:.1f}".replace("nan", "-")
        assert re.search(rf"\n  {name} +{shown} +{100 * recall:.1f} ", run.err)


@pytest.mark.parametrize("share", [0.03, 0.2, 0.5, 0.9])
def test_an_audits_intervals_cover_the_whole_file(share):
    random = np.random.default_rng(0)
    whole = np.arange(5000) < share * 5000
    counts = [random.choice(whole, 100, replace=False).sum() for _ in range(2000)]
    covered = [low <= share <= high for low, high in (share_interval(n, 100) for n in counts)]
    assert 0.925 < np.mean(covered) < 0.98


def test_the_summary_of_77_classes_fits_a_screen(cli):
    names = [f"{first}_{second}" for first in tiny._WORDS[:7] for second in tiny._WORDS[5:16]]
    texts = [f"{text} {n}" for n, text in enumerate(tiny.texts(160, longest=3))]
    tiny.write_csv(Path("in.csv"), text=texts, label=(names * 3)[:160])
    flags = {"input": "in.csv", "labels": ",".join(names), "model": tiny.MODELS / "mpnet"}
    lines = cli("classify", **flags, output="out.csv").err.splitlines()
    assert len(lines) < 45
    assert max(map(len, lines)) < 240
    assert any(line.startswith("warning: never predicted: ") for line in lines)
    assert "most confused:" in lines


def test_two_classes_that_are_always_likely_together_are_reported():
    tally = Tally(Shape(("a", "b", "c")))
    rows = [[0.5, 0.4, 0.1], [0.4, 0.5, 0.1], [0.05, 0.05, 0.9]] * 12
    tally.add(["text"] * 36, results(rows), np.full(36, -1))
    assert tally.entangled() == [("a", "b")]


def test_the_shown_texts_are_the_extremes_of_all_chunks():
    specimens, shares = Specimens(Shape(("a", "b"))), np.linspace(0.51, 0.99, 49)
    for chunk in np.array_split(np.random.default_rng(0).permutation(np.tile(shares, 2)), 7):
        texts, labels = [f"{share:.2f}" for share in chunk], (chunk.round(2) == 0.9).astype(int)
        specimens.add(texts, results(np.c_[chunk, 1 - chunk]), labels, str)
    typical, doubtful = specimens.of_class(0)
    assert [each.text for each in typical] == ["0.99", "0.98", "0.97", "0.96", "0.95"]
    assert [each.text for each in doubtful] == ["0.51", "0.52", "0.53", "0.54", "0.55"]
    assert [(each.text, each.labels, each.answers) for each in specimens.suspects] == [
        ("0.90", ("b",), ("a",))
    ]


def test_the_marked_words_are_those_that_decide():
    def ask(name, texts, progress):
        counts = [[0, 2 * len(re.findall("refund|退款", str(text)))] for text in texts]
        return Scores(np.array([counts], float), np.zeros(len(texts), bool))

    source = SimpleNamespace(method=SimpleNamespace(name="any"), messages=None)
    pipeline = SimpleNamespace(
        decision=Rule(np.zeros((1, 2))),
        panel=SimpleNamespace(ask=ask, sources={"any": source}),
        template=None,
        source=source,
    )
    texts = ["I want a refund now", "我要退款了", text_of(["Hi there", "a refund please"]), "so so"]
    marked = mark_words(pipeline, texts, [1] * 4)
    assert ["".join(words for words, _ in each) for each in marked] == list(map(str, texts))
    expected = [["refund"], ["退款"], ["refund"], []]
    assert [[words for words, matter in each if matter] for each in marked] == expected


def test_a_workbook_has_filters_widths_and_a_summary_and_its_results_can_be_replaced(cli):
    tiny.write_csv(Path("in.csv"), p_value=range(40), text=TEXTS, label=LABELS)
    cli("classify", input="in.csv", labels="film,plot,fun", output="out.xlsx")
    sheet, summary = openpyxl.load_workbook("out.xlsx").worksheets
    assert sheet.auto_filter.ref == "A1:H41"
    assert sheet.column_dimensions["B"].width >= max(map(len, TEXTS))
    rows = {row[0]: row[1] for row in reversed(list(summary.values))}
    assert [rows[name] for name in NAMES] == [[c.value for c in sheet["D"]].count(n) for n in NAMES]

    flags = {"input": "out.xlsx", "labels": "fun,dull", "label_column": ""}
    kept = cli("classify", **flags)
    assert "prediction_2" in kept.records[0]
    assert earlier_results(["p_x", "prediction", "label", "p_a", "confidence", "note", "p_y"]) == [
        "prediction",
        "p_a",
        "confidence",
    ]
    assert "--replace_results" in kept.err
    columns = ["p_value", "text", "label", "prediction", "probabilities", "confidence"]
    assert list(cli("classify", "--replace_results", **flags).records[0]) == columns


def test_the_page_in_a_browser(cli):
    texts = [f"{HOSTILE} {text}" for text in TEXTS]
    tiny.write_csv(Path("in.csv"), text=[*texts, ""], label=["<b>film", "plot"] * 20 + [""])
    run = cli("classify", input="in.csv", labels="<b>film,plot,other", report="r.html")
    answers = [each["prediction"] for each in run.records]
    with opened("r.html") as page:
        assert page.locator("script, b").count() == 0
        assert all(HOSTILE in each for each in page.locator(".text").all_text_contents())
        assert page.locator("li .text").count() >= 10
        cells = [row.split() for row in page.locator("#classes tbody tr").all_inner_texts()]
        assert {row[0]: int(row[1]) for row in cells} == {
            name: answers.count(name) for name in ("<b>film", "plot", "other")
        }
        assert sum(map(int, filter(None, page.locator(".matrix td").all_inner_texts()))) == 40
        assert [each.bounding_box()["height"] > 100 for each in page.locator("svg").all()] == [
            True
        ] * 3


@pytest.mark.parametrize("texts", [TEXTS, [""]])
def test_a_report_from_python_with_several_classes(texts):
    classifier = PromptClassifier(NAMES, multi_label=True).fit(TEXTS)
    summary = classifier.report(texts, [["film", "fun"]] * len(texts), file="r.html")
    assert (
        ("micro F1" in summary) == ("micro F1" in Path("r.html").read_text("utf-8")) == any(texts)
    )


def test_a_taggers_confidence_follows_its_threshold():
    classifier = PromptClassifier(NAMES, multi_label=True, threshold=1e-9).fit(TEXTS)
    probabilities = classifier.predict_proba(TEXTS)
    # With every class given, the least likely is the least sure. With none, the likeliest is.
    np.testing.assert_allclose(classifier.confidence(TEXTS), probabilities.min(1))
    classifier.set_params(threshold=1 - 1e-9)
    np.testing.assert_allclose(classifier.confidence(TEXTS), 1 - probabilities.max(1))


@pytest.mark.parametrize(
    ("file", "message"), [("r.pdf", "end r.pdf with"), ("no/r.html", "folder")]
)
def test_a_report_that_cannot_be_written_is_refused_before_the_work(cli, file, message):
    tiny.write_csv(Path("in.csv"), text=TEXTS)
    run = cli("classify", input="in.csv", labels="a,b", model="missing", report=file)
    assert (run.status, message in run.err) == (2, True)
