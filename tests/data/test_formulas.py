"""Cells that a spreadsheet would evaluate."""

import csv
from pathlib import Path

from tests import tiny

CELLS = ["=1+1", "+fun", "- dull", "@film", "\tplot", "\rplot", "'=1"]
HARMLESS = ["-1.5", "+1,5", "-3e-4", "'tis fun", "a=b"]
FLAGS = {"labels": "-bad,good", "method": "cloze", "model": tiny.MODELS / "bert"}


def column(path, number=0):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return [row[number] for row in csv.reader(file, delimiter=",\t"[path.endswith("tsv")])]


def test_they_stay_text_in_csv_and_come_back_as_they_were(cli):
    texts = [*CELLS, *HARMLESS]
    tiny.write_csv(Path("in.csv"), **{"text": texts, "@note": [""] * len(texts)})
    run = cli("classify", input="in.csv", output="out.csv", **FLAGS)
    assert column("out.csv") == ["text", *(f"'{cell}" for cell in CELLS), *HARMLESS]
    assert column("out.csv", 1)[0] == "'@note"
    answers = column("out.csv", 2)[1:]
    assert set(answers) <= {"'-bad", "good"}
    assert f"escaped cells: {len(CELLS) + 1 + len(answers) - answers.count('good')}," in run.err

    records = cli("classify", input="out.csv", **FLAGS).records
    assert [(each["text"], each["@note"]) for each in records] == [(text, "") for text in texts]


def test_the_flag_and_other_formats_keep_the_exact_cells(cli):
    tiny.write_csv(Path("in.csv"), text=CELLS)
    for output, words in [("out.csv", ["--noescape_formulas"]), ("out.tsv", [])]:
        run = cli("classify", *words, input="in.csv", output=output, **FLAGS)
        assert column(output) == ["text", *CELLS]
        assert "escaped" not in run.err
