"""Opens a saved classifier, and checks that its numbers and its models are those it was made of."""

import contextlib
import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors
import safetensors.numpy

from promptjax.core.shape import LabelForm
from promptjax.core.wording import details, listed
from promptjax.decisions.by_class import parse_thresholds
from promptjax.decisions.rule import Rule
from promptjax.decisions.weighing import Weighing
from promptjax.errors import PromptjaxError, UnreachableError, os_errors
from promptjax.io import paths
from promptjax.io.digests import file_digest
from promptjax.io.paths import AnyPath
from promptjax.models.language_model import LanguageModel
from promptjax.pipeline.fitted import ANSWERS_DEPEND_ON, Decision, Pipeline
from promptjax.pipeline.labelled import divided
from promptjax.pipeline.options import Options
from promptjax.pipeline.panel import Panel
from promptjax.pipeline.source import Source, open_model
from promptjax.saved import decisions, labels_file, schema
from promptjax.saved.layout import DECISION, MANIFEST, TRAINED
from promptjax.tuning.settings import WHOLE_MODEL_MODES
from promptjax.tuning.tuned import TunedModel, TunedSource


def load(folder: AnyPath, **overrides: Any) -> Pipeline:
    """The saved classifier.

    `overrides` say where and how its model runs, and may give a tuned one another task.
    """
    manifest = schema.read_manifest(folder)
    transfer = schema.transferred_prompts(manifest, overrides, folder=folder)
    options = schema.options_of(manifest, overrides, folder=folder)
    decision = (
        _decision_of_export(manifest) if manifest.is_export else _read_decision(folder, manifest)
    )
    sources = _open_sources(manifest, options, folder)
    if manifest.tuning:
        tuned = _tuned_model(sources[0].model, manifest, folder)
        prompts = sources[0].prompts
        if transfer is not None:  # Its weights were trained on pieces that were joined this way.
            prompts = dataclasses.replace(transfer, exact_joins=prompts.exact_joins)
        sources = [TunedSource(options, tuned, prompts)]
    if transfer is not None:
        note = f"transfer: from the classes {listed(manifest.labels)}"
        return Pipeline.uncalibrated(sources[0], [*manifest.notes, note])
    kept = labels_file.read(folder, manifest)
    labelled, set_aside = divided(kept.labelled, manifest.shape)
    pipeline = Pipeline(
        Panel(sources),
        decision,
        template=manifest.template,
        notes=[*details(manifest.details), *manifest.notes],
        labelled=labelled,
        trained_on=manifest.learnt(),
        form=LabelForm(manifest.values, manifest.matrix),
        labels_fault=kept.fault,
        corrections=labels_file.corrections(kept.labelled, manifest),
        fitted_on=manifest.fitted_on,
        cascade_note=manifest.cascade_note,
        model_labelled={*manifest.model_labelled},
        history=manifest.history,
        set_aside=set_aside,
        promises=manifest.promises,
    )
    as_saved = pipeline.with_options(**{n: getattr(manifest.options, n) for n in ANSWERS_DEPEND_ON})
    if manifest.promises:
        pipeline = dataclasses.replace(pipeline, promised_by=as_saved.answers_digest)
    if not _decision_fits(pipeline):
        raise PromptjaxError(
            f"The classifier in {folder} is damaged: {DECISION} was fitted for other classes, "
            f"templates or options than {MANIFEST} names. Undo any edit, or fit it again."
        )
    return pipeline.changed_from(as_saved)


def _tuned_model(model: LanguageModel, manifest: schema.Manifest, folder: AnyPath) -> TunedModel:
    from promptjax.tuning.orbax_io import load_weights

    assert manifest.tuning
    sharded = manifest.tuning["mode"] in WHOLE_MODEL_MODES and model.runner().sharded
    tuned = TunedModel.untrained(
        model, manifest.tuning, classes=len(manifest.labels), seed=0, sharded=sharded
    )
    if not tuned.named():
        return tuned
    if manifest.is_export:
        from promptjax.tuning.export import with_exported_weights

        return with_exported_weights(tuned, manifest.shape)
    with _checked_copy(folder, TRAINED, manifest) as trained:
        like = {n: jax.ShapeDtypeStruct(w.shape, np.float32) for n, w in tuned.named().items()}
        return tuned.with_weights(load_weights(trained, like=like))


def _open_sources(manifest: schema.Manifest, options: Options, folder: AnyPath) -> list[Source]:
    """Each `model` among the options stands in for the saved one that has its weights."""
    shown = [each.restored() for each in manifest.demonstrations]

    def with_model(saved: schema.SavedSource, model: LanguageModel) -> Source | None:
        source = Source(
            options,
            model,
            saved.prompts(),
            shown,
            saved.language,
            via=saved.via,
            lower_case=saved.lower_case,
            messages=saved.messages,
        )
        has_head = saved.via is None or model.has_head(source.method.head)
        is_same = manifest.is_export or (
            has_head and model.fingerprint(source.method.head) == saved.model.fingerprint
        )
        tokenizer = saved.model.tokenizer
        if is_same and tokenizer and not model.tokenizer.has_fingerprint(tokenizer):
            raise refuse(saved.model.name, model, "another vocabulary or tokenizer")
        return source if is_same else None

    def refuse(names: str, model: LanguageModel, what: str = "other weights") -> PromptjaxError:
        return PromptjaxError(
            f"The classifier in {folder} was made with {names}, and {model} has {what}. "
            "Give `model` a copy of the original."
        )

    moved: dict[int, Source] = {}
    own = {(saved.model.name, saved.model.revision) for saved in manifest.sources}
    elsewhere = [name for name in options.models if (name, options.revision) not in own]
    for copy in (open_model(name, options) for name in elsewhere):
        tried = enumerate(with_model(saved, copy) for saved in manifest.sources)
        if not (matches := {number: source for number, source in tried if source}):
            raise refuse(", ".join(saved.model.name for saved in manifest.sources), copy)
        moved |= matches
    sources = []
    for number, saved in enumerate(manifest.sources):
        if (source := moved.get(number)) is None:
            model = _open_model(saved.model, options, folder)
            if (source := with_model(saved, model)) is None:
                raise refuse(saved.model.name, model)
        sources.append(source)
    if len(sources) == 1:
        return sources
    # To a refit, `model` means all the sources, and not those that have moved.
    names = [each.model.checkpoint.address for each in sources] if manifest.named_models else None
    options = dataclasses.replace(options, model=names, revision=None)
    return [dataclasses.replace(each, options=options) for each in sources]


def _open_model(saved: schema.SavedModel, options: Options, folder: AnyPath) -> LanguageModel:
    """The classifier's own copy, if it has one."""
    if copy := saved.copy_in(folder):
        model = open_model(str(copy), dataclasses.replace(options, model=None, revision=None))
        origin = saved.name, saved.revision
        model.checkpoint = dataclasses.replace(model.checkpoint, name=saved.name, origin=origin)
        return model
    try:
        named = dataclasses.replace(options, model=saved.name, revision=saved.revision)
        return open_model(saved.name, named)
    except UnreachableError as error:
        raise UnreachableError(
            f"The classifier in {folder} does not hold its models. Save it with `bundle` where "
            f"they are at hand, and it needs no network. {error}"
        ) from None


def _decision_of_export(manifest: schema.Manifest) -> Decision:
    if not (shape := manifest.shape).multi_label:
        return Rule(np.zeros((len(manifest.sources[0].templates), len(shape.classes))))
    given = parse_thresholds(manifest.options.threshold, shape)
    thresholds = np.array([given.get(number, 0.5) for number in shape.proper])
    return dataclasses.replace(Weighing.of_log_odds(shape), thresholds=thresholds)


def _read_decision(folder: AnyPath, manifest: schema.Manifest) -> Decision:
    with _checked_copy(folder, DECISION, manifest) as file:
        try:
            arrays = safetensors.numpy.load(paths.read(file) or b"")
            return decisions.READERS[manifest.decision](arrays)
        except (safetensors.SafetensorError, KeyError, ValueError, TypeError, IndexError):
            raise PromptjaxError(
                f"The classifier in {folder} is damaged: it lacks a whole {DECISION}."
            ) from None


def _decision_fits(pipeline: Pipeline) -> bool:
    """Whether its arrays have the shapes that the sources' scores and states call for."""
    decision, shape = pipeline.decision, pipeline.shape
    if isinstance(decision, Rule):
        sizes = (len(pipeline.templates), len(shape.classes))
        return decision.offsets.shape == sizes and not shape.multi_label
    if (decision.thresholds is not None) != shape.multi_label:
        return False
    staged = [stage.source + 1 for stage in decision.cascade.stages] if decision.cascade else []
    if max([decision.sources, *staged]) != len(pipeline.sources):
        return False
    try:  # No model reads an empty text, and yet its scores have every shape.
        return pipeline.run([""]).probabilities.shape == (1, len(shape.classes))
    except (ValueError, IndexError):
        return False


@contextlib.contextmanager
def _checked_copy(folder: AnyPath, name: str, manifest: schema.Manifest) -> Iterator[Path]:
    """A local file or folder of the classifier, which is as it was saved."""
    with paths.local_copy(paths.child(folder, name)) as copy:
        with os_errors(f"read {folder}"):
            found = checksums(copy)
        for file, checksum in manifest.checksums.items():
            if file.split("/")[0] == name and found.get(file) != checksum:
                raise PromptjaxError(
                    f"The classifier in {folder} is damaged: {file} is missing or has changed "
                    "since it was saved. Copy the folder again, or fit it again."
                )
        yield copy


def checksums(place: Path) -> dict[str, str]:
    """Of a file, or of those in a folder, by their paths from the folder above."""
    files = filter(Path.is_file, [place, *sorted(place.rglob("*"))])
    return {file.relative_to(place.parent).as_posix(): file_digest(file) for file in files}
