"""A contestant in a process of its own, so that it has its own libraries and its own peak."""

import dataclasses
import importlib
import json
import math
import os
import select
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, Self

from race.contestants import Contestant
from race.job import Job


class Worker:
    """Past `deadline`, which is read on `time.monotonic`, a question raises TimeoutError."""

    def __init__(self, contestant: Contestant, *, python: str, deadline: float | None) -> None:
        self._name, self._deadline = contestant.name, deadline
        self._log = tempfile.TemporaryFile("w+")  # noqa: SIM115
        # The contestants take turns on one GPU, so JAX must not claim it all.
        environment = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", **os.environ}
        self._process = subprocess.Popen(
            [Path(shutil.which(python) or python).absolute(), "-m", "race.worker", contestant.kind],
            cwd=Path(__file__).parents[1],
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            text=True,
        )

    def ask(self, question: str, job: Job | None = None, *arguments: Any) -> Any:
        message = [question, job and dataclasses.asdict(job), *arguments]
        print(json.dumps(message), file=self._process.stdin, flush=True)
        left = self._deadline and max(0, self._deadline - time.monotonic())
        if not select.select([self._process.stdout], [], [], left)[0]:
            raise TimeoutError(f"{self._name} ran out of time.")
        if not (answer := self._process.stdout.readline()):
            self._log.seek(0)
            raise ChildProcessError(f"{self._name} failed:\n{self._log.read()[-3000:]}")
        return json.loads(answer)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.communicate()
        self._log.close()


def serve(path: str) -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # What a library prints is no answer.
    module, _, kind = f"race.{path}".rpartition(".")
    for question, job, *arguments in map(json.loads, sys.stdin):
        if question == "open":
            contestant = getattr(importlib.import_module(module), kind)(Job(**job))
            answer = contestant.device
        elif question == "score":
            began = time.perf_counter()
            try:
                scores = contestant.score(Job(**job), *arguments).ravel().tolist()
                answer = [time.perf_counter() - began, scores]
            except RuntimeError as error:
                if type(error).__name__ != "OutOfMemoryError":
                    raise
                answer = [math.inf, math.nan]  # The batch is too large for the GPU.
        else:
            answer = getattr(contestant, question)()
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    serve(sys.argv[1])
