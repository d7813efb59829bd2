"""What a TPU's workers are sent, as one archive, and the script that installs it there."""

import tarfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from promptjax.cli.launch import package, shell
from promptjax.errors import PromptjaxError, os_errors
from promptjax.io import access

# All are in the home folder on a worker.
WORK = "promptjax-work"
ENVIRONMENT = ".promptjax/environment"
ARCHIVE = ".promptjax-bundle.tar"
_WHEELS = ".promptjax/wheels"

# A TPU's image may have too old a Python, and uv fetches one if so. A wheel that has changed may
# keep its version, hence --reinstall-package.
_INSTALL = f"""\
set -e
mkdir -p -m 700 {WORK}
tar -xf {ARCHIVE}
rm {ARCHIVE}
uv=.promptjax/tools/bin/uv
[ -x $uv ] || python3 -m pip install --quiet --upgrade --target=.promptjax/tools uv
[ -x {ENVIRONMENT}/bin/python ] || $uv venv --python=3.11 {ENVIRONMENT}
$uv pip install --python={ENVIRONMENT}/bin/python --reinstall-package=promptjax """


class Bundle(NamedTuple):
    path: Path
    install_script: str


def inside(paths: Sequence[str] | None, flag: str) -> list[Path]:
    """Paths that mean the same in the current folder and in the workers'."""
    for path in paths or []:
        if not path or Path(path).is_absolute() or ".." in Path(path).parts or "://" in path:
            raise PromptjaxError(
                f"--{flag}={path} must be a relative path inside the current folder, since it is "
                "the same path on the workers."
            )
    return [Path(path) for path in paths or []]


def pack(source: str | None, copies: Sequence[Path], scratch: Path, *, dry_run: bool) -> Bundle:
    package.check(source)
    if absent := [path for path in copies if not path.exists()]:
        raise PromptjaxError(f"There is no file or folder {absent[0]} to copy.")
    contents = {f"{WORK}/{path}": path for path in copies}
    if package.is_url(source):
        requirement = f"promptjax[tpu] @ {source}"
    else:
        wheel = Path("promptjax.whl") if dry_run else package.wheel(source, scratch)
        contents[f"{_WHEELS}/{wheel.name}"] = wheel
        requirement = f"./{_WHEELS}/{wheel.name}[tpu]"
    bundle = Bundle(scratch / "bundle.tar", _INSTALL + shell.line([requirement]))
    if not dry_run:
        bundle.path.touch(access.PRIVATE_FILE)  # scp gives the workers' copies the same mode.
        # Links are followed: a model in the hub's cache is nothing but links.
        with (
            os_errors("pack the files to copy"),
            tarfile.open(bundle.path, "w", dereference=True) as archive,
        ):
            for name, path in contents.items():
                archive.add(path, name)
    return bundle
