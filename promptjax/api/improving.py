"""The estimator's methods that improve a fitted classifier: by labels, classes or a student."""

import dataclasses
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self, overload

import numpy as np
from jaxtyping import Int, Shaped

from promptjax.api.arguments import texts_for
from promptjax.api.base import Estimator
from promptjax.api.classes import Classes
from promptjax.api.discovery import discover_among
from promptjax.api.labels import NO_LABELS, labelled_of
from promptjax.api.warning import log_or_warn, teller, warn_of
from promptjax.core.shape import LabelForm
from promptjax.io.digests import text_digest
from promptjax.prompts.verbalizer import Labels
from promptjax.tuning.settings import STUDENT, Settings
from promptjax.workflows.classify import classify
from promptjax.workflows.discover import own_models
from promptjax.workflows.inputs import Input
from promptjax.workflows.model_labelling import llm_of
from promptjax.workflows.recipe import Recipe
from promptjax.workflows.suggest import Suggest


class Improving(Estimator):
    # The digests of the texts that a chat server has labelled for it.
    _sent: frozenset[str] = frozenset()

    @overload
    def suggest(
        self, texts: Iterable[Any], count: int, *, audit: bool = False
    ) -> Int[np.ndarray, " chosen"]: ...

    @overload
    def suggest(
        self,
        texts: Iterable[Any],
        count: int,
        *,
        llm: str,
        llm_model: str,
        llm_parallel: int | None = None,
        llm_timeout: int | None = None,
    ) -> tuple[Int[np.ndarray, " chosen"], Shaped[np.ndarray, " text"]]: ...

    def suggest(
        self,
        texts: Iterable[Any],
        count: int,
        *,
        audit: bool = False,
        llm: str | None = None,
        llm_model: str | None = None,
        llm_parallel: int | None = None,
        llm_timeout: int | None = None,
    ) -> Any:
        """The positions of the texts that are most worth labelling next, the best first.

        With `audit` they are drawn at random, for `report` to measure the classifier on.

        With `llm`, the address of a chat server, those texts are sent to its `llm_model`. It then
        returns the positions and the labels for `refit`: one for each of `texts`, or else None.
        """
        server = llm_of(llm, llm_model, llm_parallel, llm_timeout, audit=audit)
        inputs, truth, _ = self._labelled(texts, None)
        recipe, rows = Recipe.of(self._fitted()), Input.of_list(inputs, truth)
        with Suggest(recipe, rows, count=count, audit=audit, llm=server) as job:
            positions, answers = job.run(bars=self.progress, report=teller(self.progress))
        if server is None:
            return np.array(positions, int)
        labels = np.full(rows.size, None)
        self._sent |= {text_digest(inputs[position]) for position in positions}
        for position, answer in zip(positions, answers, strict=True):
            labels[position] = None if answer is None else self._classes.label(answer)
        return np.array(positions, int), labels

    def refit(self, texts: Iterable[Any], labels: Any) -> Self:
        """Adds labels to those that it has. As in `fit`, None marks a text without one.

        The last line of `summary_` then says how many of the texts' answers changed.
        """
        recipe = Recipe.of(self._fitted())
        inputs, truth, form = self._labelled(texts, labels, with_removed=True)
        recipe.add(
            lambda: labelled_of(inputs, truth, recipe.shape.with_removed.classes), self._sent
        )
        return self._refit(recipe, Input.of_list(inputs, recipe.shape.without_removed(truth)), form)

    def change_classes(
        self,
        texts: Iterable[Any] = (),
        *,
        labels: Labels | None = None,
        descriptions: Mapping[str, str] | None = None,
        other: str | None = None,
        rename: str | Mapping[str, str] | None = None,
    ) -> Self:
        """Adds, removes, renames and merges classes, and keeps the labels that it has.

        Args:
          texts: The unlabelled ones, for the new fit that all but a mere new name needs.
          labels: The new list of classes.
          rename: New names by the old ones. Two classes with one new name merge.
        """
        asked = {"labels": labels, "descriptions": descriptions, "other": other}
        given = {name: value for name, value in asked.items() if value is not None}
        recipe = Recipe.of(self._fitted()).with_classes(given, rename)
        form = self._classes.form_for(recipe.shape)
        inputs = texts_for(recipe.options, texts)
        rows = Input.of_list(
            inputs,
            recipe.shape.without_removed(
                Classes(recipe.shape, form).truth(NO_LABELS, count=len(inputs))
            ),
        )
        self._refit(recipe, rows, form)
        for name in (*asked, "task", "threshold", "prior"):
            setattr(self, name, getattr(self._fitted().source.options, name))
        return self

    def discover(self, texts: Iterable[Any], **options: Any) -> list[dict[str, Any]]:
        """The classes that it lacks for these texts. The `options` are those of `discover`."""
        pipeline = self._fitted()
        copies = [(each.via, each.model.checkpoint) for each in pipeline.sources]
        own = [(via, each.folder if each.origin else each.address) for via, each in copies]
        options = {"progress": self.progress, "model": own_models(own)} | options
        return discover_among(texts, pipeline.source.options, **options)

    def distill(
        self,
        texts: Iterable[Any],
        labels: Any = None,
        *,
        model: str | Path | None = None,
        epochs: int | None = None,
        learning_rate: float | None = None,
        batch_size: int | None = None,
        max_length: int | None = None,
        minutes: float | None = None,
        save: str | Path | None = None,
        overwrite: bool = False,
        bundle: bool | None = None,
    ) -> Self:
        """A new classifier: a small model that was trained to answer the texts as this one does.

        The arguments are the flags of `promptjax distill`.
        """
        from promptjax.workflows.distill import distill

        teacher, (inputs, truth, form) = self._fitted(), self._labelled(texts, labels)
        settings = Settings(
            mode=STUDENT, epochs=epochs, learning_rate=learning_rate, batch_size=batch_size
        )
        pipeline = distill(
            dataclasses.replace(teacher, form=form),
            Input.of_list(inputs, truth).limited(minutes, self._watcher),
            labelled_of(inputs, truth, teacher.shape.classes),
            settings,
            model=model,
            max_length=max_length,
            save=save,
            overwrite=overwrite,
            bundle=bundle,
            bars=self.progress,
            report=log_or_warn,
        )
        student = type(self)(**vars(pipeline.source.options), progress=self.progress)
        return student._adopt(pipeline)

    def _refit(self, recipe: Recipe, rows: Input, form: LabelForm) -> Self:
        before = recipe.notes
        outcome, notes = classify(
            recipe, rows.limited(self.minutes, self._watcher), bars=self.progress
        )
        self._adopt(dataclasses.replace(outcome.pipeline, form=form), *before, *notes)
        warn_of(outcome.lines())
        return self
