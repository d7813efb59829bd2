"""Progress through a job, reported as shares of the whole that add up to one."""

from collections.abc import Callable

Progress = Callable[[float], object]


def silent(share: float) -> None:
    """Reports nothing."""


def part(progress: Progress, weight: float) -> Progress:
    """Progress through a part that makes up `weight` of the job."""
    return lambda share: progress(share * weight)
