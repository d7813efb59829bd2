"""Clocks and gauges that every contestant reads alike."""

import resource
import time
from collections.abc import Callable
from pathlib import Path


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def resident_peak() -> int:
    """The most bytes of memory that this process has held."""
    if (status := Path("/proc/self/status")).exists():  # There, ru_maxrss counts the parent's too.
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) * 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # macOS gives bytes.
