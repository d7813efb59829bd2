"""The closing lines of `classify`."""

from collections.abc import Mapping, Sequence

from tabulate import tabulate

from promptjax.decisions.metrics import Evaluation, TagEvaluation


def describe_counts(counts: Mapping[str, int]) -> str:
    return "predicted: " + ", ".join(f"{name} {count}" for name, count in counts.items())


def describe_unknown_tokens(count: int, *, lacks_capitals: bool) -> list[str]:
    remedy = "; it has no capital letters, so put the texts in lower case" * lacks_capitals
    return [f"unknown tokens: {count} are not in the model's vocabulary{remedy}"] if count else []


def describe_long_texts(*, windowed: int, shortened: int, limit: int, windows: int) -> list[str]:
    lines = [f"long texts: {windowed} read in up to {windows} windows of {limit} tokens"]
    remedy = "a higher `windows`" if windows > 1 else "`windows=20`"
    return lines * bool(windowed) + [f"To read more of a long text, give {remedy}."] * bool(
        shortened
    )


def describe_evaluation(
    evaluation: Evaluation | TagEvaluation, classes: Sequence[str]
) -> list[str]:
    if not evaluation.count:
        return []
    if isinstance(evaluation, TagEvaluation):
        return [
            f"micro F1: {100 * evaluation.micro_f1:.2f} ({evaluation.count} labelled rows)",
            f"macro F1: {100 * evaluation.macro_f1:.2f}",
            f"rows with all classes right: {100 * evaluation.accuracy:.2f}",
        ]
    rows = [[name, *counts] for name, counts in zip(classes, evaluation.confusion, strict=True)]
    matrix = tabulate(
        rows,
        headers=["label \\ prediction", *classes],
        tablefmt="plain",
        disable_numparse=True,
        colalign=["left", *["right"] * len(classes)],
    )
    return [
        f"accuracy: {100 * evaluation.accuracy:.2f} ({evaluation.count} labelled rows)",
        f"macro F1: {100 * evaluation.macro_f1:.2f}",
        f"calibration error: {100 * evaluation.calibration_error:.2f}",
        "confusion matrix:",
        *(f"  {line}" for line in matrix.splitlines()),
    ]
