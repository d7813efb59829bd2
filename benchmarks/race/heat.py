"""One row's race: the contestants warm up, and then take turns on the same texts."""

import contextlib
import dataclasses
import functools
import statistics
import sys
import time
from collections.abc import Collection

import numpy as np

from race.contestants import OURS, OURS_NARROW, Contestant, contestants
from race.job import Job
from race.operations import operations
from race.rows import Row
from race.worker import Worker

# The largest difference in a score that is exact, and that is a fault even in bfloat16.
_EXACT, _WRONG = 2e-3, 1.0
# A sum over tokens may differ by this share too: PyTorch's float32 softmax errs by 3e-5 on each.
_ROUNDING, _NARROW_ROUNDING = 2e-5, 0.02
# The libraries that read a prefix again for every sequence.
_SHARE_NOTHING = ("minicons", "lm-eval")


@dataclasses.dataclass
class Entry:
    """A contestant at work on `job`, and its figures.

    Attributes:
      cold: The seconds from its start to its first scores.
      scores: Its latest.
      seconds: For all the row's texts, in each warm round that it ran.
    """

    contestant: Contestant
    worker: Worker
    job: Job
    device: str = ""
    batch: int = 0
    cold: float = 0.0
    scores: list[float] = dataclasses.field(default_factory=list)
    seconds: list[float] = dataclasses.field(default_factory=list)

    @property
    def is_ours(self) -> bool:
        return self.contestant.name in (OURS, OURS_NARROW)


class Heat(contextlib.ExitStack):
    """Leaving it ends the contestants' processes."""

    def __init__(
        self, row: Row, peers: Collection[str], *, peer_python: str, deadline: float | None = None
    ) -> None:
        super().__init__()
        self.row, self.entries = row, dict[str, Entry]()
        # By type, the operations a second of large matrix products in each round.
        self.rates: dict[str, list[float]] = {}
        for each in contestants(row.job, [OURS, OURS_NARROW, *peers]):
            python = peer_python if each.name in peers else sys.executable
            worker = self.enter_context(Worker(each, python=python, deadline=deadline))
            # An int8 contestant quantises the float32 weights itself.
            job = dataclasses.replace(row.job, dtype=each.dtype.replace("int8", "float32"))
            self.entries[each.name] = Entry(each, worker, job)

    @functools.cached_property
    def operations(self) -> float:
        return operations(self.row.job)

    def warm_up(self, entry: Entry) -> None:
        """Loads and compiles. Nothing that a ratio rests on is timed, so several may at once."""
        began, job = time.perf_counter(), entry.job
        entry.device = entry.worker.ask("open", job)
        if not entry.is_ours:
            shortest = [min(job.texts, key=len)]
            job = dataclasses.replace(job, texts=shortest, demonstrations=(), demos="none")
        entry.worker.ask("score", job, 1)
        entry.cold = time.perf_counter() - began
        if entry.contestant.gauges:
            entry.worker.ask("rate")

    def run(self, *, rounds: int, patience: float) -> None:
        """A peer that has run for `patience` seconds sits out the other rounds."""
        for entry in self.entries.values():
            if not entry.is_ours:
                self._choose_batch(entry)
        for _ in range(rounds):
            for entry in self.entries.values():
                if entry.is_ours or sum(entry.seconds) < patience:
                    self._take_turn(entry)

    def _choose_batch(self, peer: Entry) -> None:
        job, peer.batch = peer.job, 1
        if peer.contestant.name in _SHARE_NOTHING and (
            job.demos == "concat" or job.method == "chat"
        ):
            # Every sequence is long and costs about the same, so a few texts tell the time for all.
            peer.job = _first_texts(job, len(job.texts) / 16)
        elif peer.contestant.batches:
            peer.batch = _best_batch(peer.worker, _first_texts(job, self.row.trial), self.row.guess)

    def _take_turn(self, entry: Entry) -> None:
        before = entry.contestant.gauges and entry.worker.ask("rate")
        seconds, entry.scores = entry.worker.ask("score", entry.job, entry.batch)
        entry.seconds.append(seconds * len(self.row.job.texts) / len(entry.job.texts))
        if before:
            rate = (before + entry.worker.ask("rate")) / 2
            self.rates.setdefault(entry.contestant.dtype, []).append(rate)

    def texts_a_second(self, entry: Entry) -> float:
        return len(self.row.job.texts) / statistics.median(entry.seconds)

    def times(self, entry: Entry, ours: str) -> float:
        """How many times as long as the contestant named `ours` it takes."""
        return _median_ratio(entry.seconds, self.entries[ours].seconds)

    def share(self, entry: Entry) -> float | None:
        """Its needed operations a second, over the matrix rate of its type if that was gauged."""
        if not (rates := self.rates.get(entry.contestant.dtype)):
            return None
        return _median_ratio([self.operations / rate for rate in rates], entry.seconds)

    def error(self, entry: Entry) -> float:
        """The largest difference from our float32 scores."""
        expected = self.entries[OURS].scores[: len(entry.scores)]
        return float(np.abs(np.subtract(entry.scores, expected)).max())

    def agrees(self, entry: Entry) -> bool:
        """Whether the error is no more than its type explains."""
        size = np.abs(self.entries[OURS].scores).max()
        if entry.contestant.dtype == "float32":
            return self.error(entry) <= _EXACT + _ROUNDING * size
        return self.error(entry) <= _WRONG + _NARROW_ROUNDING * size


def _median_ratio(above: list[float], below: list[float]) -> float:
    """Round by round. One that sat out is held against all rounds, or an odd one would decide."""
    if len(above) != len(below):
        return statistics.median(above) / statistics.median(below)
    return float(np.median(np.divide(above, below)))


def _first_texts(job: Job, count: float) -> Job:
    return dataclasses.replace(job, texts=job.texts[: max(1, round(count))])


def _best_batch(worker: Worker, trial: Job, guess: int) -> int:
    """Halves or doubles the batch for as long as that is faster."""
    # About as many sequences as the trial has.
    each = {"pseudo_perplexity": 20, "cloze": len(trial.templates), "nli": len(trial.words)}
    most = len(trial.requests()) if trial.causal else len(trial.texts) * each.get(trial.method, 1)

    @functools.cache
    def seconds(batch: int) -> float:
        return worker.ask("score", trial, batch)[0] if 0 < batch < 2 * most else np.inf

    batch = min(guess, most)
    while (best := min([batch, batch // 2, batch * 2], key=seconds)) != batch:
        batch = best
    return batch
