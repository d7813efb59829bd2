"""Keeps a chat server's answers in the cache folder as they come, since they may be paid for."""

import contextlib
import json
import shutil
import sqlite3
from collections.abc import Iterator

import diskcache

from promptjax.errors import PromptjaxError
from promptjax.io import paths
from promptjax.io.digests import digest

# The numbers of a text's classes, or None if the model's answer was outside them.
Answer = list[int] | None


class KeptAnswers:
    """Those to one `question`, each under a digest of its text. None is dropped to make room."""

    def __init__(self, question: object) -> None:
        self.folder = paths.cache_folder("answers") / digest(question)
        with self._own_errors():
            paths.private_folder(self.folder.parent)
            self._store = diskcache.Cache(self.folder, eviction_policy="none")
            self._store.set("", "")  # So that a folder that takes no answer is found before any.

    def among(self, keys: list[str]) -> dict[str, Answer]:
        with self._own_errors():
            return {key: json.loads(kept) for key in keys if (kept := self._store.get(key))}

    def keep(self, key: str, answer: Answer) -> None:
        with self._own_errors(), self._store:  # Closes the calling thread's connection.
            self._store.set(key, json.dumps(answer), retry=True)

    def close(self) -> None:
        self._store.close()

    def discard(self) -> None:
        self.close()
        shutil.rmtree(self.folder, ignore_errors=True)

    @contextlib.contextmanager
    def _own_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            raise PromptjaxError(
                f"Cannot keep the server's answers in {self.folder}: {error}. Delete that folder "
                "if it is damaged, or have PROMPTJAX_CACHE name one that you can write to."
            ) from None
