"""How many short texts a second the host can give to a model that costs nothing.

    PROMPTJAX_SHARED=DATA python benchmarks/feeding.py

The default models' tokenizers, prompts and packing are real, and so are an accelerator's sizes of
chunks and batches. In the place of each compiled program stands one that returns ones.
"""

import statistics
import time
from collections.abc import Callable
from typing import Any
from unittest import mock

import jax
import numpy as np
from shared_data import draw

from promptjax.auto.prompts import Meaning
from promptjax.auto.sources import source_for
from promptjax.methods.registry import METHODS
from promptjax.pipeline.options import Options
from promptjax.pipeline.source import Source, open_model
from promptjax.runtime.journal import chunks
from promptjax.runtime.overlap import overlapped
from promptjax.runtime.runner import Runner

TEXTS, CHUNK, BATCH_TOKENS, THREADS, ROUNDS = 40_000, 4096, 16_384, 2, 3
_compiled, _results = Runner._compiled, dict[object, Any]()


def free_program(runner: Runner, program: Callable[..., Any]) -> Callable[..., Any]:
    def run(rows: Any, shared: Any) -> Any:
        if (key := (runner, program, rows.ids.shape)) not in _results:
            shapes = jax.eval_shape(_compiled(runner, program), rows, shared)
            _results[key] = jax.tree.map(lambda s: jax.numpy.ones(s.shape, s.dtype), shapes)
        jax.device_put(rows)
        return _results[key]

    return run


def rate(source: Source, texts: list[str]) -> float:
    start = time.perf_counter()
    for _ in overlapped(source.score, chunks(texts, CHUNK), threads=THREADS):
        pass
    return len(texts) / (time.perf_counter() - start)


def main() -> None:
    pool = [each.text for each in draw("en/sst2/test.csv", TEXTS)]
    texts = (pool * TEXTS)[:TEXTS]
    options = Options(labels="negative,positive", max_length=256, windows=20, dtype="float32")
    options = Options(**vars(options) | {"batch_tokens": BATCH_TOKENS})
    meaning = Meaning.of(options.read_prompts(), "en")
    print(f"{np.mean([len(text.split()) for text in texts]):.0f} words a text")
    print("| source | texts a second |\n|---|--:|")
    for method, most in {"embedding": None, "nli": 1, "cloze": 2}.items():
        model = open_model(name := METHODS[method].models["en"], options)
        source = source_for(options, model, meaning, METHODS[method], most=most)
        with mock.patch.object(Runner, "_compiled", free_program):
            rates = [rate(source, texts) for _ in range(1 + ROUNDS)]
        print(f"| `{method}`, {name} | {statistics.median(rates[1:]):,.0f} |", flush=True)


if __name__ == "__main__":
    main()
