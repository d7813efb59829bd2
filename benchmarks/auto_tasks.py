"""The tasks that `auto` is measured on, with the class names that a user would give."""

import csv
import json
import random
import sys
from collections.abc import Sequence
from typing import NamedTuple

import shared_data

from promptjax.prompts.task import Example, load_task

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
TIMED = 100


class Texts(NamedTuple):
    classes: Sequence[str]
    rows: list[Example]

    def draw(self, count: int, *, seed: int = 0) -> "Texts":
        rows = random.Random(seed).sample(self.rows, min(count, len(self.rows)))
        return Texts(self.classes, rows)

    def of_each_class(self, count: int, *, seed: int) -> list[Example]:
        shuffled = self.draw(len(self.rows), seed=seed).rows
        groups = ([row for row in shuffled if row.label == n] for n in range(len(self.classes)))
        return [row for group in groups for row in group[:count]]

    def skewed(self, major: int, *, many: int, few: int) -> "Texts":
        rows = list(self.rows)
        random.Random(0).shuffle(rows)
        minor = [row for row in rows if row.label != major][:few]
        return Texts(self.classes, [row for row in rows if row.label == major][:many] + minor)


def read(task: str, split: str) -> Texts:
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


def field_rows(task: str, split: str) -> list[dict[str, str]]:
    group = "domains" if task in DOMAINS else "field"
    with shared_data.path(f"{group}/{task}/{split}.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def field_sample(task: str, split: str) -> Texts:
    return read(task, split).draw(400 if task == "banking77" else 300)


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
        "english": not task.endswith(("_de", "_es", "_zh")),
        "classes": sample.classes,
        "texts": [row.text for row in sample.rows],
        "labels": [row.label for row in sample.rows],
        "timed": timed_texts(task),
        "train": labels_beside(sample, task, 8, seed=0),
    }


if __name__ == "__main__":
    print(json.dumps({task: for_peers(task) for task in sys.argv[1:] or FIELD}))
