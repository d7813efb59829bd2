"""How often the margins of `--audited` cover a share, and how often a target's promise fails.

    python benchmarks/audit.py

`auto` answers each task's test texts from the class names. A file is 5,000 rows drawn from those,
and an audit is drawn from the file. The rare class is the last one, thinned to 2% of the rows. The
small groups are a tenth of the file each, and differ in their classes.
"""

import collections
import warnings

import auto_tasks
import numpy as np
from evidence_cache import cached_encoders, open_model
from printing import header, show

from promptjax.core.shape import Shape
from promptjax.data.groups import Groups
from promptjax.decisions.metrics import share_interval
from promptjax.decisions.policy import OneClass
from promptjax.decisions.targets import ScoredRows, threshold_for
from promptjax.pipeline.fitted import Predictions
from promptjax.pipeline.options import Options
from promptjax.reports.run.shares import Shares
from promptjax.workflows.fitting import fit

TASKS = ("sst2", "tweet_offensive", "sms_spam", "agnews", "stressors")
_TEXTS, _ROWS, _GROUPS, _AUDITS, _PROMISES = 600, 5000, 10, 400, 200
_SIZES = (50, 200, 400)
_random = np.random.default_rng(0)


def coverage(p: np.ndarray, labels: np.ndarray, size: int) -> tuple[np.ndarray, float, float]:
    """That of each class, and of the groups' shares; and the width beside the labels' own."""
    shape, texts, answers = Shape(tuple(map(str, range(len(p.T))))), [""] * len(p), OneClass()(p)
    results = Predictions(p[None], np.zeros(len(p), bool), p, answers, p.max(1))
    order = np.argsort(np.argsort(labels + _random.normal(0, len(p.T), len(p))))
    column = order * _GROUPS // len(p)
    groups, marks = Groups("group", column.tolist()), np.eye(len(p.T))[labels]
    true = np.array([marks.mean(0), *(marks[column == n].mean(0) for n in range(_GROUPS))])
    covered, widths, places = [], [], [(n,) for n in column.tolist()]
    for _ in range(_AUDITS):
        truth = np.where(_random.permutation(len(p)) < size, labels, -1)
        shares = Shares(shape, groups, {}, is_calibrated=True)
        shares.add(texts, results, truth, places)
        low, high = np.array([each[-2:] for each in shares.table()]).T.reshape(2, *true.shape)
        covered.append((low <= true + 1e-9) & (true <= high + 1e-9))
        own = share_interval(np.sum(truth == len(p.T) - 1), size)
        widths.append((high - low)[0, -1] / np.ptp(own))
    return np.mean(covered, 0)[0], np.mean(covered, 0)[1:].mean(), np.mean(widths)


def failures(scores: np.ndarray, is_member: np.ndarray, measure: str, level: float) -> str:
    reached = []
    for _ in range(_PROMISES):
        audited = _random.choice(len(scores), 400, replace=False)
        if threshold := threshold_for(
            measure, level, ScoredRows(scores[audited], is_member[audited])
        ):
            flagged = scores >= threshold
            reached.append(
                (flagged & is_member).sum() / (is_member if measure == "recall" else flagged).sum()
            )
    return f"{measure} {level}: {np.sum(np.array(reached) < level)} of {len(reached)} promises fail"


def main() -> None:
    warnings.simplefilter("ignore")
    found = collections.defaultdict(list)
    for task in TASKS:
        classes, rows = auto_tasks.read(task, "test").draw(_TEXTS)
        texts, labels = [row.text for row in rows], np.array([row.label for row in rows])
        with cached_encoders():
            pipeline = fit(Options(labels=list(classes)), texts, opener=open_model)
            p = pipeline.run(texts).probabilities
        print(f"{task}: accuracy {np.mean(p.argmax(1) == labels):.3f}")
        is_last = labels == len(classes) - 1
        for name, share in (("as it is", is_last.mean()), ("rare", 0.02)):
            chances = np.where(is_last, share / is_last.sum(), (1 - share) / np.sum(~is_last))
            file = _random.choice(len(labels), _ROWS, p=chances)
            for size in _SIZES:
                whole, groups, width = coverage(p[file], labels[file], size)
                found[name, size].append([whole.min(), whole[-1], groups, width])
                print(
                    f"  {name}, {size} labels: covers {whole.mean():.3f}, the worst class "
                    f"{whole.min():.3f}, the last {whole[-1]:.3f}, groups {groups:.3f}; "
                    f"width {width:.2f}"
                )
        file = _random.choice(len(labels), _ROWS)
        for target in (("recall", 0.95), ("recall", 0.8), ("precision", 0.9), ("precision", 0.7)):
            print("  " + failures(p[file, -1], is_last[file], *target), flush=True)

    columns = ["coverage, %", "for the rare class", "for groups, on average"]
    header("audited rows", *columns, "width beside the labels' own", "width for the rare class")
    for size in _SIZES:
        usual, rare = np.array(found["as it is", size]), np.array(found["rare", size])
        widths = (f"{each[:, 3].min():.2f} to {each[:, 3].max():.2f}" for each in (usual, rare))
        show(str(size), usual[:, 0].min(), rare[:, 1].min(), usual[:, 2].min(), *widths)

    # Two equal classes, and answers of which nine in ten are right.
    labels = np.arange(_ROWS) % 2
    answers = np.eye(2)[labels ^ (np.arange(_ROWS) // 2 % 10 == 0)]
    whole, _, width = coverage(answers, labels, 200)
    print(f"90% right, 200 labels: covers {whole.min():.3f}; width {width:.2f}")


if __name__ == "__main__":
    main()
