"""A fitted classifier as a folder: `classifier.json`, and its numbers in `decision.safetensors`.

A tuned one has the weights that were trained in `trained/`. Orbax and optax are imported only then.
"""

import dataclasses
import json
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import safetensors
import safetensors.numpy

from promptjax import folders
from promptjax.decisions.linear import Linear
from promptjax.decisions.rule import Rule
from promptjax.errors import PromptjaxError
from promptjax.files import os_errors
from promptjax.folders import DECISION, MANIFEST, TRAINED, VERSION, read_manifest, staged_folder
from promptjax.options import Options
from promptjax.pipeline import Decision, Pipeline
from promptjax.prompts.task import Example, Prompts
from promptjax.recipe import Recipe
from promptjax.scoring.language_model import LanguageModel
from promptjax.tuning.recipe import TunedModel, TunedRecipe
from promptjax.tuning.settings import MODES, require_exportable

if TYPE_CHECKING:
    from promptjax.tuning.tuner import Result, Tuner

_DECISIONS: dict[str, type[Decision]] = {"rule": Rule, "linear": Linear}
# The options that act after fitting. The others have done their work by then.
_KEPT_OPTIONS = (
    "method",
    "demos",
    "select",
    "calibration",
    "reduction",
    "end_token",
    "special_tokens",
    "max_length",
    "dtype",
    "seed",
)


def save(pipeline: Pipeline, folder: str | Path, *, overwrite: bool = False) -> None:
    recipe, checkpoint = pipeline.recipe, pipeline.recipe.model.checkpoint
    manifest = {
        "version": VERSION,
        "model": {
            "name": checkpoint.name if checkpoint.revision else str(checkpoint.folder.resolve()),
            "revision": checkpoint.revision,
            "fingerprint": recipe.model.fingerprint(),
        },
        **recipe.prompts.as_table(),
        "one_mask": recipe.prompts.one_mask,
        "options": {name: getattr(recipe.options, name) for name in _KEPT_OPTIONS},
        "demonstrations": [each._asdict() for each in recipe.demonstrations],
        "decision": next(k for k, kind in _DECISIONS.items() if type(pipeline.decision) is kind),
        "template": pipeline.template,
        "notes": pipeline.notes,
    }
    arrays = {k: np.ascontiguousarray(v) for k, v in dataclasses.asdict(pipeline.decision).items()}
    with staged_folder(Path(folder), overwrite=overwrite) as staged:
        if isinstance(recipe, TunedRecipe):
            from promptjax.tuning.checkpoints import save_weights

            manifest["tuning"] = recipe.model.record
            save_weights(staged / TRAINED, recipe.model.named())
        (staged / DECISION).write_bytes(safetensors.numpy.save(arrays))
        text = json.dumps(manifest, indent=2, ensure_ascii=False, default=int)
        (staged / MANIFEST).write_text(text + "\n", encoding="utf-8", errors="replace")


def load(folder: str | Path, **overrides: Any) -> Pipeline:
    """The saved classifier.

    `overrides` say where and how its model runs, and may give a tuned one another task.
    """
    folder = Path(folder).expanduser()
    manifest = read_manifest(folder)
    transfer = folders.transferred_prompts(manifest, overrides, folder=folder)
    overrides = {k: v for k, v in overrides.items() if k not in folders.TASK_OPTIONS}
    try:
        saved, fingerprint = manifest["model"], manifest["model"]["fingerprint"]
        where = {"model": saved["name"], "revision": saved["revision"]}
        if overrides.get("model", saved["name"]) != saved["name"]:
            where = {}
        options = Options(**(manifest["options"] | where | overrides))
        prompts = Prompts.of(manifest["labels"], manifest["templates"])
        prompts = dataclasses.replace(prompts, one_mask=manifest["one_mask"])
        demonstrations = [Example(**each) for each in manifest["demonstrations"]]
        arrays = safetensors.numpy.load((folder / DECISION).read_bytes())
        decision = _DECISIONS[manifest["decision"]](**arrays)
        template, notes = manifest["template"], manifest["notes"]
        if (record := manifest.get("tuning")) and record["mode"] not in MODES:
            raise KeyError(record["mode"])
        record = record and {**record, "tokens": list(record["tokens"])}
    except (KeyError, TypeError, OSError, safetensors.SafetensorError) as error:
        raise PromptjaxError(f"The classifier in {folder} is damaged: {error!r}.") from None

    model = LanguageModel(
        options.model or saved["name"],
        revision=options.revision,
        dtype=options.dtype,
        batch_tokens=options.batch_tokens,
    )
    if model.fingerprint() != fingerprint:
        raise PromptjaxError(
            f"The classifier in {folder} was made with {saved['name']}, and {model} has other "
            "weights. Give --model a copy of the original."
        )
    if not record:
        return Pipeline(Recipe(options, model, prompts, demonstrations), decision, template, notes)

    from promptjax.tuning.checkpoints import load_weights

    tuned = TunedModel.untrained(model, record, classes=len(prompts.verbalizer.classes), seed=0)
    tuned = tuned.with_weights(load_weights(folder / TRAINED, like=tuned.named()))
    if transfer is not None:
        notes = [*notes, f"transfer: from the classes {', '.join(prompts.verbalizer.classes)}"]
    return _uncalibrated(TunedRecipe(options, tuned, transfer or prompts), notes)


def tune_into(
    tuner: "Tuner",
    folder: str | Path | None,
    *,
    overwrite: bool,
    bars: bool,
    report: Callable[[str], object],
) -> Pipeline:
    """Runs `tuner`. With a `folder`, it can be resumed, and its classifier is saved there."""
    from promptjax.tuning.tuner import DivergedError

    if folder is None:
        return _of_result(tuner.run(bars=bars))
    unfinished = folders.unfinished(Path(folder))
    try:
        pipeline = _of_result(tuner.run(unfinished, overwrite=overwrite, bars=bars, report=report))
    except DivergedError as error:
        if error.last_good is None:
            raise
        # Not in `folder`, where it would pass for a finished classifier or replace one.
        save(_of_result(error.last_good), unfinished / "last_good", overwrite=True)
        raise PromptjaxError(
            f"{error} The last good state is kept as a classifier in {unfinished / 'last_good'}, "
            "until a run with --overwrite discards it."
        ) from None
    save(pipeline, folder, overwrite=overwrite)
    if folders.check_unfinished(unfinished):
        with os_errors(f"remove {unfinished}"):
            shutil.rmtree(unfinished)
    return pipeline


def export(pipeline: Pipeline, folder: str | Path) -> None:
    """Writes a fully tuned model as a transformers checkpoint."""
    from promptjax.tuning import export

    recipe = pipeline.recipe
    require_exportable(recipe.model.mode if isinstance(recipe, TunedRecipe) else None)
    assert isinstance(recipe, TunedRecipe)
    export.export(recipe, Path(folder))


def _of_result(result: "Result") -> Pipeline:
    return _uncalibrated(result.recipe, result.notes)


def _uncalibrated(recipe: TunedRecipe, notes: list[str]) -> Pipeline:
    offsets = np.zeros((len(recipe.prompts.templates), len(recipe.classes)))
    return Pipeline(recipe, Rule(offsets), notes=notes)
