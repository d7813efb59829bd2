"""`auto` on other shapes of task: python benchmarks/auto_shapes.py [--train] [PART ...]

The parts are those of PARTS below. With --train, samples come from the training files, which is
how settings are chosen.
"""

import random
from collections.abc import Sequence
from typing import Any

import auto_tasks
import numpy as np
from auto_accuracy import DRAWS, LABELS, SPLIT, run_parts, show
from auto_tasks import Texts, field_rows
from evidence_cache import open_model

from promptjax.core.inputs import text_of
from promptjax.decisions.metrics import evaluation_for
from promptjax.pipeline.options import Options
from promptjax.prompts.task import Example, Tagged
from promptjax.workflows.fitting import fit


def judged(data: Texts, train: Sequence[Any] = (), **options: Any) -> Any:
    texts, truth = zip(*data.rows, strict=True)
    pipeline = fit(
        Options(labels=data.classes, cache=False, **options), texts, train, opener=open_model
    )
    if pipeline.shape.multi_label:
        truth = [np.isin(range(len(data.classes)), each) for each in truth]
    results = pipeline.run(texts)
    evaluation = evaluation_for(pipeline.shape)
    return evaluation.add(np.array(truth, int), results.probabilities, results.answers)


def beside(data: Texts, pool: Texts) -> Texts:
    """The `pool` without the texts of `data`."""
    taken = {row.text for row in data.rows}
    return Texts(pool.classes, [row for row in pool.rows if row.text not in taken])


def none_of_these() -> None:
    def read(split: str) -> Texts:
        rows = field_rows("travel_other", split)
        names = [*sorted({row["label"] for row in rows} - {"other"}), "other"]
        return Texts(names, [Example(row["text"], names.index(row["label"])) for row in rows])

    def cells(result: Any) -> list[float]:
        found = result.confusion[-1]
        return [result.macro_f1, found[-1] / found.sum()]

    def proper_f1(result: Any, classes: int) -> float:
        totals = result.confusion.sum(0) + result.confusion.sum(1)
        return np.mean(2 * result.confusion.diagonal()[:classes] / totals[:classes].clip(1))

    data = read("test")
    if SPLIT == "train":  # With as many of `other` as the test file has.
        data = read("train").skewed(len(data.classes) - 1, many=120, few=360)
    show("travel_other", "macro F1", "other found")
    show("names", *cells(judged(data)))
    draws = (beside(data, read("train")).of_each_class(LABELS, seed=n) for n in range(DRAWS))
    show(f"{LABELS} labels a class", *np.mean([cells(judged(data, each)) for each in draws], 0))

    files = {"travel": Texts(data.classes[:-1], [r for r in data.rows if r.label < 15])}
    files |= {task: auto_tasks.field_sample(task, SPLIT) for task in ("topics_de", "tweet_emotion")}
    show("a file without such rows", "macro F1", "with --other")
    for name, each in files.items():
        results = (judged(each, other=other) for other in (None, "other"))
        show(name, *(proper_f1(result, len(each.classes)) for result in results))


def several_classes() -> None:
    described = {row["name"]: row["description"] for row in field_rows("banking_multi", "classes")}
    names = list(described)

    def read(split: str) -> Texts:
        rows = field_rows("banking_multi", split)
        cells = ([name for name in row["label"].split(";") if name != "none"] for row in rows)
        numbers = (tuple(map(names.index, cell)) for cell in cells)
        return Texts(names, list(map(Tagged, (row["text"] for row in rows), numbers)))

    def cells(train: Sequence[Tagged]) -> list[float]:
        result = judged(data, train, descriptions=described, multi_label=True)
        return [result.micro_f1, result.macro_f1]

    data = read(SPLIT).draw(400)
    show("banking_multi", "micro F1", "macro F1")
    show("names", *cells([]))
    draws = [cells(beside(data, read("train")).draw(100, seed=n).rows) for n in range(DRAWS)]
    for seed, draw in enumerate(draws):
        show(f"100 labels, draw {seed}", *draw)
    show("mean", *np.mean(draws, 0))


def entailed(split: str) -> Texts:
    names = ["entailment", "not entailment"]
    rows = field_rows("rte", split)
    texts = (text_of([row["premise"]], row["hypothesis"]) for row in rows)
    return Texts(names, list(map(Example, texts, (int(r["label"] != names[0]) for r in rows))))


def duplicates(split: str) -> Texts:
    """Questions to a bank. Half the pairs share an intent, and half only a word of its name."""
    data, choice = auto_tasks.read("banking77", split), random.Random(0).choice
    words = [set(name.lower().split("_")) for name in data.classes]
    rows = []
    for number, (text, label) in enumerate(data.draw(1000).rows):
        near = {n for n, own in enumerate(words) if own & words[label] and n != label}
        intents = (near or {*range(len(words))} - {label}) if number % 2 else {label}
        pair = choice([row.text for row in data.rows if row.label in intents and row.text != text])
        rows.append(Example(text_of([text], pair), number % 2))
    return Texts(["duplicate", "not duplicate"], rows)


def pairs() -> None:
    show("accuracy", "names", "32 labels")
    for name, read in {"rte": entailed, "duplicates": duplicates}.items():
        data = read(SPLIT).draw(300)
        draws = [beside(data, read("train")).draw(32, seed=seed).rows for seed in range(DRAWS)]
        first, *rest = (judged(data, train, pair_column="pair").accuracy for train in [[], *draws])
        show(name, first, np.mean(rest))


PARTS = {"other": none_of_these, "tags": several_classes, "pairs": pairs}

if __name__ == "__main__":
    run_parts(PARTS)
