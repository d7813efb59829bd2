import datetime
import zipfile
from decimal import Decimal

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from promptjax.data.formats import xlsx
from promptjax.data.reading import open_table
from promptjax.data.writing import open_output
from promptjax.errors import PromptjaxError

DAY = datetime.datetime(2024, 3, 1)


def workbook(path, **sheets):
    book = openpyxl.Workbook()  # its first sheet stays empty
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def edit_sheet(path, old, new):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    assert old in members["xl/worksheets/sheet2.xml"]
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content.replace(old, new))


def convert(source, target):
    table = open_table(source)
    with open_output(target, table=table, added=["p"]) as writer:
        for i, chunk in enumerate(table.chunks(1)):
            writer.write(chunk.rows, [{"p": 0.5 if i else None}])
    return target


def test_a_workbook_with_a_cover_a_title_and_gaps(tmp_path):
    rows = [["March"], [], ["Text", "label", "day"], ["007", 1, DAY], [], [42], [None, ""]]
    path = workbook(tmp_path / "a.xlsx", Cover=[["Read me"]], Data=rows)
    table = open_table(path)
    (chunk,) = table.chunks(9)
    assert chunk.texts == ["007", "", "42"]
    assert chunk.labels == ["1", None, None]
    assert chunk.rows[0] == {"Text": "007", "label": 1, "day": DAY}
    assert chunk.place(2) == f"{path}, row 6"
    assert "only the sheet 'Data'" in table.notes[0]


def test_a_formula_gives_its_result_or_else_itself(tmp_path):
    path = workbook(tmp_path / "a.xlsx", Data=[["text"], ["a"], ["=1+1"], ["=) nice"], ["b"]])
    edit_sheet(path, b"<f>1+1</f>", b"<f>1+1</f><v>2</v>")
    assert next(open_table(path).chunks(9)).texts == ["a", "2", "=) nice", "b"]


def test_a_sheet_that_understates_its_size_is_read_whole(tmp_path):
    path = workbook(tmp_path / "a.xlsx", Data=[["text"], ["a"], ["b"]])
    edit_sheet(path, b'ref="A1:A3"', b'ref="A1:A1"')
    assert next(open_table(path).chunks(9)).texts == ["a", "b"]


def test_a_workbook_that_unpacks_too_large_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(xlsx, "MAX_XLSX_UNPACKED_BYTES", 1000)
    with pytest.raises(PromptjaxError, match="unpacks to over the limit"):
        open_table(workbook(tmp_path / "a.xlsx", Data=[["text"]]))


def test_a_workbook_holds_texts_as_texts_and_numbers_as_numbers(saved, tmp_path):
    lines = '{"text": "=1+1", "n": 12345678901234567}\n{"text": "#N/A", "n": 7}'
    sheet = openpyxl.load_workbook(convert(saved(lines, "a.jsonl"), tmp_path / "b.xlsx")).active
    assert list(sheet.values)[1:] == [("=1+1", "12345678901234567", None), ("#N/A", 7, 0.5)]
    assert sheet["A2"].data_type == sheet["A3"].data_type == "s"


@pytest.mark.parametrize(
    ("content", "message"), [("a" * 32_768, "line 1: .*32,767"), ("a\nb\nc", "2 rows at most")]
)
def test_what_excel_would_cut_is_refused_on_entering(saved, monkeypatch, content, message):
    monkeypatch.setattr(xlsx, "_MAX_ROWS", 3)
    path = saved(content, "a.txt")
    output = open_output(path.with_suffix(".xlsx"), table=open_table(path), added=[])
    with pytest.raises(PromptjaxError, match=message):
        output.__enter__()


@pytest.fixture
def typed(tmp_path):
    columns = {
        "text": pa.array([None, "b"], pa.large_string()),
        "label": pa.array(["x", "y"]).dictionary_encode(),
        "small": pa.array([None, 1], pa.int8()),
        "when": pa.array([1, 1000], pa.timestamp("ns", "UTC")),
        "price": [Decimal("1.50"), None],
        "nested": [{"days": [DAY]}, None],
        "raw": [b"\xff", b"ok"],
    }
    pq.write_table(pa.table(columns), path := tmp_path / "a.parquet")
    return path


def test_parquet_columns_keep_their_types(typed, tmp_path):
    before, after = pq.read_table(typed), pq.read_table(convert(typed, tmp_path / "b.parquet"))
    assert after.schema.types == [*before.schema.types, pa.float64()]
    assert after.drop_columns(["p", "label"]).equals(before.drop_columns("label"))
    assert after["label"].to_pylist() == ["x", "y"]


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".xlsx"])
def test_parquet_types_have_a_form_in_other_formats(typed, tmp_path, suffix):
    (chunk,) = open_table(convert(typed, tmp_path / f"b{suffix}")).chunks(9)
    assert chunk.texts == ["", "b"]
    assert float(chunk.rows[0]["price"]) == 1.5
    assert "2024-03-01T00:00:00" in str(chunk.rows[0]["nested"])


def test_a_parquet_type_holds_values_that_come_late(saved, tmp_path):
    first = f'{{"text": "a", "n": 1, "mixed": 1, "id": {2**60}}}\n'
    last = '{"text": "b", "n": 1.5, "mixed": [true], "id": 1, "late": true}'
    table = pq.read_table(convert(saved(first + last, "a.jsonl"), tmp_path / "b.parquet"))
    assert table.to_pydict() == {
        "text": ["a", "b"],
        "n": [1.0, 1.5],
        "mixed": ["1", "[true]"],
        "id": [2**60, 1],
        "late": [None, True],
        "p": [None, 0.5],
    }


@pytest.mark.parametrize("nanoseconds", [1_500, 2_000])
def test_times_in_nanoseconds_survive_at_any_depth(tmp_path, nanoseconds):
    stamp = pa.timestamp("ns")
    columns = {
        "text": pa.array(["a", "b"]),
        "took": pa.array([nanoseconds, None], pa.duration("ns")),
        "at": pa.array([nanoseconds, 1_000], pa.time64("ns")),
        "seen": pa.array([[nanoseconds], None], pa.list_(stamp)),
        "last": pa.array([{"on": nanoseconds}, {"on": None}], pa.struct({"on": stamp})),
        "by": pa.array([[("a", nanoseconds)], []], pa.map_(pa.string(), stamp)),
    }
    pq.write_table(pa.table(columns), tmp_path / "in.parquet")
    table = open_table(tmp_path / "in.parquet")
    for name in ("out.parquet", "out.jsonl", "out.xlsx", "out.csv"):
        with open_output(tmp_path / name, table=table, added=[]) as writer:
            writer.write(next(table.chunks()).rows, [{}, {}])
    assert pq.read_table(tmp_path / "out.parquet").equals(pq.read_table(tmp_path / "in.parquet"))
    first = next(open_table(tmp_path / "out.jsonl").chunks()).rows[0]
    assert f"00:00:00.{nanoseconds:09}".rstrip("0") in first["last"]["on"]
