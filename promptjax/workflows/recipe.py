"""The classifier that a job asks for: a new one, or an earlier one with more labels or classes."""

import dataclasses
from collections.abc import Callable, Sequence, Set
from typing import TYPE_CHECKING, Any

from promptjax.core.inputs import Text
from promptjax.core.shape import Shape
from promptjax.core.wording import listed
from promptjax.decisions.by_class import parse_thresholds
from promptjax.errors import PromptjaxError
from promptjax.io.paths import AnyPath, child
from promptjax.pipeline.labelled import divided, row_digests
from promptjax.pipeline.options import OPTIONS, Affects, Options, names_affecting
from promptjax.pipeline.workload import Workload
from promptjax.prompts.task import Labelled
from promptjax.runtime.journal import NO_JOURNAL, Journal
from promptjax.saved.layout import LABELS
from promptjax.saved.schema import options_of, read_manifest
from promptjax.workflows import Report
from promptjax.workflows.changing import CHANGES, ClassChange
from promptjax.workflows.held_labels import HeldLabels

if TYPE_CHECKING:
    from promptjax.pipeline.fitted import Pipeline

_FEWER_TEXTS = (
    "warning: the classifier had learnt from far more texts, and a refit knows only those that it "
    "is given. Give it the unlabelled texts too."
)


@dataclasses.dataclass(kw_only=True)
class Recipe:
    """A classifier to fit, load or refit, checked before any model loads.

    Start with `new`, `saved` or `of`, then `add` any labels, and `make` it.

    Attributes:
      options, shape: Those of the classifier that it makes.
      given: The options that the user gave, for the new fit or for loading the `folder`.
      earlier: The classifier that it starts from, once that is in memory.
      change: What happens to the classes of that one, if anything does.
    """

    options: Options
    shape: Shape
    labels: HeldLabels
    given: dict[str, Any] = dataclasses.field(default_factory=dict)
    folder: AnyPath | None = None
    earlier: "Pipeline | None" = None
    is_tuned: bool = False
    change: ClassChange | None = None

    def __post_init__(self) -> None:
        parse_thresholds(self.options.threshold, self.shape)

    @classmethod
    def new(cls, given: dict[str, Any]) -> "Recipe":
        options = Options(**given)
        options.read_prompts()  # It raises if they are not valid.
        return cls(options=options, shape=options.read_shape(), labels=HeldLabels(), given=given)

    @classmethod
    def saved(cls, folder: AnyPath, given: dict[str, Any], *, rename: object = None) -> "Recipe":
        manifest = read_manifest(folder)
        # New `labels` give a tuned classifier a new task. They edit the classes of any other.
        changes_classes = rename or (given.keys() & CHANGES and not manifest.tuning)
        asked = {n: given[n] for n in (*CHANGES, "threshold") if n in given and changes_classes}
        given = {name: value for name, value in given.items() if name not in asked}
        new_task = given.keys() & names_affecting(Affects.PROMPTS)
        if fixed := [n for n in given if not (OPTIONS[n].changeable or n in new_task)]:
            raise PromptjaxError(f"`{fixed[0]}` was fixed when {folder} was saved.")
        options = options_of(manifest, given, folder=folder)
        shape = options.read_shape()
        recipe = cls(
            options=options,
            shape=shape if new_task else dataclasses.replace(shape, history=manifest.history),
            labels=HeldLabels.saved(folder, manifest, same_task=not new_task),
            given=given,
            folder=folder,
            is_tuned=bool(manifest.tuning),
        )
        return recipe.with_classes(asked, rename)

    @classmethod
    def of(cls, earlier: "Pipeline") -> "Recipe":
        return cls(
            options=earlier.source.options,
            shape=earlier.shape,
            labels=HeldLabels.of(earlier),
            earlier=earlier,
            is_tuned=earlier.source.is_tuned,
        )

    def with_classes(self, asked: dict[str, Any], rename: object) -> "Recipe":
        """With the classes that the options in `asked` and `rename` describe, if they are given."""
        if not (asked or rename):
            return self
        change = ClassChange(self.options, self.shape, asked, rename)
        if "threshold" in asked:  # A given threshold uses the new class names.
            change.options["threshold"] = asked["threshold"]
        options = dataclasses.replace(self.options, **change.options)
        if self.is_tuned and not change.only_renames:
            raise PromptjaxError(
                "The classes of a tuned or distilled classifier can get other names, and no more. "
                "Tune it again, or change its teacher's classes and distil that."
            )
        labels = self.labels if change.only_renames else self.labels.after(change)
        return dataclasses.replace(
            self, options=options, shape=change.shape, labels=labels, change=change
        )

    def add(self, read: Callable[[], Labelled], by_model: Set[str] = frozenset()) -> None:
        """Adds the labelled texts that `read` returns, as in `HeldLabels.add`.

        Raises before reading if the classifier cannot learn from labels.
        """
        if self.is_tuned:
            raise PromptjaxError(
                "A tuned or distilled classifier cannot be refitted with `train`. Tune it again "
                "with all the labels, or refit its teacher and distil that."
            )
        is_new = self.folder is None and self.earlier is None
        if not (self.options if is_new else _for_refit(self.options)).uses_labels:
            raise PromptjaxError(
                "This classifier learns nothing from `train`. Labels serve `method=auto` without "
                "`select` and `calibration`, causal methods as demonstrations, and promptjax tune."
            )
        self.labels.add(read(), self.shape, by_model=by_model)

    @property
    def learns(self) -> bool:
        """Whether it has new labels or classes to learn."""
        return self.labels.added is not None

    @property
    def notes(self) -> list[str]:
        """The summary lines to print before the job starts."""
        labels, notes = self.labels, []
        if labels.unlearnt and self.folder is not None:
            remedy = f"a refit learns them, as with `train={child(self.folder, LABELS)}`"
            notes.append(f"corrected labels, not learnt yet: {labels.unlearnt}; {remedy}")
        notes += self.change.notes if self.change else ()
        learnt, aside = divided(labels.texts, self.shape)
        if aside and self.learns:
            notes.append(
                f"warning: labels of removed classes are kept aside: {len(aside)}. They stay in a "
                f"saved folder's {LABELS}, and count again if their class is added."
            )
        if self.change and self.change.added and len(learnt) > len(labels.added or ()):
            notes.append(
                f"The earlier labels count against {listed(self.change.added)}. Label a text "
                "again if it belongs there."
            )
        return notes

    def make(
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
        if workload and workload.minutes and (self.is_tuned or not self.options.is_full_auto):
            raise PromptjaxError(
                "`minutes` is for `method=auto` without `select` or `calibration`, and not for a "
                "tuned or distilled classifier. Those have no cheaper way to answer."
            )
        from promptjax.workflows.fitting import fit

        self.labels.refuse_to_lose()
        is_at_hand = self.earlier and not self.learns and self.change is None
        job: dict[str, Any] = {"bars": bars, "journal": journal, "workload": workload}
        if (pipeline := self._load_earlier()) is None:
            pipeline = fit(Options(**self.given), texts, self.labels.texts, **job)
        elif self.learns:
            pipeline = self._refit(pipeline, texts, **job)
        if self.learns:
            pipeline = dataclasses.replace(pipeline, model_labelled=self.labels.model_labelled)
        # A fit of `auto` has planned for the workload already.
        has_planned = pipeline is not self.earlier and pipeline.source.options.is_full_auto
        if workload and not has_planned and (workload.minutes or workload.wants_estimate()):
            from promptjax.auto.cascades import prepare

            pipeline = prepare(pipeline, texts, **job)
        for line in () if is_at_hand else pipeline.describe():
            report(line)
        return pipeline

    def _load_earlier(self) -> "Pipeline | None":
        """A change that only renames needs no fit, and is made here."""
        from promptjax.saved.loading import load

        if self.folder is not None and self.earlier is None:
            self.earlier = load(self.folder, **self.given)
        if self.earlier and self.change and self.change.only_renames:
            self.earlier, self.change = self.change.renamed(self.earlier), None
        return self.earlier

    def _refit(self, earlier: "Pipeline", texts: Sequence[Text], **job: Any) -> "Pipeline":
        """Fits again, with the models and language of `earlier`. `job` is passed to `fit`."""
        from promptjax.auto.sources import opener_with
        from promptjax.workflows.fitting import fit

        change, (learnt, aside) = self.change, divided(self.labels.texts, self.shape)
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
