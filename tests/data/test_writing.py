import errno
import json
import os
import re

import numpy as np
import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

from promptjax.data.reading import open_table
from promptjax.data.writing import open_output
from promptjax.errors import PromptjaxError

SUFFIXES = [".csv", ".tsv", ".json", ".jsonl", ".xlsx", ".parquet"]
AWKWARD = [*"\"',;|\t\r\n \\=\x00\x0b\x85\u2028\ufeff好", "text", "label", "_x000D_", "007", "NA"]
AWKWARD += ["'=", "'-1", "-1", "@"]
RESULT = {"prediction": "x", "p_x": 1.0}
TEXTS = st.lists(st.sampled_from(AWKWARD) | st.characters(codec="utf-8"), max_size=8).map("".join)


def write(source, target, results):
    table = open_table(source)
    with open_output(target, table=table, added=list(results[0])) as writer:
        for chunk, result in zip(table.chunks(1), results, strict=True):
            writer.write(chunk.rows, [result])
    return writer


@pytest.mark.parametrize("suffix", SUFFIXES)
@settings(derandomize=True, database=None, deadline=None, max_examples=30)
@given(texts=st.lists(TEXTS, min_size=1, max_size=6))
@example(texts=AWKWARD)
def test_any_texts_survive_each_format(tmp_path_factory, suffix, texts):
    # In a TSV, a tab and then a line break inside quotes can read as two rows with bare marks.
    assume(suffix != ".tsv" or not any(re.search("\t.*[\r\n]", text) for text in texts))
    source = tmp_path_factory.mktemp("trip") / "in.json"
    source.write_text(json.dumps([{"text": text} for text in texts]))
    write(source, target := source.with_name(f"out{suffix}"), [RESULT] * len(texts))
    assert [
        text
        for chunk in open_table(target).chunks(4)
        for text in (row["text"] or "" for row in chunk.rows)
    ] == texts


@pytest.mark.parametrize(
    ("suffix", "expected"),
    [
        (".csv", '\ufefftext,late,p\r\n"好\n\t\\",,0.5\r\n,[1],\r\n'),
        (".tsv", 'text\tlate\tp\r\n"好\n\t\\"\t\t0.5\r\n\t[1]\t\r\n'),
        (".txt", "text\tlate\tp\n好\\n\\t\\\\\t\t0.5\n\t[1]\t\n"),
        (".jsonl", '{"text": "好\\n\\t\\\\", "p": 0.5}\n{"late": [1], "p": null}\n'),
        (".json", '[\n{"text": "好\\n\\t\\\\", "p": 0.5},\n{"late": [1], "p": null}\n]\n'),
    ],
)
def test_the_exact_form_of_each_text_format(saved, tmp_path, suffix, expected):
    source = saved('{"text": "好\\n\\t\\\\"}\n{"late": [1]}', "in.jsonl")
    write(source, target := tmp_path / f"out{suffix}", [{"p": np.float32(0.5)}, {"p": None}])
    assert target.read_bytes().decode() == expected


@pytest.mark.parametrize("suffix", [*SUFFIXES, ".txt"])
def test_a_table_without_rows_is_written(saved, tmp_path, suffix):
    with open_output(tmp_path / f"out{suffix}", table=open_table(saved("text,n\n")), added=["p"]):
        pass
    target = tmp_path / f"out{suffix}"
    if suffix in (".json", ".jsonl"):  # These have no header.
        assert "".join(target.read_text().split()) == ("[]" if suffix == ".json" else "")
    else:
        table = open_table(target)
        assert (table.columns, list(table.chunks())) == (["text", "n", "p"], [])


@pytest.mark.parametrize("target", [None, "-"])
def test_standard_output_is_standard_json_lines(saved, capsys, target):
    source = saved('{"text": "好\\u2028\\ud83d", "n": NaN}', "in.jsonl")
    write(source, target, [{"p": {"a": np.float32(1)}}])
    assert capsys.readouterr().out == '{"text": "好\\u2028\\ud83d", "n": null, "p": {"a": 1.0}}\n'


def test_an_input_column_keeps_its_name_even_if_it_comes_late(saved, tmp_path):
    source = saved('{"text": "a", "p_2": 0}\n{"text": "b", "p": "mine"}', "in.jsonl")
    writer = write(source, target := tmp_path / "out.csv", [{"p": 1}, {"p": 2}])
    assert target.read_text("utf-8-sig") == "text,p_2,p,p_3\na,0,,1\nb,,mine,2\n"
    assert writer.notes == ["The input has a column 'p', so the result is in 'p_3'."]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("out.xls", r"Did you mean '\.xlsx'"),
        ("out", "End `output` with one of"),
        ("absent/out.csv", "no folder"),
    ],
)
def test_a_bad_output_is_refused_on_entering(saved, tmp_path, name, message):
    source = saved("text\na\n")
    output = open_output(tmp_path / name, table=open_table(source), added=[])
    with pytest.raises(PromptjaxError, match=message):
        output.__enter__()


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_failed_job_keeps_the_old_output_and_its_own_error(saved, tmp_path, suffix):
    source, target = saved("text\na\n"), saved("old", f"out{suffix}")
    output = open_output(target, table=open_table(source), added=["p"])
    with pytest.raises(OSError, match="no model"), output as writer:
        writer.write([{"text": "a"}], [{"p": 1}])
        raise OSError("no model")
    assert target.read_text() == "old"
    assert set(tmp_path.iterdir()) == {source, target}


def test_a_full_disk_is_one_clear_message(saved, tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "full")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(PromptjaxError, match=r"Cannot write .*out\.csv: No space left"):
        write(source := saved("text\na\n"), tmp_path / "out.csv", [{"p": 1}])
    assert list(tmp_path.iterdir()) == [source]
