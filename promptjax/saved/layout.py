"""The files that make up a saved classifier, a sweep or a model. No output may land on one."""

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from promptjax.errors import PromptjaxError
from promptjax.io import paths
from promptjax.io.paths import AnyPath
from promptjax.saved import sweep
from promptjax.tuning.folders import LAST_GOOD, RUN

MANIFEST = "classifier.json"
DECISION = "decision.safetensors"
TRAINED = "trained"
LABELS = "labels.csv"
BUNDLED = "bundled_models"
CLASSIFIER_PARTS = (MANIFEST, DECISION, TRAINED, LABELS, BUNDLED)

_WEIGHTS = r".*\.safetensors|pytorch_model.*\.bin"
_MODEL_PART = re.compile(
    rf"{_WEIGHTS}|(.*config.*|.*\.index|tokenizer|vocab|modules|special_tokens_map|added_tokens)"
    r"\.json|(vocab|merges)\.txt|.*\.(model|jinja)|\d+_(pooling|dense|normalize)"
)


def refuse_part(place: AnyPath, option: str) -> None:
    """Raises if `place`, which `option` names, is or would become a part of such a folder."""
    for folder, name in _ancestors(place):
        if owner := _owner(folder, name.casefold()):
            raise PromptjaxError(
                f"{place} is a part of {owner} in {folder}. Give `{option}` another place."
            )


def _owner(folder: AnyPath, name: str) -> str | None:
    """The name is looked at first, since listing a folder may be slow."""
    if name in CLASSIFIER_PARTS and {MANIFEST, DECISION} <= paths.names(folder):
        return "the saved classifier"
    if name in sweep.PARTS and {sweep.MANIFEST, sweep.CELLS} <= paths.names(folder):
        return "the sweep"
    if str(folder).endswith(".unfinished") and name != LAST_GOOD and RUN in paths.names(folder):
        return "the unfinished tuning run"
    if _MODEL_PART.fullmatch(name) and _is_model(paths.names(folder)):
        return "the model"
    return None


def _is_model(names: Collection[str]) -> bool:
    return "config.json" in names and any(re.fullmatch(_WEIGHTS, name) for name in names)


def _ancestors(place: AnyPath) -> Iterator[tuple[AnyPath, str]]:
    """Each folder above `place`, with the name in it that leads there."""
    if paths.is_remote(place):
        steps = str(paths.resolve(place)).split("/")
        yield from (("/".join(steps[:n]), steps[n]) for n in range(3, len(steps)))
        return
    # A model in the hub's cache is made of links, so the path counts as written and as resolved.
    written = Path(os.path.abspath(Path(place).expanduser()))  # noqa: PTH100 (it keeps links)
    for path in dict.fromkeys([written, Path(os.path.realpath(written))]):
        yield from ((each.parent, each.name) for each in (path, *path.parents))
