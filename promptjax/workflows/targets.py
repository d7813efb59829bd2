"""Sets a class's threshold so that an audit shows its recall or its precision, or says why not."""

import dataclasses
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from promptjax.core.shape import Shape
from promptjax.decisions.policy import OneClass
from promptjax.decisions.shares import by_class, parse_thresholds
from promptjax.decisions.targets import THRESHOLD_FOR, Measure, Promise, best_level, fewest_rows
from promptjax.errors import PromptjaxError
from promptjax.runtime import hosts
from promptjax.runtime.journal import Journal
from promptjax.workflows.audit import Audit
from promptjax.workflows.fit import Fit

if TYPE_CHECKING:
    from promptjax.pipeline.fitted import Pipeline

_Scores = Float[np.ndarray, " audited"]
_Members = Bool[np.ndarray, " audited"]


class Target(NamedTuple):
    measure: Measure
    number: int
    level: float


def read_targets(recall: object, precision: object, fit: Fit, audit: Audit | None) -> list[Target]:
    """Refuses, before a model loads, what no classifier could be shown to meet."""
    shape = fit.shape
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
    by_hand = parse_thresholds(fit.options.threshold, shape)
    if not shape.multi_label and len({*by_hand, *numbers}) == len(shape.classes):
        raise PromptjaxError(
            "With this target every class would have a threshold, and none would take the other "
            "rows. Start from a classifier that has no `threshold` for one of them."
        )
    for target in targets:
        is_member = _members(audit, target.number)
        if target.measure == "recall" and is_member.sum() < fewest_rows(target.level):
            raise _out_of_reach(target, shape, np.ones(len(is_member)), is_member)
    return targets


def meet(
    pipeline: "Pipeline", targets: Sequence[Target], audit: Audit, *, bars: bool, journal: Journal
) -> "Pipeline":
    """With the thresholds, and the promises. A cascade stays, since the audit goes through it."""
    pipeline = pipeline if pipeline.cascade else pipeline.full
    shape, numbers = pipeline.shape, {each.number for each in targets}
    texts = [each.text for each in audit.rows.values()]
    chunks = pipeline.run_in_chunks(texts, title="audit", bars=bars, journal=journal)
    probabilities = hosts.broadcast(np.concatenate([each.probabilities for _, each in chunks]))
    thresholds = parse_thresholds(pipeline.source.options.threshold, shape)
    promises = [p for p in pipeline.kept_promises if shape.multi_label and p.number not in numbers]
    for target in targets:
        scores, is_member = (
            np.nan_to_num(probabilities[:, target.number]),
            _members(audit, target.number),
        )
        if not shape.multi_label:  # A likelier class that reaches its own threshold takes the row.
            scores *= OneClass(None, thresholds | {target.number: 0})(probabilities)[
                :, target.number
            ]
        if (threshold := THRESHOLD_FOR[target.measure](scores, is_member, target.level)) is None:
            raise _out_of_reach(target, shape, scores, is_member)
        promises.append(Promise(*target, threshold))
    # With both targets that of the precision, which comes last. The rows below it are for a person.
    thresholds |= {each.number: each.threshold for each in promises if each.number in numbers}
    later = pipeline.with_options(threshold={shape.classes[n]: t for n, t in thresholds.items()})
    return dataclasses.replace(later, promises=promises, promised_by=later.answers_digest)


def _members(audit: Audit, number: int) -> _Members:
    labels = np.array([each.label for each in audit.rows.values()])
    return labels == number if labels.ndim == 1 else labels[:, number] > 0


def _out_of_reach(
    target: Target, shape: Shape, scores: _Scores, is_member: _Members
) -> PromptjaxError:
    name, found, needed = (
        shape.classes[target.number],
        int(is_member.sum()),
        fewest_rows(target.level),
    )
    best = best_level(target.measure, scores, is_member, below=target.level)
    if found < needed:
        more = math.ceil((needed - found) * len(scores) / max(found, 1) / 10) * 10
        cause = (
            f"That takes at least {needed} audited rows of the class, and {found} of the "
            f"{len(scores)} are. Label {'about' if found else 'over'} {more:,} more."
        )
    elif target.measure == "precision":
        wrong = int(np.sum(~is_member[np.argsort(-scores, kind="stable")[:needed]]))
        cause = (
            f"The {needed} audited rows that are likeliest to be of the class would all have to "
            f"be, and {wrong} are not. A longer audit or a better classifier may reach it."
        )
    else:
        cause = "Too many of its rows have no probability, or go to a class with a `threshold`."
    offer = f"`{target.measure}={name}={best:g}` can be promised." if best else "None can be yet."
    return PromptjaxError(
        f"A {target.measure} of {target.level:g} cannot be promised for {name!r}. {cause} {offer}"
    )
