"""The classifier that a job asks for: a new one, or an earlier one, which may get more labels."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from promptjax.core.inputs import Text
from promptjax.decisions.shares import parse_thresholds
from promptjax.errors import PromptjaxError
from promptjax.io.paths import AnyPath, child
from promptjax.pipeline.labelled import merged, row_digests
from promptjax.pipeline.options import OPTIONS, Affects, Options, names_affecting
from promptjax.pipeline.workload import Workload
from promptjax.prompts.task import Labelled, digests_of
from promptjax.runtime.journal import NO_JOURNAL, Journal
from promptjax.saved import labels_file
from promptjax.saved.layout import LABELS
from promptjax.saved.schema import options_of, read_manifest
from promptjax.workflows import Report

if TYPE_CHECKING:
    from promptjax.pipeline.fitted import Pipeline

_FEWER_TEXTS = (
    "warning: the classifier had learnt from far more texts, and a refit knows only those that it "
    "is given. Give it the unlabelled texts too."
)


class Fit:
    """Starts from the `given` options, from a saved `folder`, or from an `earlier` one in memory.

    Attributes:
      labelled: The labelled texts that the classifier will hold.
      trained_on: The digests of the texts whose labels it has or gets.
      added: The new labelled texts. Unless this is None, an earlier classifier is refitted.
      notes: What to tell of a saved classifier that is used as it is.
    """

    def __init__(
        self,
        given: dict[str, Any],
        *,
        folder: AnyPath | None = None,
        earlier: "Pipeline | None" = None,
    ) -> None:
        self.given, self._folder, self.earlier = given, folder, earlier
        self.added: Labelled | None = None
        self.labelled: Labelled = ()
        self.trained_on, self.notes = set[str](), list[str]()
        if earlier is not None:
            self.options, self._is_tuned = earlier.source.options, earlier.source.is_tuned
            self.labelled, self._fault = earlier.labelled, earlier.labels_fault
            self.trained_on |= earlier.trained_on
        elif folder is not None:
            self._read(folder)
        else:
            self.options, self._is_tuned, self._fault = Options(**given), False, None
            self.options.read_prompts()
        self.shape = earlier.shape if earlier else self.options.read_shape()
        parse_thresholds(self.options.threshold, self.shape)

    def add(self, read: Callable[[], Labelled]) -> None:
        """Labelled texts to learn. It does not `read` them if it could use none."""
        if self._is_tuned:
            raise PromptjaxError(
                "A tuned or distilled classifier cannot be refitted with `train`. Tune it again "
                "with all the labels, or refit its teacher and distil that."
            )
        is_new = self._folder is None and self.earlier is None
        if not (self.options if is_new else _for_refit(self.options)).uses_labels:
            raise PromptjaxError(
                "This classifier learns nothing from `train`. Labels serve `method=auto` without "
                "`select` and `calibration`, causal methods as demonstrations, and promptjax tune."
            )
        texts = digests_of(added := read())
        if self._fault and not (self.trained_on and self.trained_on <= texts):
            raise PromptjaxError(
                f"A refit would lose the classifier's earlier labels: {self._fault} Put that file "
                "right, or fit a new classifier on all the labels."
            )
        self.added, self.labelled, self.notes = added, merged(self.labelled, added), []
        self.trained_on |= texts

    def run(
        self,
        texts: Sequence[Text] = (),
        *,
        bars: bool = False,
        report: Report = lambda line: None,
        journal: Journal = NO_JOURNAL,
        workload: Workload | None = None,
    ) -> "Pipeline":
        """Fits or loads the classifier, unless it is at hand, and then describes it to `report`.

        The `workload` is what it is to answer next, of which the `texts` are a sample.
        """
        if workload and workload.minutes and (self._is_tuned or not self.options.refines):
            raise PromptjaxError(
                "`minutes` is for `method=auto` without `select` or `calibration`, and not for a "
                "tuned or distilled classifier. Those have no cheaper way to answer."
            )
        from promptjax.saved.classifier import load
        from promptjax.workflows.fitting import fit

        is_at_hand = self.earlier and self.added is None
        if self._folder is not None and not is_at_hand:
            self.earlier = load(self._folder, **self.given)
        job: dict[str, Any] = {"bars": bars, "journal": journal, "workload": workload}
        if (pipeline := self.earlier) is None:
            pipeline = fit(Options(**self.given), texts, self.labelled, **job)
        elif self.added is not None:
            pipeline = _refit(pipeline, texts, self.labelled, **job)
        is_fresh = pipeline is not self.earlier and pipeline.source.options.refines
        if workload and not is_fresh and (workload.minutes or workload.wants_estimate()):
            from promptjax.auto.cascades import prepare

            pipeline = prepare(pipeline, texts, **job)
        for line in () if is_at_hand else pipeline.describe():
            report(line)
        return pipeline

    def _read(self, folder: AnyPath) -> None:
        new_task = self.given.keys() & names_affecting(Affects.PROMPTS)
        if fixed := [n for n in self.given if not (OPTIONS[n].changeable or n in new_task)]:
            raise PromptjaxError(f"`{fixed[0]}` was fixed when {folder} was saved.")
        self.options = options_of(manifest := read_manifest(folder), self.given, folder=folder)
        self.labelled, self._fault = labels_file.read(folder, manifest)
        self._is_tuned = bool(manifest.tuning)
        self.trained_on = set() if new_task else manifest.digests()
        if count := [*labels_file.corrections(self.labelled, manifest).values()].count(False):
            remedy = f"a refit learns them, as with `train={child(folder, LABELS)}`"
            self.notes = [f"corrected labels, not learnt yet: {count}; {remedy}"]


def _for_refit(options: Options) -> Options:
    """A classifier that shows no demonstrations may only have had no labels to show."""
    return dataclasses.replace(options, demos=None) if options.demos == "none" else options


def _refit(
    earlier: "Pipeline", texts: Sequence[Text], labelled: Labelled, **job: Any
) -> "Pipeline":
    """Fits again, with the models and the language that it has. `job` is as for `fit`."""
    from promptjax.auto.sources import opener_with
    from promptjax.workflows.fitting import fit

    options, language = _for_refit(earlier.source.options), earlier.source.language
    later = fit(options, texts, labelled, opener=opener_with(earlier), language=language, **job)
    lost_texts = 2 * later.fitted_on < earlier.fitted_on
    notes = [*later.notes, *[_FEWER_TEXTS] * lost_texts]
    kept = earlier.corrections.keys() & row_digests(later.labelled, later.shape.classes)
    if lost := len(earlier.corrections) - len(kept):
        notes.append(f"warning: the new labels replace {lost} that were corrected in labels.csv.")
    corrections = dict.fromkeys(kept, True)
    return dataclasses.replace(later, notes=notes, form=earlier.form, corrections=corrections)
