"""Keeps a spreadsheet from evaluating a cell of a text file, by an apostrophe in front of it."""

import re

# Spreadsheets trim blanks on import, and the East Asian editions accept full-width signs.
_BLANKS, _SIGNS = r"\s\x00-\x1f\u200b-\u200f\ufeff", r"=+\-@＝＋－＠"
# A cell that starts with apostrophes already gets one more, so that escaping can be undone.
_FORMULA = re.compile(rf"'*([\t\r\n]|[{_BLANKS}]*[{_SIGNS}])")
# Where the file quotes nothing, a spreadsheet takes a cell's own quotation marks off it.
_FORMULA_UNQUOTED = re.compile(rf"""'*([\t\r\n]|["{_BLANKS}]*[{_SIGNS}])""")
_PLAIN_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_SIGNED_NUMBER = re.compile(r" *[+-][.,]?\d[\d.,]*(e[+-]?\d+)?%?", re.IGNORECASE | re.ASCII)


class Escaper:
    """Escapes cells, if it is `active`, and counts them."""

    def __init__(self, *, active: bool) -> None:
        self._active, self._count = active, 0

    def __call__(self, cell: str, *, quoted: bool = True) -> str:
        if not (self._active and _needs_apostrophe(cell, quoted)):
            return cell
        self._count += 1
        return f"'{cell}"

    def describe(self) -> list[str]:
        line = (
            f"escaped cells: {self._count}, by a ' in front, so that a spreadsheet does not take "
            "them for formulas; --noescape_formulas writes them as they are"
        )
        return [line] if self._count else []


def unescape(cell: str, *, quoted: bool = True) -> str:
    return cell[1:] if cell[:1] == "'" and _needs_apostrophe(cell[1:], quoted) else cell


def is_formula(cell: str) -> bool:
    return cell[:1] != "'" and _needs_apostrophe(cell, True)


def is_plain(cell: str) -> bool:
    """Whether an ASCII sign, a tab or a carriage return comes first, after any apostrophes."""
    return bool(_PLAIN_FORMULA.match(cell))


def _needs_apostrophe(cell: str, quoted: bool) -> bool:
    formula = _FORMULA if quoted else _FORMULA_UNQUOTED
    return bool(formula.match(cell)) and not _SIGNED_NUMBER.fullmatch(cell)
