"""Headers and columns as forms, surveys and exports have them."""

from pathlib import Path

import pytest

from promptjax.data.classes import classes_of_labels
from promptjax.data.labels import labelled_texts
from promptjax.data.reading import open_table
from promptjax.errors import PromptjaxError

CASES = Path(__file__).parents[1] / "fixtures" / "cases"
TEXTS = ["The soup was cold, and late.", "A joy from start to finish.", "It broke within a week."]


@pytest.mark.parametrize(
    ("name", "asked", "note"),
    [
        ("survey_form.csv", {}, "took line 1 to be the header"),
        ("description_category.csv", {}, "took line 1 to be the header"),
        ("survey_two_headers.csv", {}, "skipped line 2, which is a second header"),
        ("survey_two_headers.csv", {"text_column": "Q1"}, "a second header"),
        ("text_tab_label.txt", {"text_column": "1"}, "found no header"),
    ],
)
def test_the_texts_are_found_and_the_guess_is_told(name, asked, note):
    table = open_table(CASES / name, **asked)
    assert next(table.chunks()).texts == TEXTS
    assert note in "".join(table.notes)


def test_a_value_that_is_also_its_columns_name_is_no_second_header(saved):
    table = open_table(saved("text,question\nWhy?,question\nFine.,remark\nHow?,question\n"))
    assert next(table.chunks()).texts == ["Why?", "Fine.", "How?"]


def test_a_first_text_that_is_its_columns_name_is_no_second_header(saved):
    table = open_table(saved("text,label\ntext,sms\nRing me.,call\nSend a line.,sms\n"))
    assert next(table.chunks()).texts == ["text", "Ring me.", "Send a line."]


def test_lines_that_all_have_a_tab_must_be_explained():
    with pytest.raises(PromptjaxError, match=r"every line has a tab.*`text_column=1`"):
        open_table(CASES / "text_tab_label.txt")
    table = open_table(CASES / "text_tab_label.txt", text_column="text")
    assert next(table.chunks()).texts[0] == TEXTS[0] + "\t0"


@pytest.mark.parametrize(
    ("content", "candidates"),
    [
        ((CASES / "comments_th.csv").read_text("utf-8"), "'name', 'ความคิดเห็น'"),
        ("id,name,राय\n1,Ram Kumar Das,खाना बहुत ही बुरा था\n", "'name', 'राय'"),
        (
            "id,product,why\n"
            + "1,Acme Steel Kettle,\n" * 300
            + "2,Acme Steel Kettle,It broke in two\n",
            "'product', 'why'",
        ),
    ],
    ids=["Thai", "Hindi", "late"],
)
def test_a_column_of_names_is_not_taken_for_the_texts(saved, content, candidates):
    with pytest.raises(PromptjaxError, match=f"Choose one of {candidates} with"):
        open_table(saved(content))


@pytest.mark.parametrize("missing", ["NA", "#N/A", "NULL"])
def test_a_missing_value_is_no_label_unless_a_class_has_that_name(saved, missing):
    table = open_table(saved(f"text,label\na,EU\nb,{missing}\nc,Asia\n"))
    assert [label for _, label in labelled_texts(table, ["EU", "Asia"])] == [0, -1, 1]
    assert [label for _, label in labelled_texts(table, ["EU", "Asia", missing])] == [0, 2, 1]
    classes, notes = classes_of_labels([table])
    assert list(classes) == ["Asia", "EU"]
    assert f"took {missing!r} for a missing label" in notes[0]
