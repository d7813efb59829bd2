"""Joins a command line and its flag files into one list, in which no flag silences another."""

import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from absl import flags

from promptjax.errors import PromptjaxError
from promptjax.io.text import read_text

_FLAG_FILE = "flagfile"
# It may be repeated, but those of a flag file give way to others, as a single value does.
_ONE_LIST = "model"


class Expanded(NamedTuple):
    """The arguments with each `--flagfile` replaced by its lines, and the files that were read."""

    arguments: list[str]
    files: list[Path]


class _Given(NamedTuple):
    """A flag as it was written. `name` is None if its values add up, wherever they stand."""

    name: str | None
    words: list[str]


def expand(values: flags.FlagValues, arguments: Sequence[str]) -> Expanded:
    """A flag overrides the same one in a file that is named beside it, and a file an earlier one.

    Refuses a flag that takes one value and comes twice on the command line, or in one file.
    """
    files: list[Path] = []

    def read(arguments: Sequence[str], within: tuple[Path, ...]) -> list[_Given]:
        given, own = list[_Given](), set[str]()
        for each in _grouped(values, arguments):
            if each.name == _FLAG_FILE:
                path = Path(" ".join(each.words[1:]) or each.words[0].partition("=")[2])
                if (path := path.expanduser()).resolve() in map(Path.resolve, within):
                    raise PromptjaxError(f"The flag file {path} includes itself.")
                files.append(path)
                new = [e for e in read(_lines(path), (*within, path)) if e.name not in own]
            elif each.name in own and _is_repeatable(values, each.name):
                given.append(each)
                continue
            elif each.name in own:
                place = f" in the flag file {within[-1]}" if within else ""
                raise PromptjaxError(
                    f"--{each.name} is given twice{place}, and it takes one value. Give it once."
                )
            else:
                own |= {each.name} if each.name else set()
                new = [each]
            replaced = {each.name for each in new} - {None}
            given = [each for each in given if each.name not in replaced] + new
        return given

    return Expanded([word for each in read(arguments, ()) for word in each.words], files)


def _grouped(values: flags.FlagValues, arguments: Sequence[str]) -> Iterator[_Given]:
    """By absl's rules: a flag without `=` takes the next word, unless it is a switch."""
    remaining = iter(arguments)
    for word in remaining:
        name, has_value, _ = word.lstrip("-").partition("=") if word[:1] == "-" else ("", "", "")
        if name not in values and (switch := name.removeprefix("no")) in values:
            name = switch
        flag = values[name] if name in values else None  # noqa: SIM401 (it has no `get`)
        # A config's keys are flags too, and only the arguments name them.
        if flag is None and name != _FLAG_FILE and not name.startswith("config."):
            yield _Given(None, [word])
            continue
        takes_next = not has_value and not (flag is not None and flag.boolean)
        words = [word, *itertools.islice(remaining, int(takes_next))]
        adds_up = _is_repeatable(values, name) and name not in (_FLAG_FILE, _ONE_LIST)
        yield _Given(None if adds_up else name, words)


def _is_repeatable(values: flags.FlagValues, name: str) -> bool:
    return name in values and isinstance(values[name], flags.MultiFlag)


def _lines(path: Path) -> list[str]:
    lines = (line.strip() for line in read_text(path, what="flag file").splitlines())
    return [_unquote(line) for line in lines if line and not line.startswith(("#", "//"))]


def _unquote(line: str) -> str:
    """Quotation marks around a value go, as in a shell."""
    match = re.fullmatch(r"""(--?[\w.+-]+)(?:\s*=\s*|\s+)(?:"([^"]*)"|'([^']*)'|(.*))""", line)
    return f"{match[1]}={match[2] or match[3] or match[4] or ''}" if match else line
