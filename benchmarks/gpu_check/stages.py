"""The checks and the timings, in order of importance, until the time is up.

Nearly all of a GPU's minutes go into starting processes and compiling, on the host. So many do that
at once, and only the timed rounds have the machine to themselves.
"""

import concurrent.futures
import contextlib
import functools
import importlib.metadata
import json
import os
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import jax
import numpy as np
from race.checkpoints import with_random_weights
from race.contestants import OURS_NARROW, REFERENCE, REFERENCE_NARROW
from race.heat import Heat
from race.measures import processor
from race.rows import Row, rows

from gpu_check.table import FAILED, NOT_RUN, OK, Line, Table
from promptjax.runtime.precision import cpu_has_bfloat16

_ROOT = Path(__file__).resolve().parents[2]
_FIXTURES = _ROOT / "tests" / "fixtures"
_CORES = len(os.sched_getaffinity(0))
_DEVICE = "import jax; print(jax.devices()[0].device_kind)"
# How far bfloat16 may move a probability of the tiny entailment model.
_PROBABILITY = 0.1


class Stages:
    def __init__(self, output: Path, scratch: Path, deadline: float, *, rehearse: bool) -> None:
        self._output, self._scratch, self._deadline = output, scratch, deadline
        self._rehearse = rehearse
        # Without instructions for it, PyTorch's bfloat16 takes minutes even on two layers.
        self._peer = REFERENCE if rehearse and not cpu_has_bfloat16() else REFERENCE_NARROW
        jax.config.update("jax_platforms", "cpu")  # The GPU is for the other processes.

    def run(
        self, names: Sequence[str], *, scale: float, together: int | None, checks: Sequence[str]
    ) -> int:
        """Prints the table, and returns the exit status."""
        available = rows(scale=0.02 if self._rehearse else scale, made_up=True)
        folders = sorted(file.parent for file in _FIXTURES.rglob("expected.npz"))
        parity = {f"parity, {each.name}": functools.partial(self._parity, each) for each in folders}
        groups = {
            "classify": {"classify": self._classify},
            "parity": parity,
            "tuning": {"tuning": self._tuning},
        }
        for given, known in [(names, available), (checks, groups)]:
            if unknown := set(given) - set(known):
                sys.exit(f"{unknown.pop()} is not one of {', '.join(known)}.")
        chosen = {name: group if name in checks else {} for name, group in groups.items()}
        first, last = chosen["classify"] | chosen["parity"], chosen["tuning"]
        self._table = table = Table(self._output, self._title(), [*first, *names, *last])

        self._check(first)
        together = together or max(1, _CORES // 4)
        for start in range(0, len(names), together):
            if time.monotonic() < self._deadline:
                self._time({name: available[name] for name in names[start : start + together]})
        self._check(last)
        print(table)
        unchecked = any(table.lines[name].result == NOT_RUN for name in first)
        return int(unchecked or any(line.result == FAILED for line in table.lines.values()))

    def _title(self) -> str:
        try:
            device = self._python("-c", _DEVICE).stdout.strip()
        except (ChildProcessError, TimeoutError) as error:
            sys.exit(f"{str(error)[-1000:]}\nJAX found no GPU. --rehearse runs on a CPU.")
        versions = [f"Python {sys.version.split()[0]}"]
        for name in ("jax", "flax", "torch", "transformers"):
            with contextlib.suppress(importlib.metadata.PackageNotFoundError):
                versions.append(f"{name} {importlib.metadata.version(name)}")
        warning = "A rehearsal: XLA stands in for cuDNN, and the speeds mean nothing.\n"
        return warning * self._rehearse + f"{device}; {processor()}; {', '.join(versions)}"

    def _python(self, *arguments: str, **variables: str) -> subprocess.CompletedProcess[str]:
        if (left := self._deadline - time.monotonic()) <= 0:
            raise TimeoutError("The time is up.")
        try:
            done = subprocess.run(
                [sys.executable, *arguments],
                cwd=self._scratch,
                env=os.environ | variables,
                capture_output=True,
                text=True,
                timeout=left,
            )
        except subprocess.TimeoutExpired:
            raise TimeoutError("The time is up.") from None
        if done.returncode:
            raise ChildProcessError(f"Status {done.returncode}.\n{done.stderr}\n{done.stdout}")
        return done

    @contextlib.contextmanager
    def _line(self, name: str) -> Iterator[None]:
        """Whatever goes wrong costs only this line."""
        try:
            yield
        except TimeoutError:
            pass
        except ChildProcessError as error:
            self._table.fail(name, str(error))
        except Exception:
            self._table.fail(name, traceback.format_exc())

    def _check(self, checks: Mapping[str, Callable[[], Line]]) -> None:
        def check(name: str) -> None:
            with self._line(name):
                self._table.add(name, checks[name]())

        with concurrent.futures.ThreadPoolExecutor(min(12, max(1, _CORES * 3 // 4))) as pool:
            list(pool.map(check, checks))

    def _parity(self, folder: Path) -> Line:
        printed = self._python("-m", "gpu_check.parity", str(folder)).stdout
        return Line(*json.loads(printed.splitlines()[-1]))

    def _classify(self) -> Line:
        """The default method from file to summary, in the default type and in float32."""
        command = ["-m", "promptjax", "classify", f"--input={_ROOT}/examples/reviews.csv"]
        command += ["--labels=negative,positive", f"--model={_FIXTURES}/models/deberta"]

        def run(dtype: str) -> tuple[str, list[float]]:
            output = self._scratch / f"{dtype}.jsonl"
            summary = self._python(*command, f"--dtype={dtype}", f"--output={output}").stderr
            records = map(json.loads, output.read_text().splitlines())
            return summary, [each["probabilities"]["positive"] for each in records]

        with concurrent.futures.ThreadPoolExecutor() as pool:
            (summary, usual), (_, exact) = pool.map(run, ["auto", "float32"])
        error = np.abs(np.subtract(usual, exact)).max()
        model = summary.partition("model: ")[2].partition("\n")[0].rpartition("/deberta ")[2]
        return Line(OK if error <= _PROBABILITY else FAILED, "", f"{error:.0e}", notes=model)

    def _tuning(self) -> Line:
        """Five steps of every mode against PyTorch's."""
        tests = [f"{_ROOT}/tests/tuning/test_parity.py", "-q", "--tb=line", "-pno:cacheprovider"]
        if self._rehearse:
            return Line(OK, notes=self._pytest(*tests, "-k", "gpt2-prompt-direct"))
        tests += [f"-n{min(8, _CORES)}", "--dist=load"]
        variables = {"PROMPTJAX_TEST_GPU": "1", "JAX_DISABLE_MOST_OPTIMIZATIONS": "0"}
        return Line(OK, notes=self._pytest(*tests, **variables))

    def _pytest(self, *arguments: str, **variables: str) -> str:
        return self._python("-m", "pytest", *arguments, **variables).stdout.splitlines()[-1]

    def _time(self, wave: Mapping[str, Row]) -> None:
        heats: dict[str, Heat] = {}

        def prepare(name: str) -> None:
            with self._line(name):
                (folder := self._scratch / name).mkdir()
                row = with_random_weights(wave[name], folder, layers=2 if self._rehearse else None)
                heat = Heat(row, [self._peer], peer_python=sys.executable, deadline=self._deadline)
                stack.enter_context(heat)
                with concurrent.futures.ThreadPoolExecutor() as contestants:
                    list(contestants.map(heat.warm_up, heat.entries.values()))
                heats[name] = heat

        with contextlib.ExitStack() as stack:
            with concurrent.futures.ThreadPoolExecutor(len(wave)) as pool:
                list(pool.map(prepare, wave))
            for name in filter(heats.__contains__, wave):
                with self._line(name), heats[name] as heat:
                    heat.run(rounds=1 if self._rehearse else 3, patience=8)
                    self._table.add(name, _figures(heat))


def _figures(heat: Heat) -> Line:
    exact, ours, peer = heat.entries.values()
    notes = [
        ours.worker.ask("attention"),
        f"rate {np.median(heat.rates['bfloat16']) / 1e12:,.3g} TFLOP/s",
        f"{len(heat.row.job.texts):,} texts",
        f"cold {ours.cold:.0f} s",
        f"our float32 {heat.texts_a_second(exact):,.0f} a second",
        f"PyTorch on {peer.device} in batches of {peer.batch}, error {heat.error(peer):.0e}",
    ]
    return Line(
        OK if heat.agrees(ours) and heat.agrees(peer) else FAILED,
        narrow_error=f"{heat.error(ours):.0e}",
        speed=f"{heat.texts_a_second(ours):,.0f}",
        peer_speed=f"{heat.texts_a_second(peer):,.0f}",
        ratio=f"{heat.times(peer, OURS_NARROW):.2f}",
        share=f"{heat.share(ours):.0%}",
        notes="; ".join(filter(None, notes)),
    )
