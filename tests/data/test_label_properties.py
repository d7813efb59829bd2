"""A label that is written in a documented way finds its classes, and any other gets a message."""

import json
import re

import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

from promptjax.core.shape import Shape
from promptjax.data.labels import LabelMatcher
from promptjax.data.tags import TagMatcher, count_tags
from promptjax.errors import PromptjaxError

QUICK = settings(derandomize=True, database=None, deadline=None, max_examples=50)
PIECES = [*"aAb01.,;|，、[](){}'\"“”\\ \n:-好", "none", "NA", "true", "1e999", "null"]
TEXTS = st.lists(st.sampled_from(PIECES) | st.characters(codec="utf-8"), max_size=5).map("".join)
# A label of nothing but spaces and invisible marks is blank, so it is no class's name.
VISIBLE = re.compile(r"[^\s\u200b-\u200f\ufeff]")
CLASSES = st.lists(TEXTS.map(str.strip).filter(VISIBLE.search), min_size=2, max_size=4, unique=True)
CELLS = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.binary(max_size=3) | TEXTS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=3),
    max_leaves=4,
)


def as_mapping(names):
    return repr(dict.fromkeys(names, True) | {"unchosen": False})


def tags(classes):
    return TagMatcher(Shape(classes=tuple(classes), multi_label=True))


@QUICK
@given(classes=CLASSES)
def test_a_name_finds_its_class(classes):
    for number, name in enumerate(classes):
        assert LabelMatcher(classes).index(name, place="here") == number
        assert tags(classes).row(name, place="here").tolist() == [c == name for c in classes]


@pytest.mark.parametrize("write", [list, json.dumps, repr, as_mapping, ";".join])
@QUICK
@given(classes=CLASSES, picks=st.sets(st.integers(0, 3), min_size=1))
@example(classes=["a\xa0b", "'n' roll"], picks={0, 1})
@example(classes=["[urgent]", "[billing]"], picks={0, 1})
def test_a_list_of_names_finds_its_classes(write, classes, picks):
    names = [classes[number] for number in sorted({pick % len(classes) for pick in picks})]
    label = write(names)
    assume(write != ";".join or not set("".join(names)) & set(";\n"))  # those need a list
    if label in classes:  # A name comes before a list that is spelled the same.
        names = [label]
    assert tags(classes).row(label, place="here").tolist() == [c in names for c in classes]


@QUICK
@given(classes=CLASSES, label=CELLS)
@example(classes=["a", "b"], label="(" * 5000 + ")" * 5000)
def test_any_label_ends_in_a_class_or_a_message(classes, label):
    try:
        assert LabelMatcher(classes).index(label, place="here") in [None, *range(len(classes))]
    except PromptjaxError as error:
        assert str(error).startswith("here: ")
    try:
        row = tags(classes).row(label, place="here").tolist()
        assert row == [-1] * len(classes) or (len(row) == len(classes) and set(row) <= {0, 1})
    except PromptjaxError as error:
        assert str(error).startswith("here: ")


@QUICK
@given(labels=st.lists(TEXTS | st.lists(TEXTS).map("".join), max_size=3))
def test_any_labels_end_in_counted_names_or_a_message(labels):
    try:
        counts = count_tags(dict.fromkeys(labels, 1))
    except PromptjaxError as error:
        assert "a mark for each class" in str(error)
    else:
        assert all(name == name.strip() and 0 < n <= len(labels) for name, n in counts.items())


@pytest.mark.parametrize("mark", ["\u200b", "\ufeff"])
def test_an_invisible_mark_in_a_list_is_not_counted_as_a_class(mark):
    assert count_tags({f"billing;{mark}": 2, "billing;urgent": 1}) == {"billing": 3, "urgent": 1}
