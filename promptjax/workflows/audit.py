"""Finds the rows of an input that were drawn at random and labelled, to measure a classifier by."""

import collections
import dataclasses
import random
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from promptjax.core.inputs import Text
from promptjax.core.shape import Shape, Truth, as_marks, is_labelled
from promptjax.data.cells import as_text, fold
from promptjax.data.columns import FOR_DOUBT, LABELLED_BY, PICKED, name_key
from promptjax.data.labels import model_labelled
from promptjax.data.reading import Table
from promptjax.data.tags import TruthReader
from promptjax.errors import PromptjaxError
from promptjax.io.digests import digest_among, is_among, text_digest
from promptjax.pipeline.labelled import truth_of
from promptjax.prompts.task import LabelsByDigest, digests_of, labelled_among
from promptjax.workflows.inputs import CHUNK, Input
from promptjax.workflows.recipe import Recipe

# A spreadsheet may change a few texts. If more are not in the input, the audit is another file's.
_MOST_MISSING = 0.05


class AuditedRow(NamedTuple):
    """A labelled row of an audit.

    `label` is its row of a `Truth`. `groups` distinguish it from other rows with the same text.
    """

    text: Text
    label: Any
    place: str
    groups: tuple[int, ...] = ()


@dataclasses.dataclass(frozen=True)
class Audit:
    """A random sample of the input's rows that are not `known`.

    Attributes:
      rows: The audited rows, by their positions in the input.
      known: The texts that had a label already, and so could not be drawn. Each has that label,
        or None if it is lost or a model gave it.
    """

    rows: Mapping[int, AuditedRow]
    known: LabelsByDigest
    notes: Sequence[str]

    @classmethod
    def of(cls, audited: Sequence[AuditedRow], rows: Input, recipe: Recipe) -> "Audit":
        """Finds the `audited` rows in the input, leaving out those that were trained on."""
        audited = [each for each in audited if each.text.strip()]
        trained_on = recipe.labels.by_people(recipe.shape)
        fresh = [each for each in audited if not is_among(each.text, trained_on)]
        if not fresh:
            raise PromptjaxError(
                "The classifier is trained on all the rows of `audited`, so they cannot measure "
                "it. Leave them out of `train`, or draw others with promptjax suggest `audit`."
                if audited
                else "`audited` has no labelled rows. Fill in its column label."
            )
        matched, missing, in_input = _match(fresh, rows, seed=recipe.options.seed)
        if len(missing) > _MOST_MISSING * len(fresh):
            raise PromptjaxError(
                f"{len(missing)} of the {len(fresh)} audited rows are not among the input's, the "
                f"first in {missing[0].place}. An audit measures the file that it was drawn from, "
                "and has no row twice."
            )
        notes = []
        if trained := len(audited) - len(fresh):
            notes.append(f"audited rows that were trained on, and so are left out: {trained}")
        if missing:
            notes.append(
                f"warning: audited rows that are not in the input, and are left out: "
                f"{len(missing)}, the first in {missing[0].place}"
            )
        # `suggest` skips the rows that have a label in the input. An audit that includes such a
        # row was drawn from all rows, so the input's labels do not count as known.
        if any(is_among(each.text, in_input) for each in fresh):
            in_input = {}
        if unsure := [*(known := in_input | trained_on).values()].count(None):
            notes.append(
                f"warning: {unsure} texts could not be drawn, and their labels are a model's or "
                "are lost. The margins allow them any class, and a target does not cover them."
            )
        marks = as_marks(np.array([each.label for each in fresh]), len(recipe.shape.classes))
        for name in recipe.change.added if recipe.change else ():
            if not marks[:, recipe.shape.classes.index(name)].any():
                raise PromptjaxError(
                    f"The class {name!r} is new, and no audited row has it, so the audit would "
                    "call its share zero. Label the audit again, or leave `audited` out for now."
                )
        return cls(matched, known, notes)

    def known_rows(self, rows: Input, shape: Shape) -> list[AuditedRow]:
        """The input's rows that have a `known` label."""
        found = ((text, digest_among(text, self.known)) for text, _ in rows.present())
        pairs: Any = [
            (t, self.known[key]) for t, key in found if key and self.known[key] is not None
        ]
        labels = truth_of(pairs, shape)
        return [AuditedRow(text, label, "") for (text, _), label in zip(pairs, labels, strict=True)]

    def truth(self, start: int, like: Truth) -> Truth:
        """The labels of a chunk that begins at row `start`: -1 for a row that is not audited."""
        truth = np.full_like(like, -1)
        for position in self.rows.keys() & range(start, start + len(like)):
            truth[position - start] = self.rows[position].label
        return truth


def read_audited(table: Table, shape: Shape, rows: Input) -> list[AuditedRow]:
    """The labelled rows of an audit's sheet.

    Raises if one was picked for being doubtful, was labelled by a model, or has a removed class.
    """
    reader, audited, blank = TruthReader(table, shape.with_removed), [], 0
    columns = {name_key(column): column for column in table.columns}
    picked, labeller = (columns.get(name_key(name), name) for name in (PICKED, LABELLED_BY))
    by = rows.groups and columns.get(name_key(rows.groups.column))
    for chunk in table.chunks():
        truth = shape.without_removed(read := reader(chunk))
        is_filled, has_class = is_labelled(read), is_labelled(truth)
        blank += int(np.sum(~is_filled))
        for number in np.flatnonzero(is_filled).tolist():
            row, place = chunk.rows[number], chunk.place(number)
            if fold(as_text(row.get(picked))) == FOR_DOUBT:
                raise PromptjaxError(
                    f"{place}: this row was picked for being {FOR_DOUBT}, and an audit needs rows "
                    "that were drawn at random. Give the file as `train`, and draw an audit with "
                    "promptjax suggest `audit`."
                )
            if name := as_text(row.get(labeller)).strip():
                raise PromptjaxError(
                    f"{place}: this row is model-labelled, by {name[:80]!r}, so it would measure "
                    f"only the agreement with that model. The column {LABELLED_BY} is for models: "
                    "empty it where a person gave the label."
                )
            if not has_class[number]:
                raise PromptjaxError(f"{place}: its class has been removed. Label the row again.")
            groups = rows.groups.of(row.get(by)) if rows.groups and by else ()
            audited.append(AuditedRow(chunk.texts[number], truth[number], place, groups))
    if audited and blank:
        table.notes.append(
            f"{table.name}: {blank} rows have no label. The margins hold if the rows that have one "
            "were not chosen for being easy."
        )
    return audited


def _match(
    audited: Sequence[AuditedRow], rows: Input, *, seed: int
) -> tuple[dict[int, AuditedRow], list[AuditedRow], dict[str, Any]]:
    """Finds each audited row in the input by its text.

    Returns the matched rows by position, the unmatched rows, and the input's own labels by digest.
    Where several input rows have the text, a random one is taken, from the same groups if possible.
    """
    by_text: dict[str, list[tuple[int, tuple[int, ...]]]] = collections.defaultdict(list)
    wanted, in_input, start = {text_digest(each.text) for each in audited}, dict[str, Any](), 0
    for chunk in rows.chunks(CHUNK):
        own = digests_of(labelled_among(chunk.texts, chunk.truth))
        in_input |= own | dict.fromkeys(own.keys() & model_labelled(chunk.records, chunk.texts))
        for position, (text, record) in enumerate(
            zip(chunk.texts, chunk.records, strict=True), start
        ):
            if found := digest_among(text, wanted):
                by_text[found].append((position, rows.groups_of(record)))
        start += len(chunk.texts)
    for alike in by_text.values():
        random.Random(seed).shuffle(alike)
    matched, missing = {}, []
    for each in audited:
        if alike := by_text[text_digest(each.text)]:
            number = next((n for n, (_, groups) in enumerate(alike) if groups == each.groups), 0)
            matched[alike.pop(number)[0]] = each
        else:
            missing.append(each)
    return matched, missing, in_input
