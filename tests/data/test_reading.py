"""Text formats. Workbooks and Parquet are in test_binary_formats.py."""

import gzip
import io
import os
import subprocess
import sys
import tempfile
import threading
import tracemalloc

import pytest

from promptjax.data.limits import MAX_CELL_CHARS
from promptjax.data.reading import open_table
from promptjax.errors import PromptjaxError

GOOD, BAD = "I liked it, a lot", "not at all for me"
CLEAN = f'text,label\n"{GOOD}",pos\n{BAD},neg\n'
OBJECTS = f'{{"text": "{GOOD}", "label": "pos"}}', f'{{"text": "{BAD}", "label": "neg"}}'


def everything(table, field="texts"):
    return [item for chunk in table.chunks(2) for item in getattr(chunk, field)]


def pipe(monkeypatch, text):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))


SAME_TABLE = {
    "clean.csv": CLEAN,
    "crlf.csv": CLEAN.replace("\n", "\r\n"),
    "cr.csv": CLEAN.replace("\n", "\r"),
    "doubled line endings.csv": CLEAN.replace("\n", "\r\r\n"),
    "no last newline.csv": CLEAN.strip(),
    "two marks.csv": "\ufeff\ufeff" + CLEAN,
    "semicolons.csv": f"text;label\n{GOOD};pos\n{BAD};neg\n",
    "bars.csv": f"text|label\n{GOOD}|pos\n{BAD}|neg\n",
    "tabs.csv": f"text\tlabel\n{GOOD}\tpos\n{BAD}\tneg\n",
    "tabs.txt": f"text\tlabel\n{GOOD}\tpos\n{BAD}\tneg\n",
    "commas.tsv": CLEAN,
    "no extension": CLEAN,
    "sep line.csv": f"sep=:\ntext:label\n{GOOD}:pos\n{BAD}:neg\n",
    "spaces after commas.csv": f'label, text\npos, "{GOOD}"\nneg, {BAD}\n',
    "blank lines.csv": "\n\n" + CLEAN.replace("pos\n", "pos\n\n  \n") + "\n\n",
    "title.csv": "Reviews,\nExported by,Ann\n,\n" + CLEAN,
    "title with a header word.csv": "Feedback,March\n" + CLEAN,
    "index.csv": f',labels,text\n7,pos,"{GOOD}"\n3,neg,{BAD}\n',
    "trailing commas.csv": CLEAN.replace("\n", ",,\n"),
    "trailing commas below.csv": f'text,label\n"{GOOD}",pos,\n{BAD},neg,\n',
    "header case.CSV": CLEAN.replace("text,label", " TEXT ,Label"),
    "chinese header.csv": CLEAN.replace("text,label", "评论内容,标签"),
    "unfamiliar header.csv": CLEAN.replace("text,label", "What they wrote,label"),
    "lines.jsonl": "\n\n".join(OBJECTS),
    "lines.json": "\r\n".join(OBJECTS),
    "lines.txt": "\n".join(OBJECTS),
    "array.json": f"[\n{OBJECTS[0]},\n{OBJECTS[1]}\n]",
    "array.jsonl": f"[{OBJECTS[0]},{OBJECTS[1]}]",
    "wrapped.json": f'{{"count": 2, "data": [{OBJECTS[0]}, {OBJECTS[1]}]}}',
    "columns.json": f'{{"text": ["{GOOD}", "{BAD}"], "label": ["pos", "neg"]}}',
    "pandas.json": f'{{"text": {{"4": "{GOOD}", "2": "{BAD}"}}, "label": {{"2":"neg","4":"pos"}}}}',
}


@pytest.mark.parametrize("name", SAME_TABLE)
def test_ordinary_forms_read_like_the_clean_one(saved, name):
    table = open_table(saved(SAME_TABLE[name], name))
    assert everything(table) == [GOOD, BAD]
    assert everything(table, "labels") == ["pos", "neg"]


@pytest.mark.parametrize(
    ("name", "content", "texts"),
    [
        ("a.csv", "text,n\nNA,1\nnull,2\n007,3\n,4\n,\n", ["NA", "null", "007", "", ""]),
        ("a.csv", 'text,n\n"one\r\n\r\ntwo ""2""",1\n', ['one\n\ntwo "2"']),
        ("a.csv", "n,text\n1\n2,b\n", ["", "b"]),
        ("a.csv", "text,label\n", []),
        ("a.csv", "text,n\na\0b\0,1\n", ["a\0b\0"]),
        ("a.csv", 'text,n\n"a\nlabel\tb",1\n', ["a\nlabel\tb"]),
        ("a.csv", 'text\nyes, really\n\n"a, b"\n\n', ["yes, really", "", "a, b"]),
        ("a.csv", 'text\n"Wow" I said\n"open\nlast\n', ['"Wow" I said', '"open', "last"]),
        ("a.csv", "My export\n\ntext\nfine\n", ["fine"]),
        ("a.csv", "it was fine\ncomment, please\nbad\n", ["it was fine", "comment, please", "bad"]),
        ("a.csv", f'"{GOOD}",1\n{BAD},0\n', [GOOD, BAD]),
        ("a.csv", f"{GOOD};1\nno, not for me;0\n", [GOOD, "no, not for me"]),
        ("a.csv", f"{BAD},review\nit is my own,review\n", [BAD, "it is my own"]),
        ("a.csv", f"score,remark\n5,{BAD}\n", [BAD]),
        ("a.csv", f"review,remark\n5,{BAD}\n", [BAD]),
        ("a.tsv", 'text\tn\n"open\t1\nmid\t2\nshut"\t3\n', ['"open', "mid", 'shut"']),
        ("a.tsv", 'text\tn\n"Wow"\t1\na 5" nail\t2\n', ['"Wow"', 'a 5" nail']),
        ("a.tsv", 'text\tn\n"one\ntwo"\t1\n"""Wow"""\t2\n', ["one\ntwo", '"Wow"']),
        (
            "a.txt",
            'text\n\n"a", b \r\nc\u2028d\x0ce\n\n',
            ["text", "", '"a", b ', "c\u2028d\x0ce", ""],
        ),
        ("a.txt", "hello\ntext, or call\nbye\n", ["hello", "text, or call", "bye"]),
        ("a.txt", "[泪] 太慢了\n{sigh}\n", ["[泪] 太慢了", "{sigh}"]),
        ("a.json", '["a", null, "b"]', ["a", "", "b"]),
        ("a.json", '{\n"text": "a",\n"replies": [{"text": "b"}]\n}', ["a"]),
        ("a.jsonl", '{"text": 7}\n{"n": 1}\n{"text": NaN}\n', ["7", "", ""]),
        ("a.jsonl", '{"text": "cut \\ud83d"}', ["cut \ufffd"]),
    ],
)
def test_every_row_is_kept_as_written(saved, name, content, texts):
    assert everything(open_table(saved(content, name))) == texts


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "it is empty"),
        ("a.csv", "\n \n", "found no texts"),
        ("a.json", "[]", "found no texts"),
        ("a.csv", "text,label\nfine,1\ngood, cheap,1\n", "line 3: found 3 cells.*quotation"),
        ("a.csv", 'text,label\nfine,1\n"open,1\nnext,0\n', "line 3: a quotation mark"),
        ("a.csv", 'text,label\n"open,1\n"next",0\n', "line 2: a quotation mark"),
        ("a.csv", f"id,first,second\n1,{BAD},{BAD}\n", "'first', 'second' with `text_column"),
        ("a.csv", f"id,message,detail\n1,ok,{BAD}\n", "which column.*`text_column"),
        ("a.csv", ",label\n7,1\n", "which column"),
        ("a.csv", "Text,text\na,b\n", "are alike.*`text_column"),
        ("a.csv", "text,text\na,b\n", "`text_column=2"),
        ("a.csv", f"great\n{BAD}\n", "whether 'great' is a header.*`text_column=1"),
        ("a.csv", f"{GOOD}\nno, not for me\n", "separates columns or is punctuation"),
        ("a.jsonl", '{"text": "a"}\n\n{"text": "b}\n{"text": "c"}', "line 3: .*not valid JSON"),
        ("a.json", '[{"text": "a"},\n{"text": "b"}', "line 2: .*not valid JSON"),
        ("a.jsonl", '["a", 1]\n["b", 0]\n', "expected an object"),
        ("a.jsonl", '["a"]\n["b"]\n', "More follows the array"),
        ("a.jsonl", '{"text": "a"}\n{"text": ["b"]}', "line 2: 'text' is nested"),
        pytest.param("a.txt", "很好\n".encode() * 20_000 + b"\xff", "line 20001 is not", id="late"),
        ("a.csv", gzip.compress(b"text\na\n", mtime=0), "compressed"),
        ("a.xls", b"\xd0\xcf\x11\xe0\xa1\xb1", "Save it as .xlsx"),
        ("a.xlsx", b"PK\x03\x04 cut", "damaged workbook"),
        ("a.parquet", b"PAR1 cut", "not a readable Parquet"),
    ],
)
def test_an_unclear_or_broken_file_is_refused_with_the_cause(saved, name, content, message):
    with pytest.raises(PromptjaxError, match=message):
        everything(open_table(saved(content, name)))


@pytest.mark.parametrize(
    ("text", "encoding", "note"),
    [
        ("味道很好，送餐也快", "utf-8", None),
        ("味道很好，送餐也快", "utf-8-sig", None),
        ("味道很好，送餐也快", "utf-16", None),
        ("味道很好，送餐也快", "utf-16-be", "utf-16-be"),
        ("味道很好，送餐也快", "gbk", "gb18030"),
        ("味道很好，送餐也快", "big5", "big5"),
        ("a café’s crème", "cp1252", "cp1252"),
    ],
)
def test_a_guessed_encoding_is_told(saved, text, encoding, note):
    table = open_table(saved(f"text,n\n{text},1\n", encoding=encoding))
    assert everything(table) == [text]
    assert [note in told for told in table.notes] == ([True] if note else [])


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
def test_the_only_accent_may_come_late(saved, encoding):
    path = saved("text,n\n" + f"{'a' * 1000},1\n" * 1100 + "café,1\n", encoding=encoding)
    assert everything(open_table(path))[-1] == "café"


def test_a_stated_encoding(saved):
    assert everything(open_table(saved("Да", "a.txt", "cp1251"), encoding="cp1251")) == ["Да"]
    assert everything(open_table(saved("é", "a.txt", "utf-8-sig"), encoding="gbk")) == ["é"]
    assert "looks like UTF-8" in open_table(saved("é", "a.txt"), encoding="cp1252").notes[0]
    with pytest.raises(PromptjaxError, match=r"line 3 is not valid utf-8.*`encoding"):
        open_table(saved("text\n很好\n".encode() + b"\xff\n"), encoding="utf-8")
    with pytest.raises(PromptjaxError, match="`encoding=ansii` is not an encoding"):
        open_table(saved(CLEAN), encoding="ansii")


def test_whatever_is_skipped_or_guessed_is_told(saved):
    assert open_table(saved(CLEAN)).notes == []
    title, column = open_table(saved("三月评价\n\n序号,评论\n1,很好\n")).notes
    assert "above the header in line 3" in title
    assert "'评论'" in column
    assert "no header" in open_table(saved(f"{BAD},1\n")).notes[0]


def test_columns_are_chosen_by_name_or_position(saved):
    path = saved("A title\nMy Words,Mood,label\nfine,pos,x\n")
    table = open_table(path, text_column="my_words", label_column="MOOD")
    assert (table.text_columns, table.label_column) == (["My Words"], "Mood")
    assert open_table(path, text_column="1", label_column="").label_column is None

    table = open_table(saved("2,good\n1,bad\n", "a.txt"), text_column="2", label_column="1")
    assert everything(table) == ["good", "bad"]
    assert everything(table, "labels") == ["2", "1"]


def test_a_missing_column_or_file_gets_a_suggestion(saved, tmp_path):
    path = saved(CLEAN)
    with pytest.raises(PromptjaxError, match=r"Did you mean 'label'\? Give `label_column"):
        open_table(path, label_column="lable")
    assert open_table(path, label_column="mood", labels_optional=True).label_column is None
    with pytest.raises(PromptjaxError, match=r"Did you mean 'in\.csv'"):
        open_table(tmp_path / "in.cvs")
    with pytest.raises(PromptjaxError, match="Is a directory"):
        open_table(tmp_path)


def test_other_columns_come_back_unchanged(saved):
    table = open_table(saved(",text,n,n,,label\n007,a, 1.50,NA,x, \n"))
    row = {"": "007", "text": "a", "n": " 1.50", "n_2": "NA", "column_5": "x", "label": " "}
    assert everything(table, "rows") == [row]
    assert everything(table, "labels") == [None]


@pytest.mark.parametrize(
    ("name", "content", "place"),
    [
        ("a.csv", 'sep=,\nTitle\ntext,n\n"two\nlines",1\n\nb,2\n', "line 7"),
        ("a.txt", "a\nb\n", "line 2"),
        ("a.json", '[\n {\n  "text": "a"\n },\n {\n  "text": "b"\n }\n]', "line 5"),
        ("a.json", '["a", "b"]', "item 2"),
    ],
)
def test_a_place_is_where_an_editor_shows_the_row(saved, name, content, place):
    path = saved(content, name)
    assert next(open_table(path).chunks(9)).place(1) == f"{path}, {place}"


@pytest.mark.parametrize(
    "content", [CLEAN, "\n".join(OBJECTS), f"{GOOD}\n{BAD}\n", f"text\n{GOOD}\n{BAD}\n"]
)
def test_standard_input_can_be_read_twice_and_leaves_nothing(monkeypatch, tmp_path, content):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    pipe(monkeypatch, content)
    table = open_table("-")
    assert (table.name, table.path) == ("standard input", None)
    assert everything(table) == everything(table) == [GOOD, BAD]
    del table
    assert not list(tmp_path.iterdir())


def test_a_named_pipe_can_be_read_twice(tmp_path):
    os.mkfifo(path := tmp_path / "pipe.csv")
    threading.Thread(target=path.write_text, args=[CLEAN], daemon=True).start()
    table = open_table(path)
    assert everything(table) == everything(table) == [GOOD, BAD]


def test_json_values_may_straddle_blocks(saved, monkeypatch):
    monkeypatch.setattr("promptjax.data.formats.json_rows._BLOCK", 3)
    item = '{"text": "a long \\u00e9 string of words", "n": -1.5e3, "ok": false}'
    rows = everything(open_table(saved(f"[{item} ,\n {item}]", "a.json")), "rows")
    assert rows == [{"text": "a long é string of words", "n": -1500, "ok": False}] * 2


@pytest.mark.parametrize(("name", "form"), [("a.csv", "text,n\n{}"), ("a.json", "[{}null]")])
def test_a_long_file_is_never_held_whole(saved, name, form):
    path = saved(form.format(f'"{"word " * 400}",\n' * 6000), name)
    tracemalloc.start()
    try:
        count = sum(len(chunk.rows) for chunk in open_table(path).chunks(50))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert count >= 6000
    assert peak < path.stat().st_size / 2


@pytest.mark.parametrize(
    ("name", "make", "message"),
    [
        ("a.csv", lambda: f"text,n\n{'a' * (MAX_CELL_CHARS + 1)},1", "line 2: .*10,000,000"),
        ("a.txt", lambda: "a" * (MAX_CELL_CHARS + 1), "line 1: .*10,000,000"),
        ("a.csv", lambda: "text" + ",n" * 16_384, "16,384 columns"),
        ("a.json", lambda: '{"text": "a", "n": ' + "[" * 100 + "]" * 100 + "}", "100 levels"),
        ("a.json", lambda: "[" * 100_000, "100 levels"),
    ],
)
def test_input_past_a_limit_is_refused(saved, name, make, message):
    with pytest.raises(PromptjaxError, match=message):
        everything(open_table(saved(make(), name)))


@pytest.mark.parametrize(
    ("name", "module"), [("a.txt", "input_file"), ("a.json", "formats.json_rows")]
)
def test_an_endless_record_is_refused(saved, monkeypatch, name, module):
    monkeypatch.setattr(f"promptjax.data.{module}.MAX_RECORD_CHARS", 50)
    with pytest.raises(PromptjaxError, match="limit of 50 characters"):
        open_table(saved('"' + "a" * 99, name))


def test_importing_loads_no_slow_library():
    code = "import sys, promptjax.data.writing, promptjax.data.labels; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"jax", "pandas", "pyarrow", "openpyxl"}.intersection(loaded)


@pytest.mark.parametrize(
    "content",
    [
        "客户反馈\n用户名,用户留言内容,日期\n张三,{},2024-01-01\n李四,{},2024-01-02\n",
        "Customer ID,What did you think of it?\nA1,{}\nA2,{}\n",
        "Generated by,Acme Survey Tool\nDate,2024-01-01\n\nuser,opinion,stars\nbob,{},5\nal,{},1\n",
        '{{"data": ["{}", "{}"]}}',
        '{{"columns": ["id", "text"], "index": [0, 1], "data": [[7, "{}"], [8, "{}"]]}}',
        '{{"0": {{"text": "{}"}}, "1": {{"text": "{}"}}}}',
    ],
)
def test_unfamiliar_headers_and_wrappers_are_not_taken_for_texts(tmp_path, content):
    texts = ["it works and I like it", BAD]
    (tmp_path / "a.csv").write_text(content.format(*texts), encoding="utf-8")
    assert everything(open_table(tmp_path / "a.csv")) == texts


def test_a_chinese_header_that_could_be_a_row_is_not_guessed_at(tmp_path):
    (path := tmp_path / "a.csv").write_text(
        "用户名,用户留言内容\n张三,很好吃下次再来\n", encoding="utf-8"
    )
    with pytest.raises(PromptjaxError, match="is a header"):
        open_table(path)
    assert everything(open_table(path, text_column="用户留言内容")) == ["很好吃下次再来"]
