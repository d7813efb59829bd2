"""Labels in users' files, read and checked before a model loads."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from absl import flags

from promptjax.cli import common
from promptjax.core.shape import Shape, is_labelled
from promptjax.data.classes import classes_of_labels
from promptjax.data.columns import LABELLED_BY
from promptjax.data.labels import describe_labellers, model_labelled
from promptjax.data.reading import Table, open_table
from promptjax.data.tags import TruthReader
from promptjax.errors import PromptjaxError
from promptjax.pipeline.labelled import describe_contradictions, not_contradicted
from promptjax.pipeline.options import Options
from promptjax.prompts.task import labelled_among
from promptjax.workflows.audit import Audit, read_audited
from promptjax.workflows.inputs import Input
from promptjax.workflows.recipe import Recipe


def define_train_flag(values: flags.FlagValues, *, required: bool = False) -> None:
    help_text = "A file of labelled texts; may be repeated. Alone, its labels name the classes."
    flags.DEFINE_multi_string("train", None, help_text, values, required=required)


def define_train_column_flags(values: flags.FlagValues) -> None:
    for name in common.COLUMN_FLAGS:
        define = flags.DEFINE_multi_string if name == "text_column" else flags.DEFINE_string
        define(f"train_{name}", None, f"--{name} for --train, where that differs.", values)


def open_labelled(path: str, values: flags.FlagValues, saved: Options | None = None) -> Table:
    """Beside an `--input`, that one's flags apply as far as they suit, unless it has its own."""
    asked = {n: values[n].value or getattr(saved, n, None) for n in common.COLUMN_FLAGS}
    # Its rows are not written anywhere, so a wrong guess costs no more than an apostrophe.
    asked["escaped"] = "escape_formulas" not in values or values.escape_formulas
    if "input" not in values:
        return open_table(path, **asked)
    own = {name: value for name in common.COLUMN_FLAGS if (value := values[f"train_{name}"].value)}
    if "pair_column" in own and not asked["pair_column"]:
        raise PromptjaxError("--train_pair_column needs a --pair_column for the input.")
    return open_table(path, **asked | own, borrowed=asked.keys() - own, prefix="train_")


def define_audited_flag(values: flags.FlagValues, purpose: str) -> None:
    help_text = f"Labelled rows of the input that were drawn at random; may be repeated. {purpose}"
    flags.DEFINE_multi_string("audited", None, help_text, values)


def read_audit(values: flags.FlagValues, table: Table, rows: Input, recipe: Recipe) -> Audit | None:
    """The `--audited` files, with the columns of the input's `table` as far as they suit."""
    asked: dict[str, Any] = {name: values[name].value or None for name in common.COLUMN_FLAGS}
    asked |= {"text_column": table.text_columns, "pair_column": table.pair_column}
    audited = []
    for path in values.audited or ():
        sheet = open_table(path, **asked, borrowed=asked.keys(), escaped=values.escape_formulas)
        audited += read_audited(sheet, recipe.shape, rows)
        common.report(sheet.notes)
    return Audit.of(audited, rows, recipe) if values.audited else None


def with_classes_of(train: Sequence[Table], given: dict[str, Any]) -> dict[str, Any]:
    """The `given` options. If none names the classes, the training files' labels do."""
    if not train or given.keys() & {"labels", "task"}:
        return given
    classes, notes = classes_of_labels(train, multi_label=given.get("multi_label", False))
    common.report(notes)
    return given | {"labels": list(classes)}


def with_columns_of(table: Table, given: dict[str, Any]) -> dict[str, Any]:
    """With the names of the columns that were asked for, since positions suit no other file."""
    found = {"text_column": table.text_columns, "pair_column": table.pair_column}
    return given | {name: found[name] for name in found if name in given}


def model_labelled_in(tables: Sequence[Table]) -> set[str]:
    chunks = (c for table in tables if LABELLED_BY in table.columns for c in table.chunks())
    return {text for chunk in chunks for text in model_labelled(chunk.rows, chunk.texts)}


def read_labelled(tables: Sequence[Table], shape: Shape) -> list[Any]:
    """The rows of training files that have a label, in order.

    Where files disagree on a text, the later one holds, as it does in a refit. The labels
    count the classes of `shape.with_removed`.
    """
    shape = shape.with_removed
    labelled: list[Any] = []
    for table in tables:
        truth_of, own, places, rows = TruthReader(table, shape), [], list[str](), 0
        for chunk in table.chunks():
            own += labelled_among(chunk.texts, truth := truth_of(chunk))
            places += map(chunk.place, np.flatnonzero(is_labelled(truth)).tolist())
            rows += len(chunk.rows)
        common.report([*table.notes, *describe_labellers(table)])
        if not own:
            or_marks = ", or a 0/1 column for each class" * shape.multi_label
            raise table.error(
                "it has no labelled rows. It needs a column named label, or the one that "
                f"`label_column` names{or_marks}."
            )
        if blank := rows - len(own):
            common.say(f"{table.name}: {blank} of {rows} rows have no label and are not used.")
        common.report(describe_contradictions(own, places, shape.classes))
        if count := len(labelled) - len(labelled := not_contradicted(labelled, by=own)):
            common.say(f"warning: {table.name} replaces {count} of the earlier files' labels.")
        labelled += own
    return labelled
