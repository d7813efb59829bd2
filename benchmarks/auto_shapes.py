"""`auto` on other shapes of task: python benchmarks/auto_shapes.py [--train] [PART ...]

The parts are those of PARTS below. `auto_accuracy.py` explains the rest.
"""

from typing import Any

import auto_tasks
import numpy as np
from auto_accuracy import DRAWS, LABELS, SPLIT, Trial, run_parts
from auto_tasks import Texts
from printing import header, show

_COLUMNS = ("task and measure", "from names", "with labels")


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
    draws = (beside(data, task).of_each_class(LABELS, seed=n) for n in range(DRAWS))
    f1, found = zip(cells([]), np.mean(list(map(cells, draws)), 0), strict=True)
    header(*_COLUMNS)
    show("15 travel intents and `other`, macro F1", *f1)
    show("of its `other` texts, % found", *found)

    files = {task: Texts(data.classes[:-1], [r for r in data.rows if r.label < 15])}
    files |= {name: auto_tasks.field_sample(name, SPLIT) for name in ("topics_de", "tweet_emotion")}
    header("a file without such rows", "macro F1", "with --other")
    for name, each in files.items():
        results = (Trial(name, each, other=other).result for other in (None, "other"))
        show(name, *(proper_f1(result, len(each.classes)) for result in results))


def several_classes() -> None:
    def cells(train: Any) -> list[float]:
        result = Trial(task, data, train).result
        return [result.micro_f1, result.macro_f1]

    data = auto_tasks.read(task := "banking_multi", SPLIT).draw(400)
    draws = [cells(beside(data, task).draw(100, seed=n).rows) for n in range(DRAWS)]
    micro, macro = zip(cells([]), np.mean(draws, 0), strict=True)
    header(*_COLUMNS)
    show("48 banking intents, several a text, micro F1", *micro)
    show("the same in macro F1", *macro)


def pairs() -> None:
    header(*_COLUMNS)
    names = {"rte": "entailment in RTE", "duplicates": "duplicates in Banking77"}
    for task, name in names.items():
        data = auto_tasks.read(task, SPLIT).draw(300)
        draws = [beside(data, task).draw(32, seed=seed).rows for seed in range(DRAWS)]
        first, *rest = (Trial(task, data, train).result.accuracy for train in [[], *draws])
        show(f"{name}, accuracy", first, np.mean(rest))


PARTS = {"other": none_of_these, "tags": several_classes, "pairs": pairs}

if __name__ == "__main__":
    run_parts(PARTS)
