"""A sweep's finished cells, grouped into the rows and columns of its tables."""

import collections
import dataclasses
import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from scipy import stats

from promptjax.decisions.metrics import share_interval
from promptjax.reports.sweep import naming
from promptjax.reports.sweep.measures import per_text
from promptjax.saved.sweep import FinishedCell, SweepFolder

RESAMPLES = 2000


class RowKey(NamedTuple):
    model: str
    name: str


@dataclasses.dataclass(frozen=True)
class Run:
    """A finished cell."""

    entry: naming.Entry
    result: FinishedCell

    @functools.cached_property
    def values(self) -> dict[str, Float[np.ndarray, " text"]]:
        arrays = dict(self.result.arrays)
        if not self.entry["settings"].get("perplexity"):  # They only served to select a template.
            arrays.pop("perplexities", None)
        return {k: v for k, v in per_text(arrays).items() if not np.isnan(v).all()}

    @property
    def classes(self) -> list[str]:
        return [name for name, _ in self.result.record["words"]]


class Summary(NamedTuple):
    """Over a row's templates, seeds and splits.

    Attributes:
      spread: Their standard deviation.
      interval: For accuracy, the mean's 95% interval over test texts.
    """

    mean: float
    spread: float | None
    worst: float
    runs: list[float]
    interval: tuple[float, float] | None


class Difference(NamedTuple):
    """`first` minus `second`, with a 95% interval."""

    first: RowKey
    second: RowKey
    task: str
    mean: float
    low: float
    high: float
    texts: int


class Published(NamedTuple):
    source: str
    figures: Mapping[str, str]


class Study:
    """The results of one config.

    Attributes:
      runs: By row and task.
      missing: The entries of the cells that failed or have not run.
    """

    def __init__(self, layout: Mapping[str, Any], store: SweepFolder) -> None:
        self.title, self._layout = layout["title"], layout
        self.runs: dict[tuple[RowKey, str], list[Run]] = collections.defaultdict(list)
        self.missing: list[naming.Entry] = []
        self.entries: dict[RowKey, naming.Entry] = {}
        self._planned = collections.Counter[tuple[RowKey, str]]()
        models = naming.shortened([entry["model"] for entry in layout["cells"]])
        tasks = naming.shortened([naming.task_name(entry) for entry in layout["cells"]])
        for entry in layout["cells"]:
            entry["model"] = models[entry["model"]]
            entry["settings"]["task"] = tasks[naming.task_name(entry)]
            place = RowKey(entry["model"], naming.row_name(entry)), naming.task_name(entry)
            self._planned[place] += 1
            if result := "key" in entry and store.result(entry["key"]):
                self.runs[place].append(Run(entry, result))
                self.entries.setdefault(place[0], entry)
            else:
                self.missing.append(entry)
        self.runs = dict(self.runs)
        self.tasks = list(dict.fromkeys(task for _, task in self.runs))
        self.models = list(dict.fromkeys(row.model for row in self.entries))
        self.rows = sorted(self.entries, key=lambda row: self.models.index(row.model))
        present = {measure for run in self.all_runs() for measure in run.values}
        self.measures = [measure for measure in layout["metrics"] if measure in present]

    def all_runs(self) -> Iterator[Run]:
        return itertools.chain.from_iterable(self.runs.values())

    def label(self, row: RowKey) -> str:
        return f"{row.name} ({row.model})" if len(self.models) > 1 else row.name

    def lacks(self, row: RowKey, task: str) -> int:
        """How many of the planned runs are not there."""
        return self._planned[row, task] - len(self.runs.get((row, task), ()))

    def summary(self, row: RowKey, task: str, measure: str) -> Summary | None:
        if not (runs := [float(np.nanmean(each)) for each in self._values(row, task, measure)]):
            return None
        spread = float(np.std(runs, ddof=1)) if len(runs) > 1 else None
        if measure != "accuracy":
            return Summary(float(np.mean(runs)), spread, max(runs), runs, None)
        judged = [run for run in self.runs[row, task] if measure in run.values]
        return Summary(float(np.mean(runs)), spread, min(runs), runs, accuracy_interval(judged))

    def published(self, row: RowKey, measure: str) -> list[Published]:
        """The figures for the row's model. If the papers used another, those for each of theirs."""
        variant = self.entries[row]["variant"]
        tables = [each for each in self._layout["published"] if each["metric"] == measure]
        tables = [each for each in tables if variant in each["figures"]]
        same = [table for table in tables if table.get("model") == row.model]
        found = []
        for table in same or tables:
            model = "" if same or "model" not in table else f" ({table['model']})"
            figures = zip(table["tasks"], map(_format, table["figures"][variant]), strict=True)
            found.append(Published(table["source"] + model, dict(figures)))
        return [each for each in found if each.figures.keys() & set(self.tasks)]

    @functools.cached_property
    def differences(self) -> list[Difference]:
        """In the first measure."""
        found = (
            self._difference(first, second, task)
            for first, second in self._pairs()
            for task in self.tasks
        )
        return list(filter(None, found)) if self.measures else []

    def _pairs(self) -> Iterator[tuple[RowKey, RowKey]]:
        if (compare := self._layout["compare"]) is None:
            yield from ((row, self.rows[0]) for row in self.rows[1:])
            return
        for names, first, second in itertools.product(compare, self.rows, self.rows):
            variants = [self.entries[row]["variant"] for row in (first, second)]
            if variants == names and self._are_counterparts(first, second):
                yield first, second

    def _are_counterparts(self, first: RowKey, second: RowKey) -> bool:
        """Whether two variants' rows agree in whatever both variants vary, the model included."""

        def point(row: RowKey) -> dict[str, Any]:
            variant = self.entries[row]["variant"]
            models = {each.model for each in self.rows if self.entries[each]["variant"] == variant}
            return dict(self.entries[row]["axes"]) | (
                {"model": row.model} if len(models) > 1 else {}
            )

        ours, theirs = point(first), point(second)
        return all(ours[name] == theirs[name] for name in ours.keys() & theirs.keys())

    def _difference(self, first: RowKey, second: RowKey, task: str) -> Difference | None:
        """Paired by text: each one's mean over a row's runs is resampled with the other row's."""
        sides = [self._values(row, task, self.measures[0]) for row in (first, second)]
        runs = [run for row in (first, second) for run in self.runs.get((row, task), ())]
        if not all(sides) or len({run.result.arrays["rows"].tobytes() for run in runs}) > 1:
            return None
        gaps = np.mean(sides[0], axis=0) - np.mean(sides[1], axis=0)
        if len(gaps := gaps[~np.isnan(gaps)]) < 2:
            return None
        return Difference(first, second, task, float(gaps.mean()), *mean_interval(gaps), len(gaps))

    def _values(self, row: RowKey, task: str, measure: str) -> Sequence[Float[np.ndarray, " text"]]:
        return [
            run.values[measure] for run in self.runs.get((row, task), ()) if measure in run.values
        ]


def mean_interval(values: Float[np.ndarray, " text"]) -> tuple[float, float]:
    """The mean's 95% percentile interval, by resampling the texts."""
    low, high = stats.bootstrap(
        (values,), np.mean, n_resamples=RESAMPLES, batch=200, method="percentile", rng=0
    ).confidence_interval
    return float(low), float(high)


def accuracy_interval(runs: Sequence[Run]) -> tuple[float, float]:
    """Wilson's 95% interval for the runs' mean accuracy, over the choice of test texts.

    A text counts once, with its mean over the runs. Where runs disagree those means vary less than
    one run's results do, and so tell as much as a larger number of texts would (Kish 1965).
    """
    rows = np.concatenate([run.result.arrays["rows"] for run in runs])
    right = np.concatenate([run.values["accuracy"] for run in runs]) / 100
    judged = ~np.isnan(right)
    _, texts = np.unique(rows[judged], return_inverse=True)
    means = np.bincount(texts, right[judged]) / np.bincount(texts)
    share = np.mean([np.nanmean(run.values["accuracy"]) for run in runs]) / 100
    worth = np.clip(share * (1 - share) / max(means.var(), 1e-12), 1, len(runs))
    low, high = share_interval(share * worth * len(means), worth * len(means))
    return 100 * float(low), 100 * float(high)


def _format(figure: object) -> str:
    return f"{figure:.2f}" if isinstance(figure, int | float) else str(figure or "")
