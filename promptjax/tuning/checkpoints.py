"""Orbax on disk: the trained part of a saved classifier, and the checkpoints of a run."""

import contextlib
import json
import shutil
import time
from collections.abc import Container, Iterator, Mapping
from pathlib import Path
from typing import Any

import jax
from orbax.checkpoint import v1 as ocp

from promptjax.errors import PromptjaxError
from promptjax.files import os_errors
from promptjax.folders import RUN, check_unfinished

_VERSION = 1
_SECONDS_APART = 120
# The later one may hold the very weights whose loss turns out not to be finite.
_KEPT = 2


def save_weights(folder: Path, named: Mapping[str, jax.Array]) -> None:
    with _failing(f"Cannot write {folder}"):
        ocp.save(folder.resolve(), jax.device_get(dict(named)))


def load_weights(folder: Path, like: Mapping[str, jax.Array]) -> dict[str, jax.Array]:
    with _failing(f"The tuned weights in {folder} are damaged"):
        return ocp.load(folder.resolve(), _abstract(dict(like)))


class Checkpoints:
    """The folder of an unfinished run, which exists from its first checkpoint on."""

    def __init__(
        self, folder: Path | None, *, identity: str, every: int | None, overwrite: bool
    ) -> None:
        """Without a `folder`, nothing is kept.

        Args:
          identity: Equal for two runs exactly if one may resume the other.
          every: The steps between checkpoints. By default the clock decides.
          overwrite: Whether what another run left in the folder may go.
        """
        self._folder, self._every, self._last = folder, every, time.monotonic()
        self._marker = json.dumps({"version": _VERSION, "run": identity})
        if folder is None or not check_unfinished(folder):
            return
        with os_errors(f"read {folder}"):
            if (folder / RUN).read_bytes() == self._marker.encode():
                return
            if not overwrite:
                raise PromptjaxError(
                    f"{folder} holds an unfinished run with other texts, settings or weights. "
                    "Repeat its command to resume it, or discard it with --overwrite."
                )
            shutil.rmtree(folder)

    def claim(self) -> None:
        """Makes the folder this run's."""
        if self._folder is not None and not (self._folder / RUN).exists():
            with os_errors(f"write {self._folder}"):
                self._folder.mkdir(parents=True, exist_ok=True)
                (self._folder / RUN).write_text(self._marker)

    def due(self, position: int) -> bool:
        if self._folder is None:
            return False
        if self._every is not None:
            return position % self._every == 0
        return time.monotonic() - self._last >= _SECONDS_APART

    def save(self, position: int, arrays: list[jax.Array], log: dict[str, Any]) -> None:
        self.claim()
        with _failing(f"Cannot write a checkpoint to {self._folder}"), self._open() as store:
            store.save(position, {"arrays": arrays}, custom_metadata=log, force=True)
        self._last = time.monotonic()

    def latest(self, among: Container[int] | None = None) -> int | None:
        if self._folder is None or not (self._folder / RUN).exists():
            return None
        with self._reading() as store:
            positions = [each.step for each in store.checkpoints]
        return max((each for each in positions if among is None or each in among), default=None)

    def log(self, position: int) -> Any:
        with self._reading() as store:
            return store.metadata(position).custom_metadata

    def load(self, position: int, like: list[jax.Array]) -> list[jax.Array]:
        with self._reading() as store:
            return store.load(position, {"arrays": _abstract(like)})["arrays"]

    @contextlib.contextmanager
    def _reading(self) -> Iterator[Any]:
        failure = f"Cannot resume from {self._folder}; delete it to start again"
        with _failing(failure), self._open() as store:
            yield store

    def _open(self) -> Any:
        assert self._folder is not None
        return ocp.training.Checkpointer(
            self._folder / "checkpoints",
            preservation_policy=ocp.training.preservation_policies.LatestN(_KEPT),
            cleanup_tmp_directories=True,
        )


def _abstract(tree: Any) -> Any:
    """With our devices, since those that wrote a checkpoint may have been others."""
    return jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=x.sharding), tree)


@contextlib.contextmanager
def _failing(message: str) -> Iterator[None]:
    """Orbax and TensorStore raise errors of many types, and a full disk is a ValueError."""
    try:
        yield
    except Exception as error:
        cause = (str(error) or repr(error)).splitlines()[0][:300]
        raise PromptjaxError(f"{message}: {cause.rstrip('.')}.") from None
