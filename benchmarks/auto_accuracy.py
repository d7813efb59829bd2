"""The accuracy of `auto`: python benchmarks/auto_accuracy.py [--train] [PART ...]

The parts are those of PARTS below. Each task is judged by priors that were fitted without it, so
`auto_priors.py` must have run. With --train, samples come from the training files, which is how
methods are chosen. TASKS=a,b in the environment picks some tasks.
"""

import dataclasses
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any

import auto_tasks
import numpy as np
from auto_episodes import MASKED
from auto_priors import left_out
from auto_tasks import DOMAINS, FIELD, Texts
from evidence_cache import cached_encoders, open_model
from printing import header, show

from promptjax.decisions.metrics import evaluation_for
from promptjax.methods.registry import METHODS
from promptjax.pipeline.fitted import Pipeline
from promptjax.pipeline.options import Options
from promptjax.prompts.task import Example
from promptjax.workflows.fitting import fit

SPLIT = "train" if "--train" in sys.argv else "test"
DRAWS, LABELS = 3, 8
FROM_NAMES, FEW_LABELS = ["names", "ECE"], ["8 labels a class", "ECE with 8"]


class Trial:
    """Fits `auto` on the texts of `data`, with the priors of other tasks, and judges it on them."""

    def __init__(self, task: str, data: Texts, train: Sequence[Any] = (), **options: Any) -> None:
        options = auto_tasks.options_of(task) | options
        with left_out(task):
            self.pipeline: Pipeline = fit(
                Options(labels=data.classes, cache=False, **options),
                [row.text for row in data.rows],
                train,
                opener=open_model,
            )
        self.result = self.judge(data)

    def judge(self, data: Texts) -> Any:
        texts, truth = zip(*data.rows, strict=True)
        if self.pipeline.shape.multi_label:
            truth = [np.isin(range(len(data.classes)), each) for each in truth]
        results, evaluation = self.pipeline.run(texts), evaluation_for(self.pipeline.shape)
        return evaluation.add(np.array(truth, int), results.probabilities, results.answers)


def table(
    corner: str, columns: Sequence[str], tasks: Sequence[str], row: Callable[[str], Sequence[float]]
) -> None:
    """A row for each task, and their mean."""
    if chosen := os.environ.get("TASKS"):
        tasks = [task for task in tasks if task in chosen.split(",")]
    header(corner, *columns)
    rows = []
    for task in tasks:
        rows.append(row(task))
        show(task, *rows[-1])
    if rows:
        show("mean", *np.mean(rows, axis=0))


def figures(task: str, draws: Sequence[Sequence[Example]] = ((),), **options: Any) -> list[float]:
    """Macro F1 and calibration error, as means over some draws of labels."""
    data = auto_tasks.field_sample(task, SPLIT)
    results = [Trial(task, data, train, **options).result for train in draws]
    return np.mean([(each.macro_f1, each.calibration_error) for each in results], 0).tolist()


def pools(task: str, draws: int = DRAWS) -> list[Texts]:
    """Training texts in the order in which they get labels, without those that are judged."""
    taken = {row.text.strip() for row in auto_tasks.field_sample(task, SPLIT).rows}
    whole = (auto_tasks.label_pool(task, seed=seed) for seed in range(draws))
    return [Texts(c, [row for row in rows if row.text.strip() not in taken]) for c, rows in whole]


def domains() -> None:
    def row(task: str) -> list[float]:
        few = [each.first_of_each_class(LABELS) for each in pools(task)]
        many = [each.rows[:200] for each in pools(task)]
        return [*figures(task), *figures(task, few), *figures(task, many)]

    table("domain task", [*FROM_NAMES, *FEW_LABELS, "200 labels", "ECE with 200"], DOMAINS, row)


def field() -> None:
    def row(task: str) -> list[float]:
        data = auto_tasks.field_sample(task, SPLIT)
        few = [auto_tasks.labels_beside(data, task, LABELS, seed=seed) for seed in range(DRAWS)]
        return [*figures(task), *figures(task, few)]

    table("everyday task", [*FROM_NAMES, *FEW_LABELS], FIELD, row)


def peers() -> None:
    def score(peer: str, task: str) -> float:
        return auto_tasks.ask_peer(peer, auto_tasks.for_peers(task))["macro_f1"]

    columns = ["plain embeddings", "SetFit, with the labels"]
    table("everyday task", columns, FIELD, lambda t: [score("embeddings", t), score("setfit", t)])
    header("everyday task", "pipeline")
    for task in FIELD:
        if task not in ("banking77", "issues"):  # Many classes, or long texts, take it hours.
            show(task, score("pipeline", task))


def at_effort(effort: str) -> None:
    for corner, tasks in {"domain task": DOMAINS, "everyday task": FIELD}.items():
        columns = [f"`{effort}`", f"ECE at {effort}"]
        table(corner, columns, tasks, lambda task: figures(task, effort=effort))


def accuracies(corner: str, tasks: Sequence[str], count: int) -> None:
    def row(task: str) -> list[float]:
        result = Trial(task, auto_tasks.read(task, SPLIT).draw(count)).result
        return [result.accuracy, result.calibration_error]

    table(corner, ["accuracy", "ECE"], tasks, row)


def awkward_labels() -> None:
    """Macro F1 with labels that are few, unfair or wrong, as means over five draws."""

    def row(task: str) -> list[float]:
        draws = [each.rows[:125] for each in pools(task, 5)]
        names, count = (
            Trial(task, auto_tasks.field_sample(task, SPLIT)),
            len(pools(task)[0].classes),
        )

        def kinds(rows: list[Example]) -> list[list[Example]]:
            results = names.pipeline.run([text for text, _ in rows])
            is_right = results.answers.argmax(1) == [label for _, label in rows]
            same = [each for each in rows if each.label == rows[0].label]
            wrong = [Example(t, (c + (n % 5 == 0)) % count) for n, (t, c) in enumerate(rows[:64])]
            return [
                rows[:8],
                same[:10],
                same[:27] + [each for each in rows if each.label != rows[0].label][:3],
                [rows[n] for n in np.argsort(results.confidence)[:24]],
                [rows[n] for n in np.flatnonzero(~is_right)[:12]],
                rows[:64],
                wrong,
            ]

        by_kind = zip(*map(kinds, draws), strict=True)
        return [names.result.macro_f1, *(figures(task, each)[0] for each in by_kind)]

    columns = ["none", "8", "10 of one class", "30, nine in ten of one class", "24 doubtful"]
    columns += ["12 mistakes", "64", "64, a fifth of them wrong"]
    table("labels", columns, [*DOMAINS, *FIELD], row)


def shares() -> None:
    """Files of 60 texts in which one class has a share of 0 to 100%."""
    counts = (0, 6, 30, 54, 60)
    files = {
        "sports in agnews": ("agnews", "sports"),
        "positive in sst2": ("sst2", "positive"),
        "`other` among travel intents": ("travel_other", "other"),
    }
    header("the class's share", *(f"{many / 60:.0%}" for many in counts))
    for title, (task, name) in files.items():
        whole = auto_tasks.read(task, SPLIT).draw(600 if name == "other" else 400)
        major, cells = whole.classes.index(name), []
        for many in counts:
            data = whole.skewed(major, many=many, few=60 - many)
            result = Trial(task, data).result
            shares = [result.accuracy, best_alone(data), result.given[major] / result.count]
            cells.append("{:.0f} ({:.0f}; {:.0f})".format(*np.multiply(shares, 100)))
        show(title, *cells)


def best_alone(data: Texts) -> float:
    """The accuracy of the best of the default models, each under its named method."""
    texts, labels = zip(*data.rows, strict=True)
    methods = [{"method": "nli"}, {"method": "embedding"}]
    methods.append({"method": "chat", "model": "google/flan-t5-base"})
    if "other" in data.classes:
        methods = [{"method": "nli", "other": "other"}]
    accuracies = []
    for options in (Options(labels=data.classes, **each) for each in methods):
        name = options.model or METHODS[options.method].models["en"]
        pipeline = fit(dataclasses.replace(options, model=name), texts, opener=open_model)
        accuracies.append(np.mean(pipeline.run(texts).answers.argmax(1) == labels))
    return max(accuracies)


def masked_model() -> None:
    """Accuracy with one masked model as the only source."""

    def row(task: str) -> list[float]:
        data = auto_tasks.read(task, SPLIT).draw(400)
        draws = [[], *(auto_tasks.label_pool(task, seed=seed).rows[:32] for seed in range(DRAWS))]
        names, *rest = (Trial(task, data, each, model=MASKED).result.accuracy for each in draws)
        return [names, np.mean(rest)]

    table("masked model", ["names", "32 labels"], list(auto_tasks.ENGLISH), row)
    skewed = auto_tasks.read("mr", SPLIT).skewed(1, many=396, few=44)
    show("mr, 90% positive", Trial("mr", skewed, model=MASKED).result.accuracy, "")


PARTS = {
    "domains": domains,
    "field": field,
    "peers": peers,
    "high": lambda: at_effort("high"),
    "low": lambda: at_effort("low"),
    "english": lambda: accuracies("set of 400 texts", list(auto_tasks.ENGLISH), 400),
    "others": lambda: accuracies("set of 200 texts", auto_tasks.OTHERS, 200),
    "chinese": lambda: accuracies("whole set", auto_tasks.CHINESE, sys.maxsize),
    "labels": awkward_labels,
    "shares": shares,
    "masked": masked_model,
}


def run_parts(parts: dict[str, Callable[[], None]]) -> None:
    """Those that the command line names, or else all."""
    with cached_encoders():
        for part in [each for each in sys.argv[1:] if each != "--train"] or parts:
            parts[part]()


if __name__ == "__main__":
    run_parts(PARTS)
