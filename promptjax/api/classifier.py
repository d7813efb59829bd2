"""The scikit-learn estimator."""

import copy
import dataclasses
import functools
import itertools
import logging
import numbers
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any, ClassVar, Self, overload

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import UNUSED

from promptjax.api.arguments import as_inputs, texts_for
from promptjax.api.audits import audit_of, grouped
from promptjax.api.changes import changeable_of, settled_by, with_options
from promptjax.api.classes import Classes
from promptjax.api.discovery import discover_among
from promptjax.api.forms import classes_named_by, form_of
from promptjax.api.labels import NO_LABELS, GivenLabels, labelled_of, read_labels
from promptjax.api.warning import log_or_warn, teller, warn, warn_of, warn_shortened
from promptjax.core.inputs import Text
from promptjax.core.shape import LabelForm, Shape, Truth, as_marks, is_labelled
from promptjax.decisions.policy import Answers
from promptjax.errors import PromptjaxError
from promptjax.io.digests import text_digest
from promptjax.pipeline.fitted import Pipeline, Predictions
from promptjax.pipeline.options import Options
from promptjax.pipeline.workload import Workload
from promptjax.prompts.task import labelled_among
from promptjax.prompts.verbalizer import Labels
from promptjax.reports.run.results import ResultColumns, for_a_person
from promptjax.reports.run.review import Review
from promptjax.runtime import hosts
from promptjax.saved import classifier as saved
from promptjax.saved import folders
from promptjax.saved.layout import refuse_part
from promptjax.tuning.settings import STUDENT, Settings
from promptjax.workflows import Report
from promptjax.workflows.audit import Audit
from promptjax.workflows.classify import classify, staged_page
from promptjax.workflows.discover import own_models
from promptjax.workflows.fit import Fit
from promptjax.workflows.inputs import Input
from promptjax.workflows.model_labelling import llm_of
from promptjax.workflows.suggest import Suggest
from promptjax.workflows.targets import read_targets

_log = logging.getLogger("promptjax")


class PromptClassifier(ClassifierMixin, BaseEstimator):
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

    # The changeable arguments as the pipeline last saw them. Before a fit it has seen none.
    _seen: Mapping[str, Any] = MappingProxyType({})
    # The digests of the texts that a chat server has labelled for it.
    _sent: frozenset[str] = frozenset()
    minutes: float | None = None  # A pickle of version 2 has none.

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
        fit = Fit(asked)
        form = self._form(given, fit.shape)
        truth = Classes(fit.shape, form).truth(given, count=len(inputs))
        everything = inputs
        if fit.options.uses_labels:
            fit.add(lambda: labelled_of(inputs, truth, fit.shape.classes))
            inputs = list(itertools.compress(inputs, ~is_labelled(truth)))
        elif is_labelled(truth).any():  # No error, since scikit-learn's tools always give labels.
            warn("These options learn nothing from labels.")
        workload = Workload.of(everything if self.minutes else inputs).limited(
            self.minutes, self._watcher
        )
        pipeline = fit.run(inputs, bars=self.progress, workload=workload)
        self._adopt(dataclasses.replace(pipeline, form=form))
        warn_of(Review(pipeline, for_page=False).lines())  # Of no texts: what the names show.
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

    def shares(
        self, texts: Iterable[Any], *, audited: Any = None, by: Any = None
    ) -> list[dict[str, Any]]:
        """The rows of `--shares`: each class's share, which has a margin with `audited`.

        Args:
          audited: A label for each text that was drawn at random, and None for the others; or a
            filled sheet of `promptjax suggest --audit`, as a table or a file.
          by: A column of the texts' table, or a value for each text.
        """
        fit, rows, audit = self._audited(texts, None, audited, by)
        review, notes = classify(fit, rows, audit=audit, bars=self.progress)
        warn_of([*review.lines(), *notes])
        return review.shares.records()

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
        fit, rows, audit = self._audited(texts, None, audited, None)
        if not (targets := read_targets(recall, precision, fit, audit)):
            raise PromptjaxError("A target is a `recall` or a `precision`, as in {'spam': 0.95}.")
        review, notes = classify(fit, rows, audit=audit, targets=targets, bars=self.progress)
        self.threshold = review.pipeline.source.options.threshold
        return self._adopt(review.pipeline, *notes, *review.promises)

    def review(self, texts: Iterable[Any]) -> Int[np.ndarray, " chosen"]:
        """The positions of the texts that a person should decide, as `--review` picks them."""
        inputs, truth, _ = self._labelled(texts, None)
        chunks, rest = self._answer(inputs, truth), iter(inputs)
        own = ([*itertools.islice(rest, len(chunk.confidence))] for chunk in chunks)
        is_open = map(functools.partial(for_a_person, self._fitted()), own, chunks)
        return np.flatnonzero(np.concatenate(list(is_open)))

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
        fit, rows, audit = self._audited(texts, labels, audited, by)
        if file is not None:
            hosts.from_leader(lambda: refuse_part(file, "file"))
        with staged_page(file, "file") as write_page:
            review, notes = classify(
                fit, rows, for_page=file is not None, audit=audit, bars=self.progress
            )
            if file is not None:
                write_page(review.page(title=Path(file).stem, notes=notes, bars=self.progress))
        warn_of(lines := [*review.lines(), *notes])
        return "\n".join(lines)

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
        fit, rows = Fit({}, earlier=self._fitted()), Input.of_list(inputs, truth)
        with Suggest(fit, rows, count=count, audit=audit, llm=server) as job:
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
        fit = Fit({}, earlier=self._fitted())
        inputs, truth, form = self._labelled(texts, labels, with_removed=True)
        fit.add(lambda: labelled_of(inputs, truth, fit.shape.with_removed.classes), self._sent)
        return self._refit(fit, Input.of_list(inputs, fit.shape.without_removed(truth)), form)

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
        fit = Fit(given, earlier=self._fitted(), rename=rename)
        form = self._classes.form_for(fit.shape)
        inputs = texts_for(fit.options, texts)
        rows = Input.of_list(
            inputs,
            fit.shape.without_removed(Classes(fit.shape, form).truth(NO_LABELS, count=len(inputs))),
        )
        self._refit(fit, rows, form)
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
        fit = Fit({k: v for k, v in given.items() if v is not None}, folder=folder)
        notes, pipeline = fit.notes, fit.run()
        return cls(**vars(pipeline.source.options), progress=progress)._adopt(pipeline, *notes)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        tags.target_tags.required = self.labels is None and self.task is None
        tags.classifier_tags.multi_label = self.multi_label
        return tags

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

    def _audited(
        self, texts: Any, labels: Any, audited: Any, by: Any
    ) -> tuple[Fit, Input, Audit | None]:
        inputs, truth, _ = self._labelled(texts, labels)
        fit, rows = (
            Fit({}, earlier=self._fitted()),
            grouped(Input.of_list(inputs, truth), texts, by),
        )
        return fit, rows, audit_of(audited, rows, fit, self._classes)

    def _refit(self, fit: Fit, rows: Input, form: LabelForm) -> Self:
        before = fit.notes
        review, notes = classify(fit, rows.limited(self.minutes, self._watcher), bars=self.progress)
        self._adopt(dataclasses.replace(review.pipeline, form=form), *before, *notes)
        warn_of(review.lines())
        return self

    @property
    def _watcher(self) -> Report | None:
        """What is told how long a long job will take."""
        return teller(True) if self.progress else None

    def _form(self, labels: GivenLabels, shape: Shape) -> LabelForm:
        return form_of(labels, shape, asked=self.labels if self.task is None else shape.classes)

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

    @functools.cached_property
    def _classes(self) -> Classes:
        """A pickle of version 2 has none, and loads its models to find them."""
        pipeline = self._fitted()
        return Classes(pipeline.shape, pipeline.form)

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

    def _run(self, texts: Iterable[Any]) -> list[Predictions]:
        return self._answer(*self._labelled(texts, None)[:2])

    def _answer(self, inputs: Sequence[Text], truth: Truth) -> list[Predictions]:
        pipeline, results = self._fitted(), list[Predictions]()
        # A server's few texts at a time say nothing of a classifier, and must not wait for a check.
        if len(inputs) < 2 * len(pipeline.shape.classes):
            results += (each for _, each in pipeline.run_in_chunks(inputs, bars=self.progress))
        else:
            fit, rows = Fit({}, earlier=pipeline), Input.of_list(inputs, truth)
            review, _ = classify(
                fit, rows, write=lambda _, __, each: results.append(each), bars=self.progress
            )
            warn_of(review.lines())
        shortened = sum(chunk.shortened.sum() for chunk in results)
        remedy = " `windows` reads more of them."
        warn_shortened(shortened, limit=pipeline.limit * pipeline.windows, remedy=remedy)
        return results


def _answers(results: Sequence[Predictions]) -> tuple[Answers, Bool[np.ndarray, " text"]]:
    """Those of all chunks, and which texts are empty."""
    is_empty = np.concatenate([np.isnan(chunk.probabilities[:, 0]) for chunk in results])
    return np.concatenate([chunk.answers for chunk in results]), is_empty
