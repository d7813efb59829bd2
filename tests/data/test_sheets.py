"""Which sheet of a workbook is read."""

import openpyxl
import pytest

from promptjax.data.classes import read_classes
from promptjax.data.reading import open_table
from promptjax.data.writing import open_for_labelling, open_output
from promptjax.errors import PromptjaxError

TEXTS = ["The soup was cold, and late.", "A joy from start to finish.", "It broke within a week."]
LINES = ["Exported from the shop in March.", "Ask the support team before sharing."]
NOTES = {
    "comments": [["Comments"], *zip(LINES)],
    "read me": [["Read me"], *zip(LINES)],
    "no heading": list(zip(LINES)),
    "authors": [["Author", "Comments"], *zip(["Ann", "Bob"], LINES, strict=True)],
    "topics": [["Topic", "Explanation"], *zip(["Source", "Use"], LINES, strict=True)],
    "fields": [["Field", "Meaning"], *zip(["text", "id"], LINES, strict=True)],
    "bare fields": list(zip(["text", "review"], LINES, strict=True)),
    "chinese": [["项目", "内容"], ["来源", "三月份从商店后台导出的数据"]],
    "figures": [["month", "comments"], [1, 30], [2, 41]],
}


def data(header, texts=TEXTS):
    """The texts are in the last column, after any numbers."""
    names = header.split(",")
    return [names, *([*[n] * (len(names) - 1), text] for n, text in enumerate(texts, 1))]


def workbook(*sheets, titles=("One", "Two")):
    book = openpyxl.Workbook(write_only=True)
    for title, rows in zip(titles, sheets, strict=True):
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save("a.xlsx")
    return "a.xlsx"


def texts_of(path, **asked):
    return next(open_table(path, **asked).chunks()).texts


def assert_read_in_either_order(notes, rows, expected=TEXTS, title="One", **asked):
    assert texts_of(workbook(notes, rows, titles=[title, "Two"]), **asked) == expected
    assert texts_of(workbook(rows, notes, titles=["Two", title]), **asked) == expected


@pytest.mark.parametrize("notes", NOTES)
@pytest.mark.parametrize("header", ["id,text", "text", "id,comment", "stars,review", "review"])
def test_notes_give_way_to_a_familiar_header(notes, header):
    assert_read_in_either_order(NOTES[notes], data(header))


@pytest.mark.parametrize("notes", ["read me", "no heading", "topics", "figures"])
@pytest.mark.parametrize("header", ["ticket,answer", "Comments"])
def test_notes_without_a_table_give_way_to_any_header(notes, header):
    assert_read_in_either_order(NOTES[notes], data(header))


@pytest.mark.parametrize("notes", ["comments", "authors"])
def test_a_sheets_name_or_length_tells_notes_from_an_unfamiliar_table(notes):
    assert_read_in_either_order(NOTES[notes], data("ticket,answer"), title="Notes")
    many = [f"{text} Order {n}." for n in range(20) for text in TEXTS]
    assert_read_in_either_order(NOTES[notes], data("ticket,answer", many), many)


def test_a_sheet_of_texts_may_be_named_notes():
    assert texts_of(workbook(NOTES["comments"], data("id,text"), titles=["a", "Notes"])) == TEXTS


def test_notes_are_not_read_in_place_of_a_table_without_rows():
    assert open_table(workbook(NOTES["comments"], [["id", "text"]])).columns == ["id", "text"]


@pytest.mark.parametrize(
    ("notes", "header", "asked"),
    [
        (NOTES["comments"], "ticket,answer", {"text_column": "answer"}),
        (NOTES["comments"], "ticket,answer", {"text_column": "2"}),
        (NOTES["comments"], "kind,answer", {"label_column": "kind"}),
        (NOTES["comments"], "id,comments", {"text_column": "comments"}),
        (NOTES["fields"], "text", {"text_column": "text"}),
        (data("kind,meaning", LINES), "kind,text", {"label_column": "kind"}),
        (data("id,text", LINES), "id,review", {"text_column": "review"}),
    ],
)
def test_the_columns_that_are_asked_for_choose_the_sheet(notes, header, asked):
    assert_read_in_either_order(notes, data(header), **asked)


@pytest.mark.parametrize("other", [NOTES["comments"], NOTES["fields"], data("id,name,text")])
def test_classes_come_from_the_sheet_that_names_them(other):
    classes = [["name", "description"], ["bad", TEXTS[0]], ["good", TEXTS[1]]]
    assert read_classes(workbook(other, classes)).descriptions == dict(classes[1:])


def test_of_sheets_with_one_header_the_first_is_read():
    path = workbook(data("id,text"), data("id,text", LINES))
    assert texts_of(path) == TEXTS
    assert "read only the sheet 'One', of 'One', 'Two'" in open_table(path).notes[0]


@pytest.mark.parametrize("headers", [("id,review", "id,text"), ("Comments", "ticket,answer")])
def test_sheets_that_are_equally_likely_are_refused_until_one_is_hidden(headers):
    path = workbook(data(headers[0], LINES), data(headers[1]))
    with pytest.raises(PromptjaxError, match=r"which sheet.*'One', 'Two'.*[Hh]ide"):
        open_table(path)
    book = openpyxl.load_workbook(path)
    book["One"].sheet_state, book.active = "hidden", 1
    book.save(path)
    assert texts_of(path) == TEXTS


@pytest.mark.parametrize("header", ["text", "answer"])
@pytest.mark.parametrize("to_label", [False, True])
@pytest.mark.parametrize("position", [0, 2])
def test_our_own_workbooks_are_read_after_notes_are_added(saved, header, to_label, position):
    table = open_table(saved("\n".join([header, *TEXTS])), text_column=header)
    if to_label:
        flags = dict(several=False, discard=False, escape_formulas=True)
        output = open_for_labelling("a.xlsx", table=table, choices=["text", "review"], **flags)
    else:
        output = open_output("a.xlsx", table=table, added=["prediction", "p_a"])
    with output as writer:
        writer.write(next(table.chunks()).rows, [{"prediction": "a", "p_a": 1}] * 3)
        writer.summary += [] if to_label else data("text", LINES)
    book = openpyxl.load_workbook("a.xlsx")
    book.worksheets[1].sheet_state = "visible"
    notes = book.create_sheet("Sheet3", position)
    for row in NOTES["comments"]:
        notes.append(row)
    book.save("a.xlsx")
    assert texts_of("a.xlsx") == TEXTS
