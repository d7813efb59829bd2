"""The accuracy and the cost of selection by perplexity, beside other uses of several templates.

    python benchmarks/selection.py [--texts=56]

It takes Lu et al.'s seven templates and their training texts, under bert-base-chinese.
"""

import time
from collections.abc import Sequence

import numpy as np
from absl import app, flags
from printing import header, show
from scipy import stats
from shared_data import read

from promptjax.decisions.rule import Rule
from promptjax.decisions.selection import lowest_perplexity
from promptjax.methods.cloze import Cloze
from promptjax.methods.template_perplexity import TemplatePerplexity
from promptjax.models.language_model import LanguageModel
from promptjax.prompts.task import load_task

_TEXTS = flags.DEFINE_integer("texts", 56, "Of each data set.", lower_bound=2)
TASKS = ("douban", "weibo", "waimai", "ecommerce")
BY_PERPLEXITY = "`--select=ppl`"


def judge(model: LanguageModel, task: str, count: int) -> dict[str, tuple[np.ndarray, float]]:
    """For each way of deciding, whether it gets each text right, and its seconds in all."""
    pool = dict.fromkeys(each for n in range(5) for each in read(f"zh/{task}/train_{n}.csv"))
    by_class = ([each for each in pool if each.label == c][: count // 2] for c in (0, 1))
    texts, labels = zip(*(each for group in by_class for each in group), strict=True)
    prompts, start = load_task(task).default, time.perf_counter()
    scores = Cloze(model, prompts)(texts)
    cloze, right = time.perf_counter() - start, scores.raw.argmax(-1) == labels

    start = time.perf_counter()
    perplexities = TemplatePerplexity(model, prompts, special_tokens=False).bounds(texts)
    hits = right[lowest_perplexity(perplexities), np.arange(len(texts))]
    results = {BY_PERPLEXITY: (hits, cloze + time.perf_counter() - start)}
    results["`--select=random`, as expected"] = right.mean(0), cloze
    for name, calibration in {
        "`--select=ensemble`": "none",
        "that with `--calibration=batch`": "batch",
    }.items():
        probabilities = Rule.fit(scores.raw, calibration=calibration).probabilities(scores)
        results[name] = probabilities.argmax(-1) == labels, cloze
    return results


def main(_: Sequence[str]) -> None:
    model = LanguageModel("google-bert/bert-base-chinese")
    judge(model, TASKS[0], 2)  # It compiles.
    results = [judge(model, task, _TEXTS.value) for task in TASKS]
    header("seven templates", *TASKS, "accuracy", "against `ppl`", "seconds a text")
    baseline = np.concatenate([each[BY_PERPLEXITY][0] for each in results]).astype(float)
    for name in results[0]:
        hits, seconds = zip(*(each[name] for each in results), strict=True)
        cells = [f"{100 * np.mean(each):.1f}" for each in [*hits, np.concatenate(hits)]]
        gains = 100 * (np.concatenate(hits) - baseline)
        cells.append(
            f"{gains.mean():+.1f} ± {1.96 * stats.sem(gains):.1f}" * (name != BY_PERPLEXITY)
        )
        show(name, *cells, f"{sum(seconds) / len(baseline):.2f}")


if __name__ == "__main__":
    app.run(main)
