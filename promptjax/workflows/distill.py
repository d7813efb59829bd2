"""Trains a small, fast model to answer as a classifier does."""

from typing import Any

from promptjax.data.sampling import sample_distinct
from promptjax.io.paths import AnyPath
from promptjax.pipeline.fitted import Pipeline
from promptjax.pipeline.options import require_count
from promptjax.prompts.task import Labelled
from promptjax.runtime.journal import journal_for
from promptjax.saved.folders import check_tuning_target
from promptjax.tuning.distilling import Distiller
from promptjax.tuning.settings import STUDENT_TEXTS, Settings
from promptjax.workflows import Report
from promptjax.workflows.inputs import Input
from promptjax.workflows.tune import tune_into


def distill(
    teacher: Pipeline,
    rows: Input,
    labelled: Labelled,
    settings: Settings,
    *,
    model: AnyPath | None,
    max_length: int | None,
    save: AnyPath | None,
    overwrite: bool,
    bundle: bool | None,
    bars: bool,
    report: Report,
) -> Pipeline:
    """The student, whose answers take the form of the teacher's."""
    require_count("max_length", max_length)
    if save is not None:
        check_tuning_target(save, overwrite=overwrite)
    # Neither a repeated text nor a labelled one may take the place of one that could teach.
    known = {each.text.strip() for each in (*teacher.labelled, *labelled)}
    size, seed = STUDENT_TEXTS + len(known) + 1, teacher.source.options.seed
    drawn = {*sample_distinct((text.strip() for text, _ in rows.present()), size=size, seed=seed)}
    if len(drawn - known) > STUDENT_TEXTS:
        report(f"The student learns from a sample of {STUDENT_TEXTS:,} texts.")
    texts = [*{text.strip(): text for text, _ in rows.present() if text.strip() in drawn}.values()]
    student: dict[str, Any] = {"model": model, "max_length": max_length}
    # The checkpoints have the folder's own name for unfinished work.
    with journal_for(None if save is None else f"{str(save).rstrip('/')}.teacher") as journal:
        job = Distiller(
            teacher, texts, labelled, settings, **student, workload=rows.workload, journal=journal
        )
        return tune_into(
            job,
            save,
            overwrite=overwrite,
            bundle=bundle,
            bars=bars,
            report=report,
            form=teacher.form,
            model_labelled=teacher.model_labelled,
        )
