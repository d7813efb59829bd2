"""The fitted classifier inside an estimator: how it is held, copied, pickled and asked."""

import copy
import functools
import logging
from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, Self

from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError

from promptjax.api.arguments import texts_for
from promptjax.api.changes import changeable_of, settled_by, with_options
from promptjax.api.classes import Classes
from promptjax.api.forms import form_of
from promptjax.api.labels import read_labels
from promptjax.api.warning import teller, warn_of, warn_shortened
from promptjax.core.inputs import Text
from promptjax.core.shape import LabelForm, Truth, is_labelled
from promptjax.pipeline.fitted import Pipeline, Predictions
from promptjax.saved import classifier as saved
from promptjax.workflows import Report
from promptjax.workflows.classify import classify
from promptjax.workflows.inputs import Input
from promptjax.workflows.recipe import Recipe

_log = logging.getLogger("promptjax")


class Estimator(ClassifierMixin, BaseEstimator):
    """What the parts of `PromptClassifier` share."""

    progress: bool
    minutes: float | None = None  # A pickle of version 2 has none.
    # The changeable arguments as the pipeline last saw them. Before a fit it has seen none.
    _seen: Mapping[str, Any] = MappingProxyType({})

    def __getstate__(self) -> dict[str, Any]:
        """What `save` stores takes the place of the models, which cannot leave their devices."""
        if isinstance(packed := vars(self).get("_pipeline"), saved.Packed) and packed.holds_labels:
            self._fitted()
        state = dict(super().__getstate__())
        if isinstance(pipeline := state.get("_pipeline"), Pipeline):
            state["_pipeline"] = saved.Packed.of(pipeline)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_pipeline" in state and "_seen" not in state:  # It was pickled with version 2.
            self._seen, self._settled = changeable_of(self), dict[str, Any]()

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Unlike a pickle, a copy keeps the labelled texts. Nothing changes a fitted pipeline."""
        twin, own = copy.copy(self), {k: v for k, v in vars(self).items() if k != "_pipeline"}
        twin.__dict__.update(copy.deepcopy(own, memo))
        return twin

    def __copy__(self) -> Self:
        twin = type(self).__new__(type(self))
        twin.__dict__.update(vars(self))
        return twin

    def _adopt(self, pipeline: Pipeline, *more_lines: str) -> Self:
        self._pipeline: Pipeline | saved.Packed = pipeline
        self._seen, self._settled = changeable_of(self), settled_by(pipeline.source.options)
        self.__dict__.pop("_classes", None)
        _ = self._classes  # Made now, so that a pickle knows its classes before its models load.
        columns = pipeline.source.options.text_column
        read = [] if not columns or isinstance(columns, str) else [f"columns: {', '.join(columns)}"]
        self.summary_ = "\n".join(lines := [*read, *pipeline.describe(), *more_lines])
        _log.info(self.summary_)
        warn_of(lines)
        return self

    def _fitted(self) -> Pipeline:
        """With any argument that was set since, by `set_params` or as an attribute."""
        if not hasattr(self, "_pipeline"):
            raise NotFittedError("Call fit first, with the texts to classify or some like them.")
        if isinstance(self._pipeline, saved.Packed):
            self._pipeline = self._pipeline.load()
        now = changeable_of(self)
        if changes := {
            name: self._settled.get(name) if now[name] is None else now[name]
            for name, value in self._seen.items()
            if now[name] != value
        }:
            self._pipeline, self._seen = with_options(self._pipeline, changes), now
        return self._pipeline

    @functools.cached_property
    def _classes(self) -> Classes:
        """A pickle of version 2 has none, and loads its models to find them."""
        pipeline = self._fitted()
        return Classes(pipeline.shape, pipeline.form)

    @property
    def _watcher(self) -> Report | None:
        """What is told how long a long job will take."""
        return teller(True) if self.progress else None

    def _labelled(
        self, texts: Iterable[Any], labels: Any, *, with_removed: bool = False
    ) -> tuple[list[Text], Truth, LabelForm]:
        """With the form that answers take once it learns these. Its first labels settle that."""
        pipeline = self._fitted()
        inputs, shape = texts_for(pipeline.source.options, texts), pipeline.shape
        given, form = read_labels(labels, multi_label=shape.multi_label), pipeline.form
        truth = self._classes.truth(given, count=len(inputs))
        if is_labelled(truth).any() and not (pipeline.trained_on or form.matrix):
            form = form_of(given, shape, asked=form.values)
        return inputs, truth if with_removed else shape.without_removed(truth), form

    def _answer(self, inputs: Sequence[Text], truth: Truth) -> list[Predictions]:
        pipeline, results = self._fitted(), list[Predictions]()
        # A server's few texts at a time say nothing of a classifier, and must not wait for a check.
        if len(inputs) < 2 * len(pipeline.shape.classes):
            results += (each for _, each in pipeline.run_in_chunks(inputs, bars=self.progress))
        else:
            recipe, rows = Recipe.of(pipeline), Input.of_list(inputs, truth)
            outcome, _ = classify(
                recipe, rows, write=lambda _, __, each: results.append(each), bars=self.progress
            )
            warn_of(outcome.lines())
        shortened = sum(chunk.shortened.sum() for chunk in results)
        remedy = " `windows` reads more of them."
        warn_shortened(shortened, limit=pipeline.limit * pipeline.windows, remedy=remedy)
        return results
