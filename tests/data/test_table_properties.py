"""What is written reads back, and any file ends in rows or in a message."""

import csv
import io
import json
import re
import zipfile
from functools import cache
from pathlib import Path

import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

from promptjax.data.formulas import Escaper
from promptjax.data.reading import open_table
from promptjax.data.writing import open_file, open_output
from promptjax.errors import PromptjaxError

QUICK = settings(derandomize=True, database=None, deadline=None, max_examples=12)
SUFFIXES = [".csv", ".tsv", ".json", ".jsonl", ".xlsx", ".parquet"]
PIECES = [*"\"',;|\t\r\n \\=-@＝\x00\x0b\x85\u2028\ufeff好1", "\r\n", "_x000D_", "_x005F", "NA"]
PIECES += ["text", "label", "id", "review", "sep=", "prediction", "so very good"]
TEXTS = st.lists(st.sampled_from(PIECES) | st.characters(codec="utf-8"), max_size=5).map("".join)
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | TEXTS
KEYS = st.sampled_from(["text", "label", "columns", "data", "index", "0", ""])
VALUES = st.recursive(
    SCALARS | st.just("\ud83d"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS | st.just("\ud83d"), inner),
    max_leaves=8,
)
REQUESTS = st.fixed_dictionaries(
    {},
    optional={
        "text_column": st.sampled_from(["text", "1", "2", "review"]),
        "label_column": st.sampled_from(["label", "2", ""]),
        "escaped": st.booleans(),
    },
)
RESULTS = {"prediction": "x", "p_x": "0.5"}


@st.composite
def results(draw):
    """Rows as `classify` writes them, with any names and cells beside the texts."""
    names = draw(st.lists(TEXTS.filter(lambda name: not is_taken(name)), max_size=2, unique=True))
    cells = st.fixed_dictionaries(dict.fromkeys(draw(st.permutations(["text", *names])), TEXTS))
    return [row | RESULTS for row in draw(st.lists(cells, min_size=1, max_size=4))]


def is_taken(name):
    """Whether it means something to the reader, as a byte-order mark at a file's start does."""
    return any(word in name for word in ("text", "label", "prediction", "\ufeff"))


def written(name, rows):
    with open_file(name, dict.fromkeys(rows[0]), escape=Escaper(active=True)) as (append, _):
        append(rows)
    return Path(name)


def rows_of(path, **asked):
    return [row for chunk in open_table(path, **asked).chunks() for row in chunk.rows]


def assert_rows_or_a_message(name, content, asked):
    Path(name).write_bytes(content)
    try:
        table = open_table(name, **asked)
        chunks = list(table.chunks())
    except PromptjaxError as error:
        assert name in str(error)
    else:
        assert set(table.text_columns) <= set(table.columns)
        assert all(row.keys() <= set(table.columns) for chunk in chunks for row in chunk.rows)


@pytest.mark.parametrize("suffix", SUFFIXES)
@QUICK
@given(rows=results())
@example(rows=[{"text": "a\tb\tc\r\nd"} | RESULTS])
@example(rows=[{"text": "text"} | RESULTS])
def test_results_read_back(suffix, rows):
    found = rows_of(written(f"out{suffix}", rows))
    # A sheet has no cell for an empty text.
    assert [{name: cell or "" for name, cell in row.items()} for row in found] == rows


@pytest.mark.parametrize("suffix", [".csv", ".tsv"])
@QUICK
@given(texts=st.lists(TEXTS, min_size=1, max_size=4), training=st.sampled_from([None, True]))
@example(texts=["text"], training=None)
@example(texts=["\t=1\n"], training=None)
def test_rows_to_label_read_back(suffix, texts, training):
    # The two lines of such a cell are just what two rows with bare quotation marks would be.
    assume(suffix != ".tsv" or not any(re.search("\t.*\r\n", text) for text in texts))
    rows = [{"text": text, "label": ""} for text in texts]
    assert rows_of(written(f"out{suffix}", rows), escaped=training) == rows


@pytest.mark.parametrize("suffix", [".json", ".jsonl", ".xlsx", ".parquet"])
@QUICK
@given(
    numbers=st.lists(st.integers() | st.floats(allow_nan=False, allow_infinity=False), min_size=1)
)
@example(numbers=[1.7976931348623155e308])
def test_numbers_keep_their_value(suffix, numbers):
    found = rows_of(written(f"out{suffix}", [{"text": "a", "n": n} for n in numbers]))
    for row, number in zip(found, numbers, strict=True):
        # Excel keeps 15 digits of a fraction, and what no type can hold becomes text.
        is_rounded = suffix == ".xlsx" and isinstance(number, float)
        assert type(number)(row["n"]) == (pytest.approx(number, 1e-14) if is_rounded else number)


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".txt"])
@QUICK
@given(rows=results())
def test_no_cell_is_a_formula(suffix, rows):
    content = written(f"out{suffix}", rows).read_bytes().decode("utf-8-sig")
    if suffix == ".txt":
        cells = [cell.lstrip('"') for cell in re.split("[\t\n]", content)]
    else:
        lines = csv.reader(io.StringIO(content, newline=""), delimiter=",\t"[suffix == ".tsv"])
        cells = [cell for line in lines for cell in line]
    signed = [cell for cell in cells if cell.strip().startswith(tuple("=+-@＝＋－＠"))]
    assert all(re.fullmatch(r" *[+-][\d.,e%]+", cell) for cell in signed)


@QUICK
@given(rows=results())
def test_txt_has_a_line_a_row_and_loses_nothing(rows):
    def decoded(cell):
        return re.sub(r"\\(.)", lambda m: {"t": "\t", "n": "\n", "r": "\r"}.get(m[1], m[1]), cell)

    with open_file("out.txt", dict.fromkeys(rows[0]), escape=Escaper(active=False)) as (append, _):
        append(rows)
    lines = Path("out.txt").read_text("utf-8").removesuffix("\n").split("\n")
    header, *found = (list(map(decoded, line.split("\t"))) for line in lines)
    assert [dict(zip(header, cells, strict=True)) for cells in found] == rows


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".txt", ".json", ".data"])
@QUICK
@given(
    content=st.binary() | st.lists(TEXTS).map(lambda texts: "".join(texts).encode()),
    asked=REQUESTS,
)
def test_any_bytes_end_in_rows_or_a_message(suffix, content, asked):
    assert_rows_or_a_message(f"in{suffix}", content, asked)


@cache
def valid(suffix):
    rows = [{"id": n, "text": f'So "good",\n好 {n}', "label": [n]} for n in range(3)]
    return written(f"valid{suffix}", rows).read_bytes()


EDITS = st.lists(
    st.tuples(
        st.integers(0, 9999), st.integers(0, 4), st.binary(max_size=2) | TEXTS.map(str.encode)
    ),
    min_size=1,
    max_size=3,
)


def edited(content, edits):
    for place, removed, added in edits:
        start = place % (len(content) + 1)
        content = content[:start] + added + content[start + removed :]
    return content


@pytest.mark.parametrize("suffix", [*SUFFIXES, ".txt"])
@QUICK
@given(edits=EDITS, in_place=st.booleans(), asked=REQUESTS)
def test_a_damaged_file_ends_in_rows_or_a_message(suffix, edits, in_place, asked):
    if in_place:  # or the offsets of a binary format would give nearly all damage away
        edits = [(place, len(added), added) for place, _, added in edits]
    assert_rows_or_a_message(f"in{suffix}", edited(valid(suffix), edits), asked)


@QUICK
@given(part=st.sampled_from(["sheet1.xml", "sharedStrings.xml", "workbook.xml"]), edits=EDITS)
def test_a_workbook_with_a_damaged_part_ends_in_rows_or_a_message(part, edits):
    packed = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(valid(".xlsx"))) as old, zipfile.ZipFile(packed, "w") as new:
        for name in old.namelist():
            new.writestr(name, edited(old.read(name), edits if name.endswith(part) else []))
    assert_rows_or_a_message("in.xlsx", packed.getvalue(), {})


@QUICK
@given(value=VALUES, asked=REQUESTS)
@example(value={"columns": 1, "index": [0], "data": [["a"]]}, asked={})
@example(value={"columns": ["text"], "index": [0], "data": 1}, asked={})
def test_any_json_ends_in_rows_or_a_message(value, asked):
    assert_rows_or_a_message("in.json", json.dumps(value).encode(), asked)


@pytest.mark.parametrize("suffix", SUFFIXES)
@QUICK
@given(extras=st.lists(st.dictionaries(KEYS | st.just("\ud83d"), VALUES), min_size=1, max_size=3))
@example(extras=[{"\ud83d": None}])
def test_any_rows_that_were_read_can_be_written(suffix, extras):
    Path("in.json").write_text(json.dumps([extra | {"text": "a"} for extra in extras]))
    table = open_table("in.json")
    with open_output(f"out{suffix}", table=table, added=list(RESULTS)) as writer:
        writer.write(next(table.chunks()).rows, [RESULTS] * len(extras))
    assert [row["text"] for row in rows_of(f"out{suffix}")] == ["a"] * len(extras)
