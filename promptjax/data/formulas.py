"""Keeps a spreadsheet from evaluating a cell of a CSV file, by an apostrophe in front of it."""

import re

# A cell that starts with apostrophes already gets one more, so that escaping can be undone.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_SIGNED_NUMBER = re.compile(r"[+-][.,]?\d[\d.,]*(e[+-]?\d+)?%?", re.IGNORECASE | re.ASCII)


class Escaper:
    """Escapes cells, if it is `active`, and counts them."""

    def __init__(self, *, active: bool) -> None:
        self._active, self._count = active, 0

    def __call__(self, cell: str) -> str:
        if not (self._active and _needs_apostrophe(cell)):
            return cell
        self._count += 1
        return f"'{cell}"

    def describe(self) -> list[str]:
        line = (
            f"escaped cells: {self._count}, by a ' in front, so that a spreadsheet does not take "
            "them for formulas; --noescape_formulas writes them as they are"
        )
        return [line] if self._count else []


def unescape(cell: str) -> str:
    return cell[1:] if cell[:1] == "'" and _needs_apostrophe(cell[1:]) else cell


def is_formula(cell: str) -> bool:
    return cell[:1] != "'" and _needs_apostrophe(cell)


def _needs_apostrophe(cell: str) -> bool:
    return bool(_FORMULA.match(cell)) and not _SIGNED_NUMBER.fullmatch(cell)
