"""The local half of `paths.staged_file`: a file is replaced whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from promptjax.errors import PromptjaxError, os_errors
from promptjax.io import access, stopping, working


@contextmanager
def staged_beside(path: Path, *, private: bool = False) -> Iterator[Path]:
    """An empty file, in a hidden folder beside `path`, that replaces it if the block succeeds."""
    with stopping.clearing_up_if_terminated(), ExitStack() as cleanup:
        with os_errors(f"write {path}"):
            target = Path(os.path.realpath(path))
            if not target.parent.is_dir():
                raise PromptjaxError(f"Cannot write {path}: there is no folder {target.parent}.")
            if target.is_file():
                target.open("r+b").close()  # A rename alone would replace a read-only file.
            elif target.exists():
                raise PromptjaxError(
                    f"Cannot write {path}: it is a folder or a device, not a file."
                )
            folder = cleanup.enter_context(working.beside(target))
            (staged := folder / f"new{target.suffix[:50]}").touch()
            ordinary = access.withhold(staged)
        yield staged
        with os_errors(f"write {path}"):
            with staged.open("r+b") as written:
                os.fsync(written.fileno())
            with stopping.uninterrupted():
                if not private:
                    access.grant(staged, ordinary, replacing=target)
                staged.replace(target)
