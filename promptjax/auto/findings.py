"""What a fit of `auto` has found, and how a summary says it."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from promptjax.auto.model import Model
from promptjax.core.wording import Detail, details, listed
from promptjax.decisions.metrics import Evaluation

_CLASSES_SHOWN = 4
# Below this trust in the labels, the summary says that they were taken for corrections.
_LITTLE_TRUST = 0.5


@dataclasses.dataclass(frozen=True, kw_only=True)
class Findings:
    """Classes go by their numbers.

    Attributes:
      influence: Each source's part in the decisions.
      unseen: The classes that no labelled text has, if there are labelled texts.
      validation: On labels that were held out, where those are of several classes.
      trust: What a label counted for, from 0 to 1.
      shortlist: How many classes the last source is asked about, unless it is asked about all.
      foreign: The share of texts in other languages, if a source of their own answers them.
    """

    unlabelled: int
    labelled: int
    influence: Mapping[str, float]
    unseen: Sequence[int] = ()
    validation: Evaluation | None = None
    trust: float = 1.0
    shortlist: int | None = None
    foreign: float | None = None

    @classmethod
    def of(cls, model: Model) -> "Findings":
        sample, labels = model.sample, model.sample.labels
        findings = cls(
            unlabelled=len(sample.texts) - sample.scored_labels,
            labelled=len(labels.texts) if labels else 0,
            influence=model.influence(),
        )
        if not (labels and model.cross_validated) or sample.multi_label:
            return findings
        validation, truth = None, labels.truth[: sample.scored_labels]
        if truth.any(0).sum() > 1:
            validation = Evaluation(sample.classes).add(truth.argmax(1), model.cross_validated())
        unseen = [n for n in np.flatnonzero(~labels.truth.any(0)).tolist() if n != sample.other]
        return dataclasses.replace(
            findings, unseen=unseen, validation=validation, trust=model.trust
        )

    def describe(self, classes: Sequence[str]) -> list[str]:
        """As lines of a summary."""
        lines = details(
            [f"fitted on: {self.unlabelled} unlabelled and {self.labelled} labelled texts"]
        )
        _, *others = self.influence
        if others:
            parts = ", ".join(f"{name} {part:.0%}" for name, part in self.influence.items())
            lines.append(Detail(f"part in the answers: {parts}"))
        if self.validation:
            lines.append(
                f"cross-validated accuracy: {100 * self.validation.accuracy:.2f}, "
                f"on {self.validation.count} labelled texts. It runs low if suggest picked them."
            )
            error = 100 * self.validation.calibration_error
            lines.append(Detail(f"cross-validated calibration error: {error:.2f}"))
        if absent := listed((classes[each] for each in self.unseen), most=_CLASSES_SHOWN):
            lines.append(
                f"warning: no labelled text has the class {absent}, so only its name teaches it."
            )
        if self.trust < _LITTLE_TRUST:
            lines.append(
                "warning: most labels contradict the class names, so they were taken for "
                "corrections and count little. If the names mislead, describe or rename them."
            )
        if self.shortlist:
            lines.append(
                Detail(f"{others[-1]} reads only each text's {self.shortlist} likeliest classes")
            )
        if self.foreign is not None:
            lines.append(
                f"other languages: about {self.foreign:.0%} of the texts, which a multilingual "
                "model answers"
            )
        return lines
