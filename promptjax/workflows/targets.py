"""Sets a class's threshold so that an audit shows its recall or its precision, or says why not."""

import dataclasses
import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from jaxtyping import Bool

from promptjax.core.shape import Shape
from promptjax.decisions.by_class import by_class, parse_thresholds
from promptjax.decisions.policy import OneClass
from promptjax.decisions.targets import (
    NO_ROWS,
    Measure,
    Promise,
    ScoredRows,
    best_level,
    fewest_rows,
    threshold_for,
)
from promptjax.errors import PromptjaxError
from promptjax.runtime import hosts
from promptjax.runtime.journal import Journal
from promptjax.workflows.audit import Audit, AuditedRow
from promptjax.workflows.inputs import Input
from promptjax.workflows.recipe import Recipe

if TYPE_CHECKING:
    from promptjax.pipeline.fitted import Pipeline


class Target(NamedTuple):
    """The `level` of recall or precision that is asked for the class with this `number`."""

    measure: Measure
    number: int
    level: float


def read_targets(
    recall: object, precision: object, recipe: Recipe, audit: Audit | None
) -> list[Target]:
    """Parses the targets. Raises, before a model loads, if the audit could never confirm one."""
    shape = recipe.shape
    asked: dict[Measure, object] = {"recall": recall, "precision": precision}
    names = [shape.classes[n] for n in shape.proper] if shape.multi_label else shape.classes
    targets = [
        Target(measure, shape.classes.index(name), level)
        for measure, value in asked.items()
        if value is not None
        for name, level in by_class(measure, value, names).items()
    ]
    if not targets:
        return []
    if audit is None:
        raise PromptjaxError(
            f"`{targets[0].measure}` needs `audited`: labelled rows that were drawn at random, as "
            "promptjax suggest `audit` draws them."
        )
    numbers = {each.number for each in targets}
    if not shape.multi_label and len(numbers) > 1:
        raise PromptjaxError(
            "With one class a text, `recall` and `precision` are for one class at a time, since "
            "each threshold would take rows from the other."
        )
    by_hand = parse_thresholds(recipe.options.threshold, shape)
    if not shape.multi_label and len({*by_hand, *numbers}) == len(shape.classes):
        raise PromptjaxError(
            "With this target every class would have a threshold, and none would take the other "
            "rows. Start from a classifier that has no `threshold` for one of them."
        )
    for target in targets:
        is_member = _members(audit.rows.values(), target.number)
        if target.measure == "recall" and is_member.sum() < fewest_rows(target.level):
            raise _out_of_reach(target, shape, ScoredRows(np.ones(len(is_member)), is_member))
    return targets


def meet(
    pipeline: "Pipeline",
    targets: Sequence[Target],
    audit: Audit,
    rows: Input,
    *,
    bars: bool,
    journal: Journal,
) -> tuple["Pipeline", list[str]]:
    """The classifier with thresholds that meet the targets, and a warning for each lost promise.

    A cascade is kept, since the audited rows go through it as all others do.
    """
    pipeline = pipeline if pipeline.cascade else pipeline.full
    shape, numbers = pipeline.shape, {each.number for each in targets}
    labelled = [*audit.rows.values(), *audit.known_rows(rows, shape)]
    texts = [each.text for each in labelled]
    chunks = pipeline.run_in_chunks(texts, title="audit", bars=bars, journal=journal)
    probabilities = hosts.broadcast(np.concatenate([each.probabilities for _, each in chunks]))
    thresholds = parse_thresholds(pipeline.source.options.threshold, shape)
    promises = [p for p in pipeline.kept_promises if shape.multi_label and p.number not in numbers]
    for target in targets:
        number, count = target.number, len(audit.rows)
        scores, is_member = np.nan_to_num(probabilities[:, number]), _members(labelled, number)
        if not shape.multi_label:  # A likelier class that reaches its own threshold takes the row.
            scores *= OneClass(None, thresholds | {number: 0})(probabilities)[:, number]
        parts = (
            ScoredRows(scores[:count], is_member[:count]),
            ScoredRows(scores[count:], is_member[count:]),
        )
        if (threshold := threshold_for(target.measure, target.level, *parts)) is None:
            raise _out_of_reach(target, shape, *parts)
        promises.append(Promise(*target, threshold))
    # A class with both targets gets the threshold of its precision, which is the later promise.
    thresholds |= {each.number: each.threshold for each in promises if each.number in numbers}
    later = pipeline.with_options(threshold={shape.classes[n]: t for n, t in thresholds.items()})
    notes = [
        f"warning: the earlier {each.measure} of {shape.classes[each.number]} is promised no more."
        for each in pipeline.kept_promises
        if each[:2] not in [new[:2] for new in promises]
    ]
    return dataclasses.replace(later, promises=promises, promised_by=later.answers_digest), notes


def _members(rows: Iterable[AuditedRow], number: int) -> Bool[np.ndarray, " row"]:
    """Whether each row is labelled with the class of this `number`."""
    labels = np.array([each.label for each in rows])
    return labels == number if labels.ndim == 1 else labels[:, number] > 0


def _out_of_reach(
    target: Target, shape: Shape, audited: ScoredRows, known: ScoredRows = NO_ROWS
) -> PromptjaxError:
    """The error for a target that cannot be promised, with the cause and the best that can be."""
    name, (scores, is_member) = shape.classes[target.number], audited
    found, needed = int(is_member.sum()), fewest_rows(target.level)
    wrong = int(np.sum(~is_member[np.argsort(-scores, kind="stable")[:needed]]))
    if found < needed:
        more = math.ceil((needed - found) * len(scores) / max(found, 1) / 10) * 10
        cause = (
            f"That takes at least {needed} audited rows of the class, and the {len(scores)} have "
            f"{found}. Label {'about' if found else 'over'} {more:,} more."
        )
    elif target.measure == "precision" and wrong:
        cause = (
            f"That takes no mistake among the {needed} audited rows that are likeliest to be of "
            f"the class, and they have {wrong}. A longer audit or a better classifier may reach it."
        )
    else:
        cause = "No threshold reaches it on the labelled rows."
    offer = "No lower one can be promised either."
    if best := best_level(target.measure, target.level, audited, known):
        offer = f"`{target.measure}={name}={best:g}` can be promised now."
    return PromptjaxError(
        f"A {target.measure} of {target.level:g} cannot be promised for {name!r}. {cause} {offer}"
    )
