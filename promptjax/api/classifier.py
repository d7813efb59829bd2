"""The scikit-learn estimator: fitting, predicting, saving and loading."""

import dataclasses
import itertools
import logging
import numbers
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from jaxtyping import Bool, Float, Shaped
from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import UNUSED

from promptjax.api.arguments import as_inputs, texts_for
from promptjax.api.classes import Classes
from promptjax.api.counting import Counting
from promptjax.api.forms import classes_named_by, form_of
from promptjax.api.improving import Improving
from promptjax.api.labels import GivenLabels, labelled_of, read_labels
from promptjax.api.warning import log_or_warn, warn, warn_of
from promptjax.core.inputs import Text
from promptjax.core.shape import LabelForm, Shape, as_marks, is_labelled
from promptjax.decisions.policy import Answers
from promptjax.errors import PromptjaxError
from promptjax.pipeline.fitted import Predictions
from promptjax.pipeline.options import Options
from promptjax.pipeline.workload import Workload
from promptjax.prompts.task import labelled_among
from promptjax.prompts.verbalizer import Labels
from promptjax.reports.run.outcome import Outcome
from promptjax.reports.run.results import ResultColumns
from promptjax.saved import classifier as saved
from promptjax.saved import folders
from promptjax.tuning.settings import Settings
from promptjax.workflows.recipe import Recipe

_log = logging.getLogger("promptjax")


class PromptClassifier(Counting, Improving):
    """Classifies texts by prompting a pre-trained language model.

    >>> classifier = PromptClassifier(labels=["negative", "positive"]).fit(texts)
    >>> classifier.predict(["A joy from start to finish."])

    Each argument is the flag of the same name of `promptjax classify`; `docs/python.md` has them.
    `descriptions` says what the classes mean, by their names, as the file of `--classes` does.
    `minutes` is the time for `fit` and one `predict` on the same texts.

    Attributes:
      summary_: What fitting chose and found, as the command line prints it.
    """

    # scikit-learn takes every argument that is not called X or y for metadata.
    __metadata_request__fit: ClassVar = {"texts": UNUSED, "labels": UNUSED}
    __metadata_request__score: ClassVar = {"texts": UNUSED, "labels": UNUSED}
    __metadata_request__predict: ClassVar = {"texts": UNUSED}
    __metadata_request__predict_proba: ClassVar = {"texts": UNUSED}

    def __init__(
        self,
        labels: str | Sequence[str] | Mapping[str, str | Sequence[str]] | None = None,
        *,
        descriptions: Mapping[str, str] | None = None,
        templates: str | Sequence[str] | None = None,
        task: str | Path | None = None,
        other: str | int | None = None,
        multi_label: bool = False,
        threshold: float | str | Mapping[str, float] | None = None,
        text_column: str | Sequence[str] | None = None,
        pair_column: str | None = None,
        model: str | Path | Sequence[str | Path] | None = None,
        method: str = "auto",
        effort: str = "medium",
        demos: str | None = None,
        select: str | None = None,
        calibration: str | None = None,
        prior: str | Mapping[str, float] | None = None,
        reduction: str = "mean",
        end_token: bool = True,
        special_tokens: bool = True,
        max_length: int | None = None,
        windows: int | None = None,
        batch_tokens: int | None = None,
        shard: bool | None = None,
        cache: bool = True,
        dtype: str = "auto",
        revision: str | None = None,
        seed: int = 0,
        minutes: float | None = None,
        progress: bool = True,
    ) -> None:
        self.labels = labels
        self.descriptions = descriptions
        self.templates = templates
        self.task = task
        self.other = other
        self.multi_label = multi_label
        self.threshold = threshold
        self.text_column = text_column
        self.pair_column = pair_column
        self.model = model
        self.method = method
        self.effort = effort
        self.demos = demos
        self.select = select
        self.calibration = calibration
        self.prior = prior
        self.reduction = reduction
        self.end_token = end_token
        self.special_tokens = special_tokens
        self.max_length = max_length
        self.windows = windows
        self.batch_tokens = batch_tokens
        self.shard = shard
        self.cache = cache
        self.dtype = dtype
        self.revision = revision
        self.seed = seed
        self.minutes = minutes
        self.progress = progress

    def fit(self, texts: Iterable[Any] = (), labels: Iterable[Any] | None = None) -> Self:
        """Chooses what was left open, and learns from the texts what the options ask for.

        Args:
          texts: Texts like those to be classified, or those themselves: strings, (text, pair)
            tuples, a data frame or records.
          labels: For each text its class's name, or None if that is not known. If the classes are
            sorted, their numbers will do. With `multi_label`, a list of them, or a row of an
            indicator matrix.
        """
        given = read_labels(labels, multi_label=self.multi_label)
        asked, inputs = self._read(texts, given)
        recipe = Recipe.new(asked)
        form = self._form(given, recipe.shape)
        truth = Classes(recipe.shape, form).truth(given, count=len(inputs))
        everything = inputs
        if recipe.options.uses_labels:
            recipe.add(lambda: labelled_of(inputs, truth, recipe.shape.classes))
            inputs = list(itertools.compress(inputs, ~is_labelled(truth)))
        elif is_labelled(truth).any():  # No error, since scikit-learn's tools always give labels.
            warn("These options learn nothing from labels.")
        workload = Workload.of(everything if self.minutes else inputs).limited(
            self.minutes, self._watcher
        )
        pipeline = recipe.make(inputs, bars=self.progress, workload=workload)
        self._adopt(dataclasses.replace(pipeline, form=form))
        warn_of(Outcome(pipeline, for_page=False).lines())  # Of no texts: what the names show.
        return self

    def tune(
        self,
        texts: Iterable[Any],
        labels: Iterable[Any],
        *,
        mode: str,
        dev: tuple[Iterable[Any], Iterable[Any]] | None = None,
        steps: int | None = None,
        epochs: int | None = None,
        learning_rate: float | Sequence[float] | None = None,
        batch_size: int | None = None,
        upsample: bool = False,
        dropout: bool | None = None,
        remat: bool | None = None,
        shard: bool | None = None,
        save: str | Path | None = None,
        overwrite: bool = False,
        checkpoint_every: int | None = None,
    ) -> Self:
        """Instead of `fit`, trains the part of the pre-trained model that `mode` names.

        The arguments are the flags of `promptjax tune`; `docs/tuning.md` has them.

        Args:
          dev: Texts and their labels, which choose the rate and the step. If the untuned model is
            better on them, that one is kept, with a warning.
          save: A folder for the result. With one, a call that was stopped resumes when repeated.
        """
        from promptjax.tuning.tuner import Tuner
        from promptjax.workflows.tune import tune_into

        given = read_labels(labels, multi_label=self.multi_label)
        asked, inputs = self._read(texts, given)
        options = Options(**asked if shard is None else dict[str, Any](asked, shard=shard))
        settings = Settings(
            mode=mode,
            steps=steps,
            epochs=epochs,
            learning_rate=learning_rate,
            batch_size=batch_size,
            upsample=upsample,
            dropout=dropout,
            remat=remat,
            checkpoint_every=checkpoint_every,
        )
        if dev is not None and not (isinstance(dev, tuple | list) and len(dev) == 2):
            raise PromptjaxError("dev must be a pair, as in dev=(texts, labels).")
        if save is not None:
            folders.check_tuning_target(save, overwrite=overwrite)
        settings.check(options, dev=dev is not None)
        shape, checked = Shape(options.read_task().classes), None
        classes = Classes(shape, form := self._form(given, shape))
        train = labelled_of(inputs, classes.truth(given, count=len(inputs)), shape.classes)
        if dev is not None:
            inputs, given = texts_for(options, dev[0]), read_labels(dev[1], multi_label=False)
            checked = labelled_among(inputs, classes.truth(given, count=len(inputs)))
        tuner = Tuner(options, settings, train, checked)
        pipeline = tune_into(
            tuner, save, overwrite=overwrite, bars=self.progress, report=log_or_warn, form=form
        )
        return self._adopt(pipeline)

    @property
    def classes_(self) -> Shaped[np.ndarray, " class"]:
        """Sorted, and of the type of the labels given to `fit`. A matrix's are in its own order."""
        return self._classes.values

    def predict(self, texts: Iterable[Any]) -> Shaped[np.ndarray, "text *class"]:
        """Each text's class; None for an empty text.

        With `multi_label` a list of classes, or a row of 1 and 0 if `fit` was given such rows.
        """
        answers, is_empty = _answers(self._run(texts))
        return self._classes.predictions(answers, is_empty=is_empty)

    def predict_proba(self, texts: Iterable[Any]) -> Float[np.ndarray, "text class"]:
        """Probabilities, in the order of `classes_`; NaN for an empty text."""
        probabilities = np.concatenate([chunk.probabilities for chunk in self._run(texts)])
        return probabilities[:, self._classes.order]

    def confidence(self, texts: Iterable[Any]) -> Float[np.ndarray, " text"]:
        """The probability of each answer; with `multi_label`, of its least sure decision."""
        return np.concatenate([chunk.confidence for chunk in self._run(texts)])

    def raw_scores(self, texts: Iterable[Any]) -> Float[np.ndarray, "template text class"]:
        """Uncalibrated scores, in the order of `classes_`; NaN where a model was not asked."""
        raw = np.concatenate([chunk.raw for chunk in self._run(texts)], axis=1)
        return raw[..., self._classes.order]

    def score(
        self, texts: Iterable[Any], labels: Iterable[Any], sample_weight: ArrayLike | None = None
    ) -> float:
        """The accuracy on the texts that have a label and are not empty.

        With `multi_label`, a text counts if all of its classes are right.
        """
        inputs, truth, _ = self._labelled(texts, labels)
        weights = np.ones(len(truth)) if sample_weight is None else np.asarray(sample_weight, float)
        if weights.shape != (len(truth),):
            raise PromptjaxError(f"`sample_weight` needs a number for each of {len(truth)} texts.")
        answers, is_empty = _answers(self._answer(inputs, truth))
        counted = is_labelled(truth) & ~is_empty
        if not weights[counted].sum():
            reason = "the weights add up to 0" if counted.any() else "no text has a label"
            raise PromptjaxError(f"There is nothing to score: {reason}.")
        is_right = (as_marks(truth, answers.shape[1]) == answers).all(1)
        return float(np.average(is_right[counted], weights=weights[counted]))

    def results(self, texts: Iterable[Any], *, name: str | None = None) -> dict[str, list[Any]]:
        """The columns that `promptjax classify` adds, as for `frame.assign(**results)`."""
        pipeline = self._fitted()
        select = pipeline.source.options.select
        columns = ResultColumns(
            pipeline.shape, name=name, nested=False, scores=False, select=select
        )
        rows = [
            row for each in self._run(texts) for row in columns.records(each, pipeline.templates)
        ]
        return {column: [row.get(column) for row in rows] for column in columns.names}

    def save(
        self, folder: str | Path, *, overwrite: bool = False, bundle: bool | None = None
    ) -> None:
        """Writes a folder for `load` and for `promptjax classify --classifier`.

        A `bundle` holds its models, so that it needs no network, and no labelled texts.
        """
        saved.save(pipeline := self._fitted(), folder, overwrite=overwrite, bundle=bundle)
        for line in saved.describe_texts(pipeline, folder, bundle=bundle):
            _log.warning(line)

    def export(self, folder: str | Path) -> None:
        """Writes a fully tuned model to a new folder, which transformers can load."""
        from promptjax.workflows.tune import export

        export(self._fitted(), folder)

    @classmethod
    def load(
        cls,
        folder: str | Path,
        *,
        labels: Labels | None = None,
        templates: str | Sequence[str] | None = None,
        task: str | Path | None = None,
        model: str | Path | Sequence[str | Path] | None = None,
        threshold: float | str | Mapping[str, float] | None = None,
        text_column: str | Sequence[str] | None = None,
        pair_column: str | None = None,
        windows: int | None = None,
        dtype: str | None = None,
        batch_tokens: int | None = None,
        shard: bool | None = None,
        cache: bool = True,
        progress: bool = True,
    ) -> Self:
        """A saved classifier or an export. `model` says where any models have moved.

        `labels`, `templates` or `task` apply a tuned classifier to another task.
        """
        given: dict[str, Any] = {"labels": labels, "templates": templates, "task": task}
        given |= {"model": model, "dtype": dtype, "batch_tokens": batch_tokens, "shard": shard}
        given |= {"threshold": threshold, "windows": windows, "cache": cache}
        given |= {"text_column": text_column, "pair_column": pair_column}
        recipe = Recipe.saved(folder, {k: v for k, v in given.items() if v is not None})
        notes, pipeline = recipe.notes, recipe.make()
        return cls(**vars(pipeline.source.options), progress=progress)._adopt(pipeline, *notes)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        tags.target_tags.required = self.labels is None and self.task is None
        tags.classifier_tags.multi_label = self.multi_label
        return tags

    def _read(self, texts: Any, labels: GivenLabels) -> tuple[dict[str, Any], list[Text]]:
        """The options, with the columns and classes that the data settle, and the texts."""
        given = {k: v for k, v in self.get_params().items() if k not in ("minutes", "progress")}
        inputs = as_inputs(
            texts, text_column=self.text_column, pair_column=self.pair_column, all_prose=True
        )
        given["text_column"] = inputs.text_column or self.text_column
        given["pair_column"] = inputs.pair_column or self.pair_column
        if isinstance(self.other, numbers.Integral):
            given["other"] = str(self.other)
        if self.labels is None and self.task is None:
            given["labels"] = classes_named_by(labels, multi_label=self.multi_label)
        return given, inputs.texts

    def _form(self, labels: GivenLabels, shape: Shape) -> LabelForm:
        return form_of(labels, shape, asked=self.labels if self.task is None else shape.classes)

    def _run(self, texts: Iterable[Any]) -> list[Predictions]:
        return self._answer(*self._labelled(texts, None)[:2])


def _answers(results: Sequence[Predictions]) -> tuple[Answers, Bool[np.ndarray, " text"]]:
    """Those of all chunks, and which texts are empty."""
    is_empty = np.concatenate([np.isnan(chunk.probabilities[:, 0]) for chunk in results])
    return np.concatenate([chunk.answers for chunk in results]), is_empty
