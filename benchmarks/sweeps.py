"""Runs a sweep of `configs/`, and judges a paper's findings by its cells.

The cells are kept in `build/papers/`, so only those that are missing are run.
"""

import dataclasses
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import shared_data
from jaxtyping import Float
from printing import header, show

from promptjax.experiments.cell import DEFAULTS
from promptjax.reports.sweep.results import Run, mean_interval
from promptjax.reports.sweep.writing import read_studies
from promptjax.saved.sweep import SweepFolder

TASK_NAMES = {
    "sst2": "SST-2",
    "sst5": "SST-5",
    "mr": "MR",
    "trec": "TREC",
    "agnews": "AG News",
    "douban": "Douban",
    "weibo": "Weibo",
    "waimai": "Waimai",
    "ecommerce": "eCommerce",
}


@dataclasses.dataclass(frozen=True)
class Runs:
    """Some finished cells."""

    runs: Sequence[Run]

    def __call__(self, variant: str | None = None, **settings: Any) -> "Runs":
        """Those of a variant that have these settings."""
        return Runs(
            [
                run
                for run in self.runs
                if variant in (None, run.entry["variant"])
                and settings.items() <= (DEFAULTS | run.entry["settings"]).items()
            ]
        )

    def __add__(self, other: "Runs") -> "Runs":
        return Runs([*self.runs, *other.runs])

    def by_text(self, measure: str = "accuracy") -> Float[np.ndarray, " text"]:
        return np.mean([run.values[measure] for run in self.runs], axis=0)

    def by_run(self, measure: str = "accuracy") -> Float[np.ndarray, " run"]:
        return np.nanmean([run.values[measure] for run in self.runs], axis=1)

    def mean(self, measure: str = "accuracy") -> str:
        return f"{self.by_run(measure).mean():.1f}"

    def mean_and_worst(self) -> str:
        return self.mean() + f" / {self.by_run().min():.0f}" * (len(self.runs) > 1)


def sweep(config: str, workdir: str, settings: Mapping[str, object] = {}, **more: object) -> Runs:
    """`settings` are as `--config.KEY`. The sweep's own output goes to standard error."""
    folder = f"build/papers/{workdir}"
    flags = [f"--config={config}.py", f"--workdir={folder}", f"--data_dir={shared_data.path('')}"]
    for key, value in {**settings, **more}.items():
        axis = value if isinstance(value, list | tuple) else [value]
        flags.append(f"--config.{key}={','.join(map(str, axis))}")
    print("promptjax sweep", *flags, file=sys.stderr, flush=True)
    command = [sys.executable, "-m", "promptjax", "sweep", *flags]
    subprocess.run(command, stdout=sys.stderr, check=True)
    [study] = read_studies(SweepFolder(folder))
    return Runs(list(study.all_runs()))


def above_zero(gaps: Float[np.ndarray, " text"]) -> str:
    """The verdict on a finding that predicts a positive mean."""
    gaps = gaps[~np.isnan(gaps)]
    low, high = mean_interval(gaps) if np.ptp(gaps) else (gaps[0], gaps[0])
    verdict = "**held**" if low > 0 else "**did not hold**" if high < 0 else "cannot tell"
    return f"{verdict}, {gaps.mean():+.1f} [{low:.1f}, {high:.1f}]".replace("-", "−")


def beats(first: Runs, second: Runs, measure: str = "accuracy") -> str:
    return above_zero(first.by_text(measure) - second.by_text(measure))


def has_better_worst(first: Runs, second: Runs) -> str:
    ours, theirs = first.by_run().min(), second.by_run().min()
    verdict = (
        "**held**" if ours > theirs else "**did not hold**" if ours < theirs else "cannot tell"
    )
    return f"{verdict}, {ours:.0f} against {theirs:.0f}"


def by_task(corner: str, runs: Runs, rows: Mapping[str, Callable[[Runs], str]]) -> None:
    """A table with a column for each task. A row makes a cell of the runs on one task."""
    tasks = dict.fromkeys(run.entry["settings"]["task"] for run in runs.runs)
    header(corner, *(TASK_NAMES.get(task, task) for task in tasks))
    for name, cell in rows.items():
        show(name, *(cell(runs(task=task)) for task in tasks))


def run_parts(*parts: Callable[[], None]) -> None:
    """Those that the command line names, or else all."""
    by_name = {part.__name__: part for part in parts}
    for name in sys.argv[1:] or by_name:
        by_name[name]()
