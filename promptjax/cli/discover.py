"""Writes a table of the classes that the texts of a file fall into.

Edit it, and give it to promptjax classify as --classes. Beside --labels, --classes or --classifier
it has only the classes that those lack.

  promptjax discover --input=tickets.csv --output=classes.csv
"""

from typing import Any

from absl import flags
from tabulate import tabulate

from promptjax.cli import common
from promptjax.core.wording import as_labels
from promptjax.data.sampling import sample_present
from promptjax.data.writing import output_file, staged_table
from promptjax.errors import PromptjaxError
from promptjax.io import paths, written
from promptjax.pipeline.options import FIT_TEXTS, Options
from promptjax.runtime import hosts
from promptjax.saved.schema import read_manifest
from promptjax.workflows.discover import COLUMNS, FOR_READING, discover, own_models
from promptjax.workflows.model_labelling import llm_of
from promptjax.workflows.recipe import Recipe

USUAL_FLAGS = {
    "The texts": "input text_column",
    "The classes that you know": "labels classes classifier",
    "The table": "output count llm llm_model",
}
_CLASSES_SHOWN = 20


def define_flags(values: flags.FlagValues) -> None:
    common.define_input_flags(values, labels=False, pairs=True)
    common.define_output_flag(values)
    help_text = "How many classes. Default: as many as the texts show."
    flags.DEFINE_integer("count", None, help_text, 1, None, values)
    common.define_options(values, "labels", "descriptions", "task", "other", "multi_label")
    flags.DEFINE_string("classifier", None, "A saved classifier, whose classes are known.", values)
    common.define_llm_flags(values, sent="eight texts of each class", gives="the names")
    common.define_options(values, *FOR_READING)


def run(values: flags.FlagValues) -> None:
    llm = llm_of(values.llm, values.llm_model, None, values.llm_timeout, audit=False)
    given = common.given_options(values)
    reading = {name: given.pop(name) for name in FOR_READING if name in given}
    known = None
    if values.classifier is not None:
        known = Recipe.saved(values.classifier, given).options
        saved = read_manifest(values.classifier).sources
        own = [
            (each.via, each.model.copy_in(values.classifier) or each.model.name) for each in saved
        ]
        reading.setdefault("model", own_models(own))
    elif given.keys() & {"labels", "task"}:
        known = Options(**given)
    names = ("text_column", "pair_column")
    columns = {name: getattr(known, name) for name in names if known and name not in given}
    table = common.open_input(values, **columns, borrowed=list(columns))
    texts = (text for chunk in table.chunks() for text in chunk.texts)
    drawn = sample_present(texts, size=FIT_TEXTS, seed=values.seed)
    common.report(table.notes)
    hosts.from_leader(lambda: _refuse_to_replace(values.output))
    with staged_table(
        values.output,
        COLUMNS,
        discard=not hosts.is_leader(),
        escape_formulas=values.escape_formulas,
    ) as write:
        found = discover(
            drawn, reading, known, count=values.count, llm=llm, bars=True, report=common.say
        )
        if values.other and not known:
            found.append(dict.fromkeys(COLUMNS) | {"name": values.other})
        write(found)
        hosts.from_leader(lambda: _refuse_to_replace(values.output))
    common.report(_closing_lines(found, known, values))


def _refuse_to_replace(output: str | None) -> None:
    """A table of classes is there to be edited."""
    if (file := output_file(output)) and paths.has_content(file) and not written.is_unchanged(file):
        raise PromptjaxError(
            f"{file} may hold classes that you have edited. Move or delete it, or give --output "
            "another file."
        )


def _closing_lines(
    found: list[dict[str, Any]], known: Options | None, values: flags.FlagValues
) -> list[str]:
    if not found:
        return ["No class seems to be missing. --count=3 shows the texts that fit yours least."]
    shown = [[f"{row['share'] or 0:.1%}", row["name"]] for row in found[:_CLASSES_SHOWN]]
    table = tabulate(shown, tablefmt="plain", disable_numparse=True, colalign=["right"])
    lines = [
        f"{'missing classes' if known else 'classes'}: {len(found)}",
        *(f"  {line}" for line in table.splitlines()),
    ]
    lines += [f"  and {len(found) - len(shown)} more"] * (len(found) > len(shown))
    if not known:
        file = output_file(values.output) or "the table"
        return [*lines, f"next: edit {file}, and give it to promptjax classify as --classes."]
    classes = known.read_shape().classes
    names = [*(classes if len(classes) <= _CLASSES_SHOWN else ["..."]), found[0]["name"]]
    return [
        *lines,
        f"next: add those that you want to your --classes, or as in --labels={as_labels(names)}",
    ]
