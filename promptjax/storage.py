"""A fitted classifier as a folder: `classifier.json`, and its numbers in `decision.safetensors`."""

import dataclasses
import json
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from promptjax.decisions.rule import Rule
from promptjax.errors import PromptjaxError
from promptjax.folders import DECISION, MANIFEST, VERSION, read_manifest, staged_folder
from promptjax.options import Options
from promptjax.pipeline import Pipeline
from promptjax.prompts.task import Example, Prompts
from promptjax.recipe import Recipe
from promptjax.scoring.language_model import LanguageModel

_DECISIONS = {"rule": Rule}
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
        "options": {name: getattr(recipe.options, name) for name in _KEPT_OPTIONS},
        "demonstrations": [each._asdict() for each in recipe.demonstrations],
        "decision": next(k for k, kind in _DECISIONS.items() if type(pipeline.decision) is kind),
        "template": pipeline.template,
        "notes": pipeline.notes,
    }
    arrays = {k: np.ascontiguousarray(v) for k, v in dataclasses.asdict(pipeline.decision).items()}
    with staged_folder(Path(folder), overwrite=overwrite) as staged:
        (staged / DECISION).write_bytes(safetensors.numpy.save(arrays))
        text = json.dumps(manifest, indent=2, ensure_ascii=False, default=int)
        (staged / MANIFEST).write_text(text + "\n", encoding="utf-8", errors="replace")


def load(folder: str | Path, **overrides: Any) -> Pipeline:
    """The saved classifier. `overrides` say where and how its model runs, never what it is."""
    folder = Path(folder).expanduser()
    manifest = read_manifest(folder)
    try:
        saved, fingerprint = manifest["model"], manifest["model"]["fingerprint"]
        where = {"model": saved["name"], "revision": saved["revision"]}
        if overrides.get("model", saved["name"]) != saved["name"]:
            where = {}
        options = Options(**(manifest["options"] | where | overrides))
        prompts = Prompts.of(manifest["labels"], manifest["templates"])
        demonstrations = [Example(**each) for each in manifest["demonstrations"]]
        arrays = safetensors.numpy.load((folder / DECISION).read_bytes())
        decision = _DECISIONS[manifest["decision"]](**arrays)
        template, notes = manifest["template"], manifest["notes"]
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
    return Pipeline(Recipe(options, model, prompts, demonstrations), decision, template, notes)
