"""Finds a checkpoint, in a folder or on the hub, and reads its files."""

import atexit
import contextlib
import dataclasses
import functools
import json
from collections.abc import Callable, Sequence, Set
from pathlib import Path
from typing import Any

import numpy as np

from promptjax.errors import PromptjaxError
from promptjax.io import paths
from promptjax.io.digests import file_digest
from promptjax.models import sentence
from promptjax.models.config import Config, refuse_quantised
from promptjax.models.families import FAMILIES
from promptjax.models.family import Family
from promptjax.models.hub import Need, Snapshot, cached, download
from promptjax.models.tensors import Tensor, index_tensors, reading
from promptjax.models.tokenizer_files import (
    TOKENIZER,
    TOKENIZER_SETTINGS,
    VOCABULARIES,
    describe_tokenizer,
    vocabulary_files,
)

_WEIGHT_FILES = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
CHAT_TEMPLATE, GENERATION_SETTINGS = "chat_template.jinja", "generation_config.json"
_TOKENIZER_EXTRAS = ("special_tokens_map.json", "added_tokens.json", CHAT_TEMPLATE)
_OLD_VOCABULARIES = tuple(name for kind in VOCABULARIES for name in kind if name != TOKENIZER)
# Stored keys leave these out where they lie unread beside another vocabulary.
_KEYED_IF_READ = {"spm.model", "tokenizer.model"}
_TOKENIZER_FILES = (TOKENIZER, TOKENIZER_SETTINGS, *_TOKENIZER_EXTRAS, *_OLD_VOCABULARIES)


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    """A model's files. Only `config.json` is fetched until more is asked for.

    Attributes:
      name: As the user gave it.
      folder: Where the files are or will be.
      revision: The hub's commit, or None for a folder of the user's.
      origin: For a copy in a saved classifier, the address and the revision that it was made of.
    """

    name: str
    folder: Path
    revision: str | None
    family: Family
    config: Config
    _snapshot: Snapshot | None = dataclasses.field(default=None, compare=False, repr=False)
    origin: tuple[str, str | None] | None = None

    @property
    def address(self) -> str:
        """What finds the checkpoint again, from any working folder."""
        if self.origin:
            return self.origin[0]
        return self.name if self.revision else str(paths.resolve(self.name))

    @functools.cached_property
    def content(self) -> object:
        """Equal for two checkpoints only if their files are. No weight need be downloaded."""
        files = self._hashes() if self.revision is None else self.revision
        if self.family.kind == "causal":
            own = describe_tokenizer(
                self.tokenizer_folder(), vocabulary=self.config.vocabulary, t5=False
            )
            # Under its files' key alone, results may be stored that had stray spaces, or none.
            if own.adds_space or own.misnamed:
                return [files, "with the text's own spaces"]
        return files

    def _hashes(self) -> list[list[str]]:
        unread = _KEYED_IF_READ.difference(vocabulary_files(self.folder))
        names = ["config.json", *(name for name in _TOKENIZER_FILES if name not in unread)]
        weights = ["model*.safetensors", "pytorch_model*.bin"]
        files = sorted(file for name in names + weights for file in self.folder.glob(name))
        more = [name for name in sentence.file_names(self) if self.file(name)]
        return [[file.name, _hash(file)] for file in files] + [
            [name, _hash(self.folder / name)] for name in more
        ]

    def file(self, *names: str, need: Need = Need.USUAL) -> Path | None:
        """Any one of these files, or None if the checkpoint has none. A cached one comes first."""
        path = _first(self.folder, names)
        return self._snapshot.fetch(names, need) if self._snapshot and not path else path

    def settings(self, *names: str, need: Need = Need.USUAL) -> Any:
        """What one of these JSON files holds, or None if the checkpoint has none."""
        if (path := self.file(*names, need=need)) is None:
            return None
        with reading(path):
            return json.loads(path.read_bytes())

    def may_stop_at(self, tokens: Set[int]) -> bool:
        """Whether generation ends at one of these, or the files do not say where it does."""
        named: set[Any] = set()
        for name in ("config.json", GENERATION_SETTINGS):
            with reading(self.folder / name):
                ends = (self.settings(name) or {}).get("eos_token_id")
                named |= {*ends} if isinstance(ends, list) else {ends} - {None}
            if named & tokens:
                return True
        return not named

    def module_tensors(self, folder: str) -> dict[str, np.ndarray]:
        """The weights of a small module that has a folder to itself."""
        names = [f"{folder}/{name}" for name in sentence.MODULE_WEIGHTS]
        if (path := self.file(*names, need=Need.REQUIRED)) is None:
            raise self._lacks(f"weights in {folder}: it needs one of {', '.join(names)}.")
        return {name: read()[:] for name, read in index_tensors(path).items()}

    def tokenizer_folder(self) -> Path:
        """The folder, once the tokenizer's files are in it."""
        # A loader settles for an older vocabulary only after it has asked for the settings and for
        # tokenizer.json, so if its refusals left no trace, those two do not exist. A cached
        # tokenizer.json proves nothing, since some programs fetch it alone.
        traced = self._snapshot and self._snapshot.records_absence(_TOKENIZER_FILES)
        need = Need.USUAL if traced or _first(self.folder, [TOKENIZER]) else Need.RARE
        self.file(TOKENIZER_SETTINGS, need=need)
        for name in _TOKENIZER_EXTRAS:
            self.file(name, need=Need.RARE)
        self.file(TOKENIZER, need=need if vocabulary_files(self.folder) else Need.REQUIRED)
        if vocabulary_files(self.folder):
            return self.folder
        if [name for name in _OLD_VOCABULARIES if self.file(name, need=Need.REQUIRED)]:
            return self.folder
        raise self._lacks(
            "tokenizer: it needs tokenizer.json, or vocabulary files "
            f"({', '.join(_OLD_VOCABULARIES)})."
        )

    def tokenizer_files(self) -> list[Path]:
        folder = self.tokenizer_folder()
        return [path for name in _TOKENIZER_FILES if (path := folder / name).is_file()]

    def files(self) -> list[str]:
        """The paths in its folder that a copy needs. It has been loaded, so they are all there."""
        weights = _whole_weights(self.folder)
        assert weights
        names = ["config.json", GENERATION_SETTINGS, *_TOKENIZER_FILES, *sentence.file_names(self)]
        names += [weights.name, *_shards(weights)]
        return [name for name in dict.fromkeys(names) if (self.folder / name).is_file()]

    def tensors(self) -> dict[str, Callable[[], Tensor]]:
        """A function for each stored tensor that opens it."""
        # Before the weights, since once those are cached the hub is no longer asked for it.
        self.file(sentence.MODULES, need=Need.RARE)
        path = _whole_weights(self.folder) or self.file(*_WEIGHT_FILES, need=Need.REQUIRED)
        if path is None:
            raise self._lacks(f"weights: it needs one of {', '.join(_WEIGHT_FILES)}.")
        tensors: dict[str, Callable[[], Tensor]] = {}
        for shard in _shards(path):
            if (shard_path := self.file(shard, need=Need.REQUIRED)) is None:
                raise PromptjaxError(f"{self.name} lacks {shard}, which {path.name} lists.")
            tensors |= index_tensors(shard_path)
        return tensors

    def _lacks(self, what: str) -> PromptjaxError:
        return PromptjaxError(f"{self.name} has no {what}")


def open_checkpoint(name: str | Path, *, revision: str | None = None) -> Checkpoint:
    """The checkpoint in the folder `name` if there is one, else the hub's of that name."""
    name = str(name)
    folder = _copy_of(name) if paths.is_remote(name) else Path(name).expanduser()
    commit = snapshot = None
    if folder.is_dir():
        if revision is not None:
            raise PromptjaxError(f"`revision` is for models on the hub, and {name} is a folder.")
        path = folder / "config.json" if (folder / "config.json").is_file() else None
    elif folder.exists():
        raise PromptjaxError(f"{name} is a file; give `model` the folder that holds config.json.")
    elif path := _hub_config(name, revision):
        folder, commit = path.parent, path.parent.name
        snapshot = Snapshot(name, folder, usable=_is_usable(folder))
    if path is None:
        raise PromptjaxError(f"{name} has no config.json, so it is not a transformers checkpoint.")

    with reading(path):
        hub = json.loads(path.read_bytes())
        family = FAMILIES.get(hub.get("model_type"))
        if family is None:
            raise PromptjaxError(
                f"The architecture of {name}, {hub.get('model_type')!r}, is not supported. "
                f"The model_type in config.json must be one of {', '.join(FAMILIES)}."
            )
        refuse_quantised(hub)
        return Checkpoint(name, folder, commit, family, family.config(hub), snapshot)


def _hub_config(model: str, revision: str | None) -> Path | None:
    """The hub is not asked whether a model that is cached has a newer commit."""
    path = cached(model, "config.json", revision)
    return path if path and _is_usable(path.parent) else download(model, "config.json", revision)


def _is_usable(folder: Path) -> bool:
    return bool(vocabulary_files(folder)) and _whole_weights(folder) is not None


def _whole_weights(folder: Path) -> Path | None:
    """The first file of weights, or index of such files, of which no part is missing."""
    found = filter(Path.is_file, (folder / name for name in _WEIGHT_FILES))
    return next((path for path in found if _has_all(folder, _shards(path))), None)


def _shards(path: Path) -> list[str]:
    if path.suffix != ".json":
        return [path.name]
    with reading(path):
        return sorted(map(str, set(json.loads(path.read_bytes())["weight_map"].values())))


def _has_all(folder: Path, names: Sequence[str]) -> bool:
    return all((folder / name).is_file() for name in names)


def _first(folder: Path, names: Sequence[str]) -> Path | None:
    return next(filter(Path.is_file, (folder / name for name in names)), None)


@functools.cache
def _copy_of(address: str) -> Path:
    """A local copy that lasts as long as the process."""
    cleanup = contextlib.ExitStack()
    atexit.register(cleanup.close)
    return cleanup.enter_context(paths.local_copy(address))


def _hash(path: Path) -> str:
    with reading(path):
        return file_digest(path)
