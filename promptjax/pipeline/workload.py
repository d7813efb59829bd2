"""How large a job is and how long it may take, as far as that is known before a model loads."""

import dataclasses
import functools
import math
import numbers
import time
import zlib
from collections.abc import Callable, Sequence

import numpy as np

from promptjax.core.inputs import Text
from promptjax.errors import PromptjaxError
from promptjax.runtime import hosts

# So many checksums give the number of distinct texts to within a few percent.
_MOST_CHECKSUMS = 8192
# A smaller job is soon over, and a trial of its speed would only slow it down.
_LONG_CHARACTERS = 200_000
_MINUTES_TO_OFFER, _PLANNED = 10, 0.92


@dataclasses.dataclass(frozen=True, kw_only=True)
class Workload:
    """The texts that a classifier is about to answer.

    Attributes:
      distinct: About how many of the `rows` differ and are not blank.
      sample: Some of those, each as likely as another however often it comes.
      pass_seconds: The seconds that one pass over them takes.
      started: When the job began, by `time.monotonic`.
      minutes: What the whole job may take, if the user has set a limit.
      report: Gets a line on how long it will take, unless nobody is watching.
    """

    rows: int
    distinct: int
    sample: Sequence[Text]
    pass_seconds: float = 0.0
    started: float = dataclasses.field(default_factory=time.monotonic)
    minutes: float | None = None
    report: Callable[[str], object] | None = None

    @classmethod
    def of(cls, texts: Sequence[Text]) -> "Workload":
        (distinct := DistinctTexts()).add([text for text in texts if text.strip()])
        return cls(rows=len(texts), distinct=len(distinct), sample=distinct.sample)

    def limited(self, minutes: float | None, report: Callable[[str], object] | None) -> "Workload":
        require_minutes(minutes)
        return dataclasses.replace(self, minutes=minutes, report=report)

    @functools.cached_property
    def characters(self) -> float:
        """Of an average text."""
        return sum(len(str(text)) for text in self.sample) / max(len(self.sample), 1)

    def wants_estimate(self) -> bool:
        """Whether it is long, and the leader is watched. All hosts take part in the trial."""
        is_long = self.characters * self.distinct >= _LONG_CHARACTERS
        return is_long and bool(hosts.broadcast(np.array(bool(self.report))))

    def announce(self, seconds: float, *, more: bool = False, can_hurry: bool = True) -> None:
        line = f"time: about {spoken_duration(seconds)}{' more' * more} for {self.rows:,} rows"
        if can_hurry and self.minutes is None and seconds > 60 * _MINUTES_TO_OFFER:
            line += f". `minutes={_MINUTES_TO_OFFER}` would set a limit, at some cost in accuracy."
        if self.report:
            self.report(line)

    @property
    def seconds_left(self) -> float:
        """Of the budget, less a margin for all that its plan cannot foresee."""
        assert self.minutes is not None
        return float(hosts.broadcast(np.array(_PLANNED * 60 * self.minutes - self.elapsed)))

    def too_little(self, *, lacking: float) -> PromptjaxError:
        """For a budget that lacks so many seconds. The next trial of speed may come out slower."""
        assert self.minutes is not None
        enough = math.ceil(1.15 * (self.minutes + lacking / _PLANNED / 60) * 2) / 2
        return PromptjaxError(
            f"`minutes={self.minutes:g}` is too little for {self.rows:,} rows on this machine. "
            f"The least that would do is `minutes={enough:g}`."
        )

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.started


def require_minutes(minutes: object) -> None:
    is_number = isinstance(minutes, numbers.Real) and not isinstance(minutes, bool)
    if minutes is not None and not (is_number and float(minutes) > 0):  # type: ignore[arg-type]
        raise PromptjaxError(f"`minutes` must be a number above 0, such as 10, not {minutes!r}.")


def spoken_duration(seconds: float) -> str:
    """To two digits at most, since it is an estimate."""
    if seconds < 55:
        return f"{10 * max(round(seconds / 10), 1)} seconds"
    minutes = float(seconds) / 60
    amount, unit = (minutes, "minute") if minutes < 90 else (minutes / 60, "hour")
    amount = round(
        amount, 1 if unit == "hour" and amount < 10 else min(1 - int(math.log10(amount)), 0)
    )
    return f"{amount:g} {unit}{'s' * (amount != 1)}"


class DistinctTexts:
    """Counts them in constant memory, by keeping only those whose checksums end in enough zeros."""

    def __init__(self) -> None:
        self._kept, self._one_in = dict[int, Text](), 1

    def add(self, texts: Sequence[Text]) -> None:
        for text in texts:
            if (checksum := zlib.crc32(str(text).encode(errors="replace"))) % self._one_in == 0:
                self._kept[checksum] = text
            if len(self._kept) > _MOST_CHECKSUMS:
                self._one_in *= 2
                self._kept = {n: kept for n, kept in self._kept.items() if n % self._one_in == 0}

    @property
    def sample(self) -> list[Text]:
        return list(self._kept.values())

    def __len__(self) -> int:
        return len(self._kept) * self._one_in
