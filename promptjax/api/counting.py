"""The estimator's methods that measure: the report, shares, targets and rows to review."""

import functools
import itertools
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
from jaxtyping import Int

from promptjax.api.audits import audit_of, grouped
from promptjax.api.base import Estimator
from promptjax.api.warning import warn_of
from promptjax.errors import PromptjaxError
from promptjax.reports.run.results import for_a_person
from promptjax.runtime import hosts
from promptjax.saved.layout import refuse_part
from promptjax.workflows.audit import Audit
from promptjax.workflows.classify import classify, staged_page
from promptjax.workflows.inputs import Input
from promptjax.workflows.recipe import Recipe
from promptjax.workflows.targets import read_targets


class Counting(Estimator):
    threshold: float | str | Mapping[str, float] | None

    def report(
        self,
        texts: Iterable[Any],
        labels: Any = None,
        *,
        file: str | Path | None = None,
        audited: Any = None,
        by: Any = None,
    ) -> str:
        """How far to trust the answers for these texts, as `promptjax classify` sums it up.

        With a `file`, it also writes the page of `--report` there. `audited` and `by` are as for
        `shares`.
        """
        recipe, rows, audit = self._audited(texts, labels, audited, by)
        if file is not None:
            hosts.from_leader(lambda: refuse_part(file, "file"))
        with staged_page(file, "file") as write_page:
            outcome, notes = classify(
                recipe, rows, for_page=file is not None, audit=audit, bars=self.progress
            )
            if file is not None:
                write_page(outcome.page(title=Path(file).stem, notes=notes, bars=self.progress))
        warn_of(lines := [*outcome.lines(), *notes])
        return "\n".join(lines)

    def shares(
        self, texts: Iterable[Any], *, audited: Any = None, by: Any = None
    ) -> list[dict[str, Any]]:
        """The rows of `--shares`: each class's share, which has a margin with `audited`.

        Args:
          audited: A label for each text that was drawn at random, and None for the others; or a
            filled sheet of `promptjax suggest --audit`, as a table or a file.
          by: A column of the texts' table, or a value for each text.
        """
        recipe, rows, audit = self._audited(texts, None, audited, by)
        outcome, notes = classify(recipe, rows, audit=audit, bars=self.progress)
        warn_of([*outcome.lines(), *notes])
        return outcome.shares.records()

    def set_target(
        self,
        texts: Iterable[Any],
        *,
        audited: Any,
        recall: str | Mapping[Any, float] | None = None,
        precision: str | Mapping[Any, float] | None = None,
    ) -> Self:
        """Sets `threshold` so that a class keeps a `recall` or a `precision`, at 95% confidence.

        `audited` is as for `shares`. `summary_` then ends with what it costs on the texts.
        """
        recipe, rows, audit = self._audited(texts, None, audited, None)
        if not (targets := read_targets(recall, precision, recipe, audit)):
            raise PromptjaxError("A target is a `recall` or a `precision`, as in {'spam': 0.95}.")
        outcome, notes = classify(recipe, rows, audit=audit, targets=targets, bars=self.progress)
        self.threshold = outcome.pipeline.source.options.threshold
        return self._adopt(outcome.pipeline, *notes, *outcome.promises)

    def review(self, texts: Iterable[Any]) -> Int[np.ndarray, " chosen"]:
        """The positions of the texts that a person should decide, as `--review` picks them."""
        inputs, truth, _ = self._labelled(texts, None)
        chunks, rest = self._answer(inputs, truth), iter(inputs)
        own = ([*itertools.islice(rest, len(chunk.confidence))] for chunk in chunks)
        is_open = map(functools.partial(for_a_person, self._fitted()), own, chunks)
        return np.flatnonzero(np.concatenate(list(is_open)))

    def _audited(
        self, texts: Any, labels: Any, audited: Any, by: Any
    ) -> tuple[Recipe, Input, Audit | None]:
        inputs, truth, _ = self._labelled(texts, labels)
        recipe, rows = (
            Recipe.of(self._fitted()),
            grouped(Input.of_list(inputs, truth), texts, by),
        )
        return recipe, rows, audit_of(audited, rows, recipe, self._classes)
