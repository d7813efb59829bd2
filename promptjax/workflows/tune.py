"""Running a tuning job into a saved classifier, and exporting one."""

import dataclasses
from collections.abc import Set
from typing import Any

from promptjax.core.shape import LabelForm
from promptjax.errors import PromptjaxError
from promptjax.io import paths
from promptjax.io.paths import AnyPath
from promptjax.pipeline.fitted import Pipeline
from promptjax.runtime import hosts
from promptjax.saved import exported
from promptjax.saved.classifier import as_document, manifest_of, save
from promptjax.saved.folders import check_target
from promptjax.saved.layout import refuse_part
from promptjax.tuning.export import export as write_export
from promptjax.tuning.folders import LAST_GOOD, check_unfinished, reserved
from promptjax.tuning.settings import require_exportable
from promptjax.tuning.tuned import TunedSource
from promptjax.tuning.tuner import DivergedError, Tuner
from promptjax.workflows import Report


def tune_into(
    tuner: Tuner,
    folder: AnyPath | None,
    *,
    overwrite: bool,
    bars: bool,
    report: Report,
    form: LabelForm = LabelForm(),  # noqa: B008 (it is a tuple)
    bundle: bool | None = None,
    model_labelled: Set[str] = frozenset(),
) -> Pipeline:
    """Runs `tuner`. With a `folder`, it can be resumed, and its classifier is saved there."""
    for line in [*tuner.source.describe(), *(f"warning: {each}" for each in tuner.warnings)]:
        report(line)
    known: dict[str, Any] = {"form": form, "model_labelled": model_labelled}
    if folder is None:
        return dataclasses.replace(tuner.checked(tuner.run(bars=bars)), **known)
    with reserved(folder):
        # Another run may have finished while this one loaded its model.
        hosts.from_leader(lambda: check_target(folder, overwrite=overwrite, bundle=bool(bundle)))
        unfinished = paths.unfinished(folder)
        try:
            tuned = tuner.run(unfinished, overwrite=overwrite, bars=bars, report=report)
        except DivergedError as error:
            if error.last_good is None:
                raise
            # Not in `folder`, where it would pass for a finished classifier or replace one.
            save(error.last_good, kept := paths.child(unfinished, LAST_GOOD), overwrite=True)
            raise PromptjaxError(
                f"{error} The last good state is kept as a classifier in {kept}, "
                "until a run with `overwrite` discards it."
            ) from None
        pipeline = dataclasses.replace(tuner.checked(tuned), **known)
        save(pipeline, folder, overwrite=overwrite, bundle=bundle)
        if hosts.is_leader() and check_unfinished(unfinished):
            paths.remove(unfinished)
    return pipeline


def export(pipeline: Pipeline, folder: AnyPath) -> None:
    """Writes a fully tuned model as a transformers checkpoint."""
    source = pipeline.source
    require_exportable(source.model.mode if isinstance(source, TunedSource) else None)
    assert isinstance(source, TunedSource)
    hosts.from_leader(lambda: refuse_part(folder, "export"))
    write_export(
        source, pipeline.policy, folder, exported.entry(as_document(manifest_of(pipeline)))
    )
