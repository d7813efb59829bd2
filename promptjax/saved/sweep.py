"""A sweep's folder.

    sweep.json          the latest run's cells, each with its key or its failure
    cells/KEY...        a finished cell: its arrays, and a JSON `record` as bytes
    texts/DIGEST.json   the test texts of some cells, for exporting predictions
    scores/             what the models gave, for any cell to use
    tuning/KEY/         the checkpoints of a tuning run that has not ended

Every file is written whole or not at all, by the leading host.
"""

import contextlib
import json
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import UInt8

from promptjax.errors import PromptjaxError
from promptjax.io import paths
from promptjax.io.versions import Upgrade, upgraded
from promptjax.runtime import hosts
from promptjax.runtime.journal import Arrays, Journal, read_arrays, write_arrays

# Each turns the `sweep.json` of one version into that of the next.
_UPGRADES: list[Upgrade] = []
MANIFEST = "sweep.json"
REPORT_FILES = (
    "report.html",
    "tables.md",
    "tables.tex",
    "tables.csv",
    "differences.csv",
    "cells.csv",
)
FIGURES, CELLS = "report_figures", "cells"
PARTS = (MANIFEST, *REPORT_FILES, FIGURES, CELLS, "texts", "scores", "tuning")
_FORMAT = "promptjax sweep"


class FinishedCell(NamedTuple):
    arrays: Arrays
    record: dict[str, Any]


def pack(value: object) -> UInt8[np.ndarray, " byte"]:
    """A JSON value as an array, so that it is in one file with the others."""
    return np.frombuffer(json.dumps(value).encode(), np.uint8)


def unpack(array: UInt8[np.ndarray, " byte"]) -> Any:
    return json.loads(array.tobytes())


class SweepFolder:
    def __init__(self, folder: paths.AnyPath) -> None:
        self.folder = folder
        self.scores = Journal(self.path("scores"), version="sweep 1")

    def path(self, name: str) -> paths.AnyPath:
        return paths.child(self.folder, name)

    def check(self) -> None:
        """Refuses a folder where a sweep would write over someone else's files."""
        if self.studies() is not None:
            return
        taken = hosts.from_leader(lambda: sorted(paths.names(self.folder) & set(REPORT_FILES)))
        if taken and not hosts.from_leader(lambda: bool(paths.names(self.path("cells")))):
            raise PromptjaxError(
                f"{self.folder} has a {taken[0]} and no sweep. Give `workdir` another folder."
            )

    def studies(self) -> list[dict[str, Any]] | None:
        """What `write_studies` was last given, or None if the folder holds no sweep."""
        file = self.path(MANIFEST)
        if (content := hosts.from_leader(lambda: paths.read(file))) is None:
            return None
        manifest = {}
        with contextlib.suppress(ValueError, TypeError):
            manifest = dict(json.loads(content))
        if manifest.get("format") != _FORMAT:
            raise PromptjaxError(
                f"{file} is damaged, or not a sweep's. Move it away and repeat the sweep; its "
                "finished cells will be found."
            )
        return upgraded(manifest, upgrades=_UPGRADES, name=str(file))["studies"]

    def write_studies(self, studies: list[dict[str, Any]]) -> None:
        manifest = {"format": _FORMAT, "version": len(_UPGRADES) + 1, "studies": studies}
        self.write(MANIFEST, json.dumps(manifest, default=str).encode())

    def result(self, key: str) -> FinishedCell | None:
        arrays = read_arrays(self.path(f"cells/{key}.safetensors")) or {}
        with contextlib.suppress(KeyError, ValueError):  # Then it is absent or damaged.
            return FinishedCell(arrays, unpack(arrays.pop("record")))
        return None

    def write_result(self, key: str, arrays: Arrays, record: object) -> None:
        write_arrays(self.path(f"cells/{key}.safetensors"), arrays | {"record": pack(record)})

    def texts(self, name: str | None) -> list[str] | None:
        """What `write_texts` was given, if it is there and whole."""
        with contextlib.suppress(ValueError):
            return json.loads(paths.read(self.path(f"texts/{name}.json")) or b"")
        return None

    def write_texts(self, name: str, texts: list[str]) -> None:
        if hosts.from_leader(lambda: self.texts(name) != texts):
            self.write(f"texts/{name}.json", json.dumps(texts).encode())

    def write(self, name: str, content: bytes) -> None:
        hosts.from_leader(lambda: paths.write(self.path(name), content))

    def remove(self, name: str) -> None:
        hosts.from_leader(lambda: paths.remove(self.path(name)))
