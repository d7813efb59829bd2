"""Macro F1 on the domain tasks as labels are added, beside two peers: draws docs/learning.png.

    python benchmarks/learning_curve.py

The logistic regression has the vectors of `auto`'s own embedder, and weighs the classes equally.
SetFit's results are kept in `build/`, and only those that are missing are measured.
"""

import json
from collections.abc import Sequence

import auto_tasks
import numpy as np
from absl import app, flags
from auto_accuracy import DRAWS, Trial, pools
from auto_tasks import DOMAINS
from evidence_cache import FILE, cached_encoders
from matplotlib.figure import Figure
from printing import header, show
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score

from promptjax.decisions.linear import stacked_states
from promptjax.prompts.task import Example

COUNTS, FOR_SETFIT = (0, 25, 50, 100, 200, 1000), (200, 1000)
LINES = {
    "auto": ("#1f63b5", "o"),
    "logistic regression on embeddings": ("#666666", "s"),
    "SetFit": ("#b5651f", "^"),
}
_PICTURE = flags.DEFINE_string("picture", "docs/learning.png", "Where to draw the curves.")
_SETFIT = FILE.parent / "setfit.jsonl"


def ours_and_regression(task: str, train: Sequence[Example]) -> tuple[float, float]:
    data = auto_tasks.field_sample(task, "test")
    trial = Trial(task, data, train)
    if not train:
        return trial.result.macro_f1, np.nan
    panel = trial.pipeline.panel
    known, judged = (
        stacked_states(panel.ask(panel.first_that_gives("cosine"), [row.text for row in rows]))
        for rows in (train, data.rows)
    )
    known, judged = (each / np.linalg.norm(each, axis=1, keepdims=True) for each in (known, judged))
    regression = LogisticRegression(C=10, class_weight="balanced", max_iter=1000)
    answers = regression.fit(known, [row.label for row in train]).predict(judged)
    return trial.result.macro_f1, f1_score(
        [row.label for row in data.rows], answers, average="macro"
    )


def setfit(task: str, count: int) -> float:
    """On the first draw of labels."""
    name = f"{task}, {count} labels"
    with _SETFIT.open("a+") as file:
        file.seek(0)
        if not (found := [each for each in map(json.loads, file) if each["task"] == name]):
            sample = auto_tasks.for_peers(task) | {"train": pools(task)[0].rows[:count]}
            found = [{"task": name, **auto_tasks.ask_peer("setfit", sample)}]
            print(json.dumps(found[0]), file=file)
    return found[0]["macro_f1"]


def curve(task: str) -> np.ndarray:
    """[count, line], with NaN where there is no figure."""
    figures = np.full((len(COUNTS), len(LINES)), np.nan)
    for row, count in zip(figures, COUNTS, strict=True):
        draws = pools(task, DRAWS if 0 < count <= 200 else 1)
        if count <= len(draws[0].rows):
            row[:2] = np.mean([ours_and_regression(task, e.rows[:count]) for e in draws], axis=0)
            row[2] = setfit(task, count) if count in FOR_SETFIT else np.nan
    return figures


def draw(curves: np.ndarray, file: str) -> None:
    """`curves` are [task, count, line]."""
    figure = Figure(figsize=(9, 4), layout="constrained")
    is_large = ~np.isnan(curves[:, -1, 0])
    panels = {
        f"all {len(curves)} tasks": curves[:, :-1].mean(0),
        f"the {is_large.sum()} tasks that have 1,000 labels": curves[is_large].mean(0),
    }
    for axes, (title, means) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        counts = COUNTS[: len(means)]
        for (name, (colour, marker)), line in zip(LINES.items(), means.T, strict=True):
            axes.plot(counts, 100 * line, color=colour, marker=marker, label=name)
        axes.set_xscale("symlog", linthresh=25, linscale=0.4)
        axes.set_xticks(counts, [f"{count:,}" for count in counts])
        axes.set(title=title, xlabel="labels, drawn at random", ylabel="mean macro F1")
        axes.minorticks_off()
        axes.grid(alpha=0.3)
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(handles=figure.axes[0].lines, loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(file, dpi=130)


def main(_: Sequence[str]) -> None:
    with_200 = ["`auto`", "logistic regression", "SetFit"]
    header("domain task", *with_200, *(f"{name} with 1,000" for name in with_200))
    with cached_encoders():
        curves = np.array(list(map(curve, DOMAINS)))
    shown = curves[:, -len(FOR_SETFIT) :].reshape(len(curves), -1)
    for name, each in zip([*DOMAINS, "mean"], [*shown, np.nanmean(shown, 0)], strict=True):
        show(name, *each)
    draw(curves, _PICTURE.value)


if __name__ == "__main__":
    app.run(main)
