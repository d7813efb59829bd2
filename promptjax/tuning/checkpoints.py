"""The checkpoints of a tuning run.

Arrays are stored whole, by the leading host alone. So hosts need share no disk, and a run can be
resumed on any devices.
"""

import contextlib
import json
import re
import tarfile
import time
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import msgspec
import numpy as np

from promptjax.errors import PromptjaxError, os_errors
from promptjax.io import access, paths
from promptjax.io.paths import AnyPath
from promptjax.io.versions import Upgrade, upgraded
from promptjax.runtime import hosts
from promptjax.runtime.devices import Devices, fetch
from promptjax.tuning import orbax_io
from promptjax.tuning.folders import RUN, check_unfinished

# Each turns the `run.json` of one version into that of the next.
_UPGRADES: list[Upgrade] = []
_SECONDS_APART = 120
# A bucket has each checkpoint as one object. Earlier releases kept one, which has no position.
_ARCHIVE = re.compile(r"checkpoint(?:-(\d+))?\.tar")


class Checkpoints:
    """Those of one run. Every host calls each public method, and gets the leader's answer.

    Args:
      folder: It exists from the first checkpoint on. Without one, nothing is kept.
      scratch: An unused local path, where Orbax works if `folder` is in a bucket.
      identity: Equal for two runs exactly if one may resume the other.
      every: The steps between checkpoints. By default the clock decides.
    """

    def __init__(
        self, folder: AnyPath | None, scratch: Path, *, identity: str, every: int | None
    ) -> None:
        self.folder, self._identity, self._every = folder, identity, every
        self._local = (
            scratch if folder is None or paths.is_remote(folder) else Path(folder, "checkpoints")
        )
        self._last = time.monotonic()
        self._latest: int | None = None

    def adopt(self, *, overwrite: bool) -> None:
        """Takes up what this run left in the folder. With `overwrite`, discards another run's."""
        if (folder := self.folder) is not None:
            hosts.from_leader(lambda: self._adopt(folder, overwrite=overwrite))

    def claim(self) -> None:
        """Makes the folder this run's."""
        assert self.folder is not None
        file = paths.child(self.folder, RUN)
        marker = json.dumps({"version": len(_UPGRADES) + 1, "run": self._identity}).encode()

        def mark() -> None:
            if not paths.read(file):
                paths.write(file, marker, private=True)
            elif _stored_identity(file) != self._identity:  # There was no lock to keep it out.
                raise PromptjaxError(
                    f"Another run has taken {self.folder}. Give `save` another folder."
                )

        hosts.from_leader(mark)

    def due(self, position: int) -> bool:
        if self.folder is None:
            return False
        if self._every is not None:
            return position % self._every == 0
        return bool(hosts.broadcast(np.array(time.monotonic() - self._last >= _SECONDS_APART)))

    def save(self, position: int, arrays: list[jax.Array], log: dict[str, Any]) -> None:
        self.claim()
        whole = fetch(arrays)
        hosts.from_leader(lambda: self._save(position, whole, log))
        self._last, self._latest = time.monotonic(), position

    def positions(self) -> list[int]:
        """Those that have a checkpoint, whole or not, from the latest back."""
        names = hosts.from_leader(lambda: list(paths.names(self._local)))
        return sorted(map(int, filter(str.isdecimal, names)), reverse=True)

    def log(self, position: int) -> dict[str, Any]:
        """What the checkpoint was saved with."""
        stored = hosts.from_leader(lambda: self._metadata(position))
        return {name: value for name, value in stored.items() if name != "checksums"}

    def load(self, position: int, like: list[jax.Array], devices: Devices) -> list[jax.Array]:
        arrays = orbax_io.blank(like)

        def read() -> None:
            with self._reading(position) as folder:
                arrays[:] = orbax_io.read(folder, {"arrays": arrays})["arrays"]
                # Orbax checks its index, and not the numbers.
                if self._metadata(position).get("checksums") not in (None, _checksums(arrays)):
                    raise ValueError("its numbers have changed")

        hosts.from_leader(read)
        self._latest = position
        # Copied, since a CPU device may adopt an array, and a step writes over what it is given.
        return [
            devices.place(hosts.broadcast(arrays.pop(0)), each.sharding).copy() for each in like
        ]

    def _adopt(self, folder: AnyPath, *, overwrite: bool) -> None:
        is_run = check_unfinished(folder)
        if not paths.is_remote(folder):
            access.make_all_private(Path(folder))
        if not is_run:
            return
        if _stored_identity(paths.child(folder, RUN)) != self._identity:
            if not overwrite:
                raise PromptjaxError(
                    f"{folder} holds an unfinished run with other texts, settings or "
                    "weights. Repeat its command to resume it, or discard it with `overwrite`."
                )
            paths.remove(folder)
        elif paths.is_remote(folder):
            for position, archive in _archives(folder):
                with paths.local_copy(archive) as copy, os_errors(f"unpack {archive}"):
                    try:
                        _unpack(copy, self._local)
                    except tarfile.TarError:  # Reading this position will tell of the damage.
                        (self._local / str(position)).mkdir(parents=True, exist_ok=True)

    def _metadata(self, position: int) -> dict[str, Any]:
        with self._reading(position) as folder:
            stored = orbax_io.read_metadata(folder)
            if not stored:
                raise ValueError("it has lost its log")
            return stored

    @contextlib.contextmanager
    def _reading(self, position: int) -> Iterator[Path]:
        with orbax_io.alone(f"The checkpoint of step {position} in {self.folder} cannot be read"):
            yield (self._local / str(position)).resolve()

    def _save(self, position: int, arrays: list[np.ndarray], log: dict[str, Any]) -> None:
        """No whole checkpoint is deleted or written over before this one is in its place."""
        assert self.folder is not None
        # This one may get damaged, or hold the very weights whose loss turns out not to be finite.
        kept = {position, self._latest}
        target = self._local / str(position)
        with orbax_io.alone(f"Cannot write a checkpoint to {self.folder}"):
            self._local.mkdir(access.PRIVATE_FOLDER, exist_ok=True)
            paths.remove(target)
            metadata = log | {"checksums": _checksums(arrays)}
            orbax_io.write(target, {"arrays": arrays}, metadata, private=True)
            if paths.is_remote(self.folder):
                name = paths.child(self.folder, f"checkpoint-{position}.tar")
                with paths.staged_file(name) as file, tarfile.open(file, "w") as archive:
                    archive.add(target, str(position))
                for at, old in _archives(self.folder):
                    if at not in kept:
                        paths.remove(old)
        for each in paths.names(self._local) - set(map(str, kept)):
            paths.remove(self._local / each)


def _checksums(arrays: list[np.ndarray]) -> list[int]:
    return [zlib.crc32(array.tobytes()) for array in arrays]


def _archives(folder: AnyPath) -> list[tuple[int, AnyPath]]:
    """Those in a bucket, with their positions, from the earliest on."""
    found = filter(None, map(_ARCHIVE.fullmatch, paths.names(folder)))
    return sorted((int(name[1] or 0), paths.child(folder, name[0])) for name in found)


def _unpack(file: Path, folder: Path) -> None:
    """Takes plain files only, and none that leads out. `extractall` does so from Python 3.11.4."""
    with tarfile.open(file) as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            if paths.is_within(target := folder / member.name, folder):
                target.parent.mkdir(parents=True, exist_ok=True)
                archive.makefile(member, target)


def identity_of_run(folder: AnyPath) -> str | None:
    """Of the unfinished run in a folder, if there is one."""
    return hosts.from_leader(lambda: _stored_identity(paths.child(folder, RUN)))


def _stored_identity(file: AnyPath) -> str | None:
    try:
        marker = msgspec.json.decode(paths.read(file) or b"", type=dict)
    except msgspec.DecodeError:
        return None
    return upgraded(marker, upgrades=_UPGRADES, name=str(file)).get("run")
