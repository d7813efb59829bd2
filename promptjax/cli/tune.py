"""Trains a classifier on a few labelled texts, with the task's first template, and saves it.

promptjax tune --train=labelled.csv --labels=negative,positive --mode=full --save=tuned

A run that was stopped resumes when its command is repeated.
"""

import dataclasses
from typing import TYPE_CHECKING, Any

from absl import flags

from promptjax.cli import common, labelled
from promptjax.core.shape import Shape
from promptjax.errors import PromptjaxError
from promptjax.methods.registry import METHODS
from promptjax.pipeline import options
from promptjax.saved import folders
from promptjax.tuning.folders import check_export
from promptjax.tuning.settings import MODES, Settings, require_exportable

if TYPE_CHECKING:
    from promptjax.pipeline.fitted import Pipeline

USUAL_FLAGS = {
    "The texts": "train dev text_column label_column",
    "The task": "labels template task",
    "What trains": "model mode method",
    "The result": "save export",
}


def define_flags(values: flags.FlagValues) -> None:
    labelled.define_train_flag(values, required=True)
    help_text = "More labelled texts, which choose the rate and the step, or the untuned model."
    flags.DEFINE_string("dev", None, help_text, values)
    common.define_column_flags(values, labels=True, pairs=True)
    common.define_options(values, *common.TASK_OPTIONS)
    flags.DEFINE_enum("mode", None, MODES, "What trains.", values, required=True)
    tunable = [name for name, row in METHODS.items() if row.tuning_modes]
    help_text = "Default: cloze, or direct for a causal --model."
    flags.DEFINE_enum("method", None, [options.AUTO, *tunable], help_text, values)
    define_result_flags(values)
    counts = {
        "steps": "Default: 100, or 20 epochs for a whole masked model.",
        "epochs": "Passes over the training texts, instead of --steps.",
        "batch_size": "The texts in a step. Default: 32, or 2 for a whole masked model.",
        "checkpoint_every": "The steps between checkpoints. Default: two minutes' worth.",
    }
    for name, help_text in counts.items():
        flags.DEFINE_integer(name, None, help_text, lower_bound=1, flag_values=values)
    help_text = "A rate; with --dev, several to try, as in 0.1,0.01. Default: by mode."
    flags.DEFINE_string("learning_rate", None, help_text, values)
    flags.DEFINE_bool("upsample", False, "Repeat the texts of rare classes.", values)
    help_text = "Train with the model's dropout. Default: for a channel's prompt or a whole model."
    flags.DEFINE_bool("dropout", None, help_text, values)
    help_text = "Save memory by computing activations twice. Default: where they are large."
    flags.DEFINE_bool("remat", None, help_text, values)
    common.define_options(values, "reduction", "end_token", *common.MODEL_OPTIONS, "seed")


def define_result_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_string("save", None, "A folder for the classifier.", values, required=True)
    help_text = "Let --save replace a classifier, or discard another unfinished run."
    flags.DEFINE_bool("overwrite", False, help_text, values)
    common.define_bundle_flag(values)
    help_text = "A new folder for a fully tuned model, which transformers can load."
    flags.DEFINE_string("export", None, help_text, values)


def run(values: flags.FlagValues) -> None:
    tables = [labelled.open_labelled(path, values) for path in values.train]
    named = labelled.with_classes_of(tables, common.given_options(values))
    asked = options.Options(**labelled.with_columns_of(tables[0], named))
    given: dict[str, Any] = {f.name: values[f.name].value for f in dataclasses.fields(Settings)}
    given["learning_rate"] = _rates(values.learning_rate)
    settings = Settings(**given)
    settings.check(asked, dev=values.dev is not None)
    shape = Shape(asked.read_prompts().verbalizer.classes)
    folders.check_tuning_target(values.save, overwrite=values.overwrite)
    if values.export is not None:
        require_exportable(settings.mode)
        check_export(values.export, beside=values.save)
    train, dev = labelled.read_labelled(tables, shape), None
    if values.dev is not None:
        dev = labelled.read_labelled([labelled.open_labelled(values.dev, values)], shape)

    from promptjax.tuning.tuner import Tuner
    from promptjax.workflows.tune import tune_into

    tuner = Tuner(asked, settings, train, dev)
    tuned = tune_into(
        tuner,
        values.save,
        overwrite=values.overwrite,
        bundle=values.bundle,
        model_labelled=labelled.model_labelled_in(tables),
        bars=True,
        report=common.say,
    )
    finish(tuned, values)


def finish(pipeline: "Pipeline", values: flags.FlagValues) -> None:
    """Tells of a classifier that has been trained and saved, and exports it if that is asked."""
    from promptjax.workflows.tune import export

    common.report([*pipeline.notes, f"saved: {values.save}"])
    if values.export is not None:
        try:
            export(pipeline, values.export)
        except PromptjaxError as error:
            retry = f"PromptClassifier.load({values.save!r}).export({values.export!r})"
            error.add_note(f"The classifier is saved, and in Python {retry} tries again.")
            raise
        common.say(f"exported: {values.export}")


def _rates(text: str | None) -> list[float] | None:
    if text is None:
        return None
    try:
        return [float(each) for each in text.replace("，", ",").split(",")]
    except ValueError:
        raise PromptjaxError(
            f"Cannot read --learning_rate={text}; write it as 0.01, 1e-5 or 0.1,0.01."
        ) from None
