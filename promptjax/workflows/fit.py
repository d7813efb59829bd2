"""The classifier that a job asks for: a new one, or an earlier one with more labels or classes."""

import dataclasses
from collections.abc import Callable, Sequence, Set
from typing import TYPE_CHECKING, Any

from promptjax.core.inputs import Text
from promptjax.core.wording import listed
from promptjax.decisions.shares import parse_thresholds
from promptjax.errors import PromptjaxError
from promptjax.io.paths import AnyPath, child
from promptjax.pipeline.labelled import divided, merged, row_digests
from promptjax.pipeline.options import OPTIONS, Affects, Options, names_affecting
from promptjax.pipeline.workload import Workload
from promptjax.prompts.task import Labelled, digests_of
from promptjax.runtime.journal import NO_JOURNAL, Journal
from promptjax.saved import labels_file
from promptjax.saved.layout import LABELS
from promptjax.saved.schema import Manifest, options_of, read_manifest
from promptjax.workflows import Report
from promptjax.workflows.changing import CHANGES, ClassChange

if TYPE_CHECKING:
    from promptjax.pipeline.fitted import Pipeline

_FEWER_TEXTS = (
    "warning: the classifier had learnt from far more texts, and a refit knows only those that it "
    "is given. Give it the unlabelled texts too."
)


class Fit:
    """A classifier to fit, load or refit, checked before any model loads.

    It starts from the `given` options, a saved `folder`, or an `earlier` classifier in memory.

    Attributes:
      labelled: The labelled texts that the classifier will hold, those of removed classes too.
      trained_on: The labels that it has learnt or will, by the digests of their texts.
      model_labelled: The digests among those whose labels a model gave.
      added: The new labelled texts. Unless this is None, an earlier classifier is refitted.
      change: What happens to the classes of an earlier classifier, if anything does.
    """

    def __init__(
        self,
        given: dict[str, Any],
        *,
        folder: AnyPath | None = None,
        earlier: "Pipeline | None" = None,
        rename: object = None,
    ) -> None:
        self.given, self._folder, self.earlier = dict(given), folder, earlier
        self.added: Labelled | None = None
        self.labelled: Labelled = ()
        self.change: ClassChange | None = None
        self.trained_on, self._unlearnt = dict[str, Any](), list[str]()
        self.model_labelled = set(earlier.model_labelled if earlier else ())
        asked = {name: given[name] for name in (*CHANGES, "threshold") if name in given}
        if earlier is not None:
            self.options, self._is_tuned = earlier.source.options, earlier.source.is_tuned
            self.labelled, self._fault = earlier.all_labelled, earlier.labels_fault
            self.shape, self.trained_on = earlier.shape, dict(earlier.trained_on)
        elif folder is not None:
            manifest = read_manifest(folder)
            if manifest.tuning and not rename:  # A tuned model takes new classes as a new task.
                asked = {}
            if rename or asked.keys() & CHANGES:
                self.given = {name: given[name] for name in given if name not in asked}
            self._read(folder, manifest)
        elif rename:
            raise PromptjaxError("`rename` is for the classes of a saved `classifier`.")
        else:
            self.options, self._is_tuned, self._fault = Options(**given), False, None
            self.options.read_prompts()
            self.shape, asked = self.options.read_shape(), {}
        if rename or asked.keys() & CHANGES:
            self._change_classes(asked, rename)
        parse_thresholds(self.options.threshold, self.shape)

    def add(self, read: Callable[[], Labelled], by_model: Set[str] = frozenset()) -> None:
        """Adds the labelled texts that `read` returns, numbered as in `shape.with_removed`.

        Raises before reading if the classifier cannot learn from labels. `by_model` are the digests
        of the texts that a model has labelled.
        """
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
        new = digests_of(added := read())
        corrected = {text for text, label in new.items() if self.trained_on.get(text) != label}
        self.model_labelled = self.model_labelled - corrected | (new.keys() & by_model)
        if self.trained_on and self.trained_on.keys() <= new.keys():
            self._fault = None
        self._refit_with(added)

    def labels_by_people(self) -> dict[str, Any]:
        """The labels in `trained_on` that a person gave, with any later correction."""
        now = digests_of(divided(self.labelled, self.shape)[0])
        own = (text for text in self.trained_on if text not in self.model_labelled)
        return {text: now.get(text, self.trained_on[text]) for text in own}

    def check(self) -> None:
        """Raises if a refit would lose earlier labels. Call it after the last `add`."""
        if self._fault and self.added is not None:
            raise PromptjaxError(
                f"A refit would lose the classifier's earlier labels: {self._fault} Put that file "
                "right, or fit a new classifier on all the labels."
            )

    def run(
        self,
        texts: Sequence[Text] = (),
        *,
        bars: bool = False,
        report: Report = lambda line: None,
        journal: Journal = NO_JOURNAL,
        workload: Workload | None = None,
    ) -> "Pipeline":
        """Fits, refits or loads the classifier, and describes it to `report`.

        An `earlier` classifier that needs no change is not described again. The `workload` is the
        job that comes next, and the `texts` are a sample of it.
        """
        if workload and workload.minutes and (self._is_tuned or not self.options.is_full_auto):
            raise PromptjaxError(
                "`minutes` is for `method=auto` without `select` or `calibration`, and not for a "
                "tuned or distilled classifier. Those have no cheaper way to answer."
            )
        from promptjax.saved.loading import load
        from promptjax.workflows.fitting import fit

        self.check()
        is_at_hand = self.earlier and self.added is None and self.change is None
        if self._folder is not None and self.earlier is None:
            self.earlier = load(self._folder, **self.given)
        if self.earlier and self.change and self.change.only_renames:
            self.earlier, self.change = self.change.renamed(self.earlier), None
        job: dict[str, Any] = {"bars": bars, "journal": journal, "workload": workload}
        if (pipeline := self.earlier) is None:
            pipeline = fit(Options(**self.given), texts, self.labelled, **job)
        elif self.added is not None:
            pipeline = self._refit(pipeline, texts, **job)
        if self.added is not None:
            pipeline = dataclasses.replace(pipeline, model_labelled=self.model_labelled)
        is_fresh = pipeline is not self.earlier and pipeline.source.options.is_full_auto
        if workload and not is_fresh and (workload.minutes or workload.wants_estimate()):
            from promptjax.auto.cascades import prepare

            pipeline = prepare(pipeline, texts, **job)
        for line in () if is_at_hand else pipeline.describe():
            report(line)
        return pipeline

    def _read(self, folder: AnyPath, manifest: Manifest) -> None:
        new_task = self.given.keys() & names_affecting(Affects.PROMPTS)
        if fixed := [n for n in self.given if not (OPTIONS[n].changeable or n in new_task)]:
            raise PromptjaxError(f"`{fixed[0]}` was fixed when {folder} was saved.")
        self.options, self._is_tuned = (
            options_of(manifest, self.given, folder=folder),
            bool(manifest.tuning),
        )
        self.labelled, self._fault = labels_file.read(folder, manifest)
        self.shape = self.options.read_shape()
        if not new_task:
            self.shape = dataclasses.replace(self.shape, history=manifest.history)
            self.trained_on, self.model_labelled = (
                dict(manifest.learnt()),
                {*manifest.model_labelled},
            )
        if count := [*labels_file.corrections(self.labelled, manifest).values()].count(False):
            remedy = f"a refit learns them, as with `train={child(folder, LABELS)}`"
            self._unlearnt = [f"corrected labels, not learnt yet: {count}; {remedy}"]

    def _change_classes(self, asked: dict[str, Any], rename: object) -> None:
        self.change = change = ClassChange(self.options, self.shape, asked, rename)
        if "threshold" in asked:  # A given threshold uses the new class names.
            change.options["threshold"] = asked["threshold"]
        self.options, self.shape = dataclasses.replace(self.options, **change.options), change.shape
        if change.only_renames:
            return
        if self._is_tuned:
            raise PromptjaxError(
                "The classes of a tuned or distilled classifier can get other names, and no more. "
                "Tune it again, or change its teacher's classes and distil that."
            )
        self.labelled = change.relabelled(self.labelled)
        self.trained_on = dict.fromkeys(self.trained_on) if self._fault else {}
        self._refit_with(())

    def _refit_with(self, added: Labelled) -> None:
        self.added, self.labelled, self._unlearnt = added, merged(self.labelled, added), []
        learnt, _ = divided(self.labelled, self.shape)
        self.trained_on = (self.trained_on if self._fault else {}) | digests_of(learnt)

    @property
    def notes(self) -> list[str]:
        """The summary lines to print before the job starts."""
        notes = [*self._unlearnt, *(self.change.notes if self.change else ())]
        learnt, aside = divided(self.labelled, self.shape)
        if aside and self.added is not None:
            notes.append(
                f"warning: labels of removed classes are kept aside: {len(aside)}. They stay in a "
                f"saved folder's {LABELS}, and count again if their class is added."
            )
        if self.change and self.change.added and len(learnt) > len(self.added or ()):
            notes.append(
                f"The earlier labels count against {listed(self.change.added)}. Label a text "
                "again if it belongs there."
            )
        return notes

    def _refit(self, earlier: "Pipeline", texts: Sequence[Text], **job: Any) -> "Pipeline":
        """Fits again, with the models and language of `earlier`. `job` is passed to `fit`."""
        from promptjax.auto.sources import opener_with
        from promptjax.workflows.fitting import fit

        change, (learnt, aside) = self.change, divided(self.labelled, self.shape)
        options = dataclasses.replace(earlier.source.options, **(change.options if change else {}))
        job |= {"opener": opener_with(earlier), "language": earlier.source.language}
        later = fit(_for_refit(options), texts, learnt, **job)
        later = dataclasses.replace(later, history=self.shape.history, set_aside=aside)
        notes = [*later.notes, *[_FEWER_TEXTS] * (2 * later.fitted_on < earlier.fitted_on)]
        corrected = change.corrections_of(earlier) if change else earlier.corrections
        kept = corrected.keys() & row_digests(later.all_labelled, self.shape.with_removed.classes)
        if lost := len(corrected) - len(kept):
            notes.append(f"warning: the new labels replace {lost} that were corrected in {LABELS}.")
        return dataclasses.replace(
            later,
            notes=notes,
            form=later.form if change else earlier.form,
            corrections=dict.fromkeys(kept, True),
            promises=earlier.kept_promises,  # They are void now, and the summary says so.
        )


def _for_refit(options: Options) -> Options:
    """Resets `demos=none`, which may mean only that the first fit had no labels to show."""
    return dataclasses.replace(options, demos=None) if options.demos == "none" else options
