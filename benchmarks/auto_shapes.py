"""`auto` on other shapes of task: python benchmarks/auto_shapes.py [--train] [PART ...]

The parts are those of PARTS below. `auto_accuracy.py` explains the rest.
"""

from typing import Any

import auto_tasks
import numpy as np
from auto_accuracy import DRAWS, LABELS, SPLIT, Trial, run_parts, show
from auto_tasks import Texts


def beside(data: Texts, task: str) -> Texts:
    """The task's training texts, without those of `data`."""
    taken, pool = {row.text for row in data.rows}, auto_tasks.read(task, "train")
    return Texts(pool.classes, [row for row in pool.rows if row.text not in taken])


def none_of_these() -> None:
    def cells(train: Any) -> list[float]:
        result = Trial(task, data, train).result
        return [result.macro_f1, result.right[-1] / result.labelled[-1]]

    def proper_f1(result: Any, classes: int) -> float:
        totals = result.given + result.labelled
        return np.mean(2 * result.right[:classes] / totals[:classes].clip(1))

    data = auto_tasks.read(task := "travel_other", SPLIT)
    show(task, "macro F1", "other found")
    show("names", *cells([]))
    draws = (beside(data, task).of_each_class(LABELS, seed=n) for n in range(DRAWS))
    show(f"{LABELS} labels a class", *np.mean(list(map(cells, draws)), 0))

    files = {task: Texts(data.classes[:-1], [r for r in data.rows if r.label < 15])}
    files |= {name: auto_tasks.field_sample(name, SPLIT) for name in ("topics_de", "tweet_emotion")}
    show("a file without such rows", "macro F1", "with --other")
    for name, each in files.items():
        results = (Trial(name, each, other=other).result for other in (None, "other"))
        show(name, *(proper_f1(result, len(each.classes)) for result in results))


def several_classes() -> None:
    def cells(train: Any) -> list[float]:
        result = Trial(task, data, train).result
        return [result.micro_f1, result.macro_f1]

    data = auto_tasks.read(task := "banking_multi", SPLIT).draw(400)
    show(task, "micro F1", "macro F1")
    show("names", *cells([]))
    draws = [cells(beside(data, task).draw(100, seed=n).rows) for n in range(DRAWS)]
    show("100 labels", *np.mean(draws, 0))


def pairs() -> None:
    show("accuracy", "names", "32 labels")
    for task in ("rte", "duplicates"):
        data = auto_tasks.read(task, SPLIT).draw(300)
        draws = [beside(data, task).draw(32, seed=seed).rows for seed in range(DRAWS)]
        first, *rest = (Trial(task, data, train).result.accuracy for train in [[], *draws])
        show(task, first, np.mean(rest))


PARTS = {"other": none_of_these, "tags": several_classes, "pairs": pairs}

if __name__ == "__main__":
    run_parts(PARTS)
