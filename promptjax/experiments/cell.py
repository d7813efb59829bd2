"""The settings of one cell of a grid."""

import contextlib
import dataclasses
import typing
from collections.abc import Iterator
from typing import Any

from promptjax.errors import PromptjaxError, respell_options
from promptjax.methods.registry import METHODS
from promptjax.pipeline.options import AUTO, OPTIONS, Options, require_choice, require_count
from promptjax.tuning.settings import WHOLE_MODEL_MODES, Settings

# The `template` that stands for all of a task's, and the one that has a T5 write them.
ALL, GENERATED = "all", "generated"
# The `method` that measures the texts themselves, and classifies nothing.
PERPLEXITY = "perplexity"
_TUNING = ("steps", "epochs", "learning_rate", "batch_size", "upsample", "dropout", "dev", "source")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Cell:
    """One value for each setting. `docs/sweeps.md` says what they mean."""

    task: str
    model: str | None = None
    revision: str | None = None
    dtype: str = "float32"
    batch_tokens: int | None = None
    shard: bool | None = None
    cache: bool = True
    max_length: int | None = None
    windows: int | None = None
    seed: int = 0

    labels: str | None = None
    template: int | str | tuple[int | str, ...] = ALL
    generator: str | None = None

    method: str = "auto"
    effort: str = "medium"
    demos: str | None = None
    select: str | None = None
    calibration: str | None = None
    prior: str | None = None
    reduction: str = "mean"
    end_token: bool = True
    special_tokens: bool = True
    perplexity: bool = False

    k: int | str = 0
    split: int | None = None
    sampling: str = "uniform"
    imbalance: float | None = None
    unseen: int = 0

    mode: str | None = None
    steps: int | None = None
    epochs: int | None = None
    learning_rate: float | None = None
    batch_size: int | None = None
    upsample: bool = False
    dropout: bool | None = None
    dev: bool = False
    source: str | None = None

    max_rows: int | None = None
    data_seed: int = 0
    min_characters: int | None = None
    max_characters: int | None = None
    balance: bool = False
    prefix: str = ""

    def __post_init__(self) -> None:
        for name, kinds in KINDS.items():
            value = getattr(self, name)
            if float in kinds and type(value) is int:
                object.__setattr__(self, name, float(value))
            elif type(value) not in kinds:
                spelled = " or ".join(kind.__name__.removesuffix("Type") for kind in kinds)
                raise PromptjaxError(f"config.{name} must be {spelled}, not {value!r}.")
        with as_settings():
            require_choice("method", self.method, (AUTO, *METHODS, PERPLEXITY))
            require_choice("sampling", self.sampling, ("uniform", "balanced"))
            require_choice("demos", self.demos or "none", OPTIONS["demos"].choices)
            require_count("max_rows", self.max_rows)
            for name in ("split", "unseen", "data_seed"):
                require_count(name, getattr(self, name), least=0)
            require_choice("select", self.select or "ensemble", OPTIONS["select"].choices)
            if self.k != ALL:
                require_count("k", self.k, least=0)
            if self.mode is not None:
                self.tuning()
        if self.imbalance is not None and not 0 <= self.imbalance <= 1:
            raise PromptjaxError(f"config.imbalance is a share from 0 to 1, not {self.imbalance}.")

    @property
    def trains(self) -> bool:
        """Whether it is given labelled texts."""
        return self.k != 0 or self.split is not None

    @property
    def is_full_auto(self) -> bool:
        asked = Options(select=self.select, calibration=self.calibration)
        return self.method == AUTO and asked.is_full_auto

    def unused_settings(self) -> set[str]:
        """The settings that have no part in its result."""
        classifies = self.method != PERPLEXITY
        reads = METHODS[self.method].options if self.method in METHODS else frozenset()
        tunes = classifies and self.mode is not None
        learns = tunes or self.is_full_auto or ("demos" in reads and self.demos != "none")
        draws = learns and self.split is None and self.k != 0
        by_chance = classifies and self.select in ("random", "ppl_global")
        has_a_part = {
            ("select", "calibration", "prior", "perplexity", "mode", "windows"): classifies,
            ("labels", "template"): classifies and self.mode != "conventional",
            ("generator",): classifies and self.template == GENERATED,
            ("special_tokens",): not classifies or self.needs_perplexities,
            ("reduction",): "reduction" in reads,
            ("end_token",): "end_token" in reads,
            ("demos",): "demos" in reads and not tunes,
            _TUNING: tunes,
            ("split",): learns,
            ("k",): learns and self.split is None,
            ("sampling", "imbalance", "unseen"): draws,
            ("effort",): self.is_full_auto,
            ("seed",): self.is_full_auto or by_chance or (learns and self.trains),
        }
        return {name for names, used in has_a_part.items() if not used for name in names}

    def settled(self) -> "Cell":
        """With the unused settings at their defaults, so that cells with one result are equal."""
        cell = dataclasses.replace(
            self, **{name: DEFAULTS[name] for name in self.unused_settings()}
        )
        if cell.demos is None and "demos" not in cell.unused_settings():
            cell = dataclasses.replace(cell, demos="concat" if cell.trains else "none")
        if cell.k == ALL and (cell.sampling != "uniform" or cell.imbalance is not None):
            raise PromptjaxError("config.sampling and config.imbalance need a number as config.k.")
        with as_settings():
            cell.options()
        return cell

    @property
    def needs_perplexities(self) -> bool:
        return self.perplexity or self.select in ("ppl", "ppl_global")

    def options(self, **prompts: Any) -> Options:
        given = self._among(Options)
        given.update(task=None, labels=None, method=self.method.replace(PERPLEXITY, AUTO))
        return Options(**given | prompts)

    def tuning(self) -> Settings:
        """Unless it is asked for, a frozen body has no dropout, as in the stored cells."""
        dropout = self.mode in WHOLE_MODEL_MODES if self.dropout is None else self.dropout
        return dataclasses.replace(Settings(**self._among(Settings)), dropout=dropout)

    def given(self) -> dict[str, Any]:
        """The settings that are not at their defaults. A setting added later changes nothing."""
        return {k: v for k, v in vars(self).items() if k not in DEFAULTS or v != DEFAULTS[k]}

    def _among(self, kind: type) -> dict[str, Any]:
        return {f.name: getattr(self, f.name) for f in dataclasses.fields(kind) if f.name in KINDS}


# The types that each setting may have.
KINDS = {
    name: tuple(typing.get_origin(kind) or kind for kind in typing.get_args(hint) or [hint])
    for name, hint in typing.get_type_hints(Cell).items()
}
DEFAULTS: dict[str, Any] = {f.name: f.default for f in dataclasses.fields(Cell) if f.name != "task"}
_SPELLINGS = {name: f"config.{name}" for name in KINDS} | {"templates": "config.template"}


@contextlib.contextmanager
def as_settings() -> Iterator[None]:
    """Makes a message about options speak of a config's settings."""
    try:
        yield
    except PromptjaxError as error:
        error.args = (respell_options(str(error), _SPELLINGS),)
        raise
