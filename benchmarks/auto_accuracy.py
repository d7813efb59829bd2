"""The accuracy of `auto`: python benchmarks/auto_accuracy.py [--train] [PART ...]

The parts are those of PARTS below. With --train, samples come from the training files, which is
how settings are chosen. Labels of test files only judge the results.
"""

import sys
from collections.abc import Callable, Sequence

import auto_tasks
import numpy as np
from auto_tasks import Texts
from evidence_cache import cached_encoders, open_model
from promptjax.auto.refinement import refine
from scipy import special

from promptjax.auto.sources import Opener
from promptjax.core.scores import Scores
from promptjax.decisions.linear import mean_scores
from promptjax.decisions.metrics import Evaluation
from promptjax.methods.registry import METHODS
from promptjax.pipeline.fitted import Pipeline
from promptjax.pipeline.options import Options
from promptjax.prompts.task import Example
from promptjax.workflows.fitting import fit

SPLIT = "train" if "--train" in sys.argv else "test"
DRAWS, LABELS = 3, 8
# Trained on MNLI, FEVER and ANLI alone.
CLEAN_ENTAILMENT = "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli"


class Trial:
    """Fits `auto` on texts and judges it on their labels."""

    def __init__(
        self,
        data: Texts,
        train: Sequence[Example] = (),
        opener: Opener = open_model,
        **options: str,
    ) -> None:
        self.texts = [row.text for row in data.rows]
        self.labels, self.classes = np.array([row.label for row in data.rows]), len(data.classes)
        asked = Options(labels=data.classes, cache=False, **options)
        self.pipeline: Pipeline = fit(asked, self.texts, train, opener=opener)
        self.result = self.judge(self.pipeline.run(self.texts).probabilities)

    def judge(self, probabilities: np.ndarray) -> Evaluation:
        return Evaluation(self.classes).add(self.labels, probabilities)

    def alone(self, name: str, scores: Scores) -> float:
        """The macro F1 of one source's evidence: as it is or self-trained, whichever is better."""
        trained = refine({name: scores}, np.full(len(scores), -1)).linear.logits({name: scores})
        # A class that is off the shortlist must not tie with one that is on it.
        plain = np.where(np.isnan(scores.raw[0]), -np.inf, mean_scores(scores))
        return max(self.judge(special.softmax(x, axis=1)).macro_f1 for x in (trained, plain))


def show(name: str, *cells: float | str) -> None:
    spelled = (cell if isinstance(cell, str) else f"{100 * cell:.1f}" for cell in cells)
    print(f"| {name} | {' | '.join(spelled)} |", flush=True)


def table(header: str, tasks: Sequence[str], row: Callable[[str], Sequence[float]]) -> None:
    show("task", *header.split(", "))
    rows = []
    for task in tasks:
        rows.append(row(task))
        show(task, *rows[-1])
    show("mean", *np.mean(rows, axis=0))


def from_names() -> None:
    def row(task: str) -> list[float]:
        trial = Trial(auto_tasks.field_sample(task, SPLIT))
        evidence = trial.pipeline.evidence(trial.texts)
        best = max(trial.alone(name, scores) for name, scores in evidence.items())
        return [trial.result.macro_f1, trial.result.calibration_error, best]

    table("macro F1, ECE, best source alone", auto_tasks.FIELD, row)


def with_labels() -> None:
    def row(task: str) -> list[float]:
        data = auto_tasks.field_sample(task, SPLIT)
        draws = (auto_tasks.labels_beside(data, task, LABELS, seed=seed) for seed in range(DRAWS))
        results = [Trial(data, train).result for train in draws]
        return np.mean([(each.macro_f1, each.calibration_error) for each in results], 0).tolist()

    table("macro F1, ECE", auto_tasks.FIELD, row)


def low_effort() -> None:
    def row(task: str) -> list[float]:
        return [Trial(auto_tasks.field_sample(task, SPLIT), effort="low").result.macro_f1]

    table("macro F1", auto_tasks.FIELD, row)


def accuracies(tasks: Sequence[str], count: int) -> None:
    def row(task: str) -> list[float]:
        result = Trial(auto_tasks.read(task, SPLIT).draw(count)).result
        return [result.accuracy, result.calibration_error]

    table("accuracy, ECE", tasks, row)


def skewed() -> None:
    def row(name: str) -> list[float]:
        task, _, major = name.partition(", 90% ")
        data = auto_tasks.read(task, SPLIT)
        result = Trial(data.skewed(data.classes.index(major), many=396, few=44)).result
        return [result.accuracy, result.balanced_accuracy]

    names = [f"{task}, 90% {name}" for task in ("sst2", "cr") for name in ("positive", "negative")]
    table("accuracy, balanced accuracy", names, row)


def spread() -> None:
    """The macro F1 of one sample, by classifiers that were each fitted on a few of its texts."""

    def row(task: str) -> list[float]:
        data = auto_tasks.field_sample(task, SPLIT)
        whole, cells = Trial(data), []
        for size in (24, 100):
            fitted = (Trial(data.draw(size, seed=seed)).pipeline for seed in range(5))
            scores = [whole.judge(each.run(whole.texts).probabilities).macro_f1 for each in fitted]
            cells += [np.mean(scores), np.std(scores, ddof=1)]
        return cells

    table("fitted on 24, its deviation, on 100, its deviation", auto_tasks.FIELD, row)
    sst5 = auto_tasks.read("sst5", SPLIT)
    show("sst5, two samples", *(Trial(sst5.draw(400, seed=n)).result.accuracy for n in (0, 1)))


def unseen() -> None:
    """The four sets of BTZSC that are at hand, with an entailment model that has not seen them."""

    def opener(name: str) -> object:
        return open_model(CLEAN_ENTAILMENT if name == METHODS["nli"].models["en"] else name)

    def row(task: str) -> list[float]:
        count = 400 if task in ("agnews", "banking77") else 300
        return [Trial(auto_tasks.read(task, SPLIT).draw(count), opener=opener).result.macro_f1]

    table("macro F1", ["agnews", "banking77", "mr", "yahoo"], row)


PARTS = {
    "names": from_names,
    "labels": with_labels,
    "low": low_effort,
    "english": lambda: accuracies(list(auto_tasks.ENGLISH), 400),
    "others": lambda: accuracies(auto_tasks.OTHERS, 200),
    "chinese": lambda: accuracies(auto_tasks.CHINESE, sys.maxsize),
    "skewed": skewed,
    "spread": spread,
    "unseen": unseen,
}


def run_parts(parts: dict[str, Callable[[], None]]) -> None:
    """Those that the command line names, or else all."""
    with cached_encoders():
        for part in [each for each in sys.argv[1:] if each != "--train"] or parts:
            print(f"\n{part}\n", flush=True)
            parts[part]()


if __name__ == "__main__":
    run_parts(PARTS)
