"""Joins the two halves: a recipe that scores texts, and a decision fitted on their scores."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Int

from promptjax.data.sampling import sample
from promptjax.decisions.linear import Linear
from promptjax.decisions.rule import Rule
from promptjax.decisions.selection import at_random, mutual_information
from promptjax.decisions.shares import parse_shares
from promptjax.options import FIT_TEXTS, PERPLEXITY_TEXTS, Options
from promptjax.progress import Progress, bar, part, silent
from promptjax.prompts.defaults import reference
from promptjax.prompts.task import Example
from promptjax.recipe import Recipe
from promptjax.scores import CONTENT_FREE, Scores

Decision = Rule | Linear


@dataclasses.dataclass(frozen=True)
class Outcome:
    """The results for some texts. `chosen` is each one's template, unless all were averaged."""

    scores: Scores
    probabilities: Float[np.ndarray, "text class"]
    chosen: Int[np.ndarray, " text"] | None


@dataclasses.dataclass
class Pipeline:
    """A fitted classifier. Its answer for a text depends on no other text that it is given.

    Attributes:
      template: The one template that was selected for all texts, if one was.
      notes: What fitting found, as lines of a summary.
    """

    recipe: Recipe
    decision: Decision
    template: int | None = None
    notes: list[str] = dataclasses.field(default_factory=list)
    _memory: "_Memory" = dataclasses.field(default_factory=lambda: _Memory(), repr=False)

    @classmethod
    def fit(
        cls,
        options: Options,
        texts: Sequence[str],
        labelled: Sequence[Example] = (),
        *,
        bars: bool = False,
    ) -> "Pipeline":
        """Learns what `options` ask for from unlabelled `texts` and from `labelled` ones."""
        classes = options.read_task().classes
        shares = None if options.prior is None else parse_shares(options.prior, classes)
        texts = sample((text for text in texts if text.strip()), size=FIT_TEXTS, seed=options.seed)
        known = [each.text for each in labelled]
        recipe = Recipe.choose(options, texts or known, labelled)
        if options.refines:
            return cls._fit_auto(recipe, texts, labelled, shares=shares, bars=bars)
        return cls.fit_decision(recipe, texts or known, shares=shares, bars=bars)

    @classmethod
    def _fit_auto(
        cls,
        recipe: Recipe,
        texts: Sequence[str],
        labelled: Sequence[Example],
        *,
        shares: Float[np.ndarray, " class"] | None,
        bars: bool,
    ) -> "Pipeline":
        from promptjax.decisions.refinement import refine  # scikit-learn is slow to import.

        anchor, memory = reference(recipe.prompts.verbalizer, recipe.language or "en"), _Memory()
        everything = [*anchor.texts, *(each.text for each in labelled), *texts]
        with bar("fitting", len(everything), show=bars) as progress:
            scores = memory.score(recipe, everything, progress, keep=True)
        is_reference = np.arange(len(scores)) < len(anchor.texts)
        labels = np.array(
            [-1] * len(anchor.texts) + [each.label for each in labelled] + [-1] * len(texts)
        )
        usable = scores.present & ~is_reference
        refined = refine(
            scores.take(usable),
            labels[usable],
            reference=scores.take(scores.present & is_reference),
            grades=anchor.grades,
            prior=shares,
            seed=recipe.options.seed,
        )
        return cls(recipe, refined.decision, None, refined.describe(recipe.classes), memory)

    @classmethod
    def fit_decision(
        cls,
        recipe: Recipe,
        texts: Sequence[str],
        *,
        shares: Float[np.ndarray, " class"] | None = None,
        bars: bool = False,
    ) -> "Pipeline":
        options, memory = recipe.options, _Memory()
        calibration = options.calibration or ("none" if shares is None else "prior")

        def raw(texts: Sequence[str]) -> Float[np.ndarray, "template text class"]:
            with bar("fitting", len(texts), show=bars) as progress:
                scores = memory.score(recipe, texts, progress, keep=True)
            return scores.raw[:, scores.present]

        basis = {"none": [], "content_free": [CONTENT_FREE]}.get(calibration, texts)
        rule = Rule.fit(raw(basis), calibration=calibration, shares=shares)
        template = None
        if options.select == "mi":
            template = int(mutual_information(rule.calibrated(raw(texts))).argmax())
        elif options.select == "ppl_global":
            few = sample(texts, size=PERPLEXITY_TEXTS, seed=options.seed)
            template = int(mean_perplexities(recipe, few, bars=bars).argmin())
        notes = [f"selection: {options.select or 'ensemble'}", f"calibration: {calibration}"]
        if options.select in ("ppl", "ppl_global"):
            notes[0] += f" ({'with' if options.special_tokens else 'without'} special tokens)"
        if template is not None:
            notes[0] += f", which chose {recipe.prompts.templates[template]}"
        return cls(recipe, rule, template, notes, memory)

    def run(self, texts: Sequence[str], progress: Progress = silent) -> Outcome:
        recipe, select = self.recipe, self.recipe.options.select
        templates, chosen = len(recipe.prompts.templates), None
        if select == "ppl" and templates > 1:
            chosen = recipe.template_perplexity.lowest(texts, part(progress, 0.95))
            progress = part(progress, 0.05)
        elif select in ("ppl", "random"):
            chosen = at_random(texts, templates=templates, seed=recipe.options.seed)
        elif self.template is not None:
            chosen = np.full(len(texts), self.template)
        scores = self._memory.score(recipe, texts, progress)
        return Outcome(scores, self.decision.probabilities(scores, chosen), chosen)

    def describe(self) -> list[str]:
        return [*self.recipe.describe(), *self.notes]


def mean_perplexities(
    recipe: Recipe, texts: Sequence[str], *, bars: bool
) -> Float[np.ndarray, " template"]:
    with bar("perplexity", len(texts), show=bars) as progress:
        return np.nanmean(recipe.template_perplexity(texts, progress), axis=1)


class _Memory:
    """The scores that fitting computed, so that classifying the same texts costs nothing more."""

    def __init__(self) -> None:
        self._rows: dict[str, int] = {}
        self._parts: list[Scores] = []

    def score(
        self, recipe: Recipe, texts: Sequence[str], progress: Progress, *, keep: bool = False
    ) -> Scores:
        fresh = [text for text in dict.fromkeys(texts) if text not in self._rows]
        rows = self._rows | {text: row for row, text in enumerate(fresh, start=len(self._rows))}
        parts = self._parts
        if fresh or not parts:
            parts = [Scores.concatenate([*parts, recipe.scorer(fresh, progress)])]
        else:
            progress(1.0)
        if keep:
            self._rows, self._parts = rows, parts
        return parts[0].take(np.array([rows[text] for text in texts], int))
