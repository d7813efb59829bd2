"""Clocks and gauges that every contestant reads alike."""

import os
import platform
import re
import resource
import time
from collections.abc import Callable
from pathlib import Path

# Those that set the speed of a matrix product, as Linux names them on x86 and on Arm.
_INSTRUCTIONS = "avx2 avx512f avx512_bf16 avx_vnni avx512_vnni amx_bf16 amx_int8 sve bf16 i8mm"


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def resident_peak() -> int:
    """The most bytes of memory that this process has held."""
    if (status := Path("/proc/self/status")).exists():  # There, ru_maxrss counts the parent's too.
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) * 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # macOS gives bytes.


def processor() -> str:
    """Its name, the cores that we may use, and its instructions for matrix products."""
    if not (file := Path("/proc/cpuinfo")).exists():
        return f"{platform.processor()}, {os.cpu_count()} cores, instructions unknown"
    facts = dict(re.findall(r"^(.+?)\s*: (.*)$", file.read_text(), re.MULTILINE))
    flags = (facts.get("flags") or facts.get("Features", "")).split()
    named = " ".join(each for each in _INSTRUCTIONS.split() if each in flags) or "no vector"
    name = facts.get("model name", platform.machine())
    return f"{name}, {len(os.sched_getaffinity(0))} cores, {named} instructions"
