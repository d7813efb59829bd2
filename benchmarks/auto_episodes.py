"""Small fits of `auto` whose right answers are known, all cut from training files.

The models read a few hundred texts of each task once. An episode takes some of them as a user's
file, and others as the user's labels.
"""

import dataclasses
import functools
import zlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from unittest import mock

import auto_tasks
import numpy as np
from auto_tasks import CHINESE, DOMAINS, FIELD
from evidence_cache import open_model
from jaxtyping import Float, Int

from promptjax.auto import fitting
from promptjax.auto.model import fit_model
from promptjax.auto.priors import Priors
from promptjax.auto.sample import Labels, Sample
from promptjax.core.scores import take
from promptjax.pipeline.options import Options
from promptjax.pipeline.threads import trim_threads
from promptjax.workflows.fitting import fit

PAPERS = (*auto_tasks.ENGLISH, *auto_tasks.OTHERS)
# How much each task counts. Those from people's own fields are the most like unseen ones.
ONE_CLASS = (
    dict.fromkeys(DOMAINS, 2.0)
    | dict.fromkeys(FIELD, 1.5)
    | dict.fromkeys(PAPERS, 0.6)
    | dict.fromkeys(CHINESE, 0.3)
    | dict.fromkeys(["sst5+three", "rte", "duplicates"], 0.8)
)
_HALVED = (
    *("agnews", "app_reviews", "banking77", "clauses", "covid_questions", "dbpedia", "trec"),
    *("headlines_fr", "stressors", "tenancy_de", "tnews_zh", "topics_de", "tweet_emotion", "yahoo"),
)
# The first is the only set whose texts were written to fit no class.
WITH_OTHER = (
    {"travel_other": 4.0}
    | dict.fromkeys(["patients", "stressors", "abstracts"], 1.0)
    | {f"{task}+strays": 1.0 for task in auto_tasks.STRAYS}
    | {f"{task}+other": 0.5 for task in _HALVED}
)
SEVERAL_CLASSES = {"banking_multi": 3.0} | {
    f"{task}+tags": 1.0
    for task in ("stressors", "tweet_emotion", "agnews", "app_reviews", "topics_de")
}
# These are also fitted with this one masked model, as `--model` does.
MASKED, MASKED_TASKS = "FacebookAI/roberta-base", (*auto_tasks.ENGLISH, "mr")
# Their texts are long, or they add little to a task that is like them.
_FEWER = {"bank_complaints": 200, "issues": 200, "yelp_full": 100, "amazon": 150, "yahoo": 150}

_Rows = Int[np.ndarray, " row"]


class Pool(NamedTuple):
    sample: Sample
    truth: Float[np.ndarray, "text class"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Episode:
    """`truth` is that of the sample's unlabelled texts, or else of the `later` ones.

    Attributes:
      is_skewed: If so, accuracy judges it, since macro F1 would rest on a handful of texts. It
        counts by how well the best source does alone: elsewhere a bias cannot be told from a share.
    """

    task: str
    kind: str
    weight: float
    sample: Sample
    truth: Float[np.ndarray, "text class"]
    later: Sample | None = None
    is_skewed: bool = False

    @property
    def family(self) -> str:
        return auto_tasks.family_of(self.task)

    def logits(self, priors: Priors | None) -> Float[np.ndarray, "text class"]:
        model = fit_model(self.sample, priors)
        if self.later:
            return model.linear.logits(self.later.evidence, self.later.texts)
        return model.logits[self.sample.scored_labels :]


@functools.cache
def pool_of(task: str, model: str | None = None) -> Pool:
    """The evidence that the product gathers for the first texts of the training file."""
    count = _FEWER.get(task, 400 if task in (*DOMAINS, "banking77", "travel_other") else 250)
    classes, rows = auto_tasks.label_pool(task, seed=0)
    label_of = {row.text.strip(): row[1] for row in rows[:count]}
    options = Options(labels=classes, cache=False, model=model, **auto_tasks.options_of(task))
    with mock.patch.object(fitting, "fit_model", wraps=fit_model) as spy:
        panel = fit(options, list(label_of), opener=open_model).panel
    [sample] = spy.call_args.args
    label_of = dict(zip(trim_threads(panel, list(label_of)), label_of.values(), strict=True))
    truth = [np.isin(range(sample.classes), label_of[text.strip()]) for text in sample.texts]
    return Pool(sample, np.array(truth, np.float32))


def best_alone(sample: Sample, truth: Float[np.ndarray, "text class"]) -> float:
    """The highest accuracy of one source's raw scores. Only log odds can say that no class fits."""
    accuracies = [0.0]
    for name, scores in sample.evidence.items():
        raw = np.nan_to_num(scores.raw.mean(0), nan=-np.inf)
        if sample.other is not None:
            raw[:, sample.other] = 0 if sample.gives[name].endswith("odds") else -np.inf
        accuracies.append(np.mean(raw.argmax(1) == truth.argmax(1)))
    return max(accuracies)


def from_names(task: str, weight: float) -> Iterator[Episode]:
    cut = Cutter(task, weight, pool_of(task))
    order = cut.shuffled()
    yield cut("whole", 1.0, order)
    yield cut("later texts", 0.3, order[: len(order) // 3], later=order[len(order) // 3 :])
    for _ in range(2):
        yield cut("20 texts", 0.1, cut.shuffled()[:20])
    first, *_, last = [*cut.pool.sample.evidence] * 2
    yield cut.of_sources(first)("embedder alone", 0.08, order[:150])
    if cut.pool.sample.multi_label:
        return
    for _ in range(2):
        yield cut("other shares", 0.3, cut.with_other_shares())
    for _ in range(3):  # As a person makes one up, to try the classes.
        yield cut("5 of each class", 0.12, cut.of_each_class(5))
    for major, share in zip(cut.commonest(), (0.9, 1.0, 0.9), strict=False):
        yield cut(f"{share:.0%} of one class", 0.12, cut.skewed(major, share), is_skewed=True)
    if len(cut.pool.sample.evidence) > 2:
        yield cut.of_sources(first, last)("two sources", 0.1, order[:150])
    if task in MASKED_TASKS:
        cut = Cutter(task, weight, pool_of(task, MASKED))
        yield cut("masked model", 0.6, cut.shuffled())
        for major in cut.commonest()[:2]:
            yield cut("masked model, skewed", 0.2, cut.skewed(major, 0.9), is_skewed=True)


def with_labels(task: str, weight: float) -> Iterator[Episode]:
    cut = Cutter(task, weight, pool := pool_of(task))
    texts, labels = len(pool.truth), pool.truth.argmax(1)

    def beside(kind: str, weight: float, known: _Rows, **rest: np.ndarray) -> Episode:
        free = np.setdiff1d(np.arange(len(cut.pool.truth)), known)
        return cut(kind, weight, cut.rng.permutation(free)[:200], known=known, **rest)

    yield beside("half the texts", 1.0, cut.shuffled()[: texts // 2])
    yield beside("12 labels", 0.3, cut.shuffled()[:12])
    yield beside("64 labels", 0.5, known := cut.shuffled()[:64])
    if pool.sample.multi_label:
        return
    order = cut.shuffled()
    even = [order[labels[order] == n] for n in range(pool.sample.classes)]
    yield beside("8 a class", 1.0, np.concatenate([e[: min(8, len(e) // 2)] for e in even]))
    first, second = sorted(even, key=len, reverse=True)[:2]
    yield beside("one class", 0.3, first[:10])
    yield beside("skewed", 0.4, np.r_[second[: min(30, len(second) // 2)], first[:4]])
    given = pool.truth[known]
    given[::5] = np.roll(given[::5], 1, axis=1)
    yield beside("a fifth wrong", 0.3, known, given=given)
    guesses = pool.sample.link.probabilities(fit_model(pool.sample).logits)
    yield beside("doubtful", 0.2, np.argsort(guesses.max(1))[:32])
    if len(mistakes := order[guesses.argmax(1)[order] != labels[order]]) > 24:
        yield beside("mistakes", 0.2, mistakes[:12])
    if task in MASKED_TASKS:
        cut = Cutter(task, weight, pool_of(task, MASKED))
        yield beside("masked model", 0.8, cut.shuffled()[:32])


def with_other(task: str, weight: float) -> Iterator[Episode]:
    """Most files have few texts that fit no class."""
    cut = Cutter(task, weight, pool := pool_of(task))
    first, *_, last = pool.sample.evidence
    for share, own in {0.0: 5.0, 0.1: 1.5, 0.25: 1.0, 0.5: 0.5, 0.9: 0.5, 1.0: 0.2}.items():
        yield cut(f"{share:.0%} other", own, cut.with_other(share), is_skewed=share > 0.5)
    for share in (0.0, 0.2):
        yield cut("20 texts", 0.2, cut.with_other(share, most=20))
        rows = cut.with_other(share)
        yield cut("later texts", 0.1, rows[:3], later=rows[3:])
        for name in (first, last):
            yield cut.of_sources(name)("one source", 0.1, rows)
    for major in cut.commonest()[:1]:
        yield cut("90% of one class", 0.3, cut.skewed(major, 0.9), is_skewed=True)
    for episode in with_labels(task, 0.5 * weight):
        if episode.kind in ("12 labels", "64 labels", "8 a class", "doubtful"):
            yield episode
    proper = cut.with_other(0.0, most=len(pool.truth))
    yield cut("labels, and no other", 0.5, proper[40:200], known=proper[:40])


class Cutter:
    """Cuts episodes from one pool, by a random stream of the task's own."""

    def __init__(self, task: str, weight: float, pool: Pool) -> None:
        self.task, self.weight, self.pool = task, weight, pool
        self.rng = np.random.default_rng(zlib.crc32(task.encode()))

    def __call__(
        self,
        kind: str,
        weight: float,
        rows: _Rows,
        *,
        known: Sequence[int] = (),
        given: Float[np.ndarray, "label class"] | None = None,
        later: _Rows | None = None,
        is_skewed: bool = False,
    ) -> Episode:
        """The `known` rows are labelled: with their true classes, unless others are `given`."""
        sample, truth = self._taken(np.r_[known, rows].astype(int)), self.pool.truth
        if count := len(known):
            given = truth[known] if given is None else given
            labels = Labels(sample.texts[:count], sample.states[:count], given)
            sample = dataclasses.replace(sample, labels=labels, scored_labels=count)
        return Episode(
            task=self.task,
            kind=kind,
            weight=self.weight
            * weight
            * (2 * best_alone(sample, truth[rows]) ** 2 if is_skewed else 1),
            sample=sample,
            truth=truth[rows if later is None else later],
            later=None if later is None else self._taken(later),
            is_skewed=is_skewed,
        )

    def shuffled(self) -> _Rows:
        return self.rng.permutation(len(self.pool.truth))

    def with_other_shares(self) -> _Rows:
        chances = self.pool.truth @ self.rng.dirichlet([6] * self.pool.sample.classes)
        size = min(140, 2 * len(chances) // 3)
        return self.rng.choice(len(chances), size, replace=False, p=chances / chances.sum())

    def with_other(self, share: float, *, most: int = 160) -> _Rows:
        order = self.shuffled()
        is_other = self.pool.truth[order, self.pool.sample.other] > 0
        strays, proper = order[is_other], order[~is_other]
        size = int(min(most, len(strays) / (share or 1e-9), len(proper) / (1 - share or 1e-9)))
        count = round(share * size)
        return self.rng.permutation(np.r_[strays[:count], proper[: size - count]])

    def of_each_class(self, count: int) -> _Rows:
        order = self.shuffled()
        return np.concatenate([order[marks > 0][:count] for marks in self.pool.truth[order].T])

    def commonest(self) -> list[int]:
        """The classes with enough texts to be nearly all of a file, but for `other`."""
        counts = self.pool.truth.sum(0)
        return [n for n in np.argsort(-counts) if counts[n] >= 25 and n != self.pool.sample.other]

    def skewed(self, major: int, share: float) -> _Rows:
        order = self.shuffled()
        is_major = self.pool.truth[order, major] > 0
        many, few = order[is_major][:120], order[~is_major]
        return np.r_[many, few[: round(len(many) * (1 - share) / share)]]

    def of_sources(self, *names: str) -> "Cutter":
        evidence = {name: self.pool.sample.evidence[name] for name in names}
        sample = dataclasses.replace(self.pool.sample, evidence=evidence)
        return Cutter(self.task, self.weight, Pool(sample, self.pool.truth))

    def _taken(self, rows: _Rows) -> Sample:
        whole = self.pool.sample
        texts = [whole.texts[row] for row in rows]
        return dataclasses.replace(whole, texts=texts, evidence=take(whole.evidence, rows))
