"""Asks the sources, the cheap ones first, about a sample of the texts and the labelled ones."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from promptjax.auto.model import fit_ranker
from promptjax.auto.plan import Effort
from promptjax.auto.prompts import Meaning
from promptjax.auto.sample import Labels, Sample, states_of
from promptjax.auto.scales import Scale
from promptjax.auto.sources import kind_of_score
from promptjax.core.inputs import Text
from promptjax.core.scores import Evidence, Scores, take, without
from promptjax.data.sampling import sample, sample_beside
from promptjax.decisions.weighing import Shortlist
from promptjax.pipeline.labelled import marks_of
from promptjax.pipeline.panel import Panel
from promptjax.pipeline.threads import trim_threads
from promptjax.prompts.task import Labelled

# Where labels leave less than this share of the sample unlabelled, other texts make up for them.
_LEAST_LEFT = 0.75
# With dozens of templates, the states of a whole sample would take gigabytes.
_MOST_STATES = 40_000


class Gathered(NamedTuple):
    """The sample to fit on, and the shortlist for the last source, if it needs one.

    Under `multi_label`, the `sample` has no column for the class `other`.
    """

    sample: Sample
    shortlist: Shortlist | None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Gathering:
    """Collects the evidence that `auto` is fitted on.

    `ask_for_fit` is that of the panel, with its bars and journal. `names` are the sources to ask.
    """

    panel: Panel
    ask_for_fit: Callable[..., Scores]
    names: Sequence[str]
    meaning: Meaning
    effort: Effort
    seed: int
    shares: Float[np.ndarray, " class"] | None

    def __call__(self, texts: Sequence[Text], labelled: Labelled) -> Gathered:
        # Sources with states read every labelled text. Only a sample of them is `scored` too.
        scored = set(sample(range(len(labelled)), size=self.effort.labelled, seed=self.seed))
        order = sorted(range(len(labelled)), key=lambda n: n not in scored)
        known = [labelled[n].text.strip() for n in order]
        unlabelled, label_free_sample = self._unlabelled(texts, known)
        rows = [*known[: len(scored)], *unlabelled]
        is_in_both = np.array([text.strip() in label_free_sample for text in rows], bool)
        rows = list(trim_threads(self.panel, rows))
        known = [*rows[: len(scored)], *trim_threads(self.panel, known[len(scored) :])]

        *cheap, last = self.names
        is_costly = bool(cheap) and self.panel.sources[last].method.pass_per_class
        evidence = {
            name: self.ask_for_fit(name, rows) for name in (cheap if is_costly else self.names)
        }
        shortlist = None
        if is_costly:
            shortlist = self._shortlist(
                rows, evidence, is_in_both if is_in_both.any() else ~is_in_both
            )
            wanted = np.ones((len(rows), len(self._classes)), bool)
            wanted = shortlist.of(evidence, rows) if shortlist else wanted
            wanted &= np.arange(len(self._classes)) != self._other
            evidence[last] = self.ask_for_fit(last, rows, wanted)

        readable = _readable(evidence)
        found = self._sample(rows, evidence, readable)
        if count := int(readable[: len(scored)].sum()):
            rest = self._states(known[len(scored) :], width=found.states.shape[1])
            is_read = ~np.isnan(rest).any(1)
            kept = np.flatnonzero(np.r_[readable[: len(scored)], is_read])
            labels = Labels(
                [known[row] for row in kept],
                np.vstack([found.states[:count], rest[is_read]]),
                self._truth([labelled[order[row]][1] for row in kept]),
            )
            found = dataclasses.replace(found, labels=labels, scored_labels=count)
        return Gathered(found, shortlist)

    @property
    def left_out(self) -> int | None:
        """The class that the fit omits: `other` under `multi_label`, where it means "no class"."""
        return self.meaning.other if self.meaning.sense == "tags" else None

    @property
    def classes_asked(self) -> int:
        """How many classes the last source is asked about for each text, if each costs a pass."""
        if len(self.names) == 1:
            return self._proper_classes
        return min(
            self._proper_classes, 2 if Scale.of(self.meaning.grades) else self._shortlist_size
        )

    @property
    def _shortlist_size(self) -> int:
        if any(self.panel.sources[name].method.gives == "choice" for name in self.names):
            return self.effort.shortlist_after_choice
        return self.effort.tags if self.meaning.sense == "tags" else self.effort.shortlist

    @property
    def _proper_classes(self) -> int:
        return len(self._classes) - (self._other is not None)

    @property
    def _classes(self) -> Sequence[str]:
        return self.meaning.asked.verbalizer.classes

    @property
    def _other(self) -> int | None:
        return self.left_out if self.meaning.sense == "tags" else self.meaning.gated_other

    def _unlabelled(
        self, texts: Sequence[Text], known: Sequence[Text]
    ) -> tuple[list[Text], set[Text]]:
        """The unlabelled texts to fit on, and the texts that a fit without labels would use.

        The two overlap as far as possible, so that a refit finds their scores in the cache.
        """
        templates = max(len(each.prompts.templates) for each in self.panel.sources.values())
        room = min(self.effort.sample, _MOST_STATES // templates)
        label_free = {text.strip() for text in sample_beside([], texts, size=room, seed=self.seed)}
        size = max(len(label_free - set(known)), int(_LEAST_LEFT * room))
        return sample_beside(known, texts, size=size, seed=self.seed), label_free

    def _shortlist(
        self, texts: Sequence[Text], cheap: Evidence, chosen: np.ndarray
    ) -> Shortlist | None:
        """Fits the shortlist on the `cheap` evidence of the `chosen` texts, if one is needed.

        It uses no labels, so that a refit asks the same questions and finds them in the cache.
        """
        size, is_relation = self._shortlist_size, self.meaning.sense == "relation"
        if self._proper_classes <= size or is_relation:  # One pass gives every relation.
            return None
        unlabelled = self._sample(texts, cheap, chosen & _readable(cheap))
        if unlabelled.scale and not unlabelled.texts:  # The fit cannot see which grades are asked.
            return None
        ranker = fit_ranker(unlabelled).with_blank_class(self.left_out)
        if unlabelled.scale:  # On a scale, every text is asked about the same two grades.
            fixed = {name: 0 * getattr(ranker, name) for name in ("score_weights", "state_weights")}
            return Shortlist(dataclasses.replace(ranker, bias=unlabelled.scale.poles, **fixed), 2)
        return Shortlist(ranker, size)

    def _sample(self, texts: Sequence[Text], evidence: Evidence, rows: np.ndarray) -> Sample:
        meaning = self.meaning
        gives = {name: kind_of_score(self.panel.sources[name]) for name in evidence}
        zeros = {
            name: np.nan_to_num(self.ask_for_fit(name, meaning.neutral_texts()).raw).mean((0, 1))
            for name in evidence
            if gives[name] == "log_probability"
        }
        return Sample(
            texts=[text for text, kept in zip(texts, rows, strict=True) if kept],
            evidence=without(take(evidence, rows), self.left_out),
            gives=gives,
            zeros=zeros,
            multi_label=meaning.sense == "tags",
            other=meaning.gated_other,
            scale=Scale.of(meaning.grades),
            names_mean_something=meaning.is_meaningful,
            uses_ngrams=meaning.sense != "relation",
            shares=self.shares,
        )

    def _states(self, texts: Sequence[Text], *, width: int) -> Float[np.ndarray, "text feature"]:
        """The texts' states alone. Scores for many texts and classes would take gigabytes."""
        names = [name for name in self.names if self.panel.sources[name].has_states]
        if not (texts and names):
            return np.zeros((len(texts), width), np.float32)
        return states_of({name: self.ask_for_fit(name, texts, only_states=True) for name in names})

    def _truth(self, labels: Sequence[int | Sequence[int]]) -> Float[np.ndarray, "label class"]:
        truth = marks_of(labels, len(self._classes))
        return truth if self.left_out is None else np.delete(truth, self.left_out, axis=1)


def _readable(evidence: Evidence) -> np.ndarray:
    """Whether every source has scores for each text."""
    return np.all([scores.present for scores in evidence.values()], axis=0)
