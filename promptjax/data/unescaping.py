"""Dropping the apostrophes that promptjax put before formulas, and keeping those of the texts.

A file does not say whether it is escaped, so its columns and its form have to show it.
"""

import codecs
from collections.abc import Iterator
from functools import cache
from itertools import islice

from promptjax.data.columns import before_label
from promptjax.data.formulas import is_formula, is_plain, unescape
from promptjax.data.header import holds_results
from promptjax.data.input_file import SAMPLE_ROWS, InputFile, Records, Row


def unescaped(file: InputFile, records: Records, *, tabs: bool, quoted: bool) -> Records:
    """The `records` of a CSV file, or with `tabs` a TSV file, as they were before escaping."""
    if file.asked.escaped is False or not (_may_be_our_tsv if tabs else _is_our_csv)(file, records):
        return records

    @cache
    def has_bare(*, plain: bool) -> bool:
        """Whether a formula has no apostrophe. It takes a pass, and most files never ask."""
        return any(is_formula(cell) and is_plain(cell) == plain for cell in _written(records))

    def restore(cell: str) -> str:
        if (text := unescape(cell, quoted=quoted)) == cell:
            return cell
        # One bare formula shows that the apostrophes before its like belong to the texts.
        if tabs:
            return cell if has_bare(plain=True) or has_bare(plain=False) else text
        return text if is_plain(text) or not has_bare(plain=False) else cell

    columns = list(map(restore, records.columns))
    if len(set(columns)) < len(columns):
        columns = records.columns

    def rows() -> Iterator[tuple[int, Row]]:
        for number, row in records.rows():
            yield number, dict(zip(columns, map(restore, row.values()), strict=True))

    return Records(columns, rows)


def _is_our_csv(file: InputFile, records: Records) -> bool:
    if file.asked.escaped or holds_results(records.columns):
        return True
    # Rows to label have only their last columns to show for it, and no formula that is bare.
    with file.path.open("rb") as stream:
        if (own := before_label(records.columns)) is None or stream.read(3) != codecs.BOM_UTF8:
            return False
    cells = islice(_written(records), (SAMPLE_ROWS + 1) * len(own))
    return not any(is_formula(cell) and is_plain(cell) for cell in cells)


def _may_be_our_tsv(file: InputFile, records: Records) -> bool:
    if holds_results(records.columns):
        return True
    if before_label(records.columns) is None or not next(file.lines()).endswith("\r\n"):
        return False
    # Once all are labelled, rows to label are like any data set. Only training texts are then
    # restored, since they are not written anywhere.
    rows = islice(records.rows(), SAMPLE_ROWS)
    return bool(file.asked.escaped) or any(not row["label"] for _, row in rows)


def _written(records: Records) -> Iterator[str]:
    """The header and the cells, but for the last columns of rows to label, which people fill in."""
    columns = records.columns if (own := before_label(records.columns)) is None else own
    yield from columns
    for _, row in records.rows():
        yield from (row[column] for column in columns)
