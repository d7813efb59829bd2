"""A fitted classifier as a folder: `classifier.json`, and its numbers in `decision.safetensors`.

A tuned one has the weights that were trained in `trained/`. Orbax and optax are imported only then.
One that can be refitted has its labelled texts in `labels.csv`, and one that needs no
network has its models in `bundled_models/`.
"""

import dataclasses
import json
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import safetensors
import safetensors.numpy

from promptjax.core.wording import Detail
from promptjax.io import paths, working
from promptjax.io.folders import staged_folder
from promptjax.io.paths import AnyPath
from promptjax.pipeline.fitted import Pipeline
from promptjax.pipeline.options import AUTO, Affects
from promptjax.pipeline.source import Source
from promptjax.runtime import hosts
from promptjax.runtime.devices import fetch
from promptjax.saved import decisions, labels_file, schema
from promptjax.saved.folders import check_target
from promptjax.saved.layout import BUNDLED, CLASSIFIER_PARTS, DECISION, LABELS, MANIFEST, TRAINED
from promptjax.saved.loading import checksums, load
from promptjax.tuning.settings import STUDENT
from promptjax.tuning.tuned import TunedSource


def save(
    pipeline: Pipeline, folder: AnyPath, *, overwrite: bool = False, bundle: bool | None = None
) -> None:
    """A `bundle` holds its models and no labelled texts.

    By default a student holds its model too, and so does a classifier that came with its models.
    """
    trained, labelled, source = _trained(pipeline), pipeline.all_labelled, pipeline.source
    is_student = isinstance(source, TunedSource) and source.model.mode == STUDENT
    came_with_models = any(each.model.checkpoint.origin for each in pipeline.sources)
    with_models = is_student or came_with_models if bundle is None else bundle

    def write() -> None:
        check_target(
            folder,
            overwrite=overwrite,
            labelled=labelled,
            shape=pipeline.shape,
            bundle=bool(bundle),
        )
        kept = _without_labelled(pipeline) if bundle else pipeline
        with staged_folder(folder, ours=CLASSIFIER_PARTS) as staged:
            _write(kept, trained, staged, _copy_models(pipeline, staged) if with_models else {})

    hosts.from_leader(write)


def describe_texts(pipeline: Pipeline, folder: AnyPath, *, bundle: bool | None) -> list[str]:
    """Which files of its saved folder hold users' texts, as lines of a summary."""
    lines = []
    if count := len(pipeline.all_labelled):
        lines.append(
            f"The bundle leaves out your labelled texts ({count}), so it cannot be refitted."
            if bundle
            else f"{paths.child(folder, LABELS)} holds your labelled texts ({count}). Only a refit "
            "needs them, and `bundle` leaves them out."
        )
    if count := len(pipeline.source.without_unused_demonstrations().demonstrations):
        lines.append(
            f"{paths.child(folder, MANIFEST)} holds the texts that are demonstrations ({count}), "
            "since the classifier cannot answer without them."
        )
    return lines


def _without_labelled(pipeline: Pipeline) -> Pipeline:
    if not pipeline.all_labelled:
        return pipeline
    return dataclasses.replace(pipeline, labelled=(), set_aside=(), labels_fault=labels_file.ABSENT)


def _copy_models(pipeline: Pipeline, folder: Path) -> dict[str, str]:
    """For each model's address, where in the folder its copy is."""
    checkpoints = {
        each.model.checkpoint.address: each.model.checkpoint for each in pipeline.sources
    }
    places = {address: f"{BUNDLED}/{number}" for number, address in enumerate(checkpoints)}
    for address, checkpoint in checkpoints.items():
        for name in checkpoint.files():
            (copy := folder / places[address] / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(checkpoint.folder / name, copy)
    return places


def _trained(pipeline: Pipeline) -> dict[str, np.ndarray]:
    """Every host helps to gather sharded weights."""
    source = pipeline.source
    if not isinstance(source, TunedSource):
        return {}
    return dict(source.model.exact or fetch(source.model.named()))


def manifest_of(pipeline: Pipeline) -> schema.Manifest:
    """Without what concerns the other files of its folder."""
    source = pipeline.source.without_unused_demonstrations()
    asked = source.options.read_prompts() if source.options.method == AUTO else source.prompts
    options = {
        name: getattr(source.options, name) for name in schema.SavedOptions.__struct_fields__
    }
    learnt = sorted(pipeline.trained_on.items())
    return schema.Manifest(
        **asked.as_table(),
        sources=list(map(_saved_source, pipeline.sources)),
        named_models=len(source.options.models) > 1,
        options=schema.SavedOptions(**options),
        demonstrations=list(map(schema.LabelledText.of, source.demonstrations)),
        trained_on=[text for text, label in learnt if label is None],
        trained_labels={text: label for text, label in learnt if label is not None},
        values=[v if isinstance(v, int | float) else str(v) for v in pipeline.form.values],
        matrix=pipeline.form.matrix,
        decision=decisions.KINDS[type(pipeline.decision)],
        template=pipeline.template,
        notes=[line for line in pipeline.notes if not isinstance(line, Detail)],
        details=[str(line) for line in pipeline.notes if isinstance(line, Detail)],
        fitted_on=pipeline.fitted_on,
        cascade_note=pipeline.cascade_note,
        model_labelled=sorted(pipeline.model_labelled),
        history=pipeline.history,
        promises=list(pipeline.kept_promises),
        tuning=dict(source.model.record) if isinstance(source, TunedSource) else None,
    )


def as_document(manifest: schema.Manifest) -> dict[str, Any]:
    return msgspec.to_builtins(manifest, enc_hook=lambda number: number.item())


def _write(
    pipeline: Pipeline, trained: dict[str, np.ndarray], folder: Path, copies: Mapping[str, str]
) -> None:
    """`copies` say where those of its models are, by their addresses."""
    manifest, classes = manifest_of(pipeline), pipeline.shape.with_removed.classes
    for source in manifest.sources:
        source.model.folder = copies.get(source.model.name)
    if (labelled := pipeline.all_labelled) or pipeline.labels_fault:
        manifest.labels_file = labels_file.record_of(labelled, pipeline.source.options, classes)
        manifest.labels_file.corrections = dict(sorted(pipeline.corrections.items()))
        if labelled:
            labels_file.write(folder / LABELS, labelled, manifest.labels_file, classes)
    if trained:
        from promptjax.tuning.orbax_io import save_weights

        save_weights(folder / TRAINED, trained)
    arrays = {name: np.ascontiguousarray(each) for name, each in pipeline.decision.arrays().items()}
    (folder / DECISION).write_bytes(safetensors.numpy.save(arrays))
    manifest.checksums = checksums(folder / DECISION) | checksums(folder / TRAINED)
    text = json.dumps(as_document(manifest), indent=2, ensure_ascii=False)
    (folder / MANIFEST).write_text(text + "\n", encoding="utf-8", errors="replace")


def _saved_source(source: Source) -> schema.SavedSource:
    checkpoint, fingerprint = source.model.checkpoint, source.model.fingerprint(source.method.head)
    tokenizer = source.model.tokenizer.fingerprint()
    origin = checkpoint.origin or (checkpoint.address, checkpoint.revision)
    return schema.SavedSource(
        model=schema.SavedModel(*origin, fingerprint, tokenizer),
        via=source.via,
        **source.prompts.as_table(),
        one_mask=source.prompts.one_mask,
        lower_case=source.lower_case,
        messages=source.messages,
        language=source.language if source.options.is_full_auto else None,
        line_breaks=source.prompts.line_breaks,
        exact_joins=source.prompts.exact_joins,
    )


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
        checkpoints = (each.model.checkpoint for each in pipeline.sources)
        copies = {each.address: str(each.folder.absolute()) for each in checkpoints if each.origin}
        with working.temporary() as folder:
            _write(_without_labelled(pipeline), _trained(pipeline), folder, copies)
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
