"""Cells that a spreadsheet would evaluate."""

import csv
from pathlib import Path

import pytest

from promptjax.data.formulas import Escaper
from promptjax.data.reading import open_table
from promptjax.data.writing import open_for_labelling, open_output
from promptjax.reports.sweep.records import as_csv
from tests import tiny

CELLS = ["=1+1", "+fun", "- dull", "@film", "\tplot", "\rplot", "'=1", "\n=1+1", "\r\n=1", " =1"]
CELLS += ["＝1+1", "＋1", "－dull", "＠film", "\u3000＝1", "\xa0@a", "\ufeff=1", "\x00=1", "'＝1"]
HARMLESS = ["-1.5", "+1,5", "-3e-4", " -2", "'tis fun", "a=b", " fun", '"-fun"']
FLAGS = {"labels": "-bad,good", "method": "cloze", "model": tiny.MODELS / "bert"}


def column(path, number=0):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return [row[number] for row in csv.reader(file, delimiter=",\t"[path.endswith("tsv")])]


def cells_of(path, **asked):
    return [row["text"] for row in next(open_table(path, **asked).chunks()).rows]


@pytest.mark.parametrize("output", ["out.csv", "out.tsv"])
def test_they_stay_text_and_come_back_as_they_were(cli, output):
    texts = [*CELLS, *HARMLESS]
    tiny.write_csv(Path("in.csv"), **{"text": texts, "＠note": [""] * len(texts)})
    run = cli("classify", input="in.csv", output=output, **FLAGS)
    assert column(output) == ["text", *(f"'{cell}" for cell in CELLS), *HARMLESS]
    assert column(output, 1)[0] == "'＠note"
    answers = column(output, 2)[1:]
    assert set(answers) <= {"'-bad", "good"}
    assert f"escaped cells: {len(CELLS) + 1 + len(answers) - answers.count('good')}," in run.err

    records = cli("classify", input=output, **FLAGS).records
    assert [(each["text"], each["＠note"]) for each in records] == [(text, "") for text in texts]


@pytest.mark.parametrize("output", ["out.csv", "out.tsv"])
def test_the_flag_keeps_the_exact_cells(cli, output):
    tiny.write_csv(Path("in.csv"), text=CELLS)
    run = cli("classify", "--noescape_formulas", input="in.csv", output=output, **FLAGS)
    assert column(output) == ["text", *CELLS]
    assert "escaped" not in run.err
    assert cells_of(output, escaped=False) == CELLS


def test_txt_has_no_quoting_so_a_spreadsheet_would_drop_the_marks_around_a_formula(saved):
    texts = ["=1", " ＠a", '"=1"', "-1", "'tis"]
    table = open_table(saved("\n".join(texts), "in.txt"))
    with open_output("out.txt", table=table, added=["prediction", "p_a"]) as writer:
        writer.write(next(table.chunks()).rows, [{}] * len(texts))
    lines = Path("out.txt").read_text("utf-8").splitlines()
    assert [line.split("\t")[0] for line in lines[1:]] == ["'=1", "' ＠a", '\'"=1"', "-1", "'tis"]
    assert cells_of("out.txt") == texts


def test_a_sweeps_tables_are_escaped():
    written = as_csv([{"＝a": "\n=1", "mean": -1.5}], Escaper(active=True))
    assert written == "\ufeff'＝a,mean\r\n\"'\n=1\",-1.5\r\n"


def test_a_sweeps_perplexities_come_back(saved):
    assert cells_of(saved("test_row,text,perplexity\r\n0,'=1,2.5\r\n")) == ["=1"]


def test_an_escaped_name_still_shows_the_header(saved):
    table = open_table(saved("'@a,prediction,p_x\r\nfine,x,\r\n"), text_column="@a")
    assert next(table.chunks()).texts == ["fine"]
    assert not table.notes


@pytest.mark.parametrize("name", ["out.csv", "out.tsv"])
def test_rows_to_label_come_back_before_and_after_labelling(name):
    tiny.write_csv(Path("in.csv"), text=CELLS)
    table = open_table("in.csv")
    flags = dict(several=False, discard=False, escape_formulas=True)
    with open_for_labelling(name, table=table, choices=["-bad"], **flags) as writer:
        writer.write(next(table.chunks()).rows, [{}] * len(CELLS))
    escaped = column(name)
    assert escaped[1:] == [f"'{cell}" for cell in CELLS]
    assert cells_of(name) == CELLS

    with Path(name).open("w", encoding="utf-8", newline="") as file:
        rows = zip(escaped, ["label", *["-bad"] * len(CELLS)], strict=True)
        csv.writer(file, delimiter=",\t"[name.endswith("tsv")]).writerows(rows)
    assert cells_of(name, escaped=True) == CELLS


@pytest.mark.parametrize("training", [None, True])
@pytest.mark.parametrize(
    "content",
    [
        "text\tlabel\n'=1\ta\n",
        "text\tid\r\n'=1\t1\r\n",
        "text\tlabel\r\n'=1\ta\r\n" + "fine\t\r\n" * 200 + "- dull\tb\r\n",
        "text\tprediction\tp_a\r\n'=1\ta\t1\r\n@film\ta\t1\r\n",
    ],
    ids=["line feeds", "other columns", "a late formula", "results that are not escaped"],
)
def test_another_programs_tsv_keeps_its_apostrophes(saved, content, training):
    assert cells_of(saved(content, "in.tsv"), escaped=training)[0] == "'=1"


def test_a_labelled_tsv_keeps_its_apostrophes_where_its_rows_are_written_again(saved):
    assert cells_of(saved("text\tlabel\r\n'=1\ta\r\n", "in.tsv")) == ["'=1"]


@pytest.mark.parametrize(("header", "rest"), [("prediction,p_a", "a,1"), ("label", "")])
def test_a_csv_that_escapes_only_a_leading_ascii_sign_keeps_its_other_apostrophes(
    saved, header, rest
):
    cells = ["'=1", "''=1", "'＝1", "' -a", "＝1", " -a"]
    content = f"\ufefftext,{header}\r\n" + "".join(f"{cell},{rest}\r\n" for cell in cells)
    assert cells_of(saved(content)) == ["=1", "'=1", "'＝1", "' -a", "＝1", " -a"]
