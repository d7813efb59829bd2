"""Finds a checkpoint, in a folder or on the hub, and reads its files."""

import atexit
import contextlib
import dataclasses
import functools
import hashlib
import json
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import huggingface_hub
import numpy as np
from huggingface_hub import errors as hub_errors

from promptjax.errors import PromptjaxError, UnreachableError
from promptjax.io import paths
from promptjax.models import sentence
from promptjax.models.config import Config, refuse_quantised
from promptjax.models.families import FAMILIES
from promptjax.models.family import Family
from promptjax.models.tensors import Tensor, index_tensors, reading

_WEIGHT_FILES = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
_TOKENIZER_SETTINGS = (
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "chat_template.jinja",
)
_OLD_VOCABULARIES = (
    "vocab.txt",
    "vocab.json",
    "merges.txt",
    "sentencepiece.bpe.model",
    "spiece.model",
)
_TOKENIZER_FILES = ("tokenizer.json", *_TOKENIZER_SETTINGS, *_OLD_VOCABULARIES)


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    """A model's files. Only `config.json` is fetched until more is asked for.

    Attributes:
      name: As the user gave it.
      folder: Where the files are or will be.
      revision: The hub's commit, or None for a folder of the user's.
    """

    name: str
    folder: Path
    revision: str | None
    family: Family
    config: Config
    # The hub's client tries for half a minute, which is too long to repeat for every file.
    _unreachable: list[PromptjaxError] = dataclasses.field(
        default_factory=list, compare=False, repr=False
    )

    @property
    def address(self) -> str:
        """What finds the checkpoint again, from any working folder."""
        return self.name if self.revision else str(paths.resolve(self.name))

    @functools.cached_property
    def content(self) -> object:
        """Equal for two checkpoints only if their files are. No weight need be downloaded."""
        if self.revision is not None:
            return self.revision
        names = ["config.json", *_TOKENIZER_FILES]
        weights = ["model*.safetensors", "pytorch_model*.bin"]
        files = sorted(file for name in names + weights for file in self.folder.glob(name))
        more = [name for name in sentence.file_names(self) if self._file(name)]
        return [[file.name, _hash(file)] for file in files] + [
            [name, _hash(self.folder / name)] for name in more
        ]

    def settings(self, name: str) -> Any:
        """What a JSON file holds, or None if the checkpoint has no such file."""
        if (path := self._file(name)) is None:
            return None
        with reading(path):
            return json.loads(path.read_bytes())

    def module_tensors(self, folder: str) -> dict[str, np.ndarray]:
        """The weights of a small module that has a folder to itself."""
        names = [f"{folder}/{name}" for name in sentence.MODULE_WEIGHTS]
        if (path := next(filter(None, map(self._file, names)), None)) is None:
            raise self._lacks(f"weights in {folder}: it needs one of {', '.join(names)}.")
        return {name: read()[:] for name, read in index_tensors(path).items()}

    def tokenizer_folder(self) -> Path:
        """The folder, once the tokenizer's files are in it."""
        for name in _TOKENIZER_SETTINGS:
            self._file(name)
        if self._file("tokenizer.json") or list(filter(self._file, _OLD_VOCABULARIES)):
            return self.folder
        raise self._lacks(
            "tokenizer: it needs tokenizer.json, or vocabulary files "
            f"({', '.join(_OLD_VOCABULARIES)})."
        )

    def tokenizer_files(self) -> list[Path]:
        folder = self.tokenizer_folder()
        return [path for name in _TOKENIZER_FILES if (path := folder / name).is_file()]

    def tensors(self) -> dict[str, Callable[[], Tensor]]:
        """A function for each stored tensor that opens it."""
        path = next(filter(None, map(self._file, _WEIGHT_FILES)), None)
        if path is None:
            raise self._lacks(f"weights: it needs one of {', '.join(_WEIGHT_FILES)}.")
        if path.suffix != ".json":
            return index_tensors(path)
        with reading(path):
            shards = sorted(set(json.loads(path.read_bytes())["weight_map"].values()))
        tensors: dict[str, Callable[[], Tensor]] = {}
        for shard in shards:
            if (shard_path := self._file(shard)) is None:
                missing = PromptjaxError(f"{self.name} lacks {shard}, which {path.name} lists.")
                raise next(iter(self._unreachable), missing)
            tensors |= index_tensors(shard_path)
        return tensors

    def _lacks(self, what: str) -> PromptjaxError:
        return next(iter(self._unreachable), PromptjaxError(f"{self.name} has no {what}"))

    def _file(self, name: str) -> Path | None:
        path = self.folder / name
        if path.is_file():
            return path
        if self.revision is None or self._unreachable:
            return None
        if huggingface_hub.try_to_load_from_cache(self.name, name, revision=self.revision):
            return None  # The cache remembers that this commit has no such file.
        try:
            return _download(self.name, name, self.revision)
        except UnreachableError as error:
            # Offline, the cache is all there is; what matters and is missing gets named later.
            self._unreachable.append(error)
            return None


def open_checkpoint(name: str | Path, *, revision: str | None = None) -> Checkpoint:
    """The checkpoint in the folder `name` if there is one, else the hub's of that name."""
    name = str(name)
    folder = _copy_of(name) if paths.is_remote(name) else Path(name).expanduser()
    commit = None
    if folder.is_dir():
        if revision is not None:
            raise PromptjaxError(f"`revision` is for models on the hub, and {name} is a folder.")
        path = folder / "config.json" if (folder / "config.json").is_file() else None
    elif folder.exists():
        raise PromptjaxError(f"{name} is a file; give `model` the folder that holds config.json.")
    elif path := _download(name, "config.json", revision):
        folder, commit = path.parent, path.parent.name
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
        return Checkpoint(name, folder, commit, family, family.config(hub))


@functools.cache
def _copy_of(address: str) -> Path:
    """A local copy that lasts as long as the process."""
    cleanup = contextlib.ExitStack()
    atexit.register(cleanup.close)
    return cleanup.enter_context(paths.local_copy(address))


def _download(model: str, name: str, revision: str | None) -> Path | None:
    """The cached file, or None if the repository has no such file."""
    for logger in ("utils._http", "file_download"):  # They log each try.
        logging.getLogger(f"huggingface_hub.{logger}").setLevel(logging.ERROR)
    try:
        return Path(huggingface_hub.hf_hub_download(model, name, revision=revision))
    except hub_errors.RemoteEntryNotFoundError:
        return None
    except hub_errors.RevisionNotFoundError:
        raise PromptjaxError(f"{model} has no revision {revision!r}; check `revision`.") from None
    except (hub_errors.HFValidationError, hub_errors.RepositoryNotFoundError):
        raise PromptjaxError(
            f"{model!r} is neither a folder nor a model that the hub lets you read. "
            "Check `model`; a private or gated model needs `hf auth login`."
        ) from None
    except hub_errors.LocalEntryNotFoundError as error:
        # A mirror refuses a file that it lacks without the hub's own code for that.
        status = getattr(getattr(error.__cause__, "response", None), "status_code", None)
        if status in (403, 404) and name != "config.json":
            return None
        raise _not_supplied(model, error.__cause__ or "offline mode is on") from None
    except Exception as error:  # Each version of the client has its own types for the network.
        if isinstance(error, OSError) and error.errno:  # Such as a full disk.
            raise PromptjaxError(f"Could not download {name} of {model}: {error}") from None
        cached = huggingface_hub.try_to_load_from_cache(model, name, revision=revision)
        if isinstance(cached, str):
            return Path(cached)
        raise _not_supplied(model, error) from None


def _not_supplied(model: str, cause: object) -> UnreachableError:
    return UnreachableError(
        f"{model} is not in the cache, and the hub did not supply it "
        f"({(str(cause).strip() or repr(cause)).splitlines()[0]}). "
        "Check the name and the connection, or give `model` a folder."
    )


def _hash(path: Path) -> str:
    with reading(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
