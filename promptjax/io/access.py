"""Who may read what we write.

Working files are private. A result takes the permissions of what it replaces, or else the umask's.
"""

import contextlib
import os
import stat
from pathlib import Path

PRIVATE_FILE, PRIVATE_FOLDER = 0o600, 0o700
_ACL = "system.posix_acl_access"


def make_private(path: Path) -> None:
    mode = PRIVATE_FOLDER if path.is_dir() else PRIVATE_FILE
    if path.stat().st_mode & 0o777 != mode:
        path.chmod(mode)


def make_all_private(folder: Path) -> None:
    """With all that is in it, as far as that exists and the disk knows of permissions."""
    for each in [folder, *folder.rglob("*")]:
        with contextlib.suppress(OSError):
            if not each.is_symlink():
                make_private(each)


def withhold(new: Path) -> int:
    """Makes an empty file or folder private until `grant`, and returns the mode that it had."""
    ordinary = stat.S_IMODE(new.stat().st_mode)
    _chmod(new, ordinary & ~0o077)  # A set-group-ID bit stays, for what is made in the folder.
    return ordinary


def grant(new: Path, ordinary: int, *, replacing: Path) -> None:
    """Gives `new` the permissions of what it replaces, or else the `ordinary` mode."""
    _chmod(new, ordinary)
    _inherit(new, replacing)


def _inherit(new: Path, old: Path) -> None:
    if not old.exists() or old.is_dir() != new.is_dir():
        return
    was = old.stat()
    if new.is_dir():
        if was.st_mode & stat.S_ISGID:  # What is made in such a folder gets its group.
            for each in new.rglob("*"):
                _chown(each, -1, was.st_gid)
        for each in new.iterdir():
            _inherit(each, old / each.name)
    _chown(new, -1, was.st_gid)
    _chown(new, was.st_uid, -1)  # Only root can, who would else lock the owner out.
    mode = stat.S_IMODE(was.st_mode)
    if new.stat().st_gid != was.st_gid:  # Another group must not gain what that one was given.
        mode &= ~0o070 | (mode & 0o007) << 3
    # With an access control list, the mode's bits for the group are only a limit.
    with contextlib.suppress(OSError, AttributeError):
        os.setxattr(new, _ACL, os.getxattr(old, _ACL))
    _chmod(new, mode)


def _chown(ours: Path, owner: int, group: int) -> None:
    with contextlib.suppress(OSError, AttributeError):  # Windows has no such call.
        os.chown(ours, owner, group)


def _chmod(ours: Path, mode: int) -> None:
    with contextlib.suppress(OSError):  # FAT and some network disks refuse every change.
        ours.chmod(mode)
