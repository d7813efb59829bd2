"""Writing a folder whole or not at all, on a disk or in a bucket."""

import contextlib
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from promptjax.errors import PromptjaxError, os_errors
from promptjax.io import access, paths, stopping, working
from promptjax.io.digests import digest
from promptjax.io.paths import AnyPath

# In a bucket, the mark of a folder that a stopped job was moving its upload into.
_REPLACING = ".replacing"


@contextlib.contextmanager
def staged_folder(folder: AnyPath, *, ours: Sequence[str]) -> Iterator[Path]:
    """An empty folder that becomes `folder` if the block succeeds.

    Of what `folder` held, the names in `ours` go and the others stay. The first of `ours` is the
    index: the file without which no reader takes the folder. Whatever is replaced, the folder
    included, passes on its permissions.
    """
    folder = paths.resolve(folder)
    stage = _by_renaming(folder, ours) if isinstance(folder, Path) else _by_uploading(folder, ours)
    with stopping.clearing_up_if_terminated(), os_errors(f"save to {folder}"), stage as staged:
        yield staged


@contextlib.contextmanager
def _by_renaming(folder: Path, ours: Sequence[str]) -> Iterator[Path]:
    folder.parent.mkdir(parents=True, exist_ok=True)
    with working.beside(folder) as holder:
        (staged := holder / "new").mkdir()
        ordinary = access.withhold(staged)
        yield staged
        with stopping.uninterrupted():
            _settle(folder, ours)
            access.grant(staged, ordinary, replacing=folder)
            try:
                if folder.exists():
                    folder.rename(_replaced(folder))
                staged.rename(folder)
            finally:
                _finish(lambda: _settle(folder, ours))


def _settle(folder: Path, ours: Sequence[str]) -> None:
    """Undoes or completes a replacement, wherever it stopped."""
    _put_back(folder)
    if (replaced := _replaced(folder)).exists():
        for other in replaced.iterdir():
            if other.name not in ours and not (folder / other.name).exists():
                other.rename(folder / other.name)
        shutil.rmtree(replaced)


def _put_back(folder: Path) -> None:
    if _replaced(folder).exists() and not folder.exists():
        _replaced(folder).rename(folder)


def _finish(work: Callable[[], None]) -> None:
    """Takes `work` to its end even if a program's own handler raises. It must be safe to repeat."""
    try:
        work()
    except (KeyboardInterrupt, SystemExit):
        work()
        raise


@contextlib.contextmanager
def _by_uploading(folder: str, ours: Sequence[str]) -> Iterator[Path]:
    """A bucket cannot rename a folder, so the upload is moved into place in pieces.

    The old index goes first and the new one comes last, so no mixture can be loaded.
    """
    uploaded, marker = paths.child(folder, paths.PARTIAL), paths.child(folder, _REPLACING)
    with paths.scratch(folder) as staged:
        staged.mkdir()
        yield staged
        paths.remove(uploaded)
        with paths.removed_on_failure(uploaded):
            paths.upload(staged, uploaded)
    new, started = paths.names(uploaded), set[str]()

    def move_in() -> None:
        paths.write(marker, b"")
        for name in ours:
            if name not in started:
                paths.remove(paths.child(folder, name))
        for name in sorted(new, key=lambda name: name == ours[0]):
            started.add(name)
            paths.move(paths.child(uploaded, name), paths.child(folder, name))
        paths.remove(marker)

    with stopping.uninterrupted():
        _finish(move_in)


def occupants(folder: AnyPath, *, action: str) -> set[str]:
    """What is in a folder, once it is certain that the folder can be written."""
    folder = paths.resolve(folder)
    if not isinstance(folder, Path):
        paths.probe_bucket(folder)
        names = paths.names(folder)
        return set() if _REPLACING in names else names - {paths.PARTIAL}
    with os_errors(f"{action} {folder}"):
        if folder.exists() and not folder.is_dir():
            raise PromptjaxError(f"Cannot {action} {folder}: it is a file.")
        _put_back(folder)  # A job may have been killed while it replaced the folder.
        if folder.exists() and not os.access(folder, os.W_OK):
            raise PromptjaxError(f"Cannot {action} {folder}: it is read-only.")
        with working.beside(next(p for p in [folder, *folder.parents] if p.parent.exists())):
            pass  # That also deletes what killed jobs had staged.
    return {name for name in paths.names(folder) if not name.startswith(working.STAGING)}


@contextlib.contextmanager
def locked(folder: AnyPath, *, busy: str) -> Iterator[None]:
    """Refuses with `busy` while another job is in this block. A bucket has no locks."""
    from filelock import FileLock, Timeout

    with contextlib.ExitStack() as cleanup:
        if isinstance(folder := paths.resolve(folder), Path):
            file = _sibling(folder, "lock")
            try:
                with os_errors(f"write {folder}"):
                    file.parent.mkdir(parents=True, exist_ok=True)
                with stopping.uninterrupted():
                    cleanup.enter_context(FileLock(file, blocking=False))
                    cleanup.callback(_unlink, file)
                    stopping.leftovers.add(file)
            except Timeout:
                raise PromptjaxError(busy) from None
            except (OSError, NotImplementedError):
                pass  # Some network file systems have none either.
        yield


def _unlink(file: Path) -> None:
    stopping.discard(file)
    stopping.leftovers.discard(file)  # From now on, a file of that name is another job's.


def _replaced(folder: Path) -> Path:
    return _sibling(folder, "replaced")


def _sibling(folder: Path, role: str) -> Path:
    """A hidden path beside `folder`. Every job gets the same."""
    return folder.with_name(f".{role}-{digest(folder.name)[:8]}-{folder.name[-50:]}")
