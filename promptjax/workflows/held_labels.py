"""The labels that a classifier has, and those that a job adds to them."""

import dataclasses
from collections.abc import Set
from typing import TYPE_CHECKING, Any

from promptjax.core.shape import Shape
from promptjax.errors import PromptjaxError
from promptjax.io.paths import AnyPath
from promptjax.pipeline.labelled import divided, merged
from promptjax.prompts.task import Labelled, digests_of
from promptjax.saved import labels_file
from promptjax.saved.schema import Manifest
from promptjax.workflows.changing import ClassChange

if TYPE_CHECKING:
    from promptjax.pipeline.fitted import Pipeline


@dataclasses.dataclass(kw_only=True)
class HeldLabels:
    """A classifier's labelled texts, and their digests. A bundle keeps only the digests.

    Attributes:
      texts: The labelled texts, numbered as in `Shape.with_removed`.
      fault: Why `texts` lacks the earlier ones, if it does.
      trained_on: The labels that it has learnt or will, by the digests of their texts.
      model_labelled: The digests among those whose labels a model gave.
      added: The new labelled texts. Unless this is None, the classifier is fitted again.
      unlearnt: How many labels a person has corrected in a saved folder since its fit.
    """

    texts: Labelled = ()
    fault: str | None = None
    trained_on: dict[str, Any] = dataclasses.field(default_factory=dict)
    model_labelled: set[str] = dataclasses.field(default_factory=set)
    added: Labelled | None = None
    unlearnt: int = 0

    @classmethod
    def of(cls, pipeline: "Pipeline") -> "HeldLabels":
        return cls(
            texts=pipeline.all_labelled,
            fault=pipeline.labels_fault,
            trained_on=dict(pipeline.trained_on),
            model_labelled=set(pipeline.model_labelled),
        )

    @classmethod
    def saved(cls, folder: AnyPath, manifest: Manifest, *, same_task: bool) -> "HeldLabels":
        """What a classifier learnt for one task does not count as learnt for another."""
        texts, fault = labels_file.read(folder, manifest)
        return cls(
            texts=texts,
            fault=fault,
            trained_on=dict(manifest.learnt()) if same_task else {},
            model_labelled=set(manifest.model_labelled) if same_task else set(),
            unlearnt=[*labels_file.corrections(texts, manifest).values()].count(False),
        )

    def add(self, added: Labelled, shape: Shape, *, by_model: Set[str] = frozenset()) -> None:
        """A new label replaces a text's old one. `by_model` are digests of model-labelled texts."""
        new = digests_of(added)
        corrected = {text for text, label in new.items() if self.trained_on.get(text) != label}
        self.model_labelled = self.model_labelled - corrected | (new.keys() & by_model)
        if self.trained_on and self.trained_on.keys() <= new.keys():
            self.fault = None  # Every missing text has been given again.
        self.added, self.texts, self.unlearnt = added, merged(self.texts, added), 0
        learnt, _ = divided(self.texts, shape)
        self.trained_on = (self.trained_on if self.fault else {}) | digests_of(learnt)

    def after(self, change: ClassChange) -> "HeldLabels":
        """The labels under the new classes. Those of missing texts become unknown."""
        texts, unknown = change.relabelled(self.texts), dict.fromkeys(self.trained_on)
        moved = dataclasses.replace(self, texts=texts, trained_on=unknown)
        moved.add((), change.shape)
        return moved

    def by_people(self, shape: Shape) -> dict[str, Any]:
        """The labels in `trained_on` that a person gave, with any later correction."""
        now = digests_of(divided(self.texts, shape)[0])
        own = (text for text in self.trained_on if text not in self.model_labelled)
        return {text: now.get(text, self.trained_on[text]) for text in own}

    def refuse_to_lose(self) -> None:
        """Raises if a refit would lose earlier labels. Call it after the last `add`."""
        if self.fault and self.added is not None:
            raise PromptjaxError(
                f"A refit would lose the classifier's earlier labels: {self.fault} Put that file "
                "right, or fit a new classifier on all the labels."
            )
