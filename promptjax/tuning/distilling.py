"""Tuning on a teacher's probabilities, which gives a small model that answers much as it does."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import scipy
from flax import nnx
from jaxtyping import Float

from promptjax.auto.cascades import prepare
from promptjax.core.inputs import Text
from promptjax.core.progress import silent
from promptjax.core.ragged import Ragged
from promptjax.data.sampling import sample, sample_beside
from promptjax.decisions.agreement import Agreement
from promptjax.decisions.metrics import evaluation_for
from promptjax.decisions.weighing import Weighing
from promptjax.engines.encoder import run_encoder
from promptjax.errors import PromptjaxError
from promptjax.io.digests import digest
from promptjax.pipeline.fitted import Pipeline
from promptjax.pipeline.labelled import agreed, marks_of, merged
from promptjax.pipeline.options import AUTO, Affects, Options
from promptjax.pipeline.panel import Panel
from promptjax.pipeline.source import dtype_for, open_model
from promptjax.pipeline.workload import Workload
from promptjax.prompts.language import detect_language
from promptjax.prompts.task import Example, Labelled, Prompts, digests_of
from promptjax.runtime import hosts
from promptjax.runtime.journal import NO_JOURNAL, Journal
from promptjax.tuning.batches import shuffled_groups
from promptjax.tuning.examples import Examples, readable
from promptjax.tuning.settings import STUDENT, STUDENT_TEXTS, STUDENT_TOKENS, Settings
from promptjax.tuning.step import last_states
from promptjax.tuning.student_time import texts_in_time
from promptjax.tuning.trainer import Trainer
from promptjax.tuning.tuned import PLAIN_CUTTING, TunedModel, TunedSource
from promptjax.tuning.tuner import Tuner

_ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
_MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
# One text in so many is held out, up to the most. Of few texts it is more, up to a quarter.
_HELD_OUT_OF, _FEW_HELD_OUT, _MOST_HELD_OUT = 10, 100, 1000
# How often a labelled text comes up in an epoch.
_LABEL_REPEATS = 3
# Of the regression that the last layer starts from.
_PENALTY, _TEXTS_TO_START = 0.02, 5000


class Distiller(Tuner):
    """One distilling job. It asks the teacher about the texts only when it is run."""

    def __init__(
        self,
        teacher: Pipeline,
        texts: Sequence[Text],
        labelled: Labelled,
        settings: Settings,
        *,
        model: str | Path | None = None,
        max_length: int | None = None,
        workload: Workload | None = None,
        journal: Journal = NO_JOURNAL,
    ) -> None:
        """The student also learns the labels that the teacher has. A budget may leave texts out."""
        self._journal = journal
        self._teacher, self._settings, self._dev, self.warnings = teacher, settings, [], []
        self._labelled = agreed(merged(teacher.labelled, labelled))
        if fault := teacher.labels_fault:
            self.warnings.append(f"The student cannot learn the teacher's own labels: {fault}")
        if teacher.kept_promises:
            self.warnings.append(
                "The teacher's recall or precision is not promised of the student. Set the "
                "target on the student, with `audited`."
            )
        known, seed = [each.text for each in self._labelled], teacher.source.options.seed
        texts = sample_beside(known, filter(str, texts), size=STUDENT_TEXTS, seed=seed)
        self.source = _untrained(teacher, [*texts, *known], model=model, max_length=max_length)
        self._labelled = readable(self.source, self._labelled)
        texts = [each.text for each in readable(self.source, [Example(t, 0) for t in texts])]
        if len(texts) < _HELD_OUT_OF:
            raise PromptjaxError(
                f"Distilling needs at least {_HELD_OUT_OF} distinct texts without labels, and "
                f"there are {len(texts)}. A student does well from about a thousand."
            )
        if workload:
            repeated = _LABEL_REPEATS * len(self._labelled)
            job: dict[str, Any] = {"labelled": repeated, "workload": workload, "journal": journal}
            size = texts_in_time(teacher, self.source, texts, settings, **job)
            texts = sample_beside([], texts, size=size, seed=seed)
        count = min(
            max(len(texts) // _HELD_OUT_OF, min(len(texts) // 4, _FEW_HELD_OUT)), _MOST_HELD_OUT
        )
        self._held_out = sample(texts, size=count, seed=seed + 1)
        self._texts = sample_beside(self._held_out, texts, size=len(texts), seed=seed)
        taught = [*self._texts, *(each.text for each in self._labelled)]
        self._examples = _numbered(self.source, taught)
        repeats = [1] * len(self._texts) + [_LABEL_REPEATS] * len(self._labelled)
        self._pool = np.repeat(np.arange(len(taught)), repeats)
        self.plan = settings.student_plan(
            examples=len(self._pool), layers=self.source.model.config.layers
        )
        if shortened := self._examples.shortened:
            limit = self.source.scorer.limit
            self.warnings.append(
                f"The student reads only {limit} tokens of {shortened} texts; see `max_length`."
            )

    def trainer(self, *, bars: bool = False) -> Trainer:
        shape, plan, seed = self._teacher.shape, self.plan, self.source.options.seed
        marks = marks_of([label for _, label in self._labelled], len(shape.classes))
        said = _probabilities(self._teacher, self._texts, bars=bars, journal=self._journal)
        lessons = np.nan_to_num(np.r_[said, marks]).astype(np.float32)
        model = _with_fitted_head(self.source.model, self._examples, lessons, seed=seed)
        groups = shuffled_groups(self._pool, size=plan.batch_size, steps=plan.steps, seed=seed)
        return Trainer(model, self._examples, groups, plan, seed=seed, lessons=lessons)

    def checked(self, tuned: Pipeline) -> Pipeline:
        """A student's notes already compare it with its teacher."""
        return tuned

    def _identity(self) -> str:
        source, texts = self.source, [self._texts, self._labelled]
        settings = [source.options.max_length, source.options.seed, self.plan.as_record()]
        return digest([self._teacher.identity(), source.model.base.identity(), settings, texts])

    def _result(
        self, trained: nnx.State, chosen: dict[str, Any], failures: Sequence[dict[str, Any]]
    ) -> Pipeline:
        model, teacher = self.source.model, self._teacher
        tuned = model.with_weights(
            model.named(trained),
            plan=self.plan.as_record(),
            rate=chosen["rate"],
            step=chosen["step"],
        )
        served = tuned.in_dtype(dtype_for(self.source.options))
        source = dataclasses.replace(self.source, model=served)
        student = Pipeline.uncalibrated(source, ())
        if isinstance(teacher.decision, Weighing) and teacher.shape.multi_label:
            own = Weighing.of_log_odds(teacher.shape)
            own = dataclasses.replace(own, thresholds=teacher.decision.thresholds)
            student = Pipeline(Panel([source]), own)
        notes = [
            f"distilled from: {len(self._texts)} texts with the teacher's probabilities and "
            f"{len(self._labelled)} with labels, in {chosen['step']} steps",
            *_agreement(student, teacher, self._held_out),
        ]
        trained_on = {**teacher.trained_on, **digests_of(self._labelled)}
        return dataclasses.replace(
            student, notes=notes, trained_on=trained_on, history=teacher.history
        )


def _untrained(
    teacher: Pipeline, texts: Sequence[Text], *, model: str | Path | None, max_length: int | None
) -> TunedSource:
    """With the teacher's classes, columns, thresholds and `dtype`."""
    shape, inherited = teacher.shape, teacher.source.options
    language = detect_language(texts or shape.classes)
    kept = inherited.affecting(Affects.INPUT, Affects.POLICY, Affects.SPEED)
    kept["shard"], separators = None, 2 * (inherited.pair_column is not None)
    options = Options(
        **kept,
        labels=list(shape.classes),
        other="" if shape.other is None else shape.classes[shape.other],
        multi_label=shape.multi_label,
        method=AUTO,
        model=model or (_ENGLISH if language == "en" else _MULTILINGUAL),
        max_length=max_length or STUDENT_TOKENS - separators,
        dtype=inherited.dtype,
        seed=inherited.seed,
    )
    # bfloat16 would round its updates away.
    base = open_model(str(options.model), dataclasses.replace(options, dtype="float32"))
    base.require_kind("masked", "A student")
    record = {"mode": STUDENT, "tokens": [], "multi_label": shape.multi_label, **PLAIN_CUTTING}
    tuned = TunedModel.untrained(base, record, classes=len(shape.classes), seed=options.seed)
    # It reads no template, but a source must have one.
    prompts = Prompts.of(options.read_prompts().verbalizer, "{text} {label}")
    return TunedSource(options, tuned, prompts, language=language)


def _numbered(source: TunedSource, texts: Sequence[Text]) -> Examples:
    """With each text's own number as its target, which finds its row of the lessons."""
    examples = Examples.of(source, [Example(text, 0) for text in texts])
    numbers = Ragged(np.arange(len(examples)), examples.targets.lengths)
    return dataclasses.replace(examples, targets=numbers)


def _probabilities(
    teacher: Pipeline, texts: Sequence[Text], *, bars: bool, journal: Journal
) -> Float[np.ndarray, "text class"]:
    """Many texts go through a cascade."""
    if teacher.source.is_weighed:
        job: dict[str, Any] = {"workload": Workload.of(texts), "bars": bars, "journal": journal}
        teacher = prepare(teacher, texts, may_change=True, **job)
    results = teacher.run_in_chunks(texts, title="teacher", bars=bars, journal=journal)
    return np.concatenate([each.probabilities for _, each in results])


def _with_fitted_head(
    model: TunedModel, examples: Examples, lessons: Float[np.ndarray, "text class"], *, seed: int
) -> TunedModel:
    """With a last layer that suits the pre-trained body, so that early steps do not spoil that."""
    rows = np.array(sample(range(len(examples)), size=_TEXTS_TO_START, seed=seed))
    states = run_encoder(
        model.runner(),
        last_states,
        ids=examples.ids.take(rows),
        reads=examples.reads.take(rows),
        segments=examples.segments and examples.segments.take(rows),
        progress=silent,
    )
    mean, targets = states.mean(0), lessons[rows]
    features = np.c_[states - mean, np.ones(len(states))]

    def loss(flat: Float[np.ndarray, " weight"]) -> tuple[float, Float[np.ndarray, " weight"]]:
        logits = features @ (weights := flat.reshape(len(features.T), -1))
        if model.record["multi_label"]:
            total, predicted = np.logaddexp(0, logits).sum(), scipy.special.expit(logits)
        else:
            total = scipy.special.logsumexp(logits, axis=1).sum()
            predicted = scipy.special.softmax(logits, axis=1)
        gradient = features.T @ (predicted - targets) + _PENALTY * weights
        return total - np.sum(targets * logits) + _PENALTY * flat @ flat / 2, gradient.ravel()

    start = np.zeros(len(features.T) * len(targets.T))
    found = scipy.optimize.minimize(
        loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 80}
    )
    weights = hosts.broadcast(found.x.reshape(len(features.T), -1))
    head = {"classifier.kernel": weights[:-1], "classifier.bias": weights[-1] - mean @ weights[:-1]}
    return model.with_weights(model.named() | head)


def _agreement(student: Pipeline, teacher: Pipeline, texts: Sequence[Text]) -> list[str]:
    said, own = teacher.run(texts), student.run(texts)
    truth = said.answers.astype(int) if teacher.shape.multi_label else said.answers.argmax(1)
    each = evaluation_for(teacher.shape).add(truth, own.probabilities, own.answers)
    low, high = Agreement.of(said.answers, own.answers).interval
    return [
        f"agreement with the teacher: {100 * each.accuracy:.1f} on {each.count} held-out texts "
        f"(95% interval: {100 * low:.1f} to {100 * high:.1f}; macro F1 {100 * each.macro_f1:.1f})"
    ]
