"""A column's values as groups."""

import datetime

import pytest

from promptjax import PromptjaxError
from promptjax.data.groups import Groups


def named(cells, **options):
    groups = Groups("c", cells, **options)
    return [";".join(groups.names[number] for number in groups.of(cell)) for cell in cells]


@pytest.mark.parametrize(
    "cells",
    [
        ["2025-01-31", "2025-02-03 10:15", "2024-12-01T23:59:59.5+02:00"],
        [datetime.date(2025, 1, 31), datetime.datetime(2025, 2, 3, 4), datetime.date(2024, 12, 1)],
        ["31/01/2025", "3/2/2025 9:00", "01/12/2024"],
        ["1/31/25", "2/3/25 9:00 PM", "12/1/24"],
        ["05.01.2025", "03.02.25", "1.12.2024"],
        ["2025年1月31日", "2025/2/3", "2024-12"],
        ["Jan 31, 2025", "3-Feb-25", "Sun Dec 01 10:00:00 +0000 2024"],
    ],
)
def test_dates_as_people_save_them_go_by_month(cells):
    assert named(cells) == ["2025-01", "2025-02", "2024-12"]


def test_dates_that_could_be_either_way_are_refused():
    with pytest.raises(PromptjaxError, match="such as 01/02/2025, do not show whether the day"):
        Groups("c", ["01/02/2025", "03/04/2025"])


def test_a_few_cells_that_are_no_dates_are_a_group_at_the_end():
    groups = Groups("c", ["", "soon", *(f"2025-{month:02}-01" for month in range(9, 0, -1))])
    assert groups.names == [*(f"2025-{month:02}" for month in range(1, 10)), "(no date)"]


def test_spellings_of_one_value_are_one_group():
    cells = ["North", "north ", "North", "NA", "", None, float("nan")]
    assert named(cells) == [*["North"] * 3, "NA", *["(blank)"] * 3]
    assert Groups("c", ["10", 9, "9.0", "1.2"]).names == ["1.2", "9", "10"]


def test_versions_years_and_codes_are_no_dates():
    cells = ["1.2.10", "5.1.12", "2024", "2024.1", "Store 2024", "007", "7", "1.1", "1.10"]
    assert named(cells) == cells


def test_an_answer_with_several_classes_is_in_each_group():
    assert named(["a;b", ["b"], [], ""], joined=True) == ["a;b", "b", "(blank)", "(blank)"]
    assert Groups("c", ["a;b", "b"]).names == ["a;b", "b"]


def test_a_column_of_identifiers_is_refused_without_reading_it_all():
    with pytest.raises(PromptjaxError, match="over 1,000 different values"):
        Groups("id", (f"id{number}" for number in range(10**9)))
