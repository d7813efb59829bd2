"""Keeps finished pieces of a long job on disk, so that repeating its command resumes it."""

import contextlib
import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
import safetensors
import safetensors.numpy

from promptjax import __version__
from promptjax.core.progress import Progress, part
from promptjax.errors import PromptjaxError
from promptjax.io import access, paths, stopping
from promptjax.io.digests import digest
from promptjax.runtime import hosts

Arrays = dict[str, np.ndarray]
# A text, alone or with what is asked about it.
Text = TypeVar("Text")

# An entry, or one that was being written when its process was killed.
_ENTRY = re.compile(r"(\.partial-.*)?[0-9a-f]{32}\.safetensors")


class Journal:
    """Arrays, each set in a file that is named after all that it was computed from.

    So a changed input, model or setting finds no entry, and can never be given a stale one.
    """

    def __init__(
        self,
        folder: paths.AnyPath | None = None,
        *,
        version: str = __version__,
        private: bool = False,
    ) -> None:
        """Without a `folder`, nothing is kept. It is made when there is something to keep.

        Entries of another `version` are not found. `private` ones are for this user alone.
        """
        self.folder, self._version, self._private = folder, version, private

    def __call__(
        self,
        facts: Callable[[], object],
        work: Callable[[Sequence[Text], Progress], Arrays],
        texts: Sequence[Text],
        progress: Progress,
    ) -> Arrays:
        """The result of `work`, which must depend only on `texts` and on what `facts` gives."""
        if self.folder is None and hosts.count() == 1:
            return work(texts, progress)
        name = self.name(facts(), texts)
        hosts.require_same("their texts, model or settings", name)
        if self.folder is None:
            return work(texts, progress)
        entry = paths.child(self.folder, name)
        if arrays := read_arrays(entry):
            progress(1.0)
            return arrays
        return write_arrays(entry, work(texts, progress), private=self._private)

    def in_chunks(
        self,
        facts: Callable[[], object],
        work: Callable[[Sequence[Text], Progress], Arrays],
        texts: Sequence[Text],
        progress: Progress,
        *,
        size: int,
    ) -> Iterator[Arrays]:
        """The result of `work` on each `size` texts; on no texts, there is one all the same."""
        for chunk in chunks(texts, size):
            yield self(facts, work, chunk, part(progress, len(chunk) / (len(texts) or 1)))

    def name(self, facts: object, texts: Sequence[Text]) -> str:
        return f"{digest([self._version, facts, list(texts)])}.safetensors"

    def entries(self) -> list[str]:
        names = () if self.folder is None or not hosts.is_leader() else paths.names(self.folder)
        return list(filter(_ENTRY.fullmatch, names))

    def discard(self) -> None:
        """Deletes the entries, and the folder unless someone put something else there."""
        if self.folder is not None and (entries := self.entries()):
            for name in entries:
                paths.remove(paths.child(self.folder, name))
            if not paths.names(self.folder):
                paths.remove(self.folder)


NO_JOURNAL = Journal()


def read_arrays(file: paths.AnyPath) -> Arrays | None:
    """What the leader finds in a file. A damaged one counts as absent, and so is made anew."""
    try:
        return safetensors.numpy.load(hosts.from_leader(lambda: paths.read(file)) or b"")
    except safetensors.SafetensorError:
        return None


def write_arrays(file: paths.AnyPath, arrays: Arrays, *, private: bool = False) -> Arrays:
    """Has the leader write them, and returns them as they would be read."""
    arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    hosts.from_leader(lambda: paths.write(file, safetensors.numpy.save(arrays), private=private))
    return arrays


def chunks(texts: Sequence[Text], size: int) -> Iterator[Sequence[Text]]:
    """`size` texts at a time, as `Journal.in_chunks` stores them. No texts make one chunk."""
    return (texts[start : start + size] for start in range(0, len(texts) or 1, size))


@contextlib.contextmanager
def journal_for(output: paths.AnyPath | None) -> Iterator[Journal]:
    """A private journal beside `output`, which is discarded if the block succeeds."""
    journal = Journal(None if output is None else paths.unfinished(output), private=True)
    if isinstance(journal.folder, Path) and os.path.isfile(journal.folder):  # noqa: PTH113
        raise PromptjaxError(f"{journal.folder} is where unfinished work would be kept. Move it.")
    if isinstance(journal.folder, Path) and hosts.is_leader():
        for each in [journal.folder, *(journal.folder / name for name in journal.entries())]:
            with contextlib.suppress(OSError):  # It is absent, or the disk knows no permissions.
                access.make_private(each)

    def how_to_go_on() -> list[str]:
        with contextlib.suppress(PromptjaxError):
            if journal.entries():
                return [f"Repeating the command resumes from {journal.folder}."]
        return []

    stopping.advice.append(how_to_go_on)
    try:
        yield journal
    except BaseException as error:
        # Repeating the command helps after a full disk or a lost connection, which have an
        # underlying error as their cause. It does not help after a mistake in the input.
        if not (isinstance(error, PromptjaxError) and error.__cause__ is None):
            for note in how_to_go_on():
                error.add_note(note)
        raise
    finally:
        stopping.advice.remove(how_to_go_on)
    journal.discard()
