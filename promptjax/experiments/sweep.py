"""Plans the cells of some grids, and runs those that are not finished."""

import collections
import dataclasses
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from promptjax.errors import PromptjaxError, cache_outcomes
from promptjax.experiments.cell import as_settings
from promptjax.experiments.datasets import Dataset
from promptjax.experiments.grid import Grid, Slot
from promptjax.experiments.jobs import Job, make_job
from promptjax.experiments.worker import Worker, perplexity_need, score_need
from promptjax.io import paths
from promptjax.io.digests import digest
from promptjax.models.checkpoint import open_checkpoint
from promptjax.pipeline.options import AUTO
from promptjax.reports.sweep.measures import per_text
from promptjax.reports.sweep.naming import cell_name
from promptjax.runtime import hosts
from promptjax.runtime.journal import chunks
from promptjax.saved.sweep import FinishedCell, SweepFolder
from promptjax.tuning.settings import WHOLE_MODEL_MODES


@dataclasses.dataclass
class Planned:
    """A cell with its job, or with why it has none or the job failed."""

    slot: Slot
    job: Job | None = None
    error: str | None = None

    def __str__(self) -> str:
        return cell_name(self.entry())

    def entry(self) -> dict[str, Any]:
        """As `sweep.json` has it."""
        (variant, axes, cell), job = self.slot, self.job
        entry = {"variant": variant, "axes": axes, "settings": cell.given(), "error": self.error}
        if cell.mode is not None:  # Its default is not that of `tune`, so a report states it.
            entry["settings"] = cell.given() | {"dropout": cell.tuning().dropout}
        if job is None:
            return entry | {"model": cell.model or "default"}
        return entry | {
            "key": job.key,
            "model": " + ".join(each.name for each in job.checkpoints),
            "revision": " + ".join(
                each.revision or f"files {digest(each.content)[:10]}" for each in job.checkpoints
            ),
            "origin": job.origin,
            "texts": job.texts_key,
            "labels_used": job.labels_used,
        }


class Sweep:
    """Making one reads the texts, each model's `config.json`, and a causal one's tokenizer."""

    def __init__(self, grids: Sequence[Grid], data_dir: paths.AnyPath | None) -> None:
        checkpoints = cache_outcomes(
            lambda name, revision: open_checkpoint(name, revision=revision)
        )
        self._studies = [(grid, list(_plan(grid, data_dir, checkpoints))) for grid in grids]
        self.cells = [each for _, planned in self._studies for each in planned]
        hosts.require_same("their cells", [each.job and each.job.key for each in self.cells])

    def preview(self, store: SweepFolder | None) -> Iterator[str]:
        """A line for each cell with the work that no earlier one has done, and the totals."""
        known, totals = set(store.scores.entries() if store else ()), collections.Counter[str]()
        journal = (store or SweepFolder("")).scores
        for each in self._in_order():
            if (job := each.job) is None or (store and store.result(job.key)):
                totals["finished" if job else "cannot run"] += 1
                yield f"{each}: {'finished' if job else f'cannot run. {each.error}'}"
                continue
            work = _work(job, journal.name, known)
            totals.update(work, **{"to run": 1})
            size = f"{len(job.texts)} texts, {job.labels_used} labels"
            yield f"{each}: {size}; {_list_counts(work) or 'no model call'}"
        states = {state: totals.pop(state, 0) for state in ("finished", "to run", "cannot run")}
        yield f"cells: {len(self.cells)} ({_list_counts(states)})"
        yield f"work: {_list_counts(totals) or 'none'}"

    def run(self, store: SweepFolder, report: Callable[[str], object]) -> list[Planned]:
        """Returns the cells that failed."""
        if not any(each.job for each in self.cells):  # An earlier run's index and report stay.
            raise PromptjaxError(f"No cell can run. {self.cells[0].error}")
        test_sets = {each.job.texts_key: each.job.texts for each in self.cells if each.job}
        for name, texts in test_sets.items():
            store.write_texts(name, list(map(str, texts)))
        self._record(store)
        worker, computed = Worker(store), 0
        for number, each in enumerate(self._in_order(), 1):
            if each.job is not None and store.result(each.job.key):
                continue
            heading, start = f"[{number}/{len(self.cells)}] {each}", time.monotonic()
            if result := _attempt(each, worker, store):
                computed += 1
                metric, values = next(iter(per_text(result.arrays).items()))
                seconds = time.monotonic() - start
                report(f"{heading}: {metric} {np.nanmean(values):.2f} ({seconds:.0f} s)")
            else:
                report(f"{heading}: failed. {each.error}")
                if each.job is not None:
                    self._record(store)
        failed = [each for each in self.cells if each.error]
        found = len(self.cells) - computed - len(failed)
        report(f"cells: {len(self.cells)} ({computed} run, {found} found, {len(failed)} failed)")
        report(f"models loaded: {worker.models.loads}")
        return failed

    def _in_order(self) -> list[Planned]:
        """Grouped by model, and otherwise as the configs have them."""
        groups = collections.defaultdict(list)
        for each in self.cells:
            model = each.job and [[c.content for c in each.job.checkpoints], each.job.cell.dtype]
            groups[digest(model)].append(each)
        return [each for group in groups.values() for each in group]

    def _record(self, store: SweepFolder) -> None:
        store.write_studies(
            [{**grid.layout, "cells": [p.entry() for p in cells]} for grid, cells in self._studies]
        )


def _attempt(planned: Planned, worker: Worker, store: SweepFolder) -> FinishedCell | None:
    """Runs a cell and stores it, or else leaves the cause in `planned`."""
    if (job := planned.job) is None:
        return None
    try:
        with as_settings():
            result = worker(job)
    except PromptjaxError as error:
        planned.error = str(error)
        return None
    except Exception as error:
        if hosts.count() > 1:
            raise  # The other hosts may not have met it, and would wait for ever.
        planned.error = repr(error)
        return None
    store.write_result(job.key, *result)
    if job.tuning_key:
        store.remove(f"tuning/{job.tuning_key}")
    return result


def _plan(grid: Grid, data_dir: paths.AnyPath | None, checkpoints: Any) -> Iterator[Planned]:
    datasets = cache_outcomes(lambda name: Dataset(name, grid.data.get(name, {}), data_dir))
    for slot in grid.slots:
        datasets(slot.cell.task)  # A task that does not exist is a mistake in the config.
        try:
            with as_settings():
                job = make_job(slot.cell, datasets, checkpoints)
                _ = job.key  # It reads a model's files, which may fail for this cell alone.
                yield Planned(slot, job)
        except PromptjaxError as error:
            yield Planned(slot, error=str(error))


def _work(job: Job, name: Callable[..., str], known: set[str]) -> collections.Counter[str]:
    """What a job adds to the pieces that are `known`, in texts under one template."""
    work, cell, templates = collections.Counter[str](), job.cell, job.prompts.templates
    if job.key in known:
        return work
    known.add(job.key)
    if cell.method == AUTO or job.generation:
        work["texts under templates yet to be chosen"] = len(job.texts)
        return work
    needs = [score_need(job, each) for each in templates]
    needs += [perplexity_need(job, each) for each in templates if cell.needs_perplexities]
    for need in needs or [perplexity_need(job, None)]:
        for piece in chunks(need.texts, need.size):
            if (entry := name(need.facts, piece)) not in known:
                known.add(entry)
                passes = len(job.train) if need.kind == "scores" and cell.demos == "ensemble" else 1
                work[need.kind] += len(piece) * passes
    if work["scores"] and job.tuning_key:
        entry = name(["tuned", job.tuning_key], [])
        work["tuning runs"] = int(entry not in known or cell.mode in WHOLE_MODEL_MODES)
        known.add(entry)
    return work


def _list_counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)
