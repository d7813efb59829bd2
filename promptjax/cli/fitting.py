"""The classifier that a command's flags describe: a new one, a saved one, or one to refit."""

from typing import TYPE_CHECKING

from absl import flags

from promptjax.cli import common
from promptjax.cli import labelled as training
from promptjax.data.reading import Table
from promptjax.decisions.shares import parse_thresholds
from promptjax.errors import PromptjaxError
from promptjax.io import paths
from promptjax.pipeline.labelled import merged
from promptjax.pipeline.options import OPTIONS, Options
from promptjax.prompts.task import digests_of
from promptjax.runtime.journal import Journal
from promptjax.saved import labels_file
from promptjax.saved.layout import LABELS
from promptjax.saved.schema import options_of, read_manifest
from promptjax.workflows.refit import options_for_refit, refit, require_earlier_labels

if TYPE_CHECKING:
    from promptjax.pipeline.fitted import Pipeline


def define_flags(values: flags.FlagValues) -> None:
    common.define_input_flags(values, labels=True, pairs=True)
    training.define_train_flag(values)
    training.define_train_column_flags(values)
    help_text = "A saved classifier. --train adds labels to it; a tuned one can take another task."
    flags.DEFINE_string("classifier", None, help_text, values)
    common.define_options(values, *(name for name in OPTIONS if name not in values))


class Job:
    """Checks the flags and reads the training files, before any model loads.

    Attributes:
      trained_on: The digests of the texts whose labels the classifier has or gets.
      all_labelled: The labelled texts that it will hold.
    """

    def __init__(self, values: flags.FlagValues) -> None:
        self._values, self._given = values, common.given_options(values)
        self._kept = labels_file.Kept([])
        self.trained_on: set[str] = set()
        if values.classifier is None:
            train = [training.open_labelled(path, values) for path in values.train or ()]
            self._given = training.with_classes_of(train, self._given)
            self.options = self._new_options()
        else:
            self.options = self._saved_options()
            train = [training.open_labelled(p, values, self.options) for p in values.train or ()]
        self.shape = self.options.read_shape()
        parse_thresholds(self.options.threshold, self.shape)
        self._labelled = training.read_labelled(train, self.shape)
        if self._labelled:
            require_earlier_labels(self._kept.fault, self.trained_on, self._labelled)
        self.trained_on |= digests_of(self._labelled)
        self.all_labelled = merged(self._kept.labelled, self._labelled)

    def open_input(self) -> Table:
        table = training.open_input_for(self._values, self.options)
        self._given = training.with_columns_of(table, self._given)
        return table

    def pipelines(
        self, survey: training.Survey, journal: Journal
    ) -> tuple["Pipeline", "Pipeline | None"]:
        """The classifier; and if that is a refit, the one that it was before."""
        from promptjax.pipeline.fitting import fit
        from promptjax.saved.classifier import load

        if self._values.classifier is None:
            options = Options(**self._given)
            return fit(options, survey.sample, self._labelled, bars=True, journal=journal), None
        saved = load(self._values.classifier, **self._given)
        if not self._labelled:
            return saved, None
        return refit(saved, survey.sample, self._labelled, bars=True, journal=journal), saved

    def _new_options(self) -> Options:
        options = Options(**self._given)
        if self._values.train is not None and not options.uses_labels:
            raise PromptjaxError(
                "--train would go unused. Labels serve --method=auto without --select and "
                "--calibration, the causal methods as demonstrations, and promptjax tune."
            )
        options.read_prompts()
        return options

    def _saved_options(self) -> Options:
        folder, given = self._values.classifier, self._given
        if fixed := [n for n in given if not (OPTIONS[n].changeable or n in common.TASK_OPTIONS)]:
            raise PromptjaxError(f"--{fixed[0]} was fixed when {folder} was saved.")
        manifest = read_manifest(folder)
        options = options_of(manifest, given, folder=folder)
        self._kept, self.trained_on = labels_file.read(folder, manifest), manifest.digests()
        if self._values.train is not None:
            options_for_refit(options, is_tuned=bool(manifest.tuning))
        elif count := [*labels_file.corrections(self._kept.labelled, manifest).values()].count(
            False
        ):
            file = paths.child(folder, LABELS)
            common.report([f"corrected labels, not learnt yet: {count}; add --train={file}"])
        return options
