"""The tasks that `auto` is measured on, with the class names that a user would give."""

import csv
import json
import random
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import shared_data

from promptjax.core.inputs import text_of
from promptjax.prompts.task import Example, Tagged, load_task

FIELD = (
    "banking77",
    "tweet_emotion",
    "tweet_offensive",
    "sms_spam",
    "issues",
    "topics_de",
    "sentiment_es",
    "tnews_zh",
)
DOMAINS = (
    "patients",
    "stressors",
    "clauses",
    "app_reviews",
    "central_bank",
    "abstracts",
    "covid_questions",
    "bank_complaints",
    "headlines_fr",
    "tenancy_de",
)
ENGLISH = {
    "sst2": "negative,positive",
    "cr": "negative,positive",
    "sst5": "very negative,negative,neutral,positive,very positive",
    "agnews": "world,sports,business,technology",
    "subj": "subjective,objective",
    "trec": "description,entity,abbreviation,human,location,number",
}
OTHERS = ("mr", "amazon", "yelp_full", "yahoo", "dbpedia")
CHINESE = ("douban", "weibo", "waimai", "ecommerce")
# Where the texts come from that a task's classes do not cover.
STRAYS = {
    "agnews": ("cr", "banking77", "sms_spam"),
    "app_reviews": ("trec", "sms_spam", "central_bank"),
    "banking77": ("trec", "sms_spam", "covid_questions"),
    "clauses": ("abstracts", "agnews", "central_bank"),
    "covid_questions": ("banking77", "trec"),
    "stressors": ("cr", "trec", "mr"),
    "tweet_emotion": ("trec", "clauses", "abstracts"),
    "topics_de": ("tenancy_de",),
    "tenancy_de": ("topics_de",),
    "tnews_zh": ("waimai", "ecommerce"),
}
TIMED = 100


class Texts(NamedTuple):
    classes: Sequence[str]
    rows: list[Any]  # Each is an `Example`, or `Tagged`.

    def draw(self, count: int, *, seed: int = 0) -> "Texts":
        rows = random.Random(seed).sample(self.rows, min(count, len(self.rows)))
        return Texts(self.classes, rows)

    def of_each_class(self, count: int, *, seed: int) -> list[Example]:
        return self.draw(len(self.rows), seed=seed).first_of_each_class(count)

    def first_of_each_class(self, count: int) -> list[Example]:
        groups = ([row for row in self.rows if row.label == n] for n in range(len(self.classes)))
        return [row for group in groups for row in group[:count]]

    def skewed(self, major: int, *, many: int, few: int) -> "Texts":
        rows = list(self.rows)
        random.Random(0).shuffle(rows)
        minor = [row for row in rows if row.label != major][:few]
        return Texts(self.classes, [row for row in rows if row.label == major][:many] + minor)


def read(task: str, split: str) -> Texts:
    """A name such as `agnews+other` gives the task in another shape."""
    if task in _SHAPES:
        return _SHAPES[task](split)
    if "+" in task:
        task, shape = task.split("+")
        data = read(task, split)
        return _with_strays(data, task, split) if shape == "strays" else _RESHAPED[shape](data)
    if task in FIELD + DOMAINS:
        classes = sorted({row["label"] for row in field_rows(task, "train")})
        rows = field_rows(task, split)
        texts = [row.get("text") or f"{row['title']}\n{row['body']}" for row in rows]
        return Texts(classes, list(map(Example, texts, (classes.index(r["label"]) for r in rows))))
    if task in CHINESE:
        parts = [f"train_{n}" for n in range(5)] + ["dev"] if split == "train" else [split]
        rows = [row for part in parts for row in shared_data.read(f"zh/{task}/{part}.csv")]
        return Texts(["负面", "正面"], list(dict.fromkeys(rows)) if split == "train" else rows)
    classes = ENGLISH[task].split(",") if task in ENGLISH else load_task(task).classes
    split = "train_sentences" if (task, split) == ("sst2", "train") else split
    return Texts(classes, shared_data.read(f"en/{task}/{split}.csv"))


def family_of(task: str) -> str:
    """Tasks that share their texts are left out of a fit together."""
    task = task.partition("+")[0]
    return {"duplicates": "banking77", "sst5": "sst2", "mr": "sst2"}.get(task, task)


def options_of(task: str) -> dict[str, Any]:
    """What a user would give beside the class names."""
    if task == "banking_multi":
        described = {row["name"]: row["description"] for row in field_rows(task, "classes")}
        return {"descriptions": described, "multi_label": True}
    if task in ("rte", "duplicates"):
        return {"pair_column": "pair"}
    return {"multi_label": True} if task.endswith("+tags") else {}


def _travel(split: str) -> Texts:
    rows = field_rows("travel_other", split)
    names = [*sorted({row["label"] for row in rows} - {"other"}), "other"]
    data = Texts(names, [Example(row["text"], names.index(row["label"])) for row in rows])
    # The training file gets as many of `other` as the test file has.
    return data if split == "test" else data.skewed(len(names) - 1, many=120, few=360)


def _tagged(split: str) -> Texts:
    names = [row["name"] for row in field_rows("banking_multi", "classes")]
    rows = field_rows("banking_multi", split)
    cells = ([name for name in row["label"].split(";") if name != "none"] for row in rows)
    numbers = (tuple(map(names.index, cell)) for cell in cells)
    return Texts(names, list(map(Tagged, (row["text"] for row in rows), numbers)))


def _entailed(split: str) -> Texts:
    names, rows = ["entailment", "not entailment"], field_rows("rte", split)
    texts = (text_of([row["premise"]], row["hypothesis"]) for row in rows)
    return Texts(names, list(map(Example, texts, (int(r["label"] != names[0]) for r in rows))))


def _duplicates(split: str) -> Texts:
    """Questions to a bank. Half the pairs share an intent, and half only a word of its name."""
    data, choice = read("banking77", split), random.Random(0).choice
    words = [set(name.lower().split("_")) for name in data.classes]
    rows = []
    for number, (text, label) in enumerate(data.draw(1000).rows):
        near = {n for n, own in enumerate(words) if own & words[label] and n != label}
        intents = (near or {*range(len(words))} - {label}) if number % 2 else {label}
        pair = choice([row.text for row in data.rows if row.label in intents and row.text != text])
        rows.append(Example(text_of([text], pair), number % 2))
    return Texts(["duplicate", "not duplicate"], rows)


def _with_other(data: Texts) -> Texts:
    """Every second class becomes `other`."""
    names = [name for name in data.classes[::2] if name.lower() != "other"]
    numbers = [names.index(name) if name in names else len(names) for name in data.classes]
    return Texts([*names, "other"], [Example(text, numbers[n]) for text, n in data.rows])


def _with_strays(data: Texts, task: str, split: str) -> Texts:
    """A third of the texts come from tasks on other matters, and have the class `other`."""
    names, rows = [name for name in data.classes if name.lower() != "other"], data.draw(600).rows
    sources = STRAYS[task]
    strays = [r.text for each in sources for r in read(each, split).draw(300 // len(sources)).rows]
    kept = [(text, data.classes[n]) for text, n in rows if data.classes[n] in names]
    rows = [Example(text, names.index(name)) for text, name in kept]
    return Texts([*names, "other"], rows + [Example(text, len(names)) for text in strays])


def _as_tags(data: Texts) -> Texts:
    """The last class becomes no tag at all, and every third text gets a second one joined to it."""
    names, rows = data.classes[:-1], []
    for number, row in enumerate(data.rows):
        joined = [row] if number % 3 else [row, data.rows[number - 1]]
        tags = sorted({each.label for each in joined} - {len(names)})
        rows.append(Tagged(" ".join(each.text for each in joined), tuple(tags)))
    return Texts(names, rows)


def _in_three_grades(data: Texts) -> Texts:
    rows = [Example(text, (0, 0, 1, 2, 2)[label]) for text, label in data.rows]
    return Texts(["negative", "neutral", "positive"], rows)


_SHAPES = {
    "travel_other": _travel,
    "banking_multi": _tagged,
    "rte": _entailed,
    "duplicates": _duplicates,
}
_RESHAPED = {"other": _with_other, "tags": _as_tags, "three": _in_three_grades}


def field_rows(task: str, split: str) -> list[dict[str, str]]:
    group = "domains" if task in DOMAINS else "field"
    with shared_data.path(f"{group}/{task}/{split}.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def field_sample(task: str, split: str) -> Texts:
    return read(task, split).draw(200 if task in DOMAINS else 400 if task == "banking77" else 300)


def label_pool(task: str, *, seed: int) -> Texts:
    """The training texts in the order in which they get labels.

    Every seed shuffles the same few hundred to the front, so that their evidence serves all draws.
    """
    classes, rows = read(task, "train").draw(sys.maxsize)
    front = 300 if task == "bank_complaints" else 400
    return Texts(classes, Texts(classes, rows[:front]).draw(front, seed=seed).rows + rows[front:])


def labels_beside(sample: Texts, task: str, count: int, *, seed: int) -> list[Example]:
    """`count` training texts of each class, none of which is in the sample."""
    taken = {row.text.strip() for row in sample.rows}
    rows = [row for row in read(task, "train").rows if row.text.strip() not in taken]
    return Texts(sample.classes, rows).of_each_class(count, seed=seed)


def timed_texts(task: str) -> list[str]:
    """Texts that a fitted classifier has not seen, to time it on."""
    return [row.text for row in read(task, "train").draw(TIMED, seed=1).rows]


def for_peers(task: str) -> dict[str, object]:
    sample = field_sample(task, "test")
    return {
        "english": not task.endswith(("_de", "_es", "_fr", "_zh")),
        "classes": sample.classes,
        "texts": [row.text for row in sample.rows],
        "labels": [row.label for row in sample.rows],
        "timed": timed_texts(task),
        "train": labels_beside(sample, task, 8, seed=0),
    }


def ask_peer(peer: str, sample: dict[str, object]) -> dict[str, float]:
    """The macro F1 and the seconds of a peer in `auto_peers.py`. `make .venv-peers` sets it up."""
    with tempfile.TemporaryDirectory() as scratch:
        (file := Path(scratch, "sample.json")).write_text(json.dumps(sample))
        command = [".venv-peers/bin/python", Path(__file__).with_name("auto_peers.py"), file, peer]
        return json.loads(subprocess.check_output(command).splitlines()[-1])
