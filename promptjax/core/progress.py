"""Progress through a job, reported as shares of the whole that add up to one."""

import contextlib
import sys
from collections.abc import Callable, Iterator

from tqdm.auto import tqdm

Progress = Callable[[float], object]


def silent(share: float) -> None:
    """Reports nothing."""


def part(progress: Progress, weight: float) -> Progress:
    """Progress through a part that makes up `weight` of the job."""
    return lambda share: progress(share * weight)


@contextlib.contextmanager
def bar(title: str, total: int, *, unit: str = "texts", show: bool = True) -> Iterator[Progress]:
    """A progress bar on standard error. A log file gets one only for a long job, and seldom."""
    layout = "{desc}: {percentage:3.0f}%|{bar}| {n:.0f}/{total} {unit} [{elapsed}<{remaining}]"
    seconds = 0.2 if sys.stderr.isatty() or "ipykernel" in sys.modules else 30.0
    with tqdm(
        desc=title,
        total=total,
        unit=unit,
        bar_format=layout,
        disable=not (show and total),
        leave=False,
        smoothing=0,  # By the mean speed, since cheap and costly models take turns.
        delay=seconds,
        mininterval=seconds,
    ) as meter:
        yield lambda share: meter.update(min(share * total, total - meter.n))
