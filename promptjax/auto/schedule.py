"""Divides a job's texts into those to learn from and those that check a cascade."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from promptjax.auto.plan import Effort
from promptjax.auto.timing import SECONDS_TO_FIT, Timing
from promptjax.core.inputs import Text
from promptjax.data.sampling import sample, sample_beside
from promptjax.pipeline.fitted import Pipeline
from promptjax.pipeline.options import FIT_TEXTS

# By default a cascade pays from so many times as many distinct texts as the fit reads.
_LARGE = 2.5
# One text in so many is held out to check a cascade. More would cost more than they save.
_HELD_OUT_OF = 25
# The fractions of a budget that go to fitting and to checking.
_FOR_FITTING, _FOR_CHECKING = 0.2, 0.1
_FEWEST_TEXTS = 100


class Schedule(NamedTuple):
    """A job's texts, by their use.

    Attributes:
      held_out: The rows that check a cascade. Without any, the job gets no cascade.
      rest: The texts to learn from.
      fit_size: How many of those the fit and the cascade's stages read.
    """

    held_out: Sequence[Text]
    rest: Sequence[Text]
    fit_size: int


def make_schedule(
    timing: Timing,
    texts: Sequence[Text],
    effort: Effort,
    *,
    labelled: int,
    seed: int,
    present: Pipeline | None = None,
) -> Schedule:
    """The `texts` are a uniform sample of the rows. The fit also reads so many `labelled` ones.

    Nothing is to be fitted if the `present` cascade meets a budget that the full classifier misses.
    """
    distinct, distinct_texts = timing.workload.distinct, list(timing.workload.sample)
    usual = int(np.clip(distinct / _HELD_OUT_OF, effort.sample / 2, 2 * effort.sample))
    fit_size, check_size = effort.sample, 0
    if timing.minutes is not None and distinct:
        fit_size, check_size = timing.settle_sizes(
            lambda: _within_budget(timing, effort, usual, labelled, present)
        )
    elif effort.has_cascade and distinct >= _LARGE * effort.sample:
        check_size = usual
    if check_size and not texts:
        texts = distinct_texts
    apart = set(sample(range(len(texts)), size=min(check_size, len(texts) // 2), seed=seed + 1))
    held_out = [texts[row] for row in sorted(apart)]
    rest = [text for row, text in enumerate(texts) if row not in apart]
    if timing.minutes is not None and check_size:  # Time goes by distinct texts, and not by rows.
        rest = sample_beside(held_out, distinct_texts, size=FIT_TEXTS, seed=seed + 2)
    return Schedule(held_out, rest, fit_size)


def _within_budget(
    timing: Timing, effort: Effort, usual: int, labelled: int, present: Pipeline | None
) -> tuple[int, int]:
    """How many texts to learn from and to check on. Raises if the budget is too small for any."""
    full, words, distinct = timing.full_seconds(), timing.words_seconds(), timing.texts_to_ask
    fitting = SECONDS_TO_FIT + labelled * full
    left = timing.seconds_left() - fitting
    if left >= distinct * full:
        return effort.sample, 0
    least = min(distinct * full, distinct * words + 2 * _FEWEST_TEXTS * full)
    if present:
        without_a_fit = distinct * timing.seconds_for(present) - fitting
        if left >= without_a_fit:
            return 0, 0
        least = min(least, without_a_fit)
    if left < least:
        raise timing.workload.too_little(lacking=least - left)
    texts = (left - distinct * words) / full
    fit_size = min(max(_FOR_FITTING * texts, _FEWEST_TEXTS), effort.sample)
    return int(fit_size), int(max(min(_FOR_CHECKING * texts, usual), _FEWEST_TEXTS))
