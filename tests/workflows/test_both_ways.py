"""A command and the estimator give the same result for the same texts."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from promptjax import PromptClassifier, PromptjaxError
from promptjax.cli.commands import with_flags
from promptjax.tuning import distilling
from promptjax.workflows import distill
from tests import tiny
from tests.chat_servers import Mock

pytestmark = [
    pytest.mark.usefixtures("tiny_plan"),
    pytest.mark.filterwarnings("ignore::UserWarning"),
]
BERT, MPNET = tiny.MODELS / "bert", tiny.MODELS / "mpnet"
CLASSES = ["film", "plot"]
DISTINCT = list(dict.fromkeys(tiny.texts(60)))[:40]
# The first six have labels. Among the others are blanks, repeats and a word that no model knows.
TEXTS = [*DISTINCT, "", " ", *DISTINCT[10:14], "fun ☃"]
LABELS = [*CLASSES * 3, *[None] * (len(TEXTS) - 6)]
TASK = {"input": "in.csv", "labels": "film,plot"}
STUDENT = {"model": BERT, "epochs": 1, "batch_size": 8}


@pytest.fixture(autouse=True)
def _files(_own_folder):
    tiny.write_csv(Path("in.csv"), id=range(len(TEXTS)), text=TEXTS)
    tiny.write_csv(Path("rest.csv"), id=range(6, len(TEXTS)), text=TEXTS[6:])
    tiny.write_csv(Path("train.csv"), text=TEXTS[:6], label=LABELS[:6])


def assert_same_answers(run, classifier, texts=TEXTS):
    blank = dict.fromkeys(CLASSES, np.nan)
    written = [[(row["probabilities"] or blank)[name] for name in CLASSES] for row in run.records]
    np.testing.assert_allclose(written, classifier.predict_proba(texts), atol=1e-4)
    assert [row["prediction"] for row in run.records] == classifier.predict(texts).tolist()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"multi_label": True, "model": MPNET},
        {"method": "direct", "calibration": "batch", "model": tiny.MODELS / "gpt2"},
    ],
)
def test_classify(cli, options):
    run = cli("classify", **TASK | {"input": "rest.csv"}, train="train.csv", **options)
    assert_same_answers(run, PromptClassifier(CLASSES, **options).fit(TEXTS, LABELS), TEXTS[6:])


def test_calibration_uses_labelled_texts_too_where_their_labels_go_unused(cli):
    options = {"method": "cloze", "calibration": "batch", "model": BERT}
    with pytest.warns(UserWarning, match="learn nothing from labels"):
        classifier = PromptClassifier(CLASSES, **options).fit(TEXTS, LABELS)
    assert_same_answers(cli("classify", **TASK, **options), classifier)


def test_a_report_has_the_closing_lines_of_the_command(cli):
    tiny.write_csv(Path("in.csv"), text=TEXTS, label=LABELS)
    run = cli("classify", "--verbose", **TASK, method="cloze", model=BERT, save="saved")
    lines = PromptClassifier.load("saved").report(TEXTS, LABELS, file="r.html").splitlines()
    assert run.err.splitlines()[-len(lines) - 1 :] == [*map(with_flags, lines), "saved: saved"]
    assert lines[-1].startswith("unknown tokens: 1 ")
    assert lines[-1].replace("'", "&#39;") in Path("r.html").read_text("utf-8")


def test_refit(cli):
    before = cli("classify", **TASK, save="saved").records
    run = cli("classify", input="in.csv", classifier="saved", train="train.csv")
    classifier = PromptClassifier.load("saved").refit(TEXTS, LABELS)
    assert_same_answers(run, classifier)
    changed = sum(
        a["prediction"] != b["prediction"] for a, b in zip(before, run.records, strict=True)
    )
    line = f"refit: from 0 labels to 6; {changed} of {len(TEXTS) - 2} answers changed"
    assert line == classifier.summary_.splitlines()[-1] == run.err.splitlines()[-2]


def test_both_tell_of_corrections_until_a_refit_learns_them(cli):
    cli("classify", **TASK, model=MPNET, train="train.csv", save="saved")
    with Path("saved/labels.csv").open("a") as file:
        file.write("one more,plot\n")
    note, loaded = "corrected labels, not learnt yet: 1", PromptClassifier.load("saved")
    assert note in cli("classify", input="in.csv", classifier="saved").err
    assert note in loaded.summary_
    run = cli("classify", input="in.csv", classifier="saved", train="saved/labels.csv")
    assert_same_answers(run, loaded.refit(TEXTS, None))
    for said in (run.err, loaded.summary_):
        assert (note in said, "from 6 labels to 7" in said) == (False, True)


@pytest.mark.parametrize("audit", [False, True])
def test_suggest(cli, audit):
    cli("classify", **TASK, train="train.csv", save="saved")
    rows = cli("suggest", input="in.csv", classifier="saved", count=12, audit=audit).records
    positions = PromptClassifier.load("saved").suggest(TEXTS, 12, audit=audit).tolist()
    assert [int(row["id"]) for row in rows] == positions
    assert len(positions) == 12
    assert all(number >= 6 and TEXTS[number].strip() for number in positions)


def test_texts_that_were_labelled_for_another_task_can_be_suggested(cli):
    tuned = PromptClassifier(["bad", "good"], model=BERT)
    tuned.tune(TEXTS[:2], ["bad", "good"], mode="full", steps=1, save="tuned")
    rows = cli("suggest", "--audit", **TASK, classifier="tuned", count=99).records
    positions = PromptClassifier.load("tuned", labels=CLASSES).suggest(TEXTS, 99, audit=True)
    expected = [number for number, text in enumerate(TEXTS) if text.strip()]
    assert [int(row["id"]) for row in rows] == positions.tolist()
    assert sorted(positions) == expected


@pytest.mark.parametrize(("name", "most"), [("count", 5000), ("llm_parallel", 64)])
def test_suggest_has_the_same_limits(cli, name, most):
    with Mock(str) as server:
        asked = {"count": 1, "llm": server.url, "llm_model": "big"} | {name: most + 1}
        run = cli("suggest", **TASK, model="missing", **asked)
        assert (run.status, f"--{name} is at most {most}" in run.err) == (2, True)
        with pytest.raises(PromptjaxError, match=f"`{name}` is at most {most}"):
            PromptClassifier(CLASSES, model=MPNET).fit().suggest(TEXTS, **asked)


def test_an_audit_may_exceed_the_limit_on_count(cli):
    tiny.write_csv(Path("in.csv"), text=["fun"] * 6000)
    assert len(cli("suggest", "--audit", **TASK, count=5001).records) == 5001


@pytest.mark.parametrize("most", [20, 35])
def test_distill(cli, monkeypatch, caplog, most):
    """There are 35 distinct texts without a label. A quarter of those drawn is held out."""
    for module in (distill, distilling):
        monkeypatch.setattr(module, "STUDENT_TEXTS", most)
    teacher = PromptClassifier(CLASSES, model=MPNET).fit(TEXTS, [*LABELS[:4], *[None] * 43])
    teacher.save("teacher")
    flags = {"classifier": "teacher", "input": "in.csv", "train": "train.csv", "save": "student"}
    run = cli("distill", **flags, **STUDENT)
    with caplog.at_level("INFO", "promptjax"):
        student = teacher.distill(TEXTS, LABELS, **STUDENT)
    for said in (run.err, caplog.text):
        assert f"{most - most // 4} texts with the teacher's probabilities and 6 with" in said
        assert (f"a sample of {most} texts" in said) == (most < 35)
    assert_same_answers(cli("classify", input="in.csv", classifier="student"), student)


def test_a_student_of_the_command_answers_in_its_teachers_type(cli):
    PromptClassifier(CLASSES, model=MPNET).fit(TEXTS[:6], [0, 1] * 3).save("teacher")
    run = cli("distill", classifier="teacher", input="in.csv", save="student", **STUDENT)
    assert run.status == 0, run.err
    assert PromptClassifier.load("student").classes_.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda each: each.suggest(TEXTS, None), "`count` must be a whole number"),
        (lambda each: each.distill(TEXTS, max_length=0), "`max_length` must be a whole number"),
        (lambda each: each.report(TEXTS, file="in.csv"), "`file` is a web page"),
        (lambda each: each.report(TEXTS, file="no/r.html"), "there is no folder"),
    ],
)
def test_python_refuses_what_the_commands_refuse(call, message):
    with pytest.raises(PromptjaxError, match=message):
        call(PromptClassifier(CLASSES, model=MPNET).fit())


def test_a_command_checks_its_files_before_it_imports_jax():
    tiny.write_csv(Path("bad.csv"), text=["fun"], label=["no class"])
    saved = f"--classifier={tiny.FORMATS / 'tagger_v3'}"
    commands = [
        ["classify", "--input=bad.csv", "--labels=film,plot", "--train=train.csv"],
        ["classify", "--input=in.csv", saved, "--train=train.csv", "--report=no/r.html"],
        ["distill", "--input=bad.csv", saved, "--save=student"],
        ["suggest", "--input=bad.csv", saved, "--count=1"],
        ["suggest", "--input=in.csv", saved, "--count=1", "--audit"],
    ]
    program = (
        "import sys; from promptjax.cli.main import main\n"
        f"assert list(map(main, {commands})) == [2, 2, 2, 2, 0]\n"
        "assert 'jax' not in sys.modules"
    )
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
