"""Whether a cascade keeps its promises: python benchmarks/cascade.py [TASK ...]

The full classifier answers 2,000 training texts of a task once. Each draw teaches the stages on
800 of them. The others stand for a long file: the rows that check the stages are drawn from them
with replacement, so that the true agreement is the one on all of them.
"""

import sys
from collections.abc import Iterator

import auto_tasks
import numpy as np
from evidence_cache import cached_encoders, open_model
from printing import header, show
from sklearn.metrics import f1_score
from threadpoolctl import threadpool_limits

from promptjax.auto.cascades import Cascading
from promptjax.auto.schedule import Schedule
from promptjax.auto.stages import Answered, Teaching
from promptjax.auto.thresholds import LEAST_AGREEMENT, likely_cost, within_bound
from promptjax.auto.timing import Timing
from promptjax.pipeline.options import Options
from promptjax.pipeline.workload import Workload
from promptjax.runtime.journal import NO_JOURNAL
from promptjax.workflows.fitting import fit

TASKS = (
    *("sst2", "agnews", "banking77"),
    *("tweet_emotion", "tweet_offensive", "sms_spam", "sentiment_es"),
)
TAUGHT, HELD_OUT = 800, 400
# The stages learn anew so many times, and each time so many draws check them.
LESSONS, CHECKS = 10, 20


def answered(task: str) -> tuple[Teaching, np.ndarray]:
    """A teaching that has seen all the texts, and their true classes."""
    classes, rows = auto_tasks.label_pool(task, seed=0)
    rows = list({row.text.strip(): row for row in rows if row.text.strip()}.values())[:2000]
    texts = [row.text for row in rows]
    full = fit(Options(labels=classes, cache=False), texts[:TAUGHT], opener=open_model)
    timing = Timing.of(full, Workload.of(texts), journal=NO_JOURNAL)
    job = Cascading(full=full, opener=open_model, schedule=Schedule([], texts, 0), timing=timing)
    teaching, kept = job.teaching(texts, [], full.panel.words.weights_for(texts))
    return teaching, np.array([row.label for row in rows])[kept]


def draws(whole: Teaching, labels: np.ndarray) -> Iterator[list[float]]:
    random = np.random.default_rng(0)
    for _ in range(LESSONS):
        taught, file = np.split(random.permutation(len(labels)), [TAUGHT])
        seen: Answered = whole.answered
        teaching = Teaching(whole.full, whole.policy, seen.take(taught), whole.labels, whole.extra)
        candidate = min(teaching.candidates(), key=lambda each: likely_cost(each.trial))
        trial = teaching.trial(candidate.stages, seen.take(file))
        full_work = sum(w[file].mean() for n, w in seen.work.items() if n != whole.extra)
        for _ in range(CHECKS):
            held_out = teaching.trial(candidate.stages, seen.take(random.choice(file, HELD_OUT)))
            thresholds = within_bound(candidate.trial, held_out)
            answers, truth = trial.answers_at(thresholds), trial.truth
            agreement = (answers == truth).all(1).mean()
            common = truth.mean(0) >= 0.01
            lost = (truth & ~answers).sum(0)[common] / truth.sum(0)[common]
            own, full = (
                f1_score(labels[file], each.argmax(1), average="macro") for each in (answers, truth)
            )
            work = trial.cost(thresholds) / full_work
            yield [
                agreement < LEAST_AGREEMENT,
                agreement,
                lost.max(),
                np.mean(lost > 0.1),
                work,
                own,
                full,
            ]


if __name__ == "__main__":
    header(
        *("cascade on", "draws under 95%", "agreement", "most that a class loses"),
        *("classes that lose over a tenth", "work", "macro F1", "of the full classifier"),
    )
    with cached_encoders(), threadpool_limits(1):
        for task in sys.argv[1:] or TASKS:
            failed, *rest = np.transpose([*draws(*answered(task))])
            show(task, f"{failed.sum():.0f}", *np.mean(rest, axis=1))
