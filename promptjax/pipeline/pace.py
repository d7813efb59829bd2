"""How fast this machine does a source's work, from a short trial on the user's own texts."""

import time
from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Float

from promptjax.core.inputs import Text
from promptjax.core.progress import silent
from promptjax.pipeline.source import Source
from promptjax.pipeline.work import tokens_in, work_of, work_of_a_batch
from promptjax.runtime import hosts
from promptjax.runtime.journal import Arrays, Journal

# Of a long text, the trial reads only the start.
_MOST_CHARACTERS = 800
# A trial fills about so many batches. In fewer, it would mostly time their padding.
_BATCHES = 1.8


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
    most = _BATCHES * work_of_a_batch(source)
    count = max(int(np.sum(np.cumsum(work) < most)), 1)
    few = starts[:count]
    wanted = np.arange(len(source.classes)) < np.full((len(few), 1), asked)
    return seconds_for(lambda: source.score(few, wanted=wanted)) / work[:count].sum()


def decided_once(
    journal: Journal, facts: object, texts: Sequence[Text], decide: Callable[[], Sequence[float]]
) -> Float[np.ndarray, " value"]:
    """What a clock has decided stays so in a resumed job, and is the same on all hosts."""

    def work(*_: object) -> Arrays:
        return {"values": hosts.broadcast(np.array(decide(), float))}

    return journal(lambda: ["by the clock", facts], work, texts, silent)["values"]


def _start(text: Text) -> Text:
    return text[:_MOST_CHARACTERS] if isinstance(text, str) else text.changed_by(_start)
