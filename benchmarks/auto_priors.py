"""Fits the numbers of `auto/priors.toml`: python benchmarks/auto_priors.py [--keep] [STAGE ...]

It starts from the numbers in that file, and writes it anew. It also stores the numbers that come
out with each task left out, which the other benchmarks judge that task by. Those are one
Gauss-Newton step from the whole fit, on the other tasks alone. With --keep, the file's numbers
count as the whole fit, and it stays as it is.
"""

import collections
import contextlib
import copy
import functools
import json
import sys
import tomllib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import auto_episodes
import auto_tasks
import msgspec
import numpy as np
import tomli_w
from auto_episodes import Episode
from evidence_cache import FILE, cached_encoders
from jaxtyping import Float
from printing import header, show
from sklearn.metrics import average_precision_score

from promptjax.auto import from_labels, from_names, model, other, priors
from promptjax.auto.ridge import Ridge
from promptjax.decisions.metrics import Evaluation
from promptjax.decisions.ngrams import character_ngrams

LEFT_OUT = FILE.parent / "priors_left_out.json"
KEEP = "--keep" in sys.argv
STEPS = 0 if KEEP else 4
_HEADER = "# Fitted by benchmarks/auto_priors.py. priors.py says what each number means.\n\n"
# These are fitted as logarithms.
_POSITIVE = {
    "weight", "bias_texts", "sharpening", "extra_texts", "penalty", "small_class",
    "ngrams", "weight_scale", "offset_scale", "least_right", "corrections", "share_labels",
    "label_texts", "confidence", "share_texts", "on_a_scale", "centre_texts", "by_labels",
}  # fmt: skip
# These are scores, and are fitted in units of their source's spread.
_SCORES = {"unasked", "zero"}
# The step of the finite differences, and the pull that keeps a number without evidence in place.
_NUDGE, _PULL = 0.03, 0.005
_STEEPEST = 30.0

_Vector = Float[np.ndarray, " number"]
_ByText = Float[np.ndarray, "text class"]


class Stage(NamedTuple):
    """Fits some `parts` of one `table` of the file."""

    table: str
    parts: Sequence[str]
    tasks: Mapping[str, float]
    episodes: Callable[[str, float], Iterable[Episode]]


_NAMES = ("sources", "names", "neighbours", "scale")
_ONE, _SEVERAL = auto_episodes.ONE_CLASS, auto_episodes.SEVERAL_CLASSES
STAGES = {
    "names": Stage("one_class", _NAMES, _ONE, auto_episodes.from_names),
    "labels": Stage("one_class", ["labels"], _ONE, auto_episodes.with_labels),
    "other": Stage("one_class", ["other"], auto_episodes.WITH_OTHER, auto_episodes.with_other),
    "tags": Stage("several_classes", _NAMES, _SEVERAL, auto_episodes.from_names),
    "tag_labels": Stage("several_classes", ["labels"], _SEVERAL, auto_episodes.with_labels),
}


class Numbers:
    """Some numbers of a table as a vector."""

    def __init__(self, table: dict[str, Any], parts: Sequence[str]) -> None:
        self._table, paths = table, list(_paths(table))
        self._paths = [path for path in paths if path[0] in parts and path[-1] != "spread"]
        self._is_positive = np.array([path[-1] in _POSITIVE for path in self._paths])
        spreads = {kind: each["spread"] for kind, each in table["sources"].items()}
        self._units = np.array([spreads[p[1]] if p[-1] in _SCORES else 1.0 for p in self._paths])
        self.start = [functools.reduce(dict.get, path, table) for path in self._paths] / self._units
        self.start[self._is_positive] = np.log(self.start[self._is_positive])

    def table(self, vector: _Vector) -> dict[str, Any]:
        table = copy.deepcopy(self._table)
        values = np.where(self._is_positive, np.exp(vector), vector * self._units)
        for (*path, name), value in zip(self._paths, values.tolist(), strict=True):
            functools.reduce(dict.get, path, table)[name] = value
        return table

    def priors(self, vector: _Vector) -> priors.Priors:
        return msgspec.convert(self.table(vector), priors.Priors)


def _paths(table: dict[str, Any]) -> Iterator[tuple[str, ...]]:
    for name, each in table.items():
        yield from ((name, *path) for path in _paths(each)) if isinstance(each, dict) else [(name,)]


def text_weights(episode: Episode) -> Float[np.ndarray, " text"]:
    """Texts of rare classes count somewhat more, as they do in macro F1."""
    truth = episode.truth
    if episode.sample.multi_label:
        return np.full(len(truth), 1 / truth.sum())
    weights = (truth @ truth.sum(0)) ** (0.0 if episode.is_skewed else -0.3)
    return weights / weights.sum()


def loss(episode: Episode, logits: _ByText) -> float:
    """The log loss, which calibrates, and twice a smooth error of the answers."""
    link, truth = episode.sample.link, episode.truth
    surprise = text_weights(episode) @ link.loss(logits, truth).sum(1)
    if episode.sample.multi_label:
        return float(surprise)
    # In units of the usual lead, since the error must not be lowered by mere confidence.
    lead = np.diff(np.sort(logits)[:, -2:]).mean()
    answers, present = link.probabilities(6 * logits / lead), truth.any(0)
    right = (answers * truth).sum(0)
    quality = np.mean(2 * right[present] / (answers + truth).sum(0)[present])
    if episode.is_skewed:
        quality = (quality + right.sum() / len(truth)) / 2
    # A share near zero makes every missed `other` very costly, which would push all shares up.
    surprise *= 1 if episode.sample.other is None else 0.05
    return float(surprise + 2 * (1 - quality))


class Slope(NamedTuple):
    """Of an episode's weighted loss. The curvature is that of the log loss, doubled."""

    gradient: _Vector
    curvature: Float[np.ndarray, "number number"]


def slope(
    episode: Episode, at: priors.Priors, nudged: Mapping[int, priors.Priors], size: int
) -> Slope:
    """By the numbers that are `nudged`, of `size` in all."""
    logits = episode.logits(at)
    before, p = loss(episode, logits), episode.sample.link.probabilities(logits)
    gradient, changes = np.zeros(size), np.zeros((size, *logits.shape))
    for number, each in nudged.items():
        moved = episode.logits(each)
        gradient[number] = (loss(episode, moved) - before) / _NUDGE
        changes[number] = (moved - logits) / _NUDGE
    if episode.sample.multi_label:
        p = p * (1 - p)
    else:
        changes -= (changes * p).sum(-1, keepdims=True)
    scaled = (changes * np.sqrt(p * text_weights(episode)[:, None])).reshape(size, -1)
    curvature = (2 if episode.sample.other is None else 1) * scaled @ scaled.T
    # An episode whose guesses are about to tip over has a slope that holds for no whole step.
    weight = episode.weight / max(1, np.sqrt(curvature.trace() / _STEEPEST))
    return Slope(weight * gradient, weight * curvature)


def fitted(numbers: Numbers, episodes: Sequence[Episode]) -> tuple[_Vector, dict[str, _Vector]]:
    """The numbers for all tasks, and those without each family of tasks."""
    vector, size = numbers.start, len(numbers.start)
    pull = _PULL * sum(each.weight for each in episodes)
    relevant = [range(size)] * len(episodes)

    def objective(vector: _Vector) -> float:
        at, moved = numbers.priors(vector), vector - numbers.start
        return sum(e.weight * loss(e, e.logits(at)) for e in episodes) + pull * moved @ moved / 2

    def step(slopes: Sequence[Slope]) -> _Vector:
        gradient, curvature = map(sum, zip(*slopes, strict=True))
        gradient = gradient + pull * (vector - numbers.start)
        return -np.linalg.solve(curvature + pull * np.eye(size), gradient)

    for done in range(STEPS + 1):
        at, nudged = (
            numbers.priors(vector),
            [numbers.priors(vector + e) for e in _NUDGE * np.eye(size)],
        )
        slopes = [
            slope(episode, at, {number: nudged[number] for number in own}, size)
            for episode, own in zip(episodes, relevant, strict=True)
        ]
        relevant = [np.flatnonzero(each.gradient) for each in slopes]
        tried = [vector + length * step(slopes) for length in (0, 0.3, 0.6, 1, 1.8) if done < STEPS]
        print(f"losses: {np.round(values := list(map(objective, tried)), 2)}", file=sys.stderr)
        if not (tried and np.nanargmin(values)):
            break
        vector = tried[np.nanargmin(values)]
    # What is left of the whole fit's own step says nothing of any one task.
    return vector, {
        family: vector
        - step(slopes)
        + step([s for s, each in zip(slopes, episodes, strict=True) if each.family != family])
        for family in {each.family for each in episodes}
    }


def report(episodes: Sequence[Episode], priors_for: Callable[[str], priors.Priors]) -> None:
    """For each kind of episode: its quality, and its calibration error.

    Quality is macro F1; for a skewed file accuracy, and for several classes average precision.
    """
    by_kind = collections.defaultdict(list)
    for each in episodes:
        p = each.sample.link.probabilities(each.logits(priors_for(each.family)))
        if each.sample.multi_label:
            figures = average_precision_score(each.truth, p, average="micro"), np.nan
        else:
            result = Evaluation(p.shape[1]).add(each.truth.argmax(1), p)
            figures = (
                result.accuracy if each.is_skewed else result.macro_f1,
                result.calibration_error,
            )
        by_kind[each.kind].append((each.task, 100 * np.array(figures)))
    header("episodes", "quality", "ECE", "tasks")
    for kind, rows in by_kind.items():
        quality, error = np.mean([figures for _, figures in rows], axis=0)
        tasks = ", ".join(f"{task} {figures[0]:.0f}" for task, figures in rows)
        show(kind, quality / 100, error / 100, tasks)


@contextlib.contextmanager
def reusing_regressions() -> Iterator[None]:
    """Most nudges leave an episode's regressions and n-grams as they were."""
    kept: dict[Any, Ridge] = {}

    def ridge(features: np.ndarray, *, penalty: float, weights: np.ndarray) -> Ridge:
        key = (features.shape, features[:, ::97].tobytes(), penalty, weights.tobytes())
        if key not in kept and len(kept) > 16:
            kept.clear()
        return kept.get(key) or kept.setdefault(
            key, Ridge(features, penalty=penalty, weights=weights)
        )

    ngrams = functools.cache(lambda text: character_ngrams([text])[0])
    with (
        mock.patch.object(from_names, "Ridge", ridge),
        mock.patch.object(from_labels, "Ridge", ridge),
        mock.patch.object(other, "Ridge", ridge),
        mock.patch.object(from_labels, "character_ngrams", lambda t: np.array([*map(ngrams, t)])),
    ):
        yield


@contextlib.contextmanager
def left_out(task: str) -> Iterator[None]:
    """`auto` gets the numbers that were fitted without the task."""
    if not LEFT_OUT.exists():
        sys.exit("Run benchmarks/auto_priors.py first, which fits the numbers without each task.")
    tables = json.loads(LEFT_OUT.read_text()).get(auto_tasks.family_of(task), {})

    def priors_without(*, multi_label: bool) -> priors.Priors:
        table = tables.get("several_classes" if multi_label else "one_class")
        whole = priors.fitted_priors(multi_label=multi_label)
        return msgspec.convert(msgspec.to_builtins(whole) | (table or {}), priors.Priors)

    with mock.patch.object(model, "fitted_priors", priors_without):
        yield


def run(stage: Stage) -> None:
    with cached_encoders():
        episodes = [each for task in stage.tasks.items() for each in stage.episodes(*task)]
    numbers = Numbers(_tables()[stage.table], stage.parts)
    with reusing_regressions():
        vector, without = fitted(numbers, episodes)
        report(episodes, lambda family: numbers.priors(without[family]))

    rounded = json.loads(json.dumps(numbers.table(vector)), parse_float=_three_digits)
    if not KEEP:
        tables = _tables() | {stage.table: rounded}
        Path(str(priors.FILE)).write_text(_HEADER + tomli_w.dumps(tables))
    stored = json.loads(LEFT_OUT.read_text()) if LEFT_OUT.exists() else {}
    for family, own in without.items():
        parts = {name: each for name, each in numbers.table(own).items() if name in stage.parts}
        stored.setdefault(family, {}).setdefault(stage.table, {}).update(parts)
    LEFT_OUT.write_text(json.dumps(stored))


def _tables() -> dict[str, Any]:
    return tomllib.loads(priors.FILE.read_text())


def _three_digits(number: str) -> float:
    return float(f"{float(number):.3g}")


if __name__ == "__main__":
    for name in [each for each in sys.argv[1:] if each != "--keep"] or STAGES:
        print(f"\n{name}, with each task left out\n")
        run(STAGES[name])
