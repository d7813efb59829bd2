"""A config's values, checked and multiplied out into cells."""

import dataclasses
import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Annotated, Any, NamedTuple

import msgspec

from promptjax.errors import PromptjaxError, did_you_mean
from promptjax.experiments.cell import ALL, GENERATED, KINDS, Cell
from promptjax.experiments.datasets import FILE_KEYS
from promptjax.io.validation import validated
from promptjax.prompts.task import built_in_tasks
from promptjax.reports.sweep.measures import MEASURES

_DATA_KEYS = ["task", "labels", "templates", "train", "dev", "test", *FILE_KEYS]
# In the report these settings get no rows: tasks are columns, models are groups of rows, and a
# row averages over the rest.
_NOT_ROWS = ("task", "model", "seed", "split", "template")
_MOST_CELLS = 100_000
_Figures = Annotated[dict[str, Any], msgspec.Meta(description="a dict, by variant")]
_Pairs = Annotated[list[tuple[str, str]], msgspec.Meta(description="a list of pairs of variants")]


def _dict_with(required: Mapping[str, Any], optional: Mapping[str, Any]) -> type[msgspec.Struct]:
    fields = [(key, kind, None) for key, kind in optional.items() if key not in required]
    return msgspec.defstruct("Keys", [*required.items(), *fields], forbid_unknown_fields=True)


def _list_of_dicts(optional: Iterable[str], **required: Any) -> Any:
    entry: Any = _dict_with(required, dict.fromkeys(optional, Any))
    rule = f"a list of dicts with {', '.join(required)}"
    return Annotated[list[entry], msgspec.Meta(description=rule)]


# The values of settings are checked by `Cell`.
_CONFIG = _dict_with(
    required={},
    optional=dict.fromkeys([*KINDS, "title", "only", "metrics"], Any)
    | dict(
        variants=_list_of_dicts(KINDS, name=Annotated[str, msgspec.Meta(description="a string")]),
        by_task=_list_of_dicts(KINDS, task=Any),
        data=_list_of_dicts(_DATA_KEYS, name=Any),
        published=_list_of_dicts(["model", "metric"], source=Any, tasks=Any, figures=_Figures),
        compare=_Pairs | None,
    ),
)


class Slot(NamedTuple):
    """A cell with its row in the report: a variant, and the values of the settings that vary."""

    variant: str
    axes: tuple[tuple[str, Any], ...]
    cell: Cell


@dataclasses.dataclass(frozen=True)
class Grid:
    """One config.

    Attributes:
      data: The data sets that it defines, by name.
      layout: What the report needs to know.
      notes: For the user, the variants that kept their own value despite an override.
    """

    slots: Sequence[Slot]
    data: Mapping[str, Mapping[str, Any]]
    layout: Mapping[str, Any]
    notes: Sequence[str]


def make_grids(configs: Sequence[Mapping[str, Any]], overrides: Mapping[str, Any]) -> list[Grid]:
    """`overrides` are by setting, or by `VARIANT.setting`."""
    for config in configs:
        _check(config)
    names = [each["name"] for config in configs for each in config.get("variants", ())]
    only = _values(overrides.get("only", ()))
    for key in overrides:
        _require_known([key.rpartition(".")[2]], [*KINDS, "title", "only"], "--config.KEY")
    _require_known(
        [*only, *(k.rpartition(".")[0] for k in overrides if "." in k)], names, "variants"
    )
    return [grid for config in configs if (grid := _grid(config, overrides)).slots]


def _grid(config: Mapping[str, Any], overrides: Mapping[str, Any]) -> Grid:
    data = {each["name"]: each for each in config.get("data", ())}
    common = {k: v for k, v in overrides.items() if k in KINDS}
    base = {"task": list(data)} | {k: v for k, v in config.items() if k in KINDS}
    only = _values(overrides.get("only", config.get("only", ())))
    slots: dict[Slot, None] = {}
    notes = []
    for variant in config.get("variants") or [{"name": ""}]:
        if only and variant["name"] not in only:
            continue
        name, own = variant["name"], {k: v for k, v in variant.items() if k != "name"}
        by_variant = {k: overrides[f"{name}.{k}"] for k in KINDS if f"{name}.{k}" in overrides}
        notes += [
            f"{name} keeps its own {key}; --config.{name}.{key} sets that."
            for key in common
            if key in own and key not in by_variant
        ]
        if not (tasks := _values((base | common | own | by_variant)["task"])):
            raise PromptjaxError(f"{config['title']} has no task; set config.task or config.data.")
        for task in tasks:
            settings = dict(base)
            for each in config.get("by_task", ()):
                settings |= each if task in _values(each["task"]) else {}
            settings |= common | own | by_variant | {"task": task}
            slots |= dict.fromkeys(itertools.islice(_slots(name, settings), _MOST_CELLS + 1))
            if len(slots) > _MOST_CELLS:
                raise PromptjaxError(f"The grid is over the limit of {_MOST_CELLS:,} cells.")
    layout = {
        "title": str(overrides.get("title", config["title"])),
        "metrics": _values(config.get("metrics", ("accuracy", "perplexity"))),
        "compare": config.get("compare"),
        "published": list(map(_published, config.get("published", ()))),
    }
    return Grid(list(slots), data, layout, notes)


def _published(entry: Mapping[str, Any]) -> dict[str, Any]:
    figures = {variant: _values(row) for variant, row in entry["figures"].items()}
    return {"metric": "accuracy", **entry, "tasks": _values(entry["tasks"]), "figures": figures}


def _slots(variant: str, settings: Mapping[str, Any]) -> Iterator[Slot]:
    values = {name: _values(value) for name, value in settings.items()}
    if empty := [name for name, each in values.items() if not each]:
        raise PromptjaxError(f"config.{empty[0]} is an empty list, which leaves no cell.")
    varied = [name for name in KINDS if len(values.get(name, ())) > 1]
    for point in itertools.product(*values.values()):
        pairs = zip(values, point, strict=True)
        given: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in pairs}
        asked = Cell(**given)
        cell, unused = asked.settled(), asked.unused_settings()
        pool = cell.template in (ALL, GENERATED) or isinstance(cell.template, tuple)
        # Single templates are averaged in one row, but each pool of them has its own.
        no_rows = unused | set(_NOT_ROWS) - ({"template"} if pool else set())
        axes = [name for name in varied if name not in no_rows]
        yield Slot(variant, tuple((name, getattr(cell, name)) for name in axes), cell)


def _values(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple | range) else [value]


def _check(config: Mapping[str, Any]) -> None:
    validated(config, _CONFIG, prefix="config.")
    names = [each["name"] for each in config.get("variants", ())]
    if len(set(names)) < len(names):
        raise PromptjaxError("Each of config.variants needs a string of its own as its name.")
    _require_known(_values(config.get("only", ())), names, "variants")
    _require_known(_values(config.get("metrics", ())), MEASURES, "config.metrics")
    for pair in config.get("compare") or ():
        _require_known(pair, names, "variants")
    tasks = [*built_in_tasks(), *_values(config.get("task", ()))]
    tasks += [each["name"] for each in config.get("data", ())]
    tasks += [t for each in config.get("variants", ()) for t in _values(each.get("task", ()))]
    for each in config.get("by_task", ()):
        _require_known(_values(each["task"]), list(map(str, tasks)), "the tasks")
    for each in config.get("published", ()):
        _require_known([each.get("metric", "accuracy")], MEASURES, "config.published")
        figures = each["figures"]
        if any(len(_values(row)) != len(_values(each["tasks"])) for row in figures.values()):
            raise PromptjaxError(f"{each['source']} needs, by variant, a figure for each task.")
        _require_known(figures, names or [""], "variants")


def _require_known(names: Collection[Any], known: Collection[str], where: str) -> None:
    for name in names:
        if name not in known:
            hint = did_you_mean(str(name), known) or f" There are: {', '.join(known) or 'none'}."
            raise PromptjaxError(f"{name!r} is unknown in {where}.{hint}")
