"""A fitted classifier as a folder: `classifier.json`, and its numbers in `decision.safetensors`.

A tuned one has the weights that were trained in `trained/`. Orbax and optax are imported only then.
One that can be refitted has its labelled texts in `labels.csv`.
"""

import contextlib
import dataclasses
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import msgspec
import numpy as np
import safetensors
import safetensors.numpy

from promptjax.core.shape import LabelForm
from promptjax.core.wording import listed
from promptjax.decisions.rule import Rule
from promptjax.errors import PromptjaxError, os_errors
from promptjax.io import paths, working
from promptjax.io.digests import file_digest
from promptjax.io.folders import staged_folder
from promptjax.io.paths import AnyPath
from promptjax.models.language_model import LanguageModel
from promptjax.pipeline.fitted import Decision, Pipeline
from promptjax.pipeline.options import AUTO, Affects, Options
from promptjax.pipeline.panel import Panel
from promptjax.pipeline.source import Source, open_model
from promptjax.runtime import hosts
from promptjax.runtime.devices import fetch
from promptjax.saved import decisions, labels_file, schema
from promptjax.saved.folders import check_target
from promptjax.saved.layout import CLASSIFIER_PARTS, DECISION, LABELS, MANIFEST, TRAINED
from promptjax.tuning.settings import WHOLE_MODEL_MODES
from promptjax.tuning.tuned import TunedModel, TunedSource


def save(pipeline: Pipeline, folder: AnyPath, *, overwrite: bool = False) -> None:
    trained = _trained(pipeline)

    def write() -> None:
        classes = pipeline.shape.classes
        check_target(folder, overwrite=overwrite, labelled=pipeline.labelled, classes=classes)
        with staged_folder(folder, ours=CLASSIFIER_PARTS) as staged:
            _write(pipeline, trained, staged)

    hosts.from_leader(write)


def describe_texts(pipeline: Pipeline, folder: AnyPath) -> list[str]:
    """Which files of its saved folder hold users' texts, as lines of a summary."""
    lines = []
    if count := len(pipeline.labelled):
        lines.append(
            f"{paths.child(folder, LABELS)} holds your labelled texts ({count}). Only a refit "
            "needs them, so leave that file out when you hand the classifier over."
        )
    if count := len(pipeline.source.without_unused_demonstrations().demonstrations):
        lines.append(
            f"{paths.child(folder, MANIFEST)} holds the texts that are demonstrations ({count}), "
            "since the classifier cannot answer without them."
        )
    return lines


def _trained(pipeline: Pipeline) -> dict[str, np.ndarray]:
    """Every host helps to gather sharded weights."""
    source = pipeline.source
    if not isinstance(source, TunedSource):
        return {}
    return dict(source.model.exact or fetch(source.model.named()))


def _write(pipeline: Pipeline, trained: dict[str, np.ndarray], folder: Path) -> None:
    source = pipeline.source.without_unused_demonstrations()
    asked = source.options.read_prompts() if source.options.method == AUTO else source.prompts
    options = {
        name: getattr(source.options, name) for name in schema.SavedOptions.__struct_fields__
    }
    manifest = schema.Manifest(
        **asked.as_table(),
        sources=list(map(_saved_source, pipeline.sources)),
        named_models=len(source.options.models) > 1,
        options=schema.SavedOptions(**options),
        demonstrations=list(map(schema.LabelledText.of, source.demonstrations)),
        trained_on=sorted(pipeline.trained_on),
        values=[v if isinstance(v, int | float) else str(v) for v in pipeline.form.values],
        matrix=pipeline.form.matrix,
        decision=decisions.KINDS[type(pipeline.decision)],
        template=pipeline.template,
        notes=list(pipeline.notes),
        fitted_on=pipeline.fitted_on,
        cascade_note=pipeline.cascade_note,
    )
    arrays = {name: np.ascontiguousarray(each) for name, each in pipeline.decision.arrays().items()}
    if pipeline.labelled or pipeline.labels_fault:
        manifest.labels_file = labels_file.record_of(
            pipeline.labelled, source.options, source.classes
        )
        manifest.labels_file.corrections = dict(sorted(pipeline.corrections.items()))
        if pipeline.labelled:
            labels_file.write(
                folder / LABELS, pipeline.labelled, manifest.labels_file, source.classes
            )
    if isinstance(source, TunedSource):
        from promptjax.tuning.orbax_io import save_weights

        manifest.tuning = dict(source.model.record)
        if trained:
            save_weights(folder / TRAINED, trained)
    (folder / DECISION).write_bytes(safetensors.numpy.save(arrays))
    manifest.checksums = _checksums(folder / DECISION) | _checksums(folder / TRAINED)
    document = msgspec.to_builtins(manifest, enc_hook=lambda number: number.item())
    text = json.dumps(document, indent=2, ensure_ascii=False)
    (folder / MANIFEST).write_text(text + "\n", encoding="utf-8", errors="replace")


def _saved_source(source: Source) -> schema.SavedSource:
    checkpoint, fingerprint = source.model.checkpoint, source.model.fingerprint(source.method.head)
    tokenizer = source.model.tokenizer.fingerprint()
    return schema.SavedSource(
        model=schema.SavedModel(checkpoint.address, checkpoint.revision, fingerprint, tokenizer),
        via=source.via,
        **source.prompts.as_table(),
        one_mask=source.prompts.one_mask,
        lower_case=source.lower_case,
        messages=source.messages,
        language=source.language if source.options.refines else None,
        line_breaks=source.prompts.line_breaks,
        exact_joins=source.prompts.exact_joins,
    )


def load(folder: AnyPath, **overrides: Any) -> Pipeline:
    """The saved classifier.

    `overrides` say where and how its model runs, and may give a tuned one another task.
    """
    manifest = schema.read_manifest(folder)
    transfer = schema.transferred_prompts(manifest, overrides, folder=folder)
    options = schema.options_of(manifest, overrides, folder=folder)
    decision = _read_decision(folder, manifest)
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
    pipeline = Pipeline(
        Panel(sources),
        decision,
        manifest.template,
        manifest.notes,
        kept.labelled,
        manifest.digests(),
        LabelForm(manifest.values, manifest.matrix),
        kept.fault,
        labels_file.corrections(kept.labelled, manifest),
        manifest.fitted_on,
        manifest.cascade_note,
    )
    if not _decision_fits(pipeline):
        raise PromptjaxError(
            f"The classifier in {folder} is damaged: {DECISION} was fitted for other classes, "
            f"templates or options than {MANIFEST} names. Undo any edit, or fit it again."
        )
    return pipeline


def _tuned_model(model: LanguageModel, manifest: schema.Manifest, folder: AnyPath) -> TunedModel:
    from promptjax.tuning.orbax_io import load_weights

    assert manifest.tuning
    sharded = manifest.tuning["mode"] in WHOLE_MODEL_MODES and model.runner().sharded
    tuned = TunedModel.untrained(
        model, manifest.tuning, classes=len(manifest.labels), seed=0, sharded=sharded
    )
    if not tuned.named():
        return tuned
    with _checked_copy(folder, TRAINED, manifest) as trained:
        like = {n: jax.ShapeDtypeStruct(w.shape, np.float32) for n, w in tuned.named().items()}
        return tuned.with_weights(load_weights(trained, like=like))


@dataclasses.dataclass(frozen=True)
class Packed:
    """A classifier's folder in memory, without its labelled texts, which can be pickled.

    Attributes:
      speed: The options that a folder does not keep, since they belong to a machine.
    """

    files: dict[str, bytes]
    speed: dict[str, Any]

    @classmethod
    def of(cls, pipeline: Pipeline) -> "Packed":
        if pipeline.labelled:
            pipeline = dataclasses.replace(pipeline, labelled=(), labels_fault=labels_file.ABSENT)
        with working.temporary() as folder:
            _write(pipeline, _trained(pipeline), folder)
            found = (path for path in folder.rglob("*") if path.is_file())
            files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in found}
        return cls(files, pipeline.source.options.affecting(Affects.SPEED))

    @property
    def holds_labels(self) -> bool:
        """Whether it has labelled texts all the same, as one of version 2 may."""
        return bool(json.loads(self.files[MANIFEST]).get("labelled"))

    def load(self) -> Pipeline:
        with working.temporary() as scratch:
            for name, content in self.files.items():
                Path(scratch, name).parent.mkdir(parents=True, exist_ok=True)
                Path(scratch, name).write_bytes(content)
            return load(scratch, **self.speed)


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
        is_same = has_head and model.fingerprint(source.method.head) == saved.model.fingerprint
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
    for copy in (open_model(name, options) for name in options.models):
        tried = enumerate(with_model(saved, copy) for saved in manifest.sources)
        if not (matches := {number: source for number, source in tried if source}):
            raise refuse(", ".join(saved.model.name for saved in manifest.sources), copy)
        moved |= matches
    sources = []
    for number, saved in enumerate(manifest.sources):
        if (source := moved.get(number)) is None:
            named = dataclasses.replace(
                options, model=saved.model.name, revision=saved.model.revision
            )
            model = open_model(saved.model.name, named)
            if (source := with_model(saved, model)) is None:
                raise refuse(saved.model.name, model)
        sources.append(source)
    if len(sources) == 1:
        return sources
    # To a refit, `model` means all the sources, and not those that have moved.
    names = [each.model.checkpoint.address for each in sources] if manifest.named_models else None
    options = dataclasses.replace(options, model=names, revision=None)
    return [dataclasses.replace(each, options=options) for each in sources]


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
            found = _checksums(copy)
        for file, checksum in manifest.checksums.items():
            if file.split("/")[0] == name and found.get(file) != checksum:
                raise PromptjaxError(
                    f"The classifier in {folder} is damaged: {file} is missing or has changed "
                    "since it was saved. Copy the folder again, or fit it again."
                )
        yield copy


def _checksums(place: Path) -> dict[str, str]:
    """Of a file, or of those in a folder, by their paths from the folder above."""
    files = filter(Path.is_file, [place, *sorted(place.rglob("*"))])
    return {file.relative_to(place.parent).as_posix(): file_digest(file) for file in files}
