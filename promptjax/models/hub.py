"""One commit of a model on the hub: what the cache knows of its files, and fetching the others."""

import contextlib
import enum
import functools
import json
import logging
from collections.abc import Sequence
from pathlib import Path

import huggingface_hub
from huggingface_hub import errors as hub_errors

from promptjax.errors import PromptjaxError, UnreachableError

# The seconds for which a model that could run without the hub waits for it.
_PATIENCE = 3.0
# Where the client notes the files that a commit lacks, and where we note those that a mirror
# refused. A refusal is weaker evidence, so other programs are not told of it.
_ABSENT, _REFUSED = ".no_exist", ".promptjax_refused"

_log = logging.getLogger(__name__)


class Need(enum.Enum):
    """How hard to try for a file that is not cached, though the weights and vocabulary are."""

    # Most models have no such file, so the hub is not asked.
    RARE = enum.auto()
    # Most models have it, and read otherwise without it. The hub is asked if it answers promptly.
    USUAL = enum.auto()
    # The job cannot go on without it.
    REQUIRED = enum.auto()


class Snapshot:
    """A commit's folder in the cache.

    Attributes:
      usable: Whether it had weights and a vocabulary when it was opened. If not, the job depends
        on the hub anyway, which is then asked for every file.
    """

    def __init__(self, model: str, folder: Path, *, usable: bool) -> None:
        self.model, self.folder, self.commit, self.usable = model, folder, folder.name, usable
        self._repository = folder.parents[1]
        self._asked: set[str] = set()
        self._warned: set[str] = set()

    def records_absence(self, names: Sequence[str]) -> bool:
        """Whether whatever filled the cache noted that it did not find one of these files."""
        return any(self._mark(kind, n).is_file() for kind in (_ABSENT, _REFUSED) for n in names)

    def fetch(self, names: Sequence[str], need: Need) -> Path | None:
        """The first of these files that the hub has, of which none is cached."""
        names = [name for name in names if not self._lacks(name, need)]
        if names and self.usable and need is not Need.REQUIRED:
            if need is Need.RARE and self._listing is None:
                return None
            if not self._answers:
                self._warn(names[0])
                return None
        return next(filter(None, map(self._download, names)), None)

    def _lacks(self, name: str, need: Need) -> bool:
        if name in self._asked or self._mark(_ABSENT, name).is_file():
            return True
        if self._listing is not None and name not in self._listing:
            return True
        # A mirror may have been given the file since, which is worth a try before the job fails.
        return need is not Need.REQUIRED and self._mark(_REFUSED, name).is_file()

    def _download(self, name: str) -> Path | None:
        path = download(self.model, name, self.commit)
        self._asked.add(name)
        # A proxy that refuses config.json too says nothing about the model.
        if path is None and not self._mark(_ABSENT, name).is_file() and self._answers:
            with contextlib.suppress(OSError):  # The cache may be read-only.
                self._mark(_REFUSED, name).parent.mkdir(parents=True, exist_ok=True)
                self._mark(_REFUSED, name).touch()
        return path

    def _warn(self, name: str) -> None:
        if name not in self._warned:
            self._warned.add(name)
            _log.warning(
                f"warning: the hub does not answer, so {self.model} is read without {name}. "
                "If the model has such a file, the results may differ."
            )

    def _mark(self, kind: str, name: str) -> Path:
        return self._repository / kind / self.commit / name

    @functools.cached_property
    def _listing(self) -> set[str] | None:
        """All the commit's files, which newer clients note before they download several."""
        try:
            tree = self._repository / "trees" / f"{self.commit}.json"
            return set(json.loads(tree.read_bytes())["files"].keys())
        except (OSError, ValueError, LookupError, TypeError, AttributeError):
            return None

    @functools.cached_property
    def _answers(self) -> bool:
        """Unlike a download, this is tried once, and the environment cannot lengthen the wait."""
        address = huggingface_hub.hf_hub_url(self.model, "config.json", revision=self.commit)
        try:
            huggingface_hub.get_hf_file_metadata(address, timeout=_PATIENCE)
        except Exception:  # Each version of the client has its own types for the network.
            return False
        return True


def cached(model: str, name: str, revision: str | None) -> Path | None:
    """The file, at the commit that `revision` stood for when the hub was last asked."""
    try:
        path = huggingface_hub.try_to_load_from_cache(model, name, revision=revision)
    except hub_errors.HFValidationError:
        return None
    return Path(path) if isinstance(path, str) else None


def download(model: str, name: str, revision: str | None) -> Path | None:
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
        if path := cached(model, name, revision):
            return path
        raise _not_supplied(model, error) from None


def _not_supplied(model: str, cause: object) -> UnreachableError:
    return UnreachableError(
        f"{model} is not in the cache, and the hub did not supply it "
        f"({(str(cause).strip() or repr(cause)).splitlines()[0]}). "
        "Check the name and the connection, or give `model` a folder."
    )
