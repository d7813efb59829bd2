"""`labels.csv`: a classifier's labelled texts, which a person may read, correct or delete."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from promptjax.core.shape import Shape
from promptjax.data.columns import unused_name
from promptjax.data.formats import delimited
from promptjax.data.formulas import Escaper
from promptjax.data.reading import Table, open_table
from promptjax.data.tags import TruthReader, tags_cell
from promptjax.errors import PromptjaxError
from promptjax.io import paths
from promptjax.io.paths import AnyPath
from promptjax.pipeline.labelled import label_names, row_digests
from promptjax.pipeline.options import Options
from promptjax.prompts.task import Example, Labelled, Tagged, labelled_among
from promptjax.saved.layout import LABELS
from promptjax.saved.schema import LabelsFile, Manifest, read_manifest

ABSENT = (
    f"it has no {LABELS}, which holds the labelled texts that it learnt from. A pickle, a bundle "
    "and a folder of version 1 have none."
)


class Kept(NamedTuple):
    """A classifier's labelled texts, or else the `fault` that keeps them from being read.

    They are numbered as in `Shape.with_removed`, since those of removed classes stay in the file.
    """

    labelled: list[Any]
    fault: str | None = None


def record_of(labelled: Labelled, options: Options, classes: Sequence[str]) -> LabelsFile:
    """With the columns of the classifier's input, so that the file can be a `train` for it."""
    named = options.text_column
    columns = [named] if isinstance(named, str) else [*map(str, named or ())]
    width = max((len(_parts(each)) for each in labelled), default=1)
    pair = [options.pair_column] if options.pair_column else []
    while len(columns) < width:
        columns.append(unused_name("text", [*columns, *pair]))
    return LabelsFile(
        text_columns=columns,
        pair_column=options.pair_column,
        label_column=unused_name("label", [*columns, *pair]),
        rows=sorted(row_digests(labelled, classes)),
    )


def write(file: Path, labelled: Labelled, record: LabelsFile, classes: Sequence[str]) -> None:
    rows = [
        dict(zip(record.text_columns, _parts(each), strict=False))
        | {record.pair_column or "": getattr(each.text, "pair", None)}
        | {record.label_column: _label_cell(each, classes)}
        for each in labelled
    ]
    form: dict[str, Any] = dict(delimiter=",", encoding="utf-8-sig", escape=Escaper(active=True))
    with delimited.write(file, dict.fromkeys(record.columns), **form) as append:
        append(rows)


def read(folder: AnyPath, manifest: Manifest) -> Kept:
    """A classifier answers without its labels, so a fault is kept for whatever needs them."""
    if manifest.labels_file is None:
        return Kept(manifest.own_labelled())
    if LABELS not in paths.names(folder):
        return Kept([], ABSENT)
    try:
        return Kept(_labelled(_opened(folder, manifest.labels_file), manifest))
    except PromptjaxError as error:
        return Kept([], str(error))


def corrections(labelled: Labelled, manifest: Manifest) -> dict[str, bool]:
    """The rows that a person has changed or added, by digest, and whether each has been learnt."""
    if (saved := manifest.labels_file) is None:
        return {}
    rows = row_digests(labelled, manifest.shape.with_removed.classes)
    earlier = {row: saved.corrections[row] for row in rows & saved.corrections.keys()}
    return dict.fromkeys(rows - {*saved.rows}, False) | earlier


def refuse_to_lose(folder: AnyPath, labelled: Labelled, shape: Shape) -> None:
    """Raises if a person has typed anything into the folder's file that `labelled` lacks."""
    if LABELS in paths.names(folder) and not _is_replaceable(folder, labelled, shape):
        file = paths.child(folder, LABELS)
        raise PromptjaxError(
            f"{file} holds changes of yours, which saving there would lose. Move that file out of "
            "the folder, or give `save` another folder."
        )


def _is_replaceable(folder: AnyPath, labelled: Labelled, shape: Shape) -> bool:
    try:
        manifest = read_manifest(folder)
        if (saved := manifest.labels_file) is None:  # Then the file is the user's own.
            return False
        table = _opened(folder, saved)
        rows, names = _labelled(table, manifest), manifest.shape.with_removed.classes
    except PromptjaxError:
        return False
    corrected = corrections(rows, manifest).keys()
    typed = [each for each in rows if row_digests([each], names) <= corrected]
    renamed = [shape.history.renamed.get(name, name) for name in names]
    has_more = any(not table.is_blank(c) for c in table.columns if c not in saved.columns)
    new_rows = row_digests(labelled, shape.with_removed.classes)
    return not has_more and row_digests(typed, renamed) <= new_rows


def _opened(folder: AnyPath, record: LabelsFile) -> Table:
    return open_table(
        paths.child(folder, LABELS),
        text_column=record.text_columns,
        pair_column=record.pair_column,
        label_column=record.label_column,
        escaped=True,
    )


def _labelled(table: Table, manifest: Manifest) -> list[Any]:
    truth_of = TruthReader(table, manifest.shape.with_removed)
    return [each for c in table.chunks() for each in labelled_among(c.texts, truth_of(c))]


def _parts(labelled: Example | Tagged) -> Sequence[str]:
    return [labelled.text] if isinstance(labelled.text, str) else labelled.text.parts


def _label_cell(labelled: Example | Tagged, classes: Sequence[str]) -> str:
    names = label_names(labelled, classes)
    return names[0] if isinstance(labelled, Example) else tags_cell(names, classes)
