"""The experiments of Lu et al., sized for two cores: python benchmarks/results_lu.py [PART ...]

It prints the tables of docs/results.md. The parts are the functions on the last line.
"""

import re
from collections.abc import Callable

import auto_tasks
import numpy as np
from sweeps import Runs, above_zero, beats, by_task, run_parts, sweep

from promptjax.experiments.config import read_configs

# The authors' two checkpoints could not be downloaded.
CHINESE = {"model": "google-bert/bert-base-chinese"}
NARROW = CHINESE | {"dtype": "bfloat16"}
SETTINGS = {
    "zero1": "1: 不/很 开心, not/very happy",
    "zero2": "2: 不/很 好, not/very good",
    "zero3": "3: 少/极 开心, little/extremely happy",
    "zero4": "4: 绿/黄 黑, green/yellow black",
}


def beside_paper(config: str, variant: str) -> Callable[[Runs], str]:
    """Our mean, and in brackets the paper's, which is for its RoBERTa."""
    [values] = read_configs(f"{config}.py")
    table = next(
        each
        for each in values["published"]
        if variant in each["figures"] and each.get("metric", "accuracy") == "accuracy"
    )

    def cell(runs: Runs) -> str:
        task = runs.runs[0].entry["settings"]["task"]
        figure = str(table["figures"][variant][table["tasks"].index(task)])
        return f"{runs(variant).mean()} ({float(figure.split()[0]):.1f})"

    return cell


def settings() -> None:
    runs = sweep("lu2022_settings", "settings", CHINESE, only=[*SETTINGS], perplexity="false")
    runs += sweep("lu2022_selection", "settings", CHINESE, only="NSP-BERT")
    rows = {name: beside_paper("lu2022_settings", variant) for variant, name in SETTINGS.items()}
    by_task("setting", runs, rows | {"NSP-BERT": beside_paper("lu2022_selection", "NSP-BERT")})


def perplexities() -> None:
    runs = sweep("lu2022_settings", "settings", NARROW, only=[*SETTINGS], max_rows=100)
    rows = {v[-1]: lambda r, variant=v: r(variant).mean("perplexity") for v in SETTINGS}
    by_task("perplexity of setting", runs, rows)


def reversed_words() -> None:
    runs = sweep("lu2022_reversed", "reversed", NARROW, max_rows=100)
    names = {"pleased": "不/很 开心, not/very happy", "black": "红/黄 黑, red/yellow black"}
    rows = {
        n: lambda r, variant=v: above_zero(-r(variant).by_text("gap")) for v, n in names.items()
    }
    by_task("the reversed word raises perplexity", runs, rows)


def nonsense() -> None:
    runs = sweep("lu2022_nonsense", "nonsense", NARROW, task=auto_tasks.CHINESE, max_rows=30)
    rows = {
        "the text alone": lambda r: r("Plain").mean("perplexity"),
        "after nonsense": lambda r: r("Prefixed").mean("perplexity"),
        "nonsense lowers it": lambda r: beats(r("Plain"), r("Prefixed"), "perplexity"),
    }
    by_task("perplexity", runs, rows)


def length() -> None:
    runs = sweep("lu2022_length", "length", NARROW, max_rows=100)
    rows = {
        str(tokens): lambda r, n=tokens: f"{r(max_length=n).by_run('perplexity').mean():,.0f}"
        for tokens in (15, 12, 9, 6)
    }
    by_task("tokens", runs, rows)


def by_template(runs: Runs) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Of a run that selects: each template's accuracy, the share that chose it, and its text."""
    [(arrays, record)] = (run.result for run in runs.runs)
    accuracies = np.mean(arrays["scores"].argmax(-1) == arrays["labels"], axis=1)
    shares = np.bincount(arrays["chosen"], minlength=len(accuracies)) / len(arrays["chosen"])
    return 100 * accuracies, 100 * shares, record["templates"]


def selection() -> None:
    def best(runs: Runs) -> str:
        accuracies, _, templates = by_template(runs("Manual-PPL"))
        word = re.sub(r"\{\w+\}|。", "", templates[accuracies.argmax()])
        return f"{accuracies.max():.1f}, {word}"

    def chose_best(runs: Runs) -> str:
        accuracies, shares, _ = by_template(runs("Manual-PPL"))
        return f"{shares[accuracies.argmax()]:.1f}"

    manual = ["Manual-PPL", "Manual-Random"]
    runs = sweep("lu2022_selection", "selection", NARROW, only=[*manual, "NSP-BERT"], max_rows=400)
    rows = {variant: beside_paper("lu2022_selection", variant) for variant in manual}
    rows |= {"the best single template": best, "texts that chose it, %": chose_best}
    by_task("selection", runs, rows)
    findings = {
        "Perplexity chooses better than chance": lambda r: beats(*map(r, manual)),
        "It beats NSP-BERT, on the same texts": lambda r: beats(r("Manual-PPL"), r("NSP-BERT")),
    }
    by_task("finding on selection", runs, findings)


def generated() -> None:
    variants = ["Manual-PPL", "Manual-Random", "Auto-PPL", "Auto-Random"]
    models = dict(model="google-bert/bert-base-uncased", generator="google-t5/t5-base")
    sizes = dict(task="sst2", max_characters=50, max_rows=100, dtype="bfloat16")
    runs = sweep("lu2022_selection", "generated", models | sizes, only=variants)
    by_task("templates and choice", runs, {v: lambda r, v=v: r(v).mean() for v in variants})
    findings = {
        "Among generated templates, perplexity chooses better than chance": lambda r: beats(
            r("Auto-PPL"), r("Auto-Random")
        ),
        "Among written ones it does too": lambda r: beats(r("Manual-PPL"), r("Manual-Random")),
        "Written templates beat generated ones": lambda r: beats(r("Manual-PPL"), r("Auto-PPL")),
    }
    by_task("finding on generated templates", runs, findings)


def fine_tuning() -> None:
    def over_splits(variant: str) -> Callable[[Runs], str]:
        def cell(runs: Runs) -> str:
            each = runs(variant).by_run()
            return f"{each.mean():.1f} ± {each.std(ddof=1):.1f} ({each.min():.1f})"

        return cell

    runs = sweep("lu2022_finetuning", "fine_tuning", CHINESE, only="Five splits")
    runs += sweep("lu2022_settings", "fine_tuning", CHINESE, only="few1,zero1", perplexity="false")
    rows = {
        "setting 1, untuned": lambda r: r("zero1").mean(),
        "setting 1, tuned": over_splits("few1"),
        "conventional": over_splits("Five splits"),
        "Tuning helps the prompt": lambda r: beats(r("few1"), r("zero1")),
        "The tuned prompt beats conventional tuning": lambda r: beats(r("few1"), r("Five splits")),
    }
    by_task("with 16 labels a class", runs, rows)


if __name__ == "__main__":
    run_parts(
        settings, perplexities, selection, generated, reversed_words, nonsense, length, fine_tuning
    )
