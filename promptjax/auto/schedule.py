"""Tells how long a job will take, and divides a budget among fitting, checking and answering."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Float

from promptjax.auto.plan import Effort
from promptjax.core.inputs import Text
from promptjax.core.progress import silent
from promptjax.data.sampling import sample
from promptjax.decisions.cascade import WORDS
from promptjax.errors import PromptjaxError
from promptjax.pipeline.fitted import Pipeline
from promptjax.pipeline.pace import pace_of, seconds_for
from promptjax.pipeline.panel import Panel
from promptjax.pipeline.source import Source
from promptjax.pipeline.work import tokens_in, work_of, work_of_words
from promptjax.pipeline.workload import Workload, spoken_duration
from promptjax.runtime import hosts
from promptjax.runtime.journal import Journal

# By default a cascade pays from so many times as many distinct texts as the fit reads.
_LARGE = 2.5
# One text in so many checks it. More would allow bolder thresholds, and cost more than that saves.
_HELD_OUT_OF = 25
_TIMED_TEXTS = 500
_MINUTES_TO_OFFER = 10
USUAL_WORK = 0.3

# Of a budget: the part that is planned, and of that the parts for fitting and for checking.
_PLANNED, _FOR_FITTING, _FOR_CHECKING = 0.95, 0.2, 0.1
_FEWEST_TEXTS, _SECONDS_TO_FIT = 100, 6.0
# To answer a file takes so many times as long as to read it, and this long for each probability.
_BY_READING, _SECONDS_A_NUMBER = 4.0, 2e-6

_ByText = Float[np.ndarray, " text"]


class Schedule:
    """For a classifier with these `sources`, whose last is `asked` about so many classes.

    Attributes:
      taught: How many texts the fit and the stages learn from.
      held_out: The rows that check a cascade. Without any, the job gets no cascade.
      rest: The other rows of `texts`, which are a uniform sample of the job's.
    """

    def __init__(
        self,
        workload: Workload,
        texts: Sequence[Text],
        sources: Sequence[Source],
        *,
        asked: int,
        journal: Journal,
    ) -> None:
        self._workload, self._texts, self._journal = workload, texts, journal
        self._sources, self._asked, self.minutes = list(sources), asked, workload.minutes
        self._timed = sample(texts, size=_TIMED_TEXTS, seed=0)
        self._tokens, self._paces = tokens_in(texts), dict[int, float]()
        self.taught, self.held_out, self.rest = 0, list[Text](), texts

    def plan(self, effort: Effort, *, labelled: int, seed: int) -> None:
        """Sets the attributes. So many `labelled` texts are yet to be read."""
        distinct, sizes = self._workload.distinct, (effort.sample, 0)
        usual = int(np.clip(distinct / _HELD_OUT_OF, effort.sample / 2, 2 * effort.sample))
        if self.minutes is not None and self._texts:
            found = self._once("plan", lambda: self._within_budget(effort, usual, labelled))
            sizes, self._paces = (
                (int(found[0]), int(found[1])),
                dict(enumerate(found[2:].tolist(), WORDS)),
            )
        elif effort.has_cascade and distinct >= _LARGE * effort.sample:
            sizes = effort.sample, usual
        self.taught, checked = sizes
        rows = range(len(self._texts))
        apart = set(sample(rows, size=min(checked, len(rows) // 2), seed=seed + 1))
        self.held_out = [self._texts[row] for row in sorted(apart)]
        self.rest = [self._texts[row] for row in rows if row not in apart]

    def add_source(self, place: int, source: Source) -> None:
        """A small embedder. Only a budget is worth the time that it takes to time it."""
        if self.minutes is not None:
            [pace] = self._once("small", lambda: [pace_of(source, self._timed, asked=1)])
            self._paces[place] = pace

    def in_seconds(self, place: int, work: _ByText) -> _ByText:
        if place not in self._paces:
            self._paces[place] = self._pace(place)
        return self._paces[place] * work

    def seconds_a_text(self) -> float:
        """What is left of the budget for each distinct text."""
        [left] = self._once("left", lambda: [self._left()])
        return float(left) / self._workload.distinct

    def announce_start(self, *, labelled: int) -> None:
        """Before a fit, when the part of the work that a cascade will leave is only a guess."""
        if not self._is_watched:
            return
        distinct, asked = self._workload.distinct, self.taught + len(self.held_out)
        if self.minutes is not None and self.held_out:
            self._announce(60 * self.minutes - self._workload.elapsed, "")
            return
        texts = asked + USUAL_WORK * (distinct - asked) if self.held_out else distinct
        seconds = (texts + labelled) * self._full_seconds() + self._overhead() + _SECONDS_TO_FIT
        self._announce(seconds, "")

    def announce(self, pipeline: Pipeline, more: str = "") -> None:
        """For a classifier that is ready. A small embedder is taken to be as fast as the first."""
        if not self._is_watched:
            return
        work = pipeline.expected_work(self._texts).mean(1) * self._workload.distinct
        places = (place * (place < len(self._sources)) for place in range(WORDS, len(work) - 1))
        seconds = sum(
            self.in_seconds(place, each) for place, each in zip(places, work, strict=True)
        )
        self._announce(float(seconds) + self._overhead(), more)

    @property
    def _is_watched(self) -> bool:
        return bool(self._workload.report) and self._workload.is_long(self._texts)

    def _announce(self, seconds: float, more: str) -> None:
        assert self._workload.report
        line = f"time: about {spoken_duration(seconds)}{more} for {self._workload.rows:,} rows"
        can_hurry = self.minutes is None and self._sources[0].options.refines
        if can_hurry and seconds > 60 * _MINUTES_TO_OFFER and not self._sources[0].is_tuned:
            line += f". `minutes={_MINUTES_TO_OFFER}` would set a limit, at some cost in accuracy."
        self._workload.report(line)

    def _within_budget(self, effort: Effort, usual: int, labelled: int) -> list[float]:
        """How many texts to learn from and to check on, and then each pace."""
        assert self.minutes is not None
        full, distinct = self._full_seconds(), self._workload.distinct
        words = self.in_seconds(WORDS, work_of_words(self._sources[0], self._tokens)).mean()
        left = float(hosts.broadcast(np.array(self._left()))) - _SECONDS_TO_FIT - labelled * full
        paces = [self._paces[place] for place in sorted(self._paces)]
        if left >= distinct * full:
            return [effort.sample, 0, *paces]
        least = min(distinct * full, distinct * words + 2 * _FEWEST_TEXTS * full)
        if left < least:
            # With room to spare, since the next trial will not take just as long.
            enough = math.ceil(1.15 * (self.minutes + (least - left) / _PLANNED / 60) * 2) / 2
            raise PromptjaxError(
                f"`minutes={self.minutes:g}` is too little for {self._workload.rows:,} rows on "
                f"this machine. The least that would do is `minutes={enough:g}`."
            )
        texts = (left - distinct * words) / full
        taught = min(max(_FOR_FITTING * texts, _FEWEST_TEXTS), effort.sample)
        return [taught, max(min(_FOR_CHECKING * texts, usual), _FEWEST_TEXTS), *paces]

    def _left(self) -> float:
        assert self.minutes is not None
        return _PLANNED * 60 * self.minutes - self._workload.elapsed - self._overhead()

    def _overhead(self) -> float:
        numbers = self._workload.rows * len(self._sources[0].classes)
        return _BY_READING * self._workload.reading + _SECONDS_A_NUMBER * numbers

    def _full_seconds(self) -> float:
        """For one text."""
        work = (work_of(each, self._tokens, asked=self._asked) for each in self._sources)
        return float(sum(self.in_seconds(place, each).mean() for place, each in enumerate(work)))

    def _pace(self, place: int) -> float:
        first, texts = self._sources[0], self._timed
        if place != WORDS:
            return pace_of(self._sources[place], texts, asked=self._asked)
        words, weights = Panel([first]).words, np.ones(first.model.config.vocabulary, np.float32)
        work = work_of_words(first, tokens_in(texts)).sum()
        return seconds_for(lambda: words(texts, weights)) / work

    def _once(self, name: str, decide: Callable[[], Sequence[float]]) -> np.ndarray:
        """What a clock has decided stays so in a resumed job, and is the same on all hosts."""

        def facts() -> object:
            sources = [each.identity() for each in self._sources]
            return ["schedule", name, self.minutes, self._workload.rows, sources]

        def work(*_: object) -> dict[str, np.ndarray]:
            return {"values": hosts.broadcast(np.array(decide(), float))}

        return self._journal(facts, work, self._texts, silent)["values"]
