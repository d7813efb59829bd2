"""The table, which is on disk at every moment, so that a run that is cut short leaves its lines."""

import sys
import threading
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

OK, FAILED, NOT_RUN = "ok", "FAILED", "out of time"
_HEADER = (
    "| work | result | float32's error | bfloat16's error | texts a second | PyTorch's | ratio "
    "| share of the bfloat16 rate | notes | done at, s |\n|---|---|" + "--:|" * 6 + "---|--:|"
)


class Line(NamedTuple):
    result: str
    exact_error: str = ""
    narrow_error: str = ""
    speed: str = ""
    peer_speed: str = ""
    ratio: str = ""
    share: str = ""
    notes: str = ""


class Table:
    def __init__(self, file: Path, title: str, names: Iterable[str]) -> None:
        self._file, self._title, self._lock = file, title, threading.Lock()
        self.lines, self._times = dict.fromkeys(names, Line(NOT_RUN)), dict[str, str]()
        self._began = time.monotonic()
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(str(self))

    def add(self, name: str, line: Line) -> None:
        with self._lock:
            self.lines[name], self._times[name] = line, f"{time.monotonic() - self._began:.0f}"
            self._file.write_text(str(self))
            print(self._text(name), file=sys.stderr, flush=True)

    def fail(self, name: str, log: str) -> None:
        """The table gets the log's last line, and standard error its end."""
        print(f"{name}:\n{log[-3000:]}", file=sys.stderr, flush=True)
        last = log.strip().rpartition("\n")[2]
        self.add(name, Line(FAILED, notes=last[:200].replace("|", "/")))

    def _text(self, name: str) -> str:
        return f"| {' | '.join([name, *self.lines[name], self._times.get(name, '')])} |"

    def __str__(self) -> str:
        return "\n".join([self._title, "", _HEADER, *map(self._text, self.lines), ""])
