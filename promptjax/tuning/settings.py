"""What a user can ask of tuning, and the papers' defaults. Nothing here imports JAX."""

import dataclasses
import math
import numbers
from collections.abc import Iterable, Sequence
from typing import Any

from promptjax.errors import PromptjaxError
from promptjax.methods.registry import METHODS
from promptjax.pipeline.options import AUTO, Options, require_choice, require_count

MODES = ("prompt", "head", "transform", "full", "conventional")
# The methods that each mode can be trained for. For a kind of model, the first is the default.
METHODS_OF_MODE = {
    mode: [name for name, row in METHODS.items() if mode in row.tuning_modes] for mode in MODES
}
# The mode of distilling: `conventional`, but on probabilities and with a frozen vocabulary.
STUDENT = "student"
# What is kept where the development texts find that tuning only did harm.
UNTUNED = "untuned"
WHOLE_MODEL_MODES = ("full", "conventional", STUDENT)
# Those that put a new classifier on an encoder, and read no template.
POOLED_MODES = ("conventional", STUDENT)
# The most texts that a student learns from. With its two special tokens, a text fills one row.
STUDENT_TEXTS, STUDENT_TOKENS = 20_000, 126
_STUDENT_LAYERS, _STUDENT_RATE, _STUDENT_EPOCHS, _LEAST_STUDENT_STEPS = 6, 2e-4, 4, 100


@dataclasses.dataclass(frozen=True, kw_only=True)
class Plan:
    """Settings with the defaults filled in.

    Attributes:
      rates: Each gets a run of its own, and the development texts choose among them.
      horizon: The step at which the rate would reach zero, or None for a constant rate.
      clip: The largest norm of a gradient, if there is one.
      dropout: Whether the body has dropout. None means that it has if it trains, and else not.
    """

    steps: int
    batch_size: int
    rates: tuple[float, ...]
    horizon: int | None
    clip: float | None
    weight_decay: float
    dropout: bool | None = None

    def as_record(self) -> dict[str, Any]:
        """As saved classifiers, and the keys of stored runs and sweeps, spell it."""
        schedule = dict(steps=self.steps, batch_size=self.batch_size, rates=self.rates)
        schedule |= dict(horizon=self.horizon, clip=self.clip, weight_decay=self.weight_decay)
        return schedule if self.dropout is None else schedule | dict(dropout=self.dropout)

    def has_dropout(self, mode: str) -> bool:
        return mode in WHOLE_MODEL_MODES if self.dropout is None else self.dropout

    def rate_at(self, step: int, rate: float) -> float:
        return rate if self.horizon is None else rate * (1 - step / self.horizon)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """The flags of `promptjax tune` that `classify` lacks."""

    mode: str
    steps: int | None = None
    epochs: int | None = None
    learning_rate: float | Sequence[float] | None = None
    batch_size: int | None = None
    upsample: bool = False
    dropout: bool | None = None
    remat: bool | None = None
    checkpoint_every: int | None = None

    def __post_init__(self) -> None:
        if self.mode != STUDENT:
            require_choice("mode", self.mode, MODES)
        for name in ("steps", "epochs", "batch_size", "checkpoint_every"):
            require_count(name, getattr(self, name))
        if self.steps is not None and self.epochs is not None:
            raise PromptjaxError("`steps` and `epochs` both say how long to train; give one.")
        if not all(isinstance(rate, numbers.Real) and 0 < rate < math.inf for rate in self._rates):
            raise PromptjaxError(
                "`learning_rate` must be a number above 0, such as 0.01, or a list of them, not "
                f"{self.learning_rate!r}."
            )

    def check(self, options: Options, *, dev: bool) -> None:
        """Refuses options that this mode cannot be trained with."""
        require_choice("mode", self.mode, MODES)
        methods = METHODS_OF_MODE[self.mode]
        if options.method not in (AUTO, *methods):
            raise PromptjaxError(
                f"`mode={self.mode}` takes `method={' or '.join(methods)}`, not {options.method}."
            )
        unused = ("demos", "select", "calibration", "prior", "windows", "other", "multi_label")
        for name in (*unused, "threshold"):
            if getattr(options, name) not in (None, False, "none") and (
                (name, getattr(options, name)) != ("select", "ensemble")
            ):
                raise PromptjaxError(f"`{name}` has no part in tuning; leave it out.")
        if self.mode in WHOLE_MODEL_MODES and options.dtype == "bfloat16":
            raise PromptjaxError(
                f"`mode={self.mode}` makes updates that {options.dtype} would round away; use "
                "`dtype=float32`. The tuned classifier can run in either."
            )
        if len(self._rates) > 1 and not dev:
            raise PromptjaxError("Choosing among several of `learning_rate` needs a `dev` file.")

    def plan(self, options: Options, *, examples: int, dev: bool) -> Plan:
        """Lu et al.'s settings for a whole masked model, and otherwise those of Min et al."""
        whole = self.mode in WHOLE_MODEL_MODES
        lu = whole and METHODS[options.method].kind == "masked"
        if lu:
            batch_size, rate = 2, 1e-4
        else:
            batch_size = (options.task and options.read_task().batch_size) or 32
            rate = {"full": 1e-5, "prompt": 0.01}.get(self.mode, 0.001)
        batch_size = int(min(self.batch_size or batch_size, examples))
        epoch = math.ceil(examples / batch_size)
        steps = int(self.steps or (self.epochs or 0) * epoch or (20 * epoch if lu else 100))
        candidates = (1e-4, 3e-5, 1e-5) if whole else (0.1, 0.01, 0.001)
        # Without dropout a channel's prompt learns the training texts by heart.
        usual = whole or (self.mode, options.method) == ("prompt", "channel")
        dropout = usual if self.dropout is None else bool(self.dropout)
        return Plan(
            steps=steps,
            batch_size=batch_size,
            rates=tuple(map(float, self._rates)) or (candidates if dev else (rate,)),
            horizon=None if lu else 4 * steps,
            clip=None if lu else 1.0,
            weight_decay=0.01 if lu else 0.0,
            dropout=None if dropout == whole else dropout,
        )

    def student_plan(self, *, examples: int, layers: int) -> Plan:
        """A deeper encoder knows more, and would forget it at the same rate and length."""
        depth = max(layers / _STUDENT_LAYERS, 1)
        size = int(min(self.batch_size or 32, examples))
        steps = math.ceil(examples / size) * int(self.epochs or max(_STUDENT_EPOCHS / depth, 2))
        steps = steps if self.epochs else max(steps, _LEAST_STUDENT_STEPS)
        rates = tuple(map(float, self._rates)) or (_STUDENT_RATE / min(depth, 2) ** 2,)
        return Plan(
            steps=steps, batch_size=size, rates=rates, horizon=steps, clip=1.0, weight_decay=0.01
        )

    @property
    def _rates(self) -> list[float]:
        if self.learning_rate is None:
            return []
        given = self.learning_rate
        return list(given) if isinstance(given, Iterable) else [given]


def require_exportable(mode: str | None) -> None:
    if mode not in WHOLE_MODEL_MODES:
        raise PromptjaxError(
            "Only a model tuned with `mode=full` or `mode=conventional` can be exported, or a "
            "distilled one; the others leave the models' own weights as they are."
        )
