"""A file or a folder that may be on this machine or at a gs:// address.

Whatever reads or writes in many small steps works on a local copy. A file is written whole or not
at all in both. A zonal bucket differs from the others: it cannot copy an object, and an upload
there takes the object's name from its first byte.
"""

import contextlib
import os
import secrets
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from promptjax.errors import PromptjaxError, os_errors
from promptjax.io import access, stopping, working
from promptjax.io.atomic import staged_beside

AnyPath = str | Path

# In a bucket, the end of the name of an upload that is not yet in its place.
PARTIAL = ".partial"
_SCHEME = "gs://"
_ABSENT = (FileNotFoundError, IsADirectoryError, NotADirectoryError)


def is_remote(place: AnyPath) -> bool:
    return isinstance(place, str) and place.startswith(_SCHEME)


def resolve(place: AnyPath) -> AnyPath:
    """One spelling for each place. An address stays a string, since `Path` would mangle it."""
    return str(place).rstrip("/") if is_remote(place) else Path(place).expanduser().resolve()


def child(folder: AnyPath, name: str) -> AnyPath:
    return f"{resolve(folder)}/{name}" if is_remote(folder) else Path(folder).expanduser() / name


def unfinished(place: AnyPath) -> AnyPath:
    """Where the work for `place` is kept until that is whole."""
    return resolve(f"{resolve(place)}.unfinished")


def is_within(place: AnyPath, folder: AnyPath) -> bool:
    return Path(resolve(place)).is_relative_to(resolve(folder))


def same_file(first: AnyPath, second: AnyPath) -> bool:
    if is_remote(first) or is_remote(second):
        return first == second
    try:
        return Path(first).expanduser().samefile(Path(second).expanduser())
    except OSError:
        return False


def cache_folder(name: str) -> Path:
    """Where this user's downloads or compiled programs are kept."""
    import platformdirs

    return Path(
        os.environ.get("PROMPTJAX_CACHE") or platformdirs.user_cache_path("promptjax"), name
    )


def private_folder(path: Path) -> Path:
    """Makes a folder that only this user can enter, or makes it so. Its parents are ordinary."""
    path.mkdir(access.PRIVATE_FOLDER, parents=True, exist_ok=True)
    access.make_private(path)
    return path


def names(folder: AnyPath) -> set[str]:
    """What is in a folder, if there is one."""
    with _file_system(folder, "read") as (system, path), contextlib.suppress(*_ABSENT):
        return {_below(path, each) for each in system.ls(path, detail=False)} - {""}
    return set()


def has_content(file: AnyPath) -> bool:
    """Whether there is such a file, and it is not empty. It is asked before writing one."""
    with _file_system(file, "write") as (system, path):
        return system.isfile(path) and system.size(path) > 0


def read(file: AnyPath) -> bytes | None:
    """The content of a file, if there is one."""
    with _file_system(file, "read") as (system, path), contextlib.suppress(*_ABSENT):
        return system.cat_file(path)
    return None


def write(file: AnyPath, content: bytes, *, private: bool = False) -> None:
    """Makes the folder too. With `private`, both are for this user alone if they are local."""
    with os_errors(f"write {file}"):
        if is_remote(file):
            stage = staged_file(file)
        else:
            mode = access.PRIVATE_FOLDER if private else 0o777
            (local := Path(file).expanduser()).parent.mkdir(mode, parents=True, exist_ok=True)
            stage = staged_beside(local, private=private)
        with stage as staged:
            staged.write_bytes(content)


def remove(place: AnyPath) -> None:
    """Deletes a file, or a folder with all that is in it, if there is one."""
    with _file_system(place, "remove") as (system, path), contextlib.suppress(*_ABSENT):
        if not is_remote(place):
            system.rm(path, recursive=True)
            return
        for each in system.find(path):  # There `rm` would take a name like run[1] for a pattern.
            system.rm_file(each)


def move(source: AnyPath, target: AnyPath) -> None:
    """Gives the file or the folder at one address another, without downloading it."""
    with _file_system(source, "move") as (system, path):
        for each in system.find(path):
            _move_object(system, each, f"{target}{each.removeprefix(path)}")


def upload(local: Path, place: AnyPath) -> None:
    """Copies a file, or what is in a folder, to an address."""
    with _file_system(place, "write") as (system, path):
        for file in filter(Path.is_file, [local, *local.rglob("*")]):
            system.put_file(str(file), Path(path, file.relative_to(local)).as_posix())


@contextlib.contextmanager
def local_copy(place: AnyPath) -> Iterator[Path]:
    """`place` itself if it is local, else a copy that lasts as long as the block."""
    if not is_remote(place):
        yield Path(place).expanduser()
        return
    with scratch(place) as local:
        with _file_system(place, "read") as (system, path):
            # Some tools mark a folder with an empty object, and a name must not lead out of it.
            found = [each for each in system.find(path) if not {"", ".."} & set(each.split("/"))]
            if not found:
                raise PromptjaxError(f"There is nothing at {place}.")
            for each in [path] if path in found else found:
                (copy := local / _below(path, each)).parent.mkdir(parents=True, exist_ok=True)
                system.get_file(each, str(copy))
        yield local


@contextlib.contextmanager
def staged_file(file: AnyPath) -> Iterator[Path]:
    """An empty local file that becomes `file` if the block succeeds. Entering checks access."""
    if not is_remote(file):
        with staged_beside(Path(file).expanduser()) as staged:
            yield staged
        return
    zonal = probe_bucket(file)
    with stopping.clearing_up_if_terminated(), scratch(file) as staged:
        staged.touch(access.PRIVATE_FILE)
        yield staged
        if not zonal:
            upload(staged, file)
            return
        with removed_on_failure(partial := f"{file}{PARTIAL}"):
            upload(staged, partial)
            move(partial, file)


@contextlib.contextmanager
def removed_on_failure(address: AnyPath) -> Iterator[None]:
    """For an upload that is not yet in its place."""
    try:
        yield
    except BaseException:
        with stopping.postponed(), contextlib.suppress(PromptjaxError):  # It would hide the cause.
            remove(address)
        raise


def probe_bucket(address: AnyPath) -> bool:
    """Refuses a place where objects cannot be written and moved. Tells whether it is zonal."""
    if "/" not in str(resolve(address)).removeprefix(_SCHEME):
        raise PromptjaxError(
            f"{address} is a whole bucket. Add a name, as in {_SCHEME}bucket/name."
        )
    with _file_system(address, "write") as (system, path):
        system.pipe_file(probe := f"{path}.probe-{secrets.token_hex(4)}", b"")
        try:
            return _move_object(system, probe, f"{probe}-moved")
        finally:
            with stopping.postponed():
                for each in (probe, f"{probe}-moved"):
                    with contextlib.suppress(FileNotFoundError):
                        system.rm_file(each)


@contextlib.contextmanager
def scratch(address: AnyPath) -> Iterator[Path]:
    """An unused local path with the same name, which some readers and writers go by."""
    with working.temporary() as folder:
        yield folder / Path(address).name


@contextlib.contextmanager
def spooled(pipe: Path | None = None) -> Iterator[Path]:
    """A copy of a pipe, or else of standard input, since those can be read only once."""
    with scratch(pipe or "input") as spool:
        spool.touch(access.PRIVATE_FILE)
        opened = pipe.open("rb") if pipe else contextlib.nullcontext(sys.stdin.buffer)
        with opened as stream, spool.open("wb") as copy:
            shutil.copyfileobj(stream, copy)
        yield spool


def _move_object(system: Any, source: str, target: str) -> bool:
    """Tells whether it had to be renamed, since the bucket is zonal."""
    try:
        system.cp_file(source, target)
    except NotImplementedError:
        system.mv_file(source, target)
        return True
    system.rm_file(source)
    return False


def _below(folder: str, path: str) -> str:
    return path.removeprefix(folder).strip("/")


@contextlib.contextmanager
def _file_system(place: AnyPath, verb: str) -> Iterator[tuple[Any, str]]:
    """fsspec's file system for `place`, and its path there. A failure is a PromptjaxError."""
    import fsspec

    action = f"{verb} {place}"
    if not is_remote(place):
        with os_errors(action):
            yield fsspec.filesystem("file"), Path(place).expanduser().absolute().as_posix()
        return
    try:
        # Another host may have written since the last listing.
        system = fsspec.filesystem("gs", use_listings_cache=False)
        yield system, str(place).removeprefix(_SCHEME).rstrip("/")
    except PromptjaxError:
        raise
    except ImportError:
        raise PromptjaxError(
            f"Cannot {action} without gcsfs; install it, or promptjax with the extra gcs."
        ) from None
    except Exception as error:  # HTTP, credentials and the network each have their own types.
        cause = "there is no such bucket" if isinstance(error, FileNotFoundError) else error
        raise PromptjaxError(
            f"Cannot {action}: {(str(cause).strip() or repr(cause)).splitlines()[0]}"
        ) from None
