"""The report, on made-up cells whose figures can be worked out by hand."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy import stats

from promptjax.experiments.cell import KINDS
from promptjax.reports.sweep.measures import per_text
from promptjax.saved.sweep import SweepFolder
from tests.experiments.conftest import read_csv
from tests.reports.browser import opened

HOSTILE = "<script>document.title='x'</script>&_|$a$ 50%"
CLASSES = ["负面", f"<b>{HOSTILE}"]
TEXTS = 400


def write_sweep(more_rows=0):
    """Row `good` is right on the first 320, 340 and 360 texts, and the other on the first 300."""
    store, labels, cells = SweepFolder("work"), np.arange(TEXTS) % 2, []
    for name, seed, right in [(HOSTILE, 0, 300), ("好", 1, 320), ("好", 2, 340), ("好", 3, 360)]:
        predictions = np.where(np.arange(TEXTS) < right, labels, 1 - labels)
        scores = np.stack([np.eye(2)[predictions], np.eye(2)[labels]])
        arrays = dict(labels=labels, rows=np.arange(TEXTS), probabilities=scores[0], scores=scores)
        arrays |= dict(shortened=np.zeros(TEXTS, bool), chosen=(np.arange(TEXTS) < 100) * 1)
        record = dict(templates=["{label}满意。{text}", HOSTILE], notes=[HOSTILE])
        store.write_result(str(seed), arrays, record | dict(words=[[c, [c]] for c in CLASSES]))
        settings = dict(task="外卖", seed=seed, select="ppl")
        entry = dict(variant=name, axes=[], settings=settings, error=None, key=str(seed))
        cells.append(entry | dict(model="a/b", revision="c0ffee", origin="o", labels_used=16))
    cells.append(dict(cells[0], key="absent", error=HOSTILE, variant="broken"))
    cells += [dict(cells[0], variant=f"copy {n}") for n in range(more_rows)]
    published = [
        dict(
            source="Table 4",
            model="a/b",
            metric="accuracy",
            tasks=["外卖"],
            figures={"好": [75.49]},
        ),
        dict(
            source="Table 7", model="c/d", metric="accuracy", tasks=["外卖"], figures={"好": [1.11]}
        ),
    ]
    layout = dict(title=HOSTILE, metrics=["accuracy"], compare=None, published=published)
    store.write_studies([layout | dict(cells=cells)])


@pytest.fixture
def printed(cli):
    write_sweep()
    run = cli("report", workdir="work")
    assert run.status == 0, run.err
    return run.out


def test_mean_spread_worst_and_the_figure_for_the_same_model(printed):
    assert "85.00 ± 5.00 (80.00)" in printed
    assert "*75.49*" in printed
    assert "1.11" not in printed
    row = read_csv("work/tables.csv")[1]
    assert (row["row"], row["runs"], row["texts"], float(row["worst"])) == ("好", "3", "400", 80)


def test_the_interval_is_paired(printed):
    # The rows differ by 100 on 20 texts, by 200/3 on 20 and by 100/3 on 20.
    gaps = np.repeat([100, 200 / 3, 100 / 3, 0], [20, 20, 20, 340])
    half = 1.96 * gaps.std() / TEXTS**0.5
    [row] = read_csv("work/differences.csv")
    found = [float(row[name]) for name in ("low", "mean", "high")]
    assert found == pytest.approx([10 - half, 10, 10 + half], abs=0.3)


def test_each_accuracy_has_an_interval_over_texts(printed):
    single, three = read_csv("work/tables.csv")
    wilson = stats.binomtest(300, TEXTS).proportion_ci(method="wilson")
    assert [float(single[end]) / 100 for end in ("low", "high")] == pytest.approx(wilson)
    assert "75.00 [70.5, 79.0]" in printed
    # Three runs on the same texts are not three times as many texts.
    means = np.repeat([100, 200 / 3, 100 / 3, 0], [320, 20, 20, 40])
    width = float(three["high"]) - float(three["low"])
    assert width == pytest.approx(2 * 1.96 * means.std() / TEXTS**0.5, rel=0.01)


def test_no_setting_of_a_cell_is_blank(printed):
    cells = read_csv("work/cells.csv")
    assert all(row[f"config.{name}"] for row in cells for name in KINDS)
    assert [row["config.seed"] for row in cells] == ["0", "1", "2", "3"]
    assert (cells[0]["config.k"], cells[0]["config.max_length"]) == ("0", "default")


def test_each_figure_is_a_file_and_an_earlier_reports_are_removed(cli, printed):
    folder = Path("work/report_figures")
    (folder / "2-1-accuracy-of-each-run.svg").touch()
    (folder / "mine.svg").touch()
    assert cli("report", workdir="work").status == 0
    *ours, mine = sorted(folder.iterdir())
    assert (len(ours), ours[0].name, mine.name) == (3, "1-1-accuracy-of-each-run.svg", "mine.svg")
    words = list(ElementTree.parse(ours[0]).getroot().itertext())
    assert {HOSTILE, "95% interval over test texts"} <= set(words)


def test_intervals_stay_solid_when_rows_outnumber_the_colours(cli):
    write_sweep(more_rows=10)
    assert cli("report", workdir="work").status == 0
    drawn = Path("work/report_figures/1-1-accuracy-of-each-run.svg").read_text(encoding="utf-8")
    assert "copy 9" in drawn
    assert "stroke-dasharray" not in drawn


def test_predictions_of_a_folder_that_has_no_texts(cli, printed):
    run = cli("report", workdir="work", predictions="all.csv")
    assert "repeating the sweep's command adds them" in run.err
    rows = read_csv("all.csv")
    assert len(rows) == 4 * TEXTS
    assert sum(row["label"] == row["prediction"] for row in rows) == 300 + 320 + 340 + 360
    assert (rows[401]["run"], rows[401]["test_row"], rows[401]["p_负面"]) == ("seed=1", "1", "0.0")


@pytest.mark.parametrize(
    ("file", "cause"),
    [("all.cvs", "End --predictions with"), ("work/cells.csv", "part of the sweep")],
)
def test_a_bad_file_for_predictions_is_refused(cli, printed, file, cause):
    run = cli("report", workdir="work", predictions=file)
    assert (run.status, cause in run.err) == (2, True)


def test_users_text_is_escaped_in_markdown_and_latex(printed):
    assert r"\<script>document.title='x'\</script>\&\_\|$a$ 50%" in printed
    latex = Path("work/tables.tex").read_text(encoding="utf-8")
    assert r"\&\_\textbar{}\$a\$ 50\%" in latex
    assert r"85.00 $\pm$ 5.00 (80.00) {[}" in latex
    assert latex.count(r"\toprule") == latex.count(r"\bottomrule") == latex.count(r"\caption")


def test_true_and_reversed_perplexities():
    arrays = dict(labels=np.array([0, 1]), probabilities=np.array([[1.0, 0], [1, 0]]))
    arrays |= dict(perplexities=np.array([[[2.0, 6], [9, 9]], [[9, 9], [5, 1]]]))
    values = per_text(arrays | dict(chosen=np.array([0, 1])))
    assert {name: each.tolist() for name, each in values.items()} == dict(
        accuracy=[100, 0], perplexity=[4, 3], true=[2, 1], reversed=[6, 5], gap=[-4, -4]
    )


def test_a_folder_without_a_sweep_is_refused(cli):
    run = cli("report", workdir=".")
    assert (run.status, "has no sweep.json" in run.err) == (2, True)


def test_the_page_in_a_browser(printed):
    with opened("work/report.html") as page:
        assert page.title() == page.inner_text("h1") == HOSTILE
        assert page.locator("script, b").count() == 0
        assert HOSTILE in page.inner_text(".missing")
        assert "c0ffee" in page.inner_text("body")
        words = [text.strip() for text in page.locator("svg text").all_text_contents()]
        assert {HOSTILE, "好", "外卖", "{label}满意。{text}"} <= set(words)
        assert all(each.bounding_box()["height"] > 50 for each in page.locator("svg").all())
        matrix = page.locator(".matrices table").first
        assert matrix.locator("th[scope=row]").all_inner_texts() == CLASSES
        assert matrix.locator("td[style]").all_inner_texts() == ["150", "50", "50", "150"]
