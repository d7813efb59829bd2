"""Choosing the columns of texts and of labels."""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

from promptjax.data.cells import as_number, as_text, fold
from promptjax.data.input_file import SAMPLE_ROWS, InputFile, Row
from promptjax.errors import did_you_mean

LABEL_NAMES = ("label", "labels", "标签", "標籤")
# These follow `label` in rows to label: how the row was picked, and the model that labelled it.
PICKED, LABELLED_BY = "picked", "labelled_by"
AT_RANDOM, FOR_DOUBT = "random", "doubtful"
TEXT_NAMES = frozenset(
    {"text", "texts", "sentence", "review", "comment", "content", "message", "body", "tweet"}
    | {"sentences", "reviews", "comments", "feedback", "document", "reviewtext", "commenttext"}
    | {"文本", "内容", "內容", "评论", "評論", "评价", "評價", "正文", "句子", "留言"}
    | {"评论内容", "評論內容", "评价内容", "評價內容", "文本内容", "文本內容"}
)
_PREDICTION = re.compile(r"(?P<prefix>.+_|)prediction(?P<suffix>_\d+|)", re.DOTALL)
_PROBABILITY = re.compile(r"p_.+|probabilities(_\d+)?", re.DOTALL)
_OTHER_RESULT = re.compile(r"(template|scores|confidence)(_\d+)?")
_CELLS_TO_JUDGE = 5
# Some scripts have no spaces: a Chinese word averages two characters, and one of Thai, Lao, Burmese
# or Khmer four. In Indian scripts, a word's second character is often a vowel mark and no letter.
_WORD = re.compile(
    r"[\u3040-\u9fff]{2}|[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]{1,4}"
    r"|(?<!\S)[^\W\d_](?:[^\W\d_]|[\u0900-\u0dff])+"
)


def name_key(name: Any) -> str:
    """A column's name without case, spaces, hyphens and underscores, for comparing."""
    return fold(as_text(name)).replace("_", "").replace("-", "")


def count_words(value: Any) -> int:
    """Roughly how many words a cell starts with. Numbers, dates and addresses count for little."""
    return len(_WORD.findall(value[:500])) if isinstance(value, str) else 0


def unused_name(name: str, taken: Collection[str]) -> str:
    """`name`, or else the first of `name_2`, `name_3`... that is free."""
    candidate, number = name, 1
    while candidate in taken:
        number += 1
        candidate = f"{name}_{number}"
    return candidate


class Run(NamedTuple):
    """The columns of an earlier run's results, which begin with its prediction.

    Attributes:
      prefix, suffix: What its `name`, and a clash with another run, added to each column's name.
    """

    columns: list[str]
    prefix: str
    suffix: str


def earlier_runs(columns: Sequence[str]) -> list[Run]:
    """Each `prediction` that has probabilities after it, with those and the results that follow."""
    runs = []
    for start, column in enumerate(columns):
        if not (match := _PREDICTION.fullmatch(column)):
            continue
        prefix, results = match["prefix"], list[str]()
        for later in columns[start + 1 :]:
            name = later.removeprefix(prefix) if later.startswith(prefix) else ""
            if _PROBABILITY.fullmatch(name) or (results and _OTHER_RESULT.fullmatch(name)):
                results.append(later)
            elif results or _PREDICTION.fullmatch(name):
                break
        # Other programs have columns such as model_prediction too.
        if results and (not prefix or results[-1].startswith(f"{prefix}confidence")):
            runs.append(Run([column, *results], prefix, match["suffix"]))
    return runs


def earlier_results(columns: Sequence[str]) -> list[str]:
    return [column for run in earlier_runs(columns) for column in run.columns]


def holds_predictions(column: object, columns: Sequence[str]) -> bool:
    """Whether this one of the `columns` has an earlier run's answers."""
    return any(run.columns[0] == column for run in earlier_runs(columns))


def is_about_labels(column: str) -> bool:
    """Whether it says how rows were picked or who labelled them. It holds no texts or labels."""
    return bool(re.fullmatch(r"(labell?edby|picked)\d*", name_key(column)))


def before_label(columns: Sequence[str]) -> Sequence[str] | None:
    """The input's own columns, if these end as those of rows to label do."""
    for last in (LABELLED_BY, PICKED):
        columns = columns[:-1] if list(columns[-1:]) == [last] else columns
    return columns[:-1] if list(columns[-1:]) == ["label"] else None


def choose_label_column(file: InputFile, columns: Sequence[str]) -> str | None:
    """The column that the user asked for, or one with a default name."""
    if request := file.asked.label_column:
        if file.asked.labels_optional and _find(file, columns, request, "label_column") is None:
            file.note(f"there is no column {request!r}, so the texts have no labels.")
            return None
        if not _is_for_another_file(file, columns, [request], "label_column"):
            return requested(file, columns, request, "label_column")
    if request != "":
        for name in LABEL_NAMES:
            if column := _named(file, columns, name, "label_column"):
                return column
    return None


def choose_pair_column(file: InputFile, columns: Sequence[str]) -> str | None:
    if not (request := file.asked.pair_column):
        return None
    is_borrowed = _is_for_another_file(file, columns, [request], "pair_column")
    usual = is_borrowed and _named(file, columns, "pair", "pair_column")
    return usual or requested(file, columns, request, "pair_column")


def choose_text_columns(
    file: InputFile, columns: Sequence[str], rows: Iterable[Row], *, taken: Sequence[str]
) -> list[str]:
    """Those that the user asked for, or else a guess. The `taken` ones hold something else."""
    requests = file.asked.text_columns
    require_all_parts(file, columns, unread=())
    if requests and not _is_for_another_file(file, columns, requests, "text_column"):
        return list(dict.fromkeys(requested(file, columns, r, "text_column") for r in requests))
    return [_guess_text_column(file, columns, rows, taken=taken)]


def require_all_parts(file: InputFile, columns: Sequence[str], *, unread: Sequence[str]) -> None:
    """A text of several columns may come whole in one instead, but never with a part missing."""
    requests = file.asked.text_columns
    missing = [each for each in requests if _find(file, columns, each, "text_column") is None]
    if len(requests) > 1 and missing and (len(missing) < len(requests) or unread):
        raise file.error(
            f"there is no column {missing[0]!r}, and the classifier reads {_listed(requests)} as "
            f"one text.{did_you_mean(missing[0], columns)} Add the column, or choose among "
            f"{_listed(columns)} with `text_column`, which may be repeated."
        )


def note_columns(file: InputFile, chosen: Sequence[str], *, unread: Sequence[str]) -> None:
    """Says which columns of prose are read, where there is more than one."""
    if unread:
        file.note(
            f"read {_listed(chosen)} and not {_listed(unread)}; repeat `text_column` to read "
            "several columns as one text."
        )
    elif len(chosen) > 1:
        file.note(f"read {_listed(chosen)} as one text.")


def _guess_text_column(
    file: InputFile, columns: Sequence[str], rows: Iterable[Row], *, taken: Sequence[str]
) -> str:
    """The column `text`, or the one that evidently holds texts."""
    if column := _named(file, columns, "text", "text_column"):
        return column

    if len(columns) == 1 and not taken:
        return columns[0]

    others = [column for column in columns if column not in taken]
    sample = _showing_each(others, rows)
    values = {c: [row[c] for row in sample if as_text(row.get(c)).strip()] for c in others}
    familiar = [c for c in others if name_key(c) in TEXT_NAMES and not are_numbers(values[c])]
    prose = prose_among(sample, others)
    worded = [c for c in others if any(map(count_words, values[c]))]
    if familiar and prose and not set(familiar) & set(prose):
        candidates = familiar + prose  # the names and the contents disagree
    else:
        candidates = familiar or prose or worded
    if len(candidates) != 1:
        raise file.error(
            "cannot tell which column holds the texts. "
            f"Choose one of {_listed(candidates or columns)} with `text_column`, or repeat it to "
            "read several."
        )
    file.note(f"took the texts from the column {candidates[0]!r}; `text_column` sets another.")
    return candidates[0]


def _showing_each(columns: Sequence[str], rows: Iterable[Row]) -> list[Row]:
    """The first rows, and later ones that fill a column which is nearly blank until then."""
    sample: list[Row] = []
    wanted = dict.fromkeys(columns, _CELLS_TO_JUDGE)
    for row in rows:
        filled = [column for column in wanted if as_text(row.get(column)).strip()]
        if filled or len(sample) < SAMPLE_ROWS:
            sample.append(row)
        elif not wanted:
            break
        wanted = {c: left for c, count in wanted.items() if (left := count - (c in filled))}
    return sample


def are_numbers(values: Iterable[Any]) -> bool:
    """Whether there are values, and all those that are not blank are numbers."""
    texts = [text for text in map(as_text, values) if text.strip()]
    return bool(texts) and all(as_number(text) is not None for text in texts)


def prose_among(sample: Sequence[Row], columns: Sequence[str]) -> list[str]:
    """The columns whose cells have over two words on average, where they are not blank."""
    cells = {c: [row[c] for row in sample if as_text(row.get(c)).strip()] for c in columns}
    return [c for c in columns if sum(map(count_words, cells[c])) > 2 * len(cells[c])]


def requested(file: InputFile, columns: Sequence[str], request: str, option: str) -> str:
    if (column := _find(file, columns, request, option)) is not None:
        return column
    raise file.error(
        f"there is no column {request!r}.{did_you_mean(request, columns)} "
        f"Give `{option}` one of {_listed(columns)}, or a position from 1."
    )


def _is_for_another_file(
    file: InputFile, columns: Sequence[str], requests: Sequence[str], option: str
) -> bool:
    missing = [each for each in requests if _find(file, columns, each, option) is None]
    if is_borrowed := bool(missing) and option in file.asked.borrowed:
        file.note(f"there is no column {missing[0]!r}; `{option}` names this file's own.")
    return is_borrowed


def _find(file: InputFile, columns: Sequence[str], request: str, option: str) -> str | None:
    if request in columns:
        return request
    if request.isdecimal() and 1 <= int(request) <= len(columns):
        return columns[int(request) - 1]
    return _named(file, columns, request, option)


def _named(file: InputFile, columns: Sequence[str], name: str, option: str) -> str | None:
    matches = [column for column in columns if name_key(column) == name_key(name)]
    if len(matches) > 1:
        raise file.error(f"the columns {_listed(matches)} are alike. Choose one with `{option}`.")
    return matches[0] if matches else None


def _listed(columns: Sequence[str]) -> str:
    return ", ".join(repr(column[:60]) for column in columns[:30]) + "..." * (len(columns) > 30)
