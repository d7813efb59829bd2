"""Times scoring in float32 and in bfloat16 beside the peers, in turn and on the same texts.

    python benchmarks/speed.py --peer_python=.venv-peers/bin/python [--rows=nli,mpnet]
    python benchmarks/speed.py --random_weights --peers= --scale=100    # alone, with no download

docs/figures.md says what each figure means.
"""

import os
import statistics
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import jax
from absl import app, flags
from race.checkpoints import with_random_weights
from race.contestants import OURS, OURS_NARROW, PEERS, REFERENCE, REFERENCE_NARROW
from race.heat import Entry, Heat
from race.measures import processor
from race.rows import Row, rows
from race.summary import in_bfloat16, in_float32

_PEER_PYTHON = flags.DEFINE_string("peer_python", sys.executable, "The Python that has the peers.")
_PEERS = flags.DEFINE_list("peers", PEERS, "Which to run.")
_ROWS = flags.DEFINE_list("rows", None, "Which to run. Default: all.")
_RANDOM = flags.DEFINE_bool("random_weights", False, "Make up the weights and the texts.")
_SCALE = flags.DEFINE_float("scale", 1.0, "Multiplies the number of texts, as for a GPU.")
_ROUNDS = flags.DEFINE_integer("rounds", 3, "Warm runs of each contestant.", lower_bound=1)
_PATIENCE = flags.DEFINE_float("patience", 30.0, "A peer that has run so many seconds sits out.")
_HEADER = (
    "| work | by | on | batch | warm, s | rounds | texts a second | times our float32 "
    "| times our bfloat16 | share of its type's rate | largest difference |\n|---|---|---|"
) + "--:|" * 8


def race(name: str, row: Row) -> Heat:
    """Prints a line of the long table for each contestant."""
    with Heat(row, _PEERS.value, peer_python=_PEER_PYTHON.value) as heat:
        for entry in heat.entries.values():
            heat.warm_up(entry)
        heat.run(rounds=_ROUNDS.value, patience=_PATIENCE.value)
        for each, entry in heat.entries.items():
            title = [name, f"{len(row.job.texts)} texts"] * (each == OURS) + notes(heat, entry)
            print(f"| {' | '.join(['; '.join(title), *figures(heat, entry)])} |", flush=True)
        for each in heat.entries.keys() & {OURS_NARROW, REFERENCE, REFERENCE_NARROW}:
            if not heat.agrees(entry := heat.entries[each]):
                sys.exit(f"{name}: the scores of {each} differ by {heat.error(entry)}.")
    return heat


def notes(heat: Heat, entry: Entry) -> list[str]:
    found, dtype = [], entry.contestant.dtype
    if entry.contestant.gauges:
        found.append(f"{dtype} at {statistics.median(heat.rates[dtype]) / 1e9:,.0f} GFLOP/s")
    if entry.is_ours:
        found += [f"cold {entry.cold:.0f} s", f"{entry.worker.ask('peak') / 1e9:.2f} GB"]
        found += filter(None, [entry.worker.ask("attention")])
    return found


def figures(heat: Heat, entry: Entry) -> list[str]:
    share, name = heat.share(entry), entry.contestant.name
    inexact = entry.contestant.dtype == "float32" and not heat.agrees(entry)
    return [
        name,
        entry.device,
        str(entry.batch or ""),
        f"{statistics.median(entry.seconds):.2f}",
        str(len(entry.seconds)),
        f"{heat.texts_a_second(entry):,.1f}",
        *(f"{heat.times(entry, ours):.2f}" * (name != ours) for ours in (OURS, OURS_NARROW)),
        "" if share is None else f"{share:.0%}",
        (f"{heat.error(entry):.0e}" + ", not exact" * inexact) * (name != OURS),
    ]


def main(_: Sequence[str]) -> None:
    jax.config.update("jax_platforms", "cpu")  # The devices are the contestants'.
    if _PEERS.value:
        os.environ.setdefault("CUDA_VISIBLE_DEVICES", "0")  # We would use all, and they one.
    available = rows(scale=_SCALE.value, made_up=_RANDOM.value)
    for given, known in [(_ROWS.value or (), available), (_PEERS.value, PEERS)]:
        if unknown := set(given) - set(known):
            sys.exit(f"{unknown.pop()} is not one of {', '.join(known)}.")
    print(f"{processor()}\n\n{_HEADER}", flush=True)
    heats = {}
    for name in _ROWS.value or available:
        with tempfile.TemporaryDirectory() as folder:
            row = available[name]
            row = with_random_weights(row, Path(folder)) if _RANDOM.value else row
            heats[name] = race(name, row)
    if REFERENCE_NARROW in _PEERS.value:
        in_bfloat16(heats)
    if REFERENCE in _PEERS.value:
        in_float32(heats)


if __name__ == "__main__":
    app.run(main)
