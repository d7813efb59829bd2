"""What a user can ask of a classifier, checked before anything heavy is imported or loaded.

Each option is declared here once. Its flag, its checks, and whether it counts in a cache's key or
can be changed on a saved classifier, all follow from that. `tests/pipeline/test_options.py` holds
the estimator's arguments, a sweep's settings and the stored names to it.
"""

import dataclasses
import enum
import numbers
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from promptjax.core.shape import Shape
from promptjax.errors import PromptjaxError, did_you_mean
from promptjax.methods.registry import METHODS, methods_that_read, section_of
from promptjax.prompts.names import catch_all_among
from promptjax.prompts.task import Prompts, Task, load_task
from promptjax.prompts.verbalizer import Labels, Verbalizer, number_of

AUTO = "auto"
VARIANTS = ("original", "within_word")

# The most unlabelled texts that a decision is fitted on.
FIT_TEXTS = 5000
# Perplexity costs a forward pass a token, so the lowest template is found on fewer.
PERPLEXITY_TEXTS = 200
# The texts that a T5 writes templates for, and the width of its search.
GENERATION_TEXTS, BEAMS = 50, 10


class Affects(enum.Enum):
    """The first thing that an option has a part in."""

    INPUT = enum.auto()
    PROMPTS = enum.auto()
    SHAPE = enum.auto()
    CHECKPOINT = enum.auto()
    SCORES = enum.auto()
    DECISION = enum.auto()
    POLICY = enum.auto()
    SPEED = enum.auto()


@dataclasses.dataclass(frozen=True)
class Option:
    """A string, unless it is a `switch`, one of `choices`, or a whole number from `least` up.

    Attributes:
      changeable: Whether a saved classifier can be loaded with another value.
      flag: Its name on the command line, if it is a list, of which the flag gives one item.
    """

    affects: Affects
    help: str
    default: Any = None
    choices: Sequence[str] = ()
    least: int | None = None
    switch: bool = False
    changeable: bool = False
    flag: str | None = None


def _option(affects: Affects, help: str, **facts: Any) -> Any:
    option = Option(affects, help, **facts)
    return dataclasses.field(default=option.default, metadata={"option": option})


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    """The flags of `promptjax classify`, and the arguments of `PromptClassifier`."""

    labels: Labels | None = _option(
        Affects.PROMPTS,
        "Class names, as in negative,positive; or with words: 0=terrible|bad,1=great.",
    )
    descriptions: Mapping[str, str] | None = _option(
        Affects.PROMPTS, "What each class means, by its name. Their flag is --classes."
    )
    templates: str | Sequence[str] | None = _option(
        Affects.PROMPTS,
        "As in '{text} It was {label}.'; may be repeated. Default: built-in ones.",
        flag="template",
    )
    task: str | Path | None = _option(
        Affects.PROMPTS, "A built-in task, such as sst2, or a TOML file; instead of the above."
    )
    other: str | None = _option(
        Affects.SHAPE,
        "The answer for a text that fits no class. Default: under auto, a class such as other.",
    )
    multi_label: bool = _option(
        Affects.SHAPE, "Give a text any number of classes.", default=False, switch=True
    )
    threshold: float | str | Mapping[str, float] | None = _option(
        Affects.POLICY,
        "The probability from which a class is given, as in refund=0.3,card=0.6. A bare number is "
        "for --other, or with --multi_label for all classes.",
        changeable=True,
    )
    text_column: str | Sequence[str] | None = _option(
        Affects.INPUT,
        "The column of texts; repeat it for the parts of one text. Default: text.",
        flag="text_column",
        changeable=True,
    )
    pair_column: str | None = _option(
        Affects.INPUT, "The column of a pair's second text, which is {pair}.", changeable=True
    )
    model: str | Path | Sequence[str | Path] | None = _option(
        Affects.CHECKPOINT,
        "A hub name or a folder. auto takes several, and then uses just those. Default: by "
        "language and method.",
        flag="model",
        changeable=True,
    )
    revision: str | None = _option(
        Affects.CHECKPOINT, "The model's branch, tag or commit on the hub.", changeable=True
    )
    method: str = _option(
        Affects.SCORES, "How texts are scored.", default=AUTO, choices=(AUTO, *METHODS)
    )
    effort: str = _option(
        Affects.DECISION,
        "How auto trades accuracy for time and downloads.",
        default="medium",
        choices=("low", "medium", "high"),
    )
    demos: str | None = _option(
        Affects.SCORES,
        "How a causal method shows --train to the model. Default: concat.",
        choices=("none", "concat", "ensemble"),
    )
    select: str | None = _option(
        Affects.DECISION,
        "How several templates are used. Default: ensemble.",
        choices=("ensemble", "ppl", "ppl_global", "mi", "random"),
    )
    calibration: str | None = _option(
        Affects.DECISION,
        "Default: none for a named method.",
        choices=("none", "content_free", "batch", "prior"),
    )
    prior: str | Mapping[str, float] | None = _option(
        Affects.DECISION, "Class shares, as in negative=0.1,positive=0.9."
    )
    reduction: str = _option(
        Affects.SCORES,
        "Of a causal score's log-probabilities.",
        default="mean",
        choices=("mean", "sum"),
    )
    end_token: bool = _option(
        Affects.SCORES, "Include the end token in a causal score.", default=True, switch=True
    )
    special_tokens: bool = _option(
        Affects.SCORES,
        "In a perplexity, give the model its start and end tokens as context.",
        default=True,
        switch=True,
    )
    max_length: int | None = _option(
        Affects.SCORES,
        "The most tokens to keep of a text. Default: by --effort under auto, 256 with "
        "demonstrations, or else what fits the model.",
        least=1,
        changeable=True,
    )
    windows: int | None = _option(
        Affects.SCORES,
        "Read a long text in up to so many windows. Default: by --effort under auto, or else 1.",
        least=1,
        changeable=True,
    )
    dtype: str = _option(
        Affects.SCORES,
        "The type to compute in. auto is the device's fastest for --method=auto, or else float32.",
        default=AUTO,
        choices=(AUTO, "float32", "bfloat16"),
        changeable=True,
    )
    batch_tokens: int | None = _option(
        Affects.SPEED,
        "The tokens in one device's batch; lower it to save memory.",
        least=1,
        changeable=True,
    )
    shard: bool | None = _option(
        Affects.SPEED,
        "Split the weights among the devices. Default: where copies would fill half of each.",
        switch=True,
        changeable=True,
    )
    cache: bool = _option(
        Affects.SPEED,
        "Let auto keep what its models said of each text, up to 1 GB, for later runs.",
        default=True,
        switch=True,
        changeable=True,
    )
    seed: int = _option(
        Affects.DECISION, "Seeds every random choice.", default=0, least=0, changeable=True
    )

    def __post_init__(self) -> None:
        for name, option in OPTIONS.items():
            if (value := getattr(self, name)) is None and option.default is None:
                continue
            if option.choices:
                require_choice(name, value, option.choices)
            if option.least is not None:
                require_count(name, "None" if value is None else value, least=option.least)
            readers = methods_that_read(name)
            is_common = len(readers) in (0, len(METHODS))
            if (
                not is_common
                and self.method not in readers
                and value not in (option.default, "none")
            ):
                raise PromptjaxError(
                    f"`{name}` is for `method={' or '.join(readers)}`, not {self.method}."
                )
        if self.prior is not None and self.calibration not in (None, "prior"):
            raise PromptjaxError(
                f"`prior` has no part in `calibration={self.calibration}`; leave one of them out."
            )
        if self.effort != OPTIONS["effort"].default and not self.is_full_auto:
            raise PromptjaxError(
                "`effort` is for `method=auto`, without `select` or `calibration`."
            )
        self._check_models()
        self._check_shape()

    def _check_models(self) -> None:
        models = self.models
        if self.model is not None and not (models and all(models)):
            raise PromptjaxError("`model` is empty. Give a hub name or a folder, or leave it out.")
        if self.revision is not None and len(models) != 1:
            raise PromptjaxError("`revision` needs the one `model` that it is a revision of.")
        if len(models) > 1 and not self.is_full_auto:
            raise PromptjaxError(
                f"`model` names {len(models)} models. Only `method=auto`, without `select` or "
                "`calibration`, takes more than one."
            )

    def _check_shape(self) -> None:
        if not isinstance(self.other, str | None):
            raise PromptjaxError(f"`other` must be the name of a class, not {self.other!r}.")
        readers = [name for name, row in METHODS.items() if row.gives == "log_odds"]
        if (self.other or self.multi_label) and not (self.is_full_auto or self.method in readers):
            remedy = "; for this one, put that class among the `labels`" * (not self.multi_label)
            raise PromptjaxError(
                f"`{'multi_label' if self.multi_label else 'other'}` needs to know how well each "
                "class fits by itself, and this method only compares classes. It is for "
                f"`method={' or '.join(readers)}`, and for auto without `select` or "
                f"`calibration`{remedy}."
            )
        for name in ("select", "calibration", "prior") if self.multi_label else ():
            if getattr(self, name) not in (None, "none", "ensemble"):
                raise PromptjaxError(f"`{name}` is for one class a text, not for `multi_label`.")

    @property
    def models(self) -> list[str]:
        """Those that `model` names, each once."""
        return model_names(self.model)

    @property
    def is_full_auto(self) -> bool:
        """Whether `auto` decides in its own way. Naming a selection or a calibration stops it."""
        return self.method == AUTO and self.select in (None, "ensemble") and not self.calibration

    @property
    def uses_labels(self) -> bool:
        return self.is_full_auto or (
            self.method in methods_that_read("demos") and self.demos != "none"
        )

    def affecting(self, *what: Affects) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names_affecting(*what)}

    def read_shape(self) -> Shape:
        return self.shape_of(self.read_task().classes)

    def shape_of(self, classes: Sequence[str]) -> Shape:
        other = number_of(self.other, classes) if self.other else None
        if self.other is None and self.is_full_auto:
            other = catch_all_among(classes, multi_label=self.multi_label)
        return Shape(tuple(classes), other, self.multi_label)

    def read_prompts(self) -> Prompts:
        prompts = self.read_task().prompts(section_of(self.method))
        if prompts.templates and prompts.for_pairs != (self.pair_column is not None):
            raise PromptjaxError(
                "The templates hold {pair}, so `pair_column` must name the column of second texts."
                if prompts.for_pairs
                else "The texts are pairs, so each template needs {pair} beside {text}."
            )
        return prompts

    def read_task(self) -> Task:
        task = self._named_task()
        return task if self.descriptions is None else task.with_descriptions(self.descriptions)

    def _named_task(self) -> Task:
        if self.task is not None:
            if self.labels is not None or self.templates is not None:
                raise PromptjaxError("`task` replaces `labels` and `templates`; give it or them.")
            task = load_task(self.task)
            return task.with_class(self.other) if self.other else task
        if self.labels is None:
            raise PromptjaxError(
                "The classes are needed: give `task`, or names as in `labels=negative,positive`."
            )
        return Task(Prompts.of(Verbalizer.of(self.labels, also=self.other), self.templates))


OPTIONS: Mapping[str, Option] = {f.name: f.metadata["option"] for f in dataclasses.fields(Options)}


def names_affecting(*what: Affects) -> list[str]:
    return [name for name, option in OPTIONS.items() if option.affects in what]


def model_names(model: object) -> list[str]:
    names = [] if model is None else [model] if isinstance(model, str | os.PathLike) else model
    if not isinstance(names, Sequence) or not all(isinstance(n, str | os.PathLike) for n in names):
        raise PromptjaxError(f"`model` must be a name, a folder or a list of them, not {model!r}.")
    return list(dict.fromkeys(map(str, names)))


def require_choice(name: str, value: object, choices: Sequence[str]) -> None:
    if value not in choices:
        raise PromptjaxError(
            f"`{name}` must be one of {', '.join(choices)}, not {value!r}."
            f"{did_you_mean(str(value), choices)}"
        )


def require_count(name: str, value: object, *, least: int = 1) -> None:
    if value is not None and not (isinstance(value, numbers.Integral) and int(value) >= least):
        raise PromptjaxError(f"`{name}` must be a whole number from {least} up, not {value!r}.")
