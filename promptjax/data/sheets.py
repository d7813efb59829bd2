"""Choosing the sheet of a workbook that holds the table, among notes, legends and summaries."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

from promptjax.data.cells import as_text
from promptjax.data.columns import (
    LABEL_NAMES,
    TEXT_NAMES,
    are_numbers,
    count_words,
    name_key,
    prose_among,
)
from promptjax.data.header import (
    ID_NAMES,
    Cells,
    extent,
    holds_results,
    named_header,
    unfamiliar_header,
)
from promptjax.data.input_file import InputFile
from promptjax.errors import PromptjaxError

RESULTS, SUMMARY, TO_LABEL = "Results", "Summary", "To label"

_NOTES_TITLES = frozenset(
    {"readme", "note", "notes", "instructions", "guidelines", "about", "info", "cover", "legend"}
    | {"codebook", "summary", "说明", "說明", "备注", "備註"}
)
# Familiar names of a column of texts that are as usual over a few notes.
_NOTES_HEADINGS = {"comment", "comments", "content", "feedback", "message", "内容", "內容"}
_MAX_NOTES_ROWS = 30
# What a sheet shows of being the table, from a header that notes do not have to mere words.
_EVIDENT, _FAMILIAR, _POSSIBLE, _PROSE, _WORDS, _NO_TEXTS = 8, 6, 4, 2, 1, -8


def choose_sheet(file: InputFile, samples: Mapping[str, Sequence[Cells]]) -> str:
    """The title of the sheet to read, given the first rows of each visible one."""
    sheets = [
        _Sheet(file, title, rows) for title, rows in samples.items() if any(map(extent, rows))
    ]
    if not sheets:
        raise file.error("found no texts in it.")
    if len(sheets) == 1:
        return sheets[0].title

    has_results = any(sheet.is_ours and sheet.title == RESULTS for sheet in sheets)
    rivals = [sheet for sheet in sheets if not (has_results and sheet.title == SUMMARY)]
    requests = [each for each in (*file.asked.text_columns, file.asked.pair_column) if each]
    # Columns that no sheet has may be meant for another file, and are reported later if not.
    asked_for = [sheet for sheet in rivals if all(map(sheet.has_column, requests))]
    names = {name_key(each) for each in requests if asked_for and not each.isdecimal()}
    rivals = asked_for or rivals
    longest = max((sheet.length for sheet in rivals if sheet.prose), default=0)
    scores = [sheet.score(names, longest) for sheet in rivals]
    best = [sheet for sheet, score in zip(rivals, scores, strict=True) if score == max(scores)]
    # Sheets with one header, such as a sheet a month, are all tables of texts, and any that is like
    # our own further on is a working copy. Otherwise one of them may be no such table at all.
    are_alike = best[0].columns and all(sheet.columns == best[0].columns for sheet in best)
    if len(best) > 1 and not (are_alike or best[0].is_ours):
        raise file.error(
            f"cannot tell which sheet to read, of {_titles(best)}. Hide the others, or name a "
            "column that only one of them has with `text_column`."
        )
    file.note(f"read only the sheet {best[0].title!r}, of {_titles(sheets)}.")
    return best[0].title


class _Sheet:
    """What the first rows of a sheet show."""

    def __init__(self, file: InputFile, title: str, sample: Sequence[Cells]) -> None:
        header = named_header(file, sample)
        if header is None:
            with suppress(PromptjaxError):  # a header that is in doubt is no evidence
                header = unfamiliar_header(file, sample)
        filled = [cells for cells in sample if extent(cells)]
        top = [] if header is None else list(map(as_text, sample[header]))
        body = filled if header is None else list(filter(extent, sample[header + 1 :]))
        first = list(map(as_text, filled[0][: extent(filled[0])]))
        rows = [{str(i): cell for i, cell in enumerate(cells)} for cells in body]

        self.title, self.length, self._width = title, len(body), max(map(extent, filled))
        self.prose = set(prose_among(rows, list(map(str, range(self._width)))))
        self.is_ours = holds_results(first) or (title == TO_LABEL and "label" in first)
        self._keys = {name_key(name): str(i) for i, name in enumerate(top) if name_key(name)}
        self.columns, self._rows = list(self._keys), rows
        self._label = name_key(file.asked.label_column)
        self._says_notes = bool({name_key(title), name_key(" ".join(first))} & _NOTES_TITLES)

    def has_column(self, request: str) -> bool:
        by_position = request.isdecimal() and int(request) <= self._width
        return by_position or name_key(request) in self._keys

    def score(self, names: Collection[str], longest: int) -> int:
        """`names` are the columns of texts that were asked for; `longest` is a rival's length."""
        level = self._level(names)
        is_dwarfed = longest > max(_MAX_NOTES_ROWS, 5 * self.length) and level <= _POSSIBLE
        # The texts themselves may be notes, so a title does not outweigh a whole header.
        is_notes = self._says_notes and (level < _EVIDENT or self._width == 1)
        return level + (self._label in self._keys) - 2 * is_dwarfed - 3 * is_notes

    def _level(self, names: Collection[str]) -> int:
        named = {
            key: column
            for key, column in self._keys.items()
            if key in (names or TEXT_NAMES)
            and (key == "text" or not are_numbers(row.get(column) for row in self._rows))
        }
        has_partner = self._keys.keys() & {*ID_NAMES, *LABEL_NAMES, self._label}
        if self.is_ours or (named and has_partner):
            return _EVIDENT
        # A list of the fields has "text" too, but over other names and beside their meanings.
        if named and (not self.prose or self.prose & set(named.values())):
            if "text" in named or self.length > _MAX_NOTES_ROWS:
                return _EVIDENT
            return _FAMILIAR if named.keys() - _NOTES_HEADINGS else _POSSIBLE
        if self.prose:
            return _POSSIBLE if len(self._keys) > 1 else _PROSE
        has_words = any(count_words(cell) for row in self._rows for cell in row.values())
        return _WORDS if has_words else _NO_TEXTS


def _titles(sheets: Sequence[_Sheet]) -> str:
    return ", ".join(repr(sheet.title) for sheet in sheets)
