"""Trains a small, fast model to answer as a saved classifier does, and saves it as a classifier.

A run that was stopped resumes when its command is repeated.
"""

from absl import flags

from promptjax.cli import common, tune
from promptjax.cli import labelled as training
from promptjax.errors import PromptjaxError
from promptjax.io import paths
from promptjax.saved import folders
from promptjax.saved.schema import options_of, read_manifest
from promptjax.tuning.folders import check_export
from promptjax.tuning.settings import STUDENT, STUDENT_TEXTS, STUDENT_TOKENS, Settings

_FOR_THE_TEACHER = (
    "text_column",
    "pair_column",
    "threshold",
    "dtype",
    "batch_tokens",
    "cache",
    "seed",
)


def define_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_string("classifier", None, "The saved teacher.", values, required=True)
    common.define_input_flags(values, labels=True, pairs=True)
    training.define_train_flag(values)
    training.define_train_column_flags(values)
    tune.define_result_flags(values)
    help_text = "The student: an encoder's hub name or folder. Default: a MiniLM, by language."
    flags.DEFINE_string("model", None, help_text, values)
    counts = {
        "epochs": "Passes over the texts. Default: 4, or more of few texts.",
        "batch_size": "The texts in a step. Default: 32.",
        "max_length": f"The most tokens that the student reads. Default: {STUDENT_TOKENS}.",
    }
    for name, help_text in counts.items():
        flags.DEFINE_integer(name, None, help_text, lower_bound=1, flag_values=values)
    flags.DEFINE_float("learning_rate", None, "Default: 0.0002.", flag_values=values)
    common.define_options(values, *(name for name in _FOR_THE_TEACHER if name not in values))


def run(values: flags.FlagValues) -> None:
    given = {k: v for k, v in common.given_options(values).items() if k in _FOR_THE_TEACHER}
    asked = options_of(read_manifest(values.classifier), given, folder=values.classifier)
    settings = Settings(
        mode=STUDENT,
        epochs=values.epochs,
        batch_size=values.batch_size,
        learning_rate=values.learning_rate,
    )
    if paths.resolve(values.save) == paths.resolve(values.classifier):
        raise PromptjaxError("--save would replace the teacher, which alone can take more labels.")
    folders.check_tuning_target(values.save, overwrite=values.overwrite)
    if values.export is not None:
        check_export(values.export, beside=values.save)
    shape = asked.read_shape()
    train = [training.open_labelled(path, values, asked) for path in values.train or ()]
    labelled = training.read_labelled(train, shape)
    table = training.open_input_for(values, asked)
    survey = training.Survey(table, shape, seed=asked.seed, size=STUDENT_TEXTS)
    common.report(table.notes)
    if table.label_column and values.input not in (values.train or ()):
        common.report([f"The labels in {table.name} are used only if it is a --train too."])
    if len(survey.sample) == STUDENT_TEXTS < survey.rows:
        common.report([f"The student learns from a sample of {STUDENT_TEXTS:,} texts."])

    from promptjax.saved.classifier import load
    from promptjax.tuning.distilling import Distiller

    teacher = load(values.classifier, **training.with_columns_of(table, given))
    student = {"model": values.model, "max_length": values.max_length}
    tune.train_and_save(Distiller(teacher, survey.sample, labelled, settings, **student), values)
