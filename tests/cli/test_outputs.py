"""No output destroys typed labels, an input, a saved folder or a model."""

import csv
import json
import shutil
from pathlib import Path

import openpyxl
import pytest

from promptjax import PromptClassifier, PromptjaxError
from promptjax.pipeline.fitted import Pipeline
from promptjax.saved import classifier
from tests import tiny

TEXTS = ["a fun film", "dull plot", "=okay", "it was\ngreat"]
MODEL = tiny.MODELS / "bert"
TASK = {"input": "in.csv", "labels": "film,plot"}
CLOZE = TASK | {"method": "cloze", "model": MODEL}


@pytest.fixture(autouse=True)
def _input(_own_folder):
    tiny.write_csv(Path("in.csv"), id=range(4), text=TEXTS)


def edit(name, change):
    """As a person does: `change` gets the first row, by column, and may add a column."""
    if name.endswith(".jsonl"):
        rows = [json.loads(line) for line in Path(name).read_text().splitlines()]
        rows[0] |= change(rows[0])
        Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    elif name.endswith(".xlsx"):
        sheet = (book := openpyxl.load_workbook(name)).worksheets[0]
        row = dict(zip(*sheet.iter_rows(max_row=2, values_only=True), strict=True))
        for number, (column, value) in enumerate((row | change(row)).items(), 1):
            sheet.cell(1, number).value, sheet.cell(2, number).value = column, value
        book.save(name)
    else:
        with Path(name).open(encoding="utf-8-sig", newline="") as file:
            rows = list(csv.DictReader(file))
        rows[0] |= change(rows[0])
        tiny.write_csv(Path(name), **{c: [row.get(c, "") for row in rows] for c in rows[0]})


def assert_refused(run, message, *, file, content):
    assert (run.status, message in run.err) == (2, True), run.err
    assert Path(file).read_bytes() == content


@pytest.mark.parametrize("name", ["sheet.xlsx", "sheet.csv", "sheet.jsonl"])
def test_no_command_replaces_a_sheet_that_was_filled_in(cli, name):
    def suggest():
        return cli("suggest", "--audit", **TASK, count=3, output=name)

    assert suggest().status == 0
    edit(name, lambda row: {})
    assert suggest().status == 0  # It is still blank.
    edit(name, lambda row: {"label": "plot"})
    filled = Path(name).read_bytes()
    for run in (
        suggest(),
        cli("classify", **CLOZE, output=name),
        cli("perplexity", input="in.csv", model=MODEL, output=name),
        cli("templates", "generate", **TASK, generator="absent", output=name),
    ):
        assert_refused(run, "holds labels", file=name, content=filled)


def other_class(row):
    return {"prediction": "plot" if row["prediction"] == "film" else "film"}


@pytest.mark.parametrize("name", ["out.xlsx", "out.csv", "out.jsonl"])
@pytest.mark.parametrize(
    "change", [other_class, lambda row: {"label": "refund"}, lambda row: {"correct?": "no"}]
)
def test_corrections_in_earlier_results_are_kept(cli, name, change):
    assert cli("classify", **CLOZE, output=name).status == 0
    edit(name, change)
    content = Path(name).read_bytes()
    assert_refused(cli("classify", **CLOZE, output=name), "1 in all", file=name, content=content)


def test_a_correction_among_several_classes_is_kept(cli):
    flags = TASK | {"method": "nli", "model": tiny.MODELS / "deberta", "output": "out.jsonl"}
    flags |= {"other": "rest", "threshold": 0.01}
    for change, status in [({}, 0), ({"prediction": ["plot"]}, 2)]:
        assert cli("classify", "--multi_label", **flags).status == 0
        edit("out.jsonl", lambda row: change | {"id": "changed"})  # noqa: B023
        assert cli("classify", "--multi_label", **flags).status == status


@pytest.mark.parametrize("name", ["out.xlsx", "out.csv", "out.parquet", "out.txt"])
def test_labels_that_were_only_copied_from_an_input_are_replaced(cli, name, monkeypatch):
    tiny.write_csv(Path("in.csv"), text=TEXTS[:3], label=[0, 1, ""], kind=["film"] * 3)
    tiny.write_csv(Path("next.csv"), text=["good one"], label=["plot"])
    assert cli("classify", **CLOZE, output=name).status == 0
    monkeypatch.setenv("PROMPTJAX_CACHE", "another_machine")
    Path(shutil.copyfile(name, "copy")).replace(name)  # Without its extended attributes.
    assert cli("classify", **CLOZE, output=name).status == 0
    assert cli("classify", **CLOZE | {"input": "next.csv"}, output=name).status == 0


def test_a_class_in_any_column_counts_also_in_a_file_from_elsewhere(cli):
    content = tiny.write_csv(Path("sheet.csv"), text=["fun"], Ann=["NA"]).read_bytes()
    run = cli("suggest", "--audit", input="in.csv", labels="NA,EU", count=1, output="sheet.csv")
    assert_refused(run, "column 'Ann'", file="sheet.csv", content=content)


def test_a_sheet_that_was_added_to_a_workbook_is_kept(cli):
    flags = TASK | {"count": 3, "output": "sheet.xlsx"}
    cli("suggest", "--audit", **flags)
    book = openpyxl.load_workbook("sheet.xlsx")
    book.copy_worksheet(book.worksheets[0])["C2"] = "plot"
    book.save("sheet.xlsx")
    content, run = Path("sheet.xlsx").read_bytes(), cli("suggest", "--audit", **flags)
    assert_refused(run, "'To label Copy'", file="sheet.xlsx", content=content)


def test_a_sheet_that_cannot_be_read_is_kept(cli):
    Path("sheet.csv").write_bytes(content := b'text,label\n"an open quote,film\nmore,plot\n')
    run = cli("suggest", "--audit", **TASK, count=1, output="sheet.csv")
    assert_refused(run, "may hold labels", file="sheet.csv", content=content)


def test_labels_that_are_typed_during_the_job_are_kept(cli, monkeypatch):
    def describe(self):
        tiny.write_csv(Path("out.csv"), text=["fun"], label=["film"])
        return []

    monkeypatch.setattr(Pipeline, "describe", describe)
    run = cli("classify", **CLOZE, output="out.csv")
    assert_refused(run, "holds labels", file="out.csv", content=b"text,label\r\nfun,film\r\n")


@pytest.mark.parametrize("name", ["in.csv", "soft.csv", "hard.csv", "classes.csv", "flags.txt"])
def test_an_output_is_never_an_input(cli, name):
    Path("soft.csv").symlink_to("in.csv")
    Path("hard.csv").hardlink_to("in.csv")
    Path("classes.csv").write_text("name\nfilm\nplot\n")
    Path("flags.txt").write_text("--classes=classes.csv\n")
    content, run = (
        Path(name).read_bytes(),
        cli("classify", input="in.csv", flagfile="flags.txt", output=name),
    )
    assert_refused(run, "which is an input", file=name, content=content)


@pytest.mark.parametrize(
    ("flag", "place", "owner"),
    [
        ("output", "saved/classifier.json", "saved classifier"),
        ("output", "saved/labels.csv", "saved classifier"),
        ("output", "link.json", "saved classifier"),
        ("save", "saved/trained", "saved classifier"),
        ("output", "model/config.json", "model"),
        ("output", "model/vocab.txt", "model"),
        ("output", "model/tokenizer.json", "model"),
        ("output", "sweep/sweep.json", "sweep"),
        ("report", "sweep/report.html", "sweep"),
        ("output", "run/saved.unfinished/run.json", "unfinished tuning run"),
    ],
)
def test_an_output_is_never_a_part_of_a_folder(cli, flag, place, owner):
    shutil.copytree(MODEL, "model")
    for name, fixture in {"saved": "rule_v1", "sweep": "sweep_v1", "run": "tuning_run_v1"}.items():
        shutil.copytree(tiny.FORMATS / fixture, name)
    Path("link.json").symlink_to("saved/classifier.json")
    run = cli("classify", input="in.csv", classifier="saved", model="model", **{flag: place})
    assert (run.status, f"is a part of the {owner}" in run.err) == (2, True), run.err


def test_a_file_of_another_name_may_lie_in_those_folders(cli):
    shutil.copytree(MODEL, "model")
    shutil.copytree(tiny.FORMATS / "rule_v1", "saved")
    flags = {"input": "in.csv", "classifier": "saved", "model": "model"}
    assert cli("classify", **flags, output="model/out.json", report="saved/report.html").status == 0


def test_python_keeps_its_report_and_its_folders_off_them_too():
    fitted = PromptClassifier(["film", "plot"], method="cloze", model=MODEL).fit(TEXTS)
    fitted.save("saved")
    tiny.write_csv(Path("sheet.csv"), text=["fun"], label=["film"])
    for file, message in {
        "saved/classifier.json": "a part of",
        "sheet.csv": "is a web page",
    }.items():
        with pytest.raises(PromptjaxError, match=message):
            fitted.report(TEXTS, file=file)
    with pytest.raises(PromptjaxError, match="a part of the saved classifier"):
        fitted.save("saved/trained")


def test_a_save_that_fails_late_leaves_the_earlier_outputs(cli, monkeypatch):
    def fail(*_):
        raise PromptjaxError("The disk is full.")

    for name in ("out.csv", "report.html"):
        Path(name).write_text("earlier")
    monkeypatch.setattr(classifier, "_write", fail)
    assert cli("classify", **CLOZE, output="out.csv", report="report.html", save="s").status == 2
    assert Path("out.csv").read_text() == Path("report.html").read_text() == "earlier"
