"""Times scoring beside the peers, in turn, on the same texts and in float32.

    python benchmarks/speed.py --peer_python=.venv-peers/bin/python [--rows=cloze,channel]
    python benchmarks/speed.py --random_weights --peers= --scale=100    # alone, with no download

docs/speed.md says what each figure means.
"""

import contextlib
import dataclasses
import functools
import os
import statistics
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import jax
import numpy as np
from absl import app, flags
from race.checkpoints import write_checkpoint
from race.job import Job
from race.operations import operations
from race.rows import Row, rows
from race.worker import Worker

_PEER_PYTHON = flags.DEFINE_string("peer_python", sys.executable, "The Python that has the peers.")
_PEERS = flags.DEFINE_list("peers", ["PyTorch", "minicons", "lm-eval"], "Which to run.")
_ROWS = flags.DEFINE_list("rows", None, "Which to run. Default: all.")
_RANDOM = flags.DEFINE_bool("random_weights", False, "Make up the weights and the texts.")
_SCALE = flags.DEFINE_float("scale", 1.0, "Multiplies the number of texts, as for a GPU.")
_ROUNDS = flags.DEFINE_integer("rounds", 3, "Warm runs of each contestant.", lower_bound=1)
_PATIENCE = flags.DEFINE_float("patience", 45.0, "A peer that has run so many seconds sits out.")
_TOLERANCE = 2e-3


@dataclasses.dataclass
class Result:
    """A contestant's figures. `seconds` has one for each warm round that it ran."""

    worker: Worker
    batch: int = 0
    cold: float = 0.0
    gap: float = 0.0
    seconds: list[float] = dataclasses.field(default_factory=list)


def best_batch(name: str, row: Row, job: Job) -> int:
    """Halves or doubles the batch for as long as that is faster, in a process of its own."""
    trial = dataclasses.replace(job, texts=job.texts[: max(1, round(row.trial * _SCALE.value))])
    # About as many sequences as the trial has.
    most = len(trial.requests()) if job.causal else len(trial.texts) * (len(job.templates) or 20)
    with Worker(name, job, python=_PEER_PYTHON.value) as worker:
        worker.ask("score", warm_up(job), 1)

        @functools.cache
        def seconds(batch: int) -> float:
            return worker.ask("score", trial, batch)[0] if 0 < batch < 2 * most else np.inf

        batch = min(row.guess, most)
        while (best := min([batch, batch // 2, batch * 2], key=seconds)) != batch:
            batch = best
        return batch


def warm_up(job: Job) -> Job:
    """Enough to make PyTorch read its weights, which it maps lazily. It compiles nothing."""
    return dataclasses.replace(
        job, texts=[min(job.texts, key=len)], demonstrations=(), demos="none"
    )


def race(row: Row, job: Job) -> Iterator[list[str]]:
    """A line of the table for each contestant."""
    peers = [name for name in _PEERS.value if job.causal or name != "lm-eval"]
    batches = {name: best_batch(name, row, job) for name in peers}
    with contextlib.ExitStack() as stack:
        ours = Result(stack.enter_context(Worker("promptjax", job, python=sys.executable)))
        first, expected = ours.worker.ask("score", job, 0)
        ours.cold, results, rates = ours.worker.start + first, {}, []
        for name, batch in batches.items():
            worker = stack.enter_context(Worker(name, job, python=_PEER_PYTHON.value))
            worker.ask("score", warm_up(job), 1)
            results[name] = Result(worker, batch)
        for _ in range(_ROUNDS.value):
            before = ours.worker.ask("rate")
            ours.seconds.append(ours.worker.ask("score", job, 0)[0])
            rates.append((before + ours.worker.ask("rate")) / 2)
            for name, peer in results.items():
                if sum(peer.seconds) < _PATIENCE.value:
                    seconds, scores = peer.worker.ask("score", job, peer.batch)
                    peer.seconds.append(seconds)
                    peer.cold = peer.worker.start + peer.seconds[0]
                    peer.gap = np.abs(np.subtract(scores, expected)).max()
                    if not peer.gap <= _TOLERANCE:
                        sys.exit(f"{row.title}: the scores of {name} differ by {peer.gap}.")
        needed, rate = operations(job), statistics.median(rates)
        title = f"{row.title}; {len(job.texts)} texts; {rate / 1e9:,.0f} GFLOP/s"
        for name, result in {"promptjax": ours, **results}.items():
            yield [title * (result is ours), name, *figures(result, ours, needed / np.array(rates))]


def figures(result: Result, ours: Result, limits: np.ndarray) -> list[str]:
    """`limits` has, for each round, the seconds that the needed operations take at the rate."""
    own = result.seconds
    # A peer that sat out is held against all our rounds, or one odd round would set its ratio.
    theirs = np.array(own) if len(own) == len(limits) else np.full(len(limits), np.median(own))
    return [
        result.worker.device,
        str(result.batch or ""),
        f"{np.median(own):.2f}",
        str(len(own)),
        "" if result is ours else f"{np.median(theirs / ours.seconds):.2f}",
        f"{np.median(limits / theirs):.0%}",
        f"{result.cold:.0f}",
        f"{result.worker.ask('peak') / 1e9:.2f}",
        "" if result is ours else f"{result.gap:.0e}",
    ]


def main(_: Sequence[str]) -> None:
    jax.config.update("jax_platforms", "cpu")  # The devices are the contestants'.
    if _PEERS.value:
        os.environ.setdefault("CUDA_VISIBLE_DEVICES", "0")  # We would use all, and they one.
    available = rows(scale=_SCALE.value, made_up=_RANDOM.value)
    if unknown := set(_ROWS.value or ()) - set(available):
        sys.exit(f"There is no row {unknown.pop()}; there are {', '.join(available)}.")
    print(
        "| work | by | on | batch | warm, s | rounds | times ours | efficiency | cold, s "
        "| peak, GB | largest difference |\n|---|---|---|" + "--:|" * 8
    )
    for row in map(available.get, _ROWS.value or available):
        with tempfile.TemporaryDirectory() as folder:
            job = row.job
            if _RANDOM.value:
                write_checkpoint(job, Path(folder))
                job = dataclasses.replace(job, model=folder)
            for cells in race(row, job):
                print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    app.run(main)
