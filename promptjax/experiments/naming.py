"""What a cell and its row are called, from its entry in `sweep.json`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

Entry = Mapping[str, Any]


def row_name(entry: Entry) -> str:
    words = [_spell(name, value) for name, value in entry["axes"] if value is not None]
    return ", ".join(filter(None, [entry["variant"], *words])) or method_of(entry)


def method_of(entry: Entry) -> str:
    return entry["settings"].get("method", "auto")


def task_name(entry: Entry) -> str:
    return short(entry["settings"]["task"])


def run_name(entry: Entry) -> str:
    """What tells a cell from the others that its row sums up."""
    settings, in_row = entry["settings"], dict(entry["axes"])
    names = (name for name in ("template", "split", "seed") if name not in in_row)
    return ", ".join(_spell(name, settings[name]) for name in names if name in settings)


def cell_name(entry: Entry) -> str:
    parts = [task_name(entry), short(entry["model"]), row_name(entry), run_name(entry)]
    return " / ".join(filter(None, parts))


def short(name: str) -> str:
    """A long path by its last two parts. A hub name has no more."""
    parts = Path(name).parts
    return "/".join(parts[-2:]) if len(parts) > 2 else name


def _spell(name: str, value: Any) -> str:
    if isinstance(value, list | tuple):
        value = " | ".join(value)
    return str(value) if name == "method" else f"{name}={value}"
