"""The groups into which a column divides the rows: its values, or the months of its dates."""

import collections
import contextlib
import datetime
import functools
import re
import warnings
from collections.abc import Iterable

from promptjax.data.cells import as_text, fold
from promptjax.data.classes import in_order
from promptjax.data.labels import MISSING, MISSING_IN_FILES
from promptjax.errors import PromptjaxError

MOST_GROUPS = 1000
_BLANK, _NO_DATE = "(blank)", "(no date)"
# A column holds dates if this share of its filled cells are dates.
_DATED = 0.8
_TIME = re.compile(r"[T ,]*\d\d?:\d\d(:\d\d([.,]\d+)?)? ?([ap]m)? ?(Z|UTC|[+-]\d\d:?\d\d)?", re.I)
_YEAR_FIRST = re.compile(r"(\d{4})(?:[-/年]|\.(?=\d+\.))(\d\d?)(?:[-/.月]\d\d?日?|月)?")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|(?<!\.)\d\d|(?<=\d\d\.\d\d\.)\d\d)")
_WITH_MONTH_NAME = re.compile(r"(?=.*[a-z]{3})(?=.*(\d{4}|\d-[a-z]{3}-\d\d)).{8,32}", re.I)


class Groups:
    """Cells that differ only in case or spacing are one group, under the commonest spelling.

    Attributes:
      names: In order, and with that of the blank cells last.
    """

    def __init__(self, column: str, cells: Iterable[object], *, joined: bool = False) -> None:
        """A row is in several groups if its cell is a list, or is `joined` by semicolons."""
        self.column, self._joined = column, joined
        days, others = collections.Counter[str](), collections.Counter[str]()
        for value in (value for cell in cells for value in self._values(cell)):
            day = _day(value)
            (others if day is None else days)[day or value] += 1
            if len(others) > 2 * MOST_GROUPS:
                raise self._too_many()
        self.by_month = days.total() > _DATED * (days.total() + others.total() - others[""])
        self._day_first = self.by_month and self._is_day_first(days)
        spellings: dict[str, str] = {}
        for value, _ in (days + others).most_common():
            spellings.setdefault(key := self._key(value), key if self.by_month else value)
        if len(spellings) > MOST_GROUPS:
            raise self._too_many()
        last = [name for name in (_BLANK, _NO_DATE) if spellings.pop(name, None) is not None]
        self.names = [*in_order(spellings.values()), *last]
        keys = {name: key for key, name in spellings.items()}
        self._numbers = {keys.get(name, name): n for n, name in enumerate(self.names)}

    def of(self, cell: object) -> tuple[int, ...]:
        """The numbers of a row's groups. A cell that the column does not have is in none."""
        found = (self._numbers.get(self._key(value)) for value in self._values(cell))
        return tuple(dict.fromkeys(number for number in found if number is not None))

    def _values(self, cell: object) -> list[str]:
        if self._joined and isinstance(cell, str):
            cell = cell.split(";")
        items = cell if isinstance(cell, list | tuple) else [cell]
        texts = (
            "" if str(each) in MISSING and not isinstance(each, str) else as_text(each).strip()
            for each in items
        )
        return ["" if text in MISSING_IN_FILES - {"NA"} else text for text in texts] or [""]

    def _key(self, value: str) -> str:
        day = _day(value)
        if self.by_month:
            return (day and _month(day, self._day_first)) or _NO_DATE
        # 7.0 is 7, but the code 007 is not, and the version 1.10 is not 1.1.
        return re.sub(r"^(-?\d+)\.0$", r"\1", fold(day or value)) or _BLANK

    def _is_day_first(self, days: Iterable[str]) -> bool:
        found = [match for day in days if (match := _YEAR_LAST.fullmatch(day))]
        day_first = any(int(each[1]) > 12 or each[2] == "." for each in found)
        month_first = any(int(each[3]) > 12 for each in found)
        unclear = [each[0] for each in found if int(each[1]) != int(each[3])]
        if unclear and day_first == month_first:
            raise PromptjaxError(
                f"The dates in the column {self.column!r}, such as {unclear[0]}, do not show "
                "whether the day or the month comes first. Write them as in 2025-01-31."
            )
        return day_first

    def _too_many(self) -> PromptjaxError:
        return PromptjaxError(
            f"The column {self.column!r} has over {MOST_GROUPS:,} different values. Give `by` one "
            "with fewer, or with dates such as 2025-01-31."
        )


def _day(value: str) -> str | None:
    """A date without its time, or None if the value is no date."""
    day = _TIME.sub(" ", value).strip() if len(value) < 64 else ""
    return day if _month(day, True) or _month(day, False) else None


@functools.lru_cache(2**14)
def _month(day: str, day_first: bool) -> str | None:
    year = month = 0
    if match := _YEAR_FIRST.fullmatch(day):
        year, month = int(match[1]), int(match[2])
    elif match := _YEAR_LAST.fullmatch(day):
        year, month = int(match[4]), int(match[3 if day_first else 1])
        year += 0 if year >= 100 else 2000 if year < 69 else 1900  # As strptime has it.
    elif _WITH_MONTH_NAME.fullmatch(day):
        from dateutil.parser import parse

        with (
            contextlib.suppress(ValueError, OverflowError),
            warnings.catch_warnings(action="ignore"),
        ):
            # What the text does not say comes from the default, and so differs.
            first, second = (parse(day, default=datetime.datetime(n, n, 1)) for n in (1, 2))
            if (first.year, first.month) == (second.year, second.month):
                year, month = first.year, first.month
    return f"{year}-{month:02}" if 1 <= month <= 12 and 1800 <= year < 2200 else None
