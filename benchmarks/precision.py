"""What bfloat16 costs `auto`: PROMPTJAX_SHARED=DATA python benchmarks/precision.py [TASK ...]

Each field task is classified from its class names in both types, each with a fit of its own.
A CPU without bfloat16 instructions also rounds to that type, but gains no speed.
"""

import sys

import auto_tasks
import numpy as np
from auto_accuracy import table

from promptjax.decisions.metrics import Evaluation
from promptjax.pipeline.options import Options
from promptjax.workflows.fitting import fit


def probabilities(data: auto_tasks.Texts, dtype: str) -> np.ndarray:
    """[text, class]"""
    texts = [row.text for row in data.rows]
    options = Options(labels=data.classes, cache=False, dtype=dtype)
    return fit(options, texts, ()).run(texts).probabilities


def row(task: str) -> list[float]:
    data = auto_tasks.field_sample(task, "test")
    labels = np.array([each.label for each in data.rows])
    wide, narrow = (probabilities(data, dtype) for dtype in ("float32", "bfloat16"))
    scores = [Evaluation(len(data.classes)).add(labels, each).macro_f1 for each in (wide, narrow)]
    return [np.mean(wide.argmax(axis=1) == narrow.argmax(axis=1)), *scores]


if __name__ == "__main__":
    columns = ["same answers, %", "macro F1 in float32", "in bfloat16"]
    table("in two types", columns, sys.argv[1:] or auto_tasks.FIELD, row)
