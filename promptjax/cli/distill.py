"""Trains a small, fast model to answer as a saved classifier does, and saves it as a classifier.

promptjax distill --classifier=teacher --input=tickets.csv --save=student

A run that was stopped resumes when its command is repeated.
"""

import dataclasses
from typing import Any

from absl import flags

from promptjax.cli import classifier_flags, common, tune
from promptjax.cli import labelled as training
from promptjax.errors import PromptjaxError
from promptjax.io import paths
from promptjax.pipeline.labelled import divided
from promptjax.pipeline.workload import require_minutes
from promptjax.saved import folders
from promptjax.tuning.folders import check_export
from promptjax.tuning.settings import STUDENT, STUDENT_TOKENS, Settings
from promptjax.workflows.recipe import Recipe

USUAL_FLAGS = {
    "What it learns from": "classifier input text_column train",
    "The student": "model minutes",
    "The result": "save bundle export",
}
_FOR_THE_TEACHER = "text_column pair_column threshold dtype batch_tokens cache seed".split()


def define_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_string("classifier", None, "The saved teacher.", values, required=True)
    common.define_input_flags(values, labels=True, pairs=True)
    training.define_train_flag(values)
    training.define_train_column_flags(values)
    tune.define_result_flags(values)
    classifier_flags.define_minutes_flag(
        values, "The student learns from as many texts as it allows."
    )
    help_text = "The student: an encoder's hub name or folder. Default: a MiniLM, by language."
    flags.DEFINE_string("model", None, help_text, values)
    counts = {
        "epochs": "Passes over the texts. Default: 4, or 2 from 12 layers; more of few texts.",
        "batch_size": "The texts in a step. Default: 32.",
        "max_length": f"The most tokens that the student reads. Default: {STUDENT_TOKENS}.",
    }
    for name, help_text in counts.items():
        flags.DEFINE_integer(name, None, help_text, lower_bound=1, flag_values=values)
    flags.DEFINE_float(
        "learning_rate",
        None,
        "Default: 0.0002 with up to 6 layers, and 0.00005 from 12.",
        flag_values=values,
    )
    common.define_options(values, *(name for name in _FOR_THE_TEACHER if name not in values))


def run(values: flags.FlagValues) -> None:
    require_minutes(values.minutes)
    given = {k: v for k, v in common.given_options(values).items() if k in _FOR_THE_TEACHER}
    recipe = Recipe.saved(values.classifier, given)
    if paths.resolve(values.save) == paths.resolve(values.classifier):
        raise PromptjaxError("--save would replace the teacher, which alone can take more labels.")
    asked: dict[str, Any] = {n: values[n].value for n in ("epochs", "batch_size", "learning_rate")}
    settings = Settings(mode=STUDENT, **asked)
    folders.check_tuning_target(values.save, overwrite=values.overwrite)
    if values.export is not None:
        check_export(values.export, beside=values.save)
    train = [training.open_labelled(path, values, recipe.options) for path in values.train or ()]
    labelled, _ = divided(training.read_labelled(train, recipe.shape), recipe.shape)
    table, rows = classifier_flags.read_input(values, recipe)
    rows = rows.limited(values.minutes, common.say)
    common.report(table.notes)
    if table.label_column and values.input not in (values.train or ()):
        common.say(f"The labels in {table.name} are used only if it is a --train too.")

    from promptjax.workflows.distill import distill

    asked = {
        name: values[name].value for name in ("model", "max_length", "save", "overwrite", "bundle")
    }
    by_model = recipe.labels.model_labelled | training.model_labelled_in(train)
    teacher = dataclasses.replace(recipe.make(), model_labelled=by_model)
    student = distill(teacher, rows, labelled, settings, **asked, bars=True, report=common.say)
    tune.finish(student, values)
