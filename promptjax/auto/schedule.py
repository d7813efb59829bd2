"""Tells how long a job will take, and divides a budget among fitting, checking and answering."""

from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Float

from promptjax.auto.plan import Effort
from promptjax.core.inputs import Text
from promptjax.data.sampling import sample, sample_beside
from promptjax.decisions.cascade import WORDS
from promptjax.decisions.weighing import Weighing
from promptjax.pipeline.fitted import Pipeline
from promptjax.pipeline.options import FIT_TEXTS
from promptjax.pipeline.pace import decided_once, pace_of, seconds_for
from promptjax.pipeline.panel import Panel
from promptjax.pipeline.repeats import Repeats
from promptjax.pipeline.source import Source
from promptjax.pipeline.work import tokens_in, work_of, work_of_words
from promptjax.pipeline.workload import Workload
from promptjax.runtime import hosts
from promptjax.runtime.journal import Journal

# By default a cascade pays from so many times as many distinct texts as the fit reads.
_LARGE = 2.5
# One text in so many is held out to check a cascade. More would cost more than they save.
_HELD_OUT_OF = 25
_TIMED_TEXTS = 500
# The part of the work that a cascade leaves, if there is no time to rehearse it on enough texts.
_USUAL_WORK, _SECONDS_TO_REHEARSE, _FEWEST_REHEARSED, _MOST_REHEARSED = 0.33, 15.0, 16, 64

# The fractions of a budget that go to fitting and to checking.
_FOR_FITTING, _FOR_CHECKING = 0.2, 0.1
_FEWEST_TEXTS, _SECONDS_TO_FIT = 100, 6.0
# The time outside the models: a multiple of the file's reading time, and seconds per probability.
_BY_READING, _SECONDS_A_NUMBER = 4.0, 2e-6

_ByText = Float[np.ndarray, " text"]


class Schedule:
    """Times a job's sources, and divides its texts into those to learn from and to check on.

    The `texts` are a uniform sample of the job's rows. The last of the `sources` is `asked` about
    so many classes for each text.

    Attributes:
      taught: How many texts the fit and the stages learn from.
      held_out: The rows that check a cascade. Without any, the job gets no cascade.
      rest: Other texts to learn from.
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
        self._workload, self._rows, self._journal = workload, list(texts), journal
        self._texts = list(workload.sample)
        self._sources, self._asked, self.minutes = list(sources), asked, workload.minutes
        self._timed = sample(self._texts, size=_TIMED_TEXTS, seed=0)
        self._tokens, self._paces = tokens_in(self._texts), dict[int, float]()
        self.taught, self.held_out, self.rest = 0, list[Text](), texts

    @classmethod
    def of(
        cls, pipeline: Pipeline, workload: Workload, texts: Sequence[Text], *, journal: Journal
    ) -> "Schedule":
        decision = pipeline.decision
        sources = pipeline.sources[
            : len(decision.linear.fillings) if isinstance(decision, Weighing) else 1
        ]
        return cls(workload, texts, sources, asked=pipeline.classes_asked, journal=journal)

    def plan(
        self, effort: Effort, *, labelled: int, seed: int, present: Pipeline | None = None
    ) -> None:
        """Sets `taught`, `held_out` and `rest`. The fit has yet to read so many `labelled` texts.

        `taught` is 0 if the `present` cascade meets the budget and the full classifier does not.
        """
        distinct, sizes = self._workload.distinct, (effort.sample, 0)
        usual = int(np.clip(distinct / _HELD_OUT_OF, effort.sample / 2, 2 * effort.sample))
        if self.minutes is not None and distinct:
            found = self._once(
                "plan", lambda: self._within_budget(effort, usual, labelled, present)
            )
            sizes, self._paces = (int(found[0]), int(found[1])), dict(enumerate(found[2:], WORDS))
        elif effort.has_cascade and distinct >= _LARGE * effort.sample:
            sizes = effort.sample, usual
        self.taught, checked = sizes
        texts = self._rows or self._texts * bool(checked)
        apart = set(sample(range(len(texts)), size=min(checked, len(texts) // 2), seed=seed + 1))
        self.held_out = [texts[row] for row in sorted(apart)]
        self.rest = [text for row, text in enumerate(texts) if row not in apart]
        if self.minutes is not None and checked:  # Time goes by distinct texts, and not by rows.
            self.rest = sample_beside(self.held_out, self._texts, size=FIT_TEXTS, seed=seed + 2)

    def add_source(self, place: int, source: Source) -> None:
        """Times the small source that only a cascade reads, if the job has a time budget."""
        if self.minutes is not None:
            [pace] = self._once(
                "small",
                lambda: [pace_of(source, self._timed, asked=len(source.classes))],
            )
            self._paces[place] = pace

    def pace(self, place: int) -> float:
        """The seconds that a unit of a source's work takes."""
        if place not in self._paces:
            self._paces[place] = self._time(place)
        return self._paces[place]

    def seconds_a_text(self) -> float:
        """What is left of the budget for each distinct text."""
        [left] = self._once("left", lambda: [self._left()])
        return float(left) / self._to_ask

    def announce_start(
        self, *, labelled: int, rehearse: Callable[[int], float] | None = None
    ) -> None:
        """Announces the job's expected time, before a fit.

        `rehearse` takes a number of texts, and estimates the fraction of work that a cascade
        leaves.
        """
        workload, asked = self._workload, self.taught + len(self.held_out)
        if not workload.wants_estimate():
            return
        if self.minutes is not None and self.held_out:
            workload.announce(60 * self.minutes)
            return
        full, part = self.full_seconds(), _USUAL_WORK if self.held_out else 1.0
        time_for = (_SECONDS_TO_REHEARSE - workload.elapsed) / full
        count = int(hosts.broadcast(np.array(min(time_for, _MOST_REHEARSED))))
        if rehearse and self.held_out and count >= _FEWEST_REHEARSED:
            part = rehearse(count)
        texts = labelled + asked + part * (self._to_ask - asked)
        workload.announce(workload.elapsed + texts * full + self._overhead() + _SECONDS_TO_FIT)

    def announce(self, pipeline: Pipeline, *, more: bool) -> None:
        """Announces the expected time for a fitted classifier to answer the workload."""
        if self._workload.wants_estimate():
            seconds = self.seconds_for(pipeline) * self._to_ask + self._overhead()
            self._workload.announce(seconds, more=more, can_hurry=pipeline.source.is_weighed)

    def seconds_for(self, pipeline: Pipeline) -> float:
        """The mean seconds for one text. An untimed source gets the pace of the first."""
        work = dict(enumerate(pipeline.expected_work(self._texts).mean(1), WORDS))
        timed = {*range(WORDS, len(self._sources)), *self._paces}
        return sum(self.pace(n if n in timed else 0) * each for n, each in work.items() if each)

    def full_seconds(self) -> float:
        """The mean seconds for one text that every source reads."""
        work = (work_of(each, self._tokens, asked=self._asked).mean() for each in self._sources)
        return sum(self.pace(place) * each for place, each in enumerate(work))

    def _within_budget(
        self, effort: Effort, usual: int, labelled: int, present: Pipeline | None
    ) -> list[float]:
        """How many texts to learn from and to check on, followed by each source's pace."""
        assert self.minutes is not None
        full, distinct = self.full_seconds(), self._to_ask
        words = self.pace(WORDS) * work_of_words(self._sources[0], self._tokens).mean()
        left = self._left() - _SECONDS_TO_FIT - labelled * full
        paces = [self._paces[place] for place in sorted(self._paces)]
        if left >= distinct * full:
            return [effort.sample, 0, *paces]
        least = min(distinct * full, distinct * words + 2 * _FEWEST_TEXTS * full)
        if present:  # It needs no fit.
            kept = distinct * self.seconds_for(present) - _SECONDS_TO_FIT - labelled * full
            if left >= kept:
                return [0, 0, *paces]
            least = min(least, kept)
        if left < least:
            raise self._workload.too_little(lacking=least - left)
        texts = (left - distinct * words) / full
        taught = min(max(_FOR_FITTING * texts, _FEWEST_TEXTS), effort.sample)
        return [taught, max(min(_FOR_CHECKING * texts, usual), _FEWEST_TEXTS), *paces]

    @property
    def _to_ask(self) -> int:
        """How many texts reach the models: the distinct ones, or all if too many to remember."""
        distinct, characters = self._workload.distinct, self._workload.characters
        is_held = Repeats(self._sources).can_hold(distinct, characters=characters)
        return distinct if is_held else self._workload.rows

    def _left(self) -> float:
        return self._workload.seconds_left - float(hosts.broadcast(np.array(self._overhead())))

    def _overhead(self) -> float:
        numbers = self._workload.rows * len(self._sources[0].classes)
        return _BY_READING * self._workload.reading + _SECONDS_A_NUMBER * numbers

    def _time(self, place: int) -> float:
        first, texts = self._sources[0], self._timed
        if place != WORDS:
            return pace_of(self._sources[place], texts, asked=self._asked)
        words, weights = Panel([first]).words, np.ones(first.model.config.vocabulary, np.float32)
        work = work_of_words(first, tokens_in(texts)).sum()
        return seconds_for(lambda: words(texts, weights)) / work

    def _once(self, name: str, decide: Callable[[], Sequence[float]]) -> np.ndarray:
        facts = [name, self.minutes, self._workload.rows, [s.identity() for s in self._sources]]
        return decided_once(self._journal, facts, self._texts, decide)
