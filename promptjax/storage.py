"""A fitted classifier as a folder: `classifier.json`, and its numbers in `decision.safetensors`.

A tuned one has the weights that were trained in `trained/`. Orbax and optax are imported only then.
"""

import dataclasses
import json
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import safetensors
import safetensors.numpy

from promptjax import folders, places
from promptjax.decisions.linear import Linear
from promptjax.decisions.rule import Rule
from promptjax.errors import PromptjaxError
from promptjax.folders import DECISION, MANIFEST, TRAINED, staged_folder
from promptjax.manifest import TASK_OPTIONS, VERSION, read_manifest, transferred_prompts
from promptjax.options import Options
from promptjax.pipeline import Decision, Pipeline
from promptjax.places import Place
from promptjax.prompts.task import Example, Prompts
from promptjax.recipe import Recipe, open_model
from promptjax.runtime import hosts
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


def save(pipeline: Pipeline, folder: Place, *, overwrite: bool = False) -> None:
    hosts.from_leader(lambda: _write(pipeline, folder, overwrite=overwrite))


def _write(pipeline: Pipeline, folder: Place, *, overwrite: bool) -> None:
    recipe, checkpoint = pipeline.recipe, pipeline.recipe.model.checkpoint
    manifest = {
        "version": VERSION,
        "model": {
            "name": checkpoint.address,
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
    with staged_folder(folder, overwrite=overwrite) as staged:
        if isinstance(recipe, TunedRecipe):
            from promptjax.tuning.checkpoints import save_weights

            manifest["tuning"] = recipe.model.record
            save_weights(staged / TRAINED, recipe.model.named())
        (staged / DECISION).write_bytes(safetensors.numpy.save(arrays))
        text = json.dumps(manifest, indent=2, ensure_ascii=False, default=int)
        (staged / MANIFEST).write_text(text + "\n", encoding="utf-8", errors="replace")


def load(folder: Place, **overrides: Any) -> Pipeline:
    """The saved classifier.

    `overrides` say where and how its model runs, and may give a tuned one another task.
    """
    manifest = read_manifest(folder)
    transfer = transferred_prompts(manifest, overrides, folder=folder)
    overrides = {k: v for k, v in overrides.items() if k not in TASK_OPTIONS}
    try:
        saved, fingerprint = manifest["model"], manifest["model"]["fingerprint"]
        where = {"model": saved["name"], "revision": saved["revision"]}
        if overrides.get("model", saved["name"]) != saved["name"]:
            where = {}
        options = Options(**(manifest["options"] | where | overrides))
        prompts = Prompts.of(manifest["labels"], manifest["templates"])
        prompts = dataclasses.replace(prompts, one_mask=manifest["one_mask"])
        demonstrations = [Example(**each) for each in manifest["demonstrations"]]
        arrays = safetensors.numpy.load(places.read(places.child(folder, DECISION)) or b"")
        decision = _DECISIONS[manifest["decision"]](**arrays)
        template, notes = manifest["template"], manifest["notes"]
        if (record := manifest.get("tuning")) and record["mode"] not in MODES:
            raise KeyError(record["mode"])
        record = record and {**record, "tokens": list(record["tokens"])}
    except safetensors.SafetensorError:
        raise PromptjaxError(
            f"The classifier in {folder} is damaged: it lacks a whole {DECISION}."
        ) from None
    except (KeyError, TypeError) as error:
        raise PromptjaxError(f"The classifier in {folder} is damaged: {error!r}.") from None

    model = open_model(options.model or saved["name"], options)
    if model.fingerprint() != fingerprint:
        raise PromptjaxError(
            f"The classifier in {folder} was made with {saved['name']}, and {model} has other "
            "weights. Give --model a copy of the original."
        )
    if not record:
        return Pipeline(Recipe(options, model, prompts, demonstrations), decision, template, notes)

    from promptjax.tuning.checkpoints import load_weights

    tuned = TunedModel.untrained(model, record, classes=len(prompts.verbalizer.classes), seed=0)
    with places.local_copy(places.child(folder, TRAINED)) as trained:
        tuned = tuned.with_weights(load_weights(trained, like=tuned.named()))
    if transfer is not None:
        notes = [*notes, f"transfer: from the classes {', '.join(prompts.verbalizer.classes)}"]
    return _uncalibrated(TunedRecipe(options, tuned, transfer or prompts), notes)


def tune_into(
    tuner: "Tuner",
    folder: Place | None,
    *,
    overwrite: bool,
    bars: bool,
    report: Callable[[str], object],
) -> Pipeline:
    """Runs `tuner`. With a `folder`, it can be resumed, and its classifier is saved there."""
    from promptjax.tuning.tuner import DivergedError

    if folder is None:
        return _of_result(tuner.run(bars=bars))
    unfinished = places.unfinished(folder)
    try:
        pipeline = _of_result(tuner.run(unfinished, overwrite=overwrite, bars=bars, report=report))
    except DivergedError as error:
        if error.last_good is None:
            raise
        # Not in `folder`, where it would pass for a finished classifier or replace one.
        kept = places.child(unfinished, "last_good")
        save(_of_result(error.last_good), kept, overwrite=True)
        raise PromptjaxError(
            f"{error} The last good state is kept as a classifier in {kept}, "
            "until a run with --overwrite discards it."
        ) from None
    save(pipeline, folder, overwrite=overwrite)
    if hosts.is_leader() and folders.check_unfinished(unfinished):
        places.remove(unfinished)
    return pipeline


def export(pipeline: Pipeline, folder: Place) -> None:
    """Writes a fully tuned model as a transformers checkpoint."""
    from promptjax.tuning import export

    recipe = pipeline.recipe
    require_exportable(recipe.model.mode if isinstance(recipe, TunedRecipe) else None)
    assert isinstance(recipe, TunedRecipe)
    hosts.from_leader(lambda: export.export(recipe, folder))


def _of_result(result: "Result") -> Pipeline:
    return _uncalibrated(result.recipe, result.notes)


def _uncalibrated(recipe: TunedRecipe, notes: list[str]) -> Pipeline:
    offsets = np.zeros((len(recipe.prompts.templates), len(recipe.classes)))
    return Pipeline(recipe, Rule(offsets), notes=notes)
