"""Measures again, and rewrites the tables of figures in the docs: make tables

    PROMPTJAX_SHARED=DATA python benchmarks/tables.py [WORDS ...]

It runs the commands in the `sh` blocks of the pages below, or only those that contain one of the
WORDS. After each, the cells that it printed replace those of the page. All of them take days on
two cores. Evidence and cells in `build/` are reused, so delete that to measure from scratch.
Sentences are left alone: check those beside a changed table, and the processor that they name.
"""

import os
import re
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = ("docs/figures.md", "docs/results.md")
_RULE = re.compile(r"\|(:?-+:?\|)+")

# A table's top left corner, a row's first cell, and a column's heading.
Address = tuple[str, str, str]


def commands(page: str) -> list[str]:
    blocks = re.findall(r"```sh\n(.*?)```", page, re.S)
    return [" ".join(line.split()) for b in blocks for line in b.replace("\\\n", "").splitlines()]


def cells(text: str) -> dict[Address, str]:
    """Those that are not empty, of all the tables in a text."""
    return {
        address: cell
        for _, _, by_address in rows(text.splitlines())
        for address, cell in by_address.items()
        if cell
    }


def rewritten(page: str, measured: Mapping[Address, str]) -> str:
    lines = page.split("\n")
    for number, name, old in rows(lines):
        new = [measured.get(address, cell) for address, cell in old.items()]
        if new != list(old.values()):
            lines[number] = "|".join(["", *(f" {c} " if c else " " for c in [name, *new]), ""])
    return "\n".join(lines)


def rows(lines: Sequence[str]) -> Iterator[tuple[int, str, dict[Address, str]]]:
    """Each row's line number, first cell and other cells. It belongs to the last heading above."""
    corner, columns = "", []
    for number, line in enumerate(lines):
        if not line.startswith("|") or _RULE.fullmatch(line):
            continue
        first, *rest = (cell.strip() for cell in line.strip()[1:-1].split("|"))
        if number + 1 < len(lines) and _RULE.fullmatch(lines[number + 1]):
            corner, columns = first, rest
        elif len(rest) == len(columns):
            name = first.removesuffix(" †").strip("*")
            yield number, first, {(corner, name, c): x for c, x in zip(columns, rest, strict=True)}


def output_of(command: str) -> str | None:
    """It is shown as it comes, too. None if the command fails."""
    print(f"$ {command}", flush=True)
    # A mean over only some tasks must not reach the docs.
    variables = {name: value for name, value in os.environ.items() if name != "TASKS"}
    variables["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    lines = []
    with subprocess.Popen(
        command, shell=True, cwd=ROOT, env=variables, stdout=subprocess.PIPE, encoding="utf-8"
    ) as process:
        for line in process.stdout or ():
            print(line, end="", flush=True)
            lines.append(line)
    return None if process.returncode else "".join(lines)


def copy_into(file: Path, measured: Mapping[Address, str]) -> None:
    """Also names the rows and columns that a measured table keeps, in case one was renamed."""
    page = file.read_text("utf-8")
    file.write_text(rewritten(page, measured), "utf-8")
    shown = {at: cell for *_, row in rows(page.splitlines()) for at, cell in row.items()}
    found = measured.keys() & shown.keys()
    for corner in sorted({at[0] for at in found}):
        own, table = ([at for at in each if at[0] == corner] for each in (found, shown))
        changed = sum(measured[at] != shown[at] for at in own)
        kept = {name for at in table for name in at} - {name for at in own for name in at}
        left = f"; not measured: {'; '.join(sorted(kept))}" if kept else ""
        print(f"{file.name}, table {corner!r}: {changed} of {len(own)} cells changed{left}")


def main(words: Sequence[str]) -> None:
    if not os.environ.get("PROMPTJAX_SHARED"):
        sys.exit("Set PROMPTJAX_SHARED to the folder of data; docs/data.md says what it holds.")
    chosen = [
        (ROOT / name, command)
        for name in PAGES
        for command in commands((ROOT / name).read_text("utf-8"))
        if not words or any(word in command for word in words)
    ]
    if not chosen:
        sys.exit(f"No command in {' or '.join(PAGES)} contains {' or '.join(words)}.")
    failed = []
    for file, command in chosen:
        if (output := output_of(command)) is None:
            failed.append(command)
        else:
            copy_into(file, cells(output))
    if failed:
        sys.exit("\n".join(["These failed, so their figures were not copied:", *failed]))


if __name__ == "__main__":
    main(sys.argv[1:])
