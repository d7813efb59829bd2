"""Plain text: one row a line."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from promptjax.data.cells import as_text
from promptjax.data.formulas import Escaper
from promptjax.data.input_file import SAMPLE_ROWS, Append, ColumnTypes, InputFile, Records, Row

_ESCAPES = str.maketrans({"\\": r"\\", "\t": r"\t", "\n": r"\n", "\r": r"\r"})


def read(file: InputFile) -> Records:
    tabs = [line.strip().count("\t") for line in islice(file.lines(), SAMPLE_ROWS) if line.strip()]
    if len(tabs) > 1 and len(set(tabs)) == 1 and tabs[0] and not file.asked.text_column:
        raise file.error(
            "every line has a tab, so it may be a table without a header. If it is, give the "
            "position of the texts, as in `text_column=1`; if not, give `text_column=text`."
        )

    def rows() -> Iterator[tuple[int, Row]]:
        for number, line in enumerate(file.lines(), 1):
            yield number, {"text": line.rstrip("\r\n")}

    return Records(["text"], rows)


@contextmanager
def write(path: Path, layout: ColumnTypes, *, escape: Escaper) -> Iterator[Append]:
    """A header and then tab-separated cells, escaped and never quoted, for `cut` and `awk`."""

    def line(cells: Iterable[Any]) -> str:
        texts = (as_text(cell).translate(_ESCAPES) for cell in cells)
        return "\t".join(escape(text, quoted=False) for text in texts) + "\n"

    with path.open("w", encoding="utf-8", newline="") as stream:
        stream.write(line(layout))
        yield lambda rows: stream.writelines(line(map(row.get, layout)) for row in rows)
