"""The estimator's way from a first guess to a small model: report, suggest, refit and distil."""

import abc
import dataclasses
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self, overload

import numpy as np
from jaxtyping import Int, Shaped

from promptjax.api.arguments import texts_for
from promptjax.api.classes import Classes
from promptjax.api.forms import form_of
from promptjax.api.labels import labelled_of, read_labels
from promptjax.api.warning import log_or_warn, warn, warn_of, warn_of_answers
from promptjax.core.inputs import Text
from promptjax.core.shape import LabelForm, Truth, is_labelled
from promptjax.data import typed_labels
from promptjax.data.sampling import sample
from promptjax.io import paths
from promptjax.io.digests import is_among
from promptjax.pipeline.fitted import Pipeline
from promptjax.pipeline.options import require_count
from promptjax.reports.run.review import Review
from promptjax.runtime import hosts
from promptjax.saved import folders
from promptjax.saved.layout import refuse_part
from promptjax.tuning.settings import STUDENT, Settings
from promptjax.workflows import refit as refitting
from promptjax.workflows import suggest as suggesting
from promptjax.workflows.model_labelling import labelling, llm_of


class Improving(abc.ABC):
    """Methods of `PromptClassifier`, which all need a fitted one."""

    progress: bool

    @abc.abstractmethod
    def _fitted(self) -> Pipeline: ...

    @abc.abstractmethod
    def _adopt(self, pipeline: Pipeline, *more_lines: str) -> Self: ...

    def report(
        self, texts: Iterable[Any], labels: Any = None, *, file: str | Path | None = None
    ) -> str:
        """How far to trust the answers for these texts, as `promptjax classify` sums it up.

        With a `file`, it also writes the page of `--report` there.
        """
        pipeline, (inputs, truth, _) = self._fitted(), self._labelled(texts, labels)
        if file is not None:
            hosts.from_leader(lambda: refuse_part(file, "file"))
            if Path(file).suffix.lower() not in (".html", ".htm"):
                hosts.from_leader(lambda: typed_labels.refuse_to_replace(file, "file"))
        review, start = Review(pipeline, for_page=file is not None), 0
        for chunk, results in pipeline.run_in_chunks(inputs, bars=self.progress):
            places = [f"texts[{start + number}]" for number in range(len(chunk))]
            review.add(chunk, results, truth[start : start + len(chunk)], places.__getitem__)
            start += len(chunk)
        if file is not None:
            page = review.page(title=Path(file).stem, notes=(), bars=self.progress)
            hosts.from_leader(lambda: paths.write(file, page))
        warn_of(lines := review.lines())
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
        require_count("count", count)
        server = llm_of(llm, llm_model, llm_parallel, llm_timeout, audit=audit)
        pipeline = self._fitted()
        inputs = texts_for(pipeline.source.options, texts)
        seed, stripped = pipeline.source.options.seed, [text.strip() for text in inputs]
        taken = pipeline.trained_on
        free = [n for n, text in enumerate(stripped) if text and not is_among(text, taken)]
        if audit:
            return np.array(sample(free, size=count, seed=seed), int)
        first = {stripped[number]: number for number in reversed(free)}

        def pick() -> Int[np.ndarray, " chosen"]:
            chosen = suggesting.suggest(pipeline, inputs, count=count, bars=self.progress)
            return np.array([first[text.strip()] for text in chosen], int)

        if server is None:
            return pick()
        options = pipeline.source.options
        with labelling(server, options, report=self._say, bars=self.progress) as label:
            positions = pick()
            answers = label([inputs[number] for number in positions])
        labels, classes = np.full(len(inputs), None), Classes(pipeline.shape, pipeline.form)
        for position, answer in zip(positions, answers, strict=True):
            labels[position] = None if answer is None else classes.label(answer)
        return positions, labels

    def refit(self, texts: Iterable[Any], labels: Any) -> Self:
        """Adds labels to those that it has. As in `fit`, None marks a text without one.

        The last line of `summary_` then says how many of the texts' answers changed.
        """
        earlier, (inputs, truth, form) = self._fitted(), self._labelled(texts, labels)
        labelled = labelled_of(inputs, truth, earlier.shape.classes)
        pipeline = refitting.refit(earlier, inputs, labelled, bars=self.progress)
        answered = sum(bool(text.strip()) for text in inputs)
        chunks = list(pipeline.run_in_chunks(inputs, bars=self.progress))
        changed = sum(
            refitting.count_changes(earlier, chunk, results.answers) for chunk, results in chunks
        )
        changes = refitting.describe(earlier, pipeline, changed, of=answered)
        self._adopt(dataclasses.replace(pipeline, form=form), changes)
        warn_of_answers(pipeline, chunks)
        return self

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
        save: str | Path | None = None,
        overwrite: bool = False,
    ) -> Self:
        """A new classifier: a small model that was trained to answer the texts as this one does.

        The arguments are the flags of `promptjax distill`.
        """
        from promptjax.tuning.distilling import Distiller
        from promptjax.workflows.tune import tune_into

        teacher, (inputs, truth, form) = self._fitted(), self._labelled(texts, labels)
        settings = Settings(
            mode=STUDENT, epochs=epochs, learning_rate=learning_rate, batch_size=batch_size
        )
        if save is not None:
            folders.check_tuning_target(save, overwrite=overwrite)
        labelled = labelled_of(inputs, truth, teacher.shape.classes)
        job = Distiller(teacher, inputs, labelled, settings, model=model, max_length=max_length)
        for message in job.warnings:
            warn(message)
        pipeline = tune_into(
            job, save, overwrite=overwrite, bars=self.progress, report=log_or_warn, form=form
        )
        student = type(self)(**vars(pipeline.source.options) | {"progress": self.progress})
        return student._adopt(pipeline)

    def _say(self, line: str) -> None:
        """A log is seldom shown, and the caller is to see where the texts go."""
        log_or_warn(line)
        if self.progress and not line.startswith("warning: "):
            print(line, file=sys.stderr)

    def _labelled(self, texts: Iterable[Any], labels: Any) -> tuple[list[Text], Truth, LabelForm]:
        """With the form that answers take once it learns these. Its first labels settle that."""
        pipeline = self._fitted()
        inputs, shape = texts_for(pipeline.source.options, texts), pipeline.shape
        given, form = read_labels(labels, multi_label=shape.multi_label), pipeline.form
        truth = Classes(shape, form).truth(given, count=len(inputs))
        if is_labelled(truth).any() and not (pipeline.trained_on or form.matrix):
            form = form_of(given, shape, asked=form.values)
        return inputs, truth, form
