"""Private folders for work in progress, which go when it ends, however it ends.

A job holds the lock in each of its folders. So the next can tell those of a killed job from those
of a running one, and deletes them.
"""

import contextlib
import glob
import platform
import secrets
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from promptjax.io import access, stopping

STAGING = ".partial-"
_LOCK = ".lock"
# A folder is made before its lock is taken, and filled only after that.
_SECONDS_TO_LOCK = 60


def beside(target: Path) -> contextlib.AbstractContextManager[Path]:
    """A hidden folder from which a rename reaches `target`."""
    return _held(target.parent, STAGING, f"-{target.name[-50:]}")


@contextlib.contextmanager
def temporary() -> Iterator[Path]:
    """An empty folder below the system's temporary one."""
    parent = Path(tempfile.gettempdir())
    if parent.parent in stopping.leftovers:  # This one may have to outlast the gathering.
        parent = parent.parent.parent
    # Hosts may share the folder without seeing each other's locks.
    with _held(parent, "promptjax-scratch-", f"-{platform.node()[:50]}") as holder:
        (folder := holder / "files").mkdir(access.PRIVATE_FOLDER)
        yield folder


@contextlib.contextmanager
def gathering_temporary_files() -> Iterator[None]:
    """Libraries put theirs in a `temporary` folder. openpyxl's, for one, hold a whole sheet."""
    usual = tempfile.tempdir
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(setattr, tempfile, "tempdir", usual)
        with contextlib.suppress(OSError):  # Most jobs can do without a temporary folder.
            tempfile.tempdir = str(cleanup.enter_context(temporary()))
        yield


@contextlib.contextmanager
def _held(parent: Path, prefix: str, suffix: str) -> Iterator[Path]:
    from filelock import FileLock

    for old in parent.glob(f"{prefix}????????{glob.escape(suffix)}"):
        with contextlib.suppress(OSError, NotImplementedError):
            if _was_locked(old):
                with FileLock(old / _LOCK, mode=access.PRIVATE_FILE, blocking=False):
                    shutil.rmtree(old)
    folder = parent.absolute() / f"{prefix}{secrets.token_hex(4)}{suffix}"
    with contextlib.ExitStack() as cleanup:
        with stopping.uninterrupted():
            cleanup.callback(stopping.discard, folder)
            stopping.leftovers.add(folder)
            folder.mkdir(access.PRIVATE_FOLDER)
        # Some network file systems have no locks. A finaliser may end the block in any thread.
        with contextlib.suppress(OSError, NotImplementedError):
            lock = FileLock(folder / _LOCK, mode=access.PRIVATE_FILE, thread_local=False)
            cleanup.enter_context(lock)
        (folder / "begun").touch(access.PRIVATE_FILE)  # It is never empty from here on.
        yield folder


def _was_locked(folder: Path) -> bool:
    """Whether its maker is past taking the lock."""
    return not folder.is_symlink() and (
        any(each.name != _LOCK for each in folder.iterdir())
        or time.time() - folder.stat().st_mtime > _SECONDS_TO_LOCK
    )
