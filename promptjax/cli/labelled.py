"""Labels in users' files, read and checked before a model loads."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from absl import flags

from promptjax.cli import common
from promptjax.core.inputs import Text
from promptjax.core.shape import Shape, is_labelled
from promptjax.data.classes import classes_of_labels
from promptjax.data.labels import describe_labellers
from promptjax.data.reading import Table, open_table
from promptjax.data.sampling import sample
from promptjax.data.tags import TruthReader
from promptjax.errors import PromptjaxError
from promptjax.pipeline.labelled import describe_contradictions, not_contradicted
from promptjax.pipeline.options import FIT_TEXTS, Options
from promptjax.prompts.task import digests_of, labelled_among


def define_train_flag(values: flags.FlagValues, *, required: bool = False) -> None:
    help_text = "A file of labelled texts; may be repeated. Alone, its labels name the classes."
    flags.DEFINE_multi_string("train", None, help_text, values, required=required)


def define_train_column_flags(values: flags.FlagValues) -> None:
    for name in common.COLUMN_FLAGS:
        define = flags.DEFINE_multi_string if name == "text_column" else flags.DEFINE_string
        define(f"train_{name}", None, f"--{name} for --train, where that differs.", values)


def open_input_for(values: flags.FlagValues, options: Options) -> Table:
    """The `--input`. The columns of a saved classifier's `options` apply as far as they suit."""
    names = ("text_column", "pair_column")
    return common.open_input(
        values,
        **{name: getattr(options, name) for name in names},
        labels_optional=bool(values.train),
        borrowed=[name for name in names if not values[name].present],
    )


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


def read_labelled(tables: Sequence[Table], shape: Shape) -> list[Any]:
    """The rows of training files that have a label, in order.

    Where files disagree on a text, the later one holds, as it does in a refit.
    """
    labelled: list[Any] = []
    for table in tables:
        truth_of, own, places, rows = TruthReader(table, shape), [], list[str](), 0
        for chunk in table.chunks():
            own += labelled_among(chunk.texts, truth := truth_of(chunk))
            places += map(chunk.place, np.flatnonzero(is_labelled(truth)).tolist())
            rows += len(chunk.rows)
        common.report([*table.notes, *describe_labellers(table)])
        if not own:
            raise table.error(
                "it has no labelled rows. It needs a column named label, or the one that "
                "`label_column` names"
                + ", or a 0/1 column for each class" * shape.multi_label
                + "."
            )
        if blank := rows - len(own):
            common.report([f"{table.name}: {blank} of {rows} rows have no label and are not used."])
        common.report(describe_contradictions(own, places, shape.classes))
        if count := len(labelled) - len(labelled := not_contradicted(labelled, by=own)):
            common.report([f"warning: {table.name} replaces {count} of the earlier files' labels."])
        labelled += own
    return labelled


class Survey:
    """One quick pass over the input, which finds a bad row before the slow pass starts.

    Attributes:
      rows: How many there are.
      sample: Texts from the whole file: up to `size`, or as many as a fit takes.
      truth_of: What reads a chunk's labels.
      labelled: With `note_labelled`, the digests of the texts that have a label.
    """

    def __init__(
        self,
        table: Table,
        shape: Shape,
        *,
        seed: int,
        size: int | None = None,
        note_labelled: bool = False,
    ) -> None:
        self.truth_of, self.rows, self.labelled = TruthReader(table, shape), 0, set[str]()

        def texts() -> Iterator[Text]:
            for chunk in table.chunks():
                truth = self.truth_of(chunk)
                if note_labelled:
                    self.labelled |= digests_of(labelled_among(chunk.texts, truth))
                self.rows += len(chunk.rows)
                yield from (text for text in chunk.texts if text.strip())

        self.sample = sample(texts(), size=size or FIT_TEXTS, seed=seed)
