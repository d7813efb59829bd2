"""How fast this machine does a source's work, from a short trial on the user's own texts."""

import time
from collections.abc import Callable, Sequence

import numpy as np

from promptjax.core.inputs import Text
from promptjax.pipeline.source import Source
from promptjax.pipeline.work import tokens_in, work_of, work_of_a_batch
from promptjax.runtime import hosts

# Of a long text, the trial reads only the start.
_MOST_CHARACTERS = 800
# A trial fills about so many batches.
_BATCHES = 1.7


def seconds_for(work: Callable[[], object]) -> float:
    """On the leader's clock. A first call is not counted, since it loads and compiles."""
    work()
    start = time.perf_counter()
    work()
    return float(hosts.broadcast(np.array(time.perf_counter() - start)))


def pace_of(source: Source, texts: Sequence[Text], *, asked: int) -> float:
    """The seconds that a unit of `work_of` takes. No cache is asked or filled."""
    starts = list(map(_start, texts))
    work = work_of(source, tokens_in(starts), asked=asked)
    count = 1 + int(np.sum(np.cumsum(work) < _BATCHES * work_of_a_batch(source)))
    few = starts[:count]
    wanted = np.arange(len(source.classes)) < np.full((len(few), 1), asked)
    return seconds_for(lambda: source.score(few, wanted=wanted)) / work[:count].sum()


def _start(text: Text) -> Text:
    return text[:_MOST_CHARACTERS] if isinstance(text, str) else text.changed_by(_start)
