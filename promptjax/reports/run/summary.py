"""The closing lines of a run. They fit a screen, however many classes there are."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from tabulate import tabulate

from promptjax.auto.names import sentiment_grades
from promptjax.core.wording import Detail, count_rows, listed
from promptjax.decisions.linear import stacked_states
from promptjax.decisions.metrics import Evaluation, share_interval
from promptjax.decisions.targets import bands_of
from promptjax.pipeline.fitted import Pipeline
from promptjax.reports.run.results import DOUBTFUL
from promptjax.reports.run.shares import Share, Shares
from promptjax.reports.run.tally import BINS, ClassFigures, Tally, alike_pairs

# With more classes than this, tables show only the worst.
_CLASSES_SHOWN, _WORST_SHOWN, _PAIRS_SHOWN = 12, 6, 3
# The cosine from which an embedder finds two names much the same.
_SAME_NAME = 0.8
_WIDEST, _GROUPS_SHOWN = 160, 13


def warnings(tally: Tally, pipeline: Pipeline) -> list[str]:
    """What casts doubt on the answers, with or without labels."""
    shape, lines = tally.shape, []
    never = [shape.classes[number] for number in shape.proper if not tally.predicted[number]]
    if never and tally.answered >= 2 * len(shape.classes):
        lines.append(
            f"warning: never predicted: {listed(never, most=5)}. If the file has such texts, "
            "describe the class or label a few."
        )
    if alike := dict.fromkeys([*_alike_names(pipeline), *tally.entangled()]):
        pairs = listed((f"{first} / {second}" for first, second in alike), most=2)
        lines.append(f"warning: too alike to tell apart: {pairs}. Merge or describe them.")
    if pipeline.promises and not pipeline.kept_promises:
        lines.append(
            "warning: the classifier has changed since its target was set, so that promise is "
            f"void. Set it again, with `audited` and `{pipeline.promises[0].measure}`."
        )
    is_calibrated = pipeline.source.options.is_full_auto and not shape.multi_label
    if (
        is_calibrated
        and tally.answered
        and not pipeline.kept_promises
        and tally.mean_confidence < DOUBTFUL
    ):
        lines.append(
            f"warning: by their confidence, about {1 - tally.mean_confidence:.0%} of the answers "
            "are wrong."
        )
    return lines


def percent(share: float | None) -> str:
    return "-" if share is None else f"{100 * share:.1f}"


def span(interval: Sequence[float | None]) -> str:
    return " to ".join(map(percent, interval))


def _class_table(tally: Tally, rows: list[ClassFigures]) -> list[list[str]]:
    """The table of figures by class, header first. Shares are among the labelled rows."""
    count = tally.evaluation.count
    return [
        ["class", "precision", "recall", "share", "95% interval"],
        *(
            [
                each.name,
                *map(percent, (each.precision, each.recall, each.labelled / count)),
                span(share_interval(each.labelled, count)),
            ]
            for each in rows
        ),
    ]


def counts(tally: Tally, pipeline: Pipeline, *, is_audited: bool) -> list[str]:
    limit, windows = pipeline.limit, pipeline.windows
    lines = [
        count_rows(
            rows=tally.rows, empty=tally.empty, shortened=tally.shortened, limit=limit * windows
        )
    ]
    if tally.windowed:
        read = f"long texts: {tally.windowed} read in up to {windows} windows of {limit} tokens"
        lines.append(Detail(read))
    if tally.shortened:
        remedy = "a higher `windows`" if windows > 1 else "`windows=20`"
        lines.append(f"To read more of a long text, give {remedy}.")

    counts = [(each.name, each.predicted) for each in tally.by_class()]
    counts += [("no class", tally.unanswered)] * bool(tally.unanswered)
    most = len(counts) if len(counts) <= _CLASSES_SHOWN else _WORST_SHOWN
    if most < len(counts):
        counts.sort(key=lambda each: -each[1])
    lines.append(f"predicted: {listed((f'{name} {count}' for name, count in counts), most=most)}")
    if tally.answered:
        shares = (f"{name} {count / tally.answered:.2f}" for name, count in counts)
        if not is_audited:
            lines.append(
                f"class shares: {listed(shares, most=most)} (the classifier's, with no margin)"
            )
        low = tally.by_confidence[: round(DOUBTFUL * BINS)].sum()
        lines.append(
            f"confidence: {tally.mean_confidence:.2f} on average, and under {DOUBTFUL} in {low} "
            "of the rows"
        )
    return lines


def figures(tally: Tally) -> list[str]:
    evaluation, lines = tally.evaluation, []
    if tally.trained:
        lines.append(
            f"{tally.trained} of the input's texts are in `train` too, or were when the classifier "
            "was made. They are left out of the figures."
        )
    if not evaluation.count:
        return lines
    interval = f"95% interval: {span(tally.accuracy_interval)}"
    if isinstance(evaluation, Evaluation):
        lines += [
            f"accuracy: {100 * evaluation.accuracy:.2f} ({evaluation.count} labelled rows)",
            f"  {interval}",
            f"macro F1: {100 * evaluation.macro_f1:.2f}",
            Detail(f"calibration error: {100 * evaluation.calibration_error:.2f}"),
        ]
    else:
        lines += [
            f"micro F1: {100 * evaluation.micro_f1:.2f} ({evaluation.count} labelled rows)",
            f"macro F1: {100 * evaluation.macro_f1:.2f}",
            f"rows with all classes right: {100 * evaluation.accuracy:.2f} ({interval})",
        ]
    return lines


def tables(tally: Tally, *, with_shares: bool) -> list[str]:
    if not (evaluation := tally.evaluation).count:
        return []
    classes, title = tally.by_class(), "by class:"
    is_few = len(classes) <= _CLASSES_SHOWN
    if not is_few:
        classes = sorted(classes, key=lambda each: -each.mistakes)[:_WORST_SHOWN]
        title = f"the {_WORST_SHOWN} classes with the most mistakes; a report has them all:"
    columns = slice(None if with_shares else 3)
    lines = [title, *_table([row[columns] for row in _class_table(tally, classes)])]
    if confusions := tally.confusions()[:_PAIRS_SHOWN]:
        lines.append("most confused:")
        lines += [f"  {label}, taken for {answer}: {count}" for label, answer, count in confusions]
    if is_few and isinstance(evaluation, Evaluation):
        names = tally.shape.classes
        rows = [[n, *map(str, row)] for n, row in zip(names, evaluation.confusion, strict=True)]
        matrix = _table([["label \\ prediction", *names], *rows])
        lines += ["confusion matrix:", *matrix] * (len(matrix[0]) <= _WIDEST)
    return lines


def margins(tally: Tally, shares: Shares) -> Sequence[Sequence[Any]]:
    """Each class's share and its interval: by an audit, or else among the labelled rows."""
    if shares.is_audited:
        return [each[3:] for each in shares.table() if not each.group]
    count, labelled = tally.evaluation.count, tally.evaluation.labelled.tolist()
    return [(each / count, *share_interval(each, count)) for each in labelled] if count else []


def doubts_about_audit(tally: Tally, shares: Shares) -> list[str]:
    """Warnings that the audit may not be random, or may be older than one of the classes."""
    if not shares.is_audited:
        return []
    lines = [
        f"warning: {each.name} was added later, and no audited row has it, though {each.given} got "
        "it. If the audit is older, label it again: until then its shares are wrong."
        for each in tally.by_class()
        if each.name in tally.shape.history.added and each.given and not each.labelled
    ]
    if missed := shares.hardly_audited():
        lines.append(
            f"warning: the audit has far too few rows of {listed(missed, most=3)} to be a random "
            "sample. The margins of the whole file hold only for one."
        )
    return lines


def share_tables(shares: Shares) -> list[str]:
    """Tables of the commonest classes' shares, if there is an audit or there are groups."""
    by_group: dict[str, list[Share]] = {}
    for each in shares.table() if shares.is_audited or shares.groups else ():
        by_group.setdefault(each.group, []).append(each)
    if not by_group:
        return []
    whole, lines = by_group.pop(""), []
    order = sorted(range(len(whole)), key=lambda number: -whole[number].share)
    if shares.is_audited:
        shown = [whole[number] for number in order[:_CLASSES_SHOWN]]
        rows = [[e.name, percent(e.share), span((e.low, e.high))] for e in shown]
        lines += [f"shares, by the answers and {shares.audited} audited rows:"]
        lines += _table([["class", "share", "95% interval"], *rows])
    if shares.groups:
        unit = "month of " * shares.groups.by_month + shares.groups.column
        rows = [[g, *(_with_margin(own[n]) for n in order[:4])] for g, own in by_group.items()]
        header = ["", *(whole[number].name for number in order[:4])]
        lines += [f"shares by {unit}:", *_table([header, *rows[:_GROUPS_SHOWN]])]
    if len(whole) > (4 if by_group else _CLASSES_SHOWN) or len(by_group) > _GROUPS_SHOWN:
        lines.append("  `shares` writes them all.")
    return lines


def promises(tally: Tally, pipeline: Pipeline, *, for_a_person: int) -> list[str]:
    """Lines on what the classifier's targets promise, and how many of these rows they flag."""
    kept, lines, rows = pipeline.kept_promises, [], max(tally.answered, 1)
    for number in dict.fromkeys(each.number for each in kept):
        own = [each for each in kept if each.number == number]
        levels = " and ".join(f"a {each.measure} of at least {each.level:g}" for each in own)
        lines.append(
            f"{tally.shape.classes[number]}: {levels} in the audited file, "
            f"{'each ' * (len(own) > 1)}at 95% confidence. Its threshold is "
            f"{own[-1].threshold:.12g}, which flags {tally.predicted[number] / rows:.0%} of rows."
        )
        low, high = bands_of(own).get(number, (0, 0))
        if low < high:
            lines.append(
                f"  The recall holds only once a person has decided the rows from {low:.12g} up to "
                f"that threshold: {for_a_person} rows ({for_a_person / rows:.0%}). "
                "The option `review` writes them."
            )
    return lines


def _with_margin(share: Share) -> str:
    margin = "" if share.low is None else f" ({span((share.low, share.high))})"
    return percent(share.share) + margin


def _table(rows: list[list[str]]) -> list[str]:
    aligned = ["left", *["right"] * (len(rows[0]) - 1)]
    text = tabulate(rows, "firstrow", tablefmt="plain", disable_numparse=True, colalign=aligned)
    return [f"  {line}" for line in text.splitlines()]


def _alike_names(pipeline: Pipeline) -> list[tuple[str, str]]:
    """The pairs of classes whose names the embedder finds alike, if no labels tell them apart."""
    embedder, options = pipeline.panel.first_that_gives("cosine"), pipeline.source.options
    if not (embedder and options.is_full_auto) or pipeline.trained_on or options.pair_column:
        return []
    source = pipeline.panel.sources[embedder]
    names = [" ".join(words) for words in source.prompts.verbalizer.words]
    if sentiment_grades(source.options.read_prompts().verbalizer):  # Those are meant to be near.
        return []
    vectors = stacked_states(pipeline.panel.ask(embedder, names))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return alike_pairs(np.nan_to_num(vectors @ vectors.T), _SAME_NAME, pipeline.shape)
