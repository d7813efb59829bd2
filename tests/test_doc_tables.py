"""`make tables` copies the figures that the benchmarks print into the docs."""

import collections
import re
import sys
from pathlib import Path

import pytest

from benchmarks import tables

PAGE = """Some words.

| task | texts | accuracy | paper |
|---|--:|--:|--:|
| spam † | 300 | 90.0 | |
| **mean** | | 80.0 | 70.0 |

| language | accuracy |
|---|--:|
| mean | 50.0 |
"""


def test_a_printed_cell_replaces_only_the_one_with_its_table_row_and_column():
    printed = """| a row | of no table |
| task | accuracy | seconds | texts |
|---|--:|--:|--:|
| spam | 91.5 | 3 |  |
a note between two rows
| news | 60.0 | 4 | 200 |
| mean | 75.8 | 3 |  |
"""
    expected = PAGE.replace("90.0", "91.5").replace("80.0", "75.8")
    assert tables.rewritten(PAGE, tables.cells(printed)) == expected


@pytest.mark.parametrize(("ending", "accuracy"), [("", "55.5"), ("; exit 1", "50.0")])
def test_a_page_gets_the_figures_of_its_chosen_commands_unless_they_fail(
    monkeypatch, ending, accuracy
):
    Path("new.md").write_text("| language | accuracy |\n|---|--:|\n| mean | 55.5 |\n")
    Path("page.md").write_text(
        f"```sh\ntouch other\ncat \\\n    new.md{ending}\n```\n\n{PAGE}", "utf-8"
    )
    monkeypatch.setattr(tables, "ROOT", Path.cwd())
    monkeypatch.setattr(tables, "PAGES", ["page.md"])
    monkeypatch.setenv("PROMPTJAX_SHARED", "data")
    with pytest.raises(SystemExit) as stop:
        sys.exit(tables.main(["new.md"]))
    assert bool(stop.value.code) == bool(ending)
    assert Path("page.md").read_text("utf-8").endswith(f"| mean | {accuracy} |\n")
    assert not Path("other").exists()


@pytest.mark.parametrize("name", tables.PAGES)
def test_no_two_cells_of_a_page_have_one_address(name):
    lines = (tables.ROOT / name).read_text("utf-8").splitlines()
    counts = collections.Counter(address for *_, row in tables.rows(lines) for address in row)
    assert counts
    assert [address for address, count in counts.items() if count > 1] == []


@pytest.mark.parametrize("name", tables.PAGES)
def test_each_table_of_a_page_is_one_that_a_benchmark_prints(name):
    page = (tables.ROOT / name).read_text("utf-8")
    source = "".join(f.read_text("utf-8") for f in (tables.ROOT / "benchmarks").rglob("*.py"))
    assert {corner for corner, *_ in tables.cells(page) if f'"{corner}"' not in source} == set()
    scripts = re.findall(r"benchmarks/\w+\.py", "\n".join(tables.commands(page)))
    assert scripts
    assert all((tables.ROOT / script).exists() for script in scripts)
