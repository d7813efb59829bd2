"""Signatures and emoji under `auto`: python benchmarks/messages.py [--train]

Each figure is a macro F1: with the texts read as they are, and as `auto` reads them. The mails are
texts of six Banking77 classes, with three of another class for a signature. Of the other tasks it
takes the texts that have an emoji.
"""

import dataclasses
import random
from unittest import mock

import auto_tasks
from auto_accuracy import SPLIT, Trial, table
from auto_tasks import Texts
from evidence_cache import cached_encoders

from promptjax.auto.messages import spell_emoji
from promptjax.pipeline.source import Source
from promptjax.prompts.task import Example

MAILS, POSTS = 90, 200


def mails() -> Texts:
    bank, rng = auto_tasks.read("banking77", SPLIT), random.Random(0)
    chosen = range(0, len(bank.classes), 13)
    rows = [Example(text.strip(), chosen.index(n)) for text, n in bank.rows if n in chosen]

    def mail(row: Example) -> Example:
        wrong = rng.choice([each for each in range(len(chosen)) if each != row.label])
        other = " ".join(rng.sample([text for text, label in rows if label == wrong], 3))
        return Example(f"{row.text}\n\nMany thanks,\nAnn Lee\n{other}", row.label)

    return Texts([bank.classes[n] for n in chosen], list(map(mail, rng.sample(rows, MAILS))))


def with_emoji(task: str) -> Texts:
    classes, rows = auto_tasks.read(task, SPLIT)
    return Texts(classes, [r for r in rows if spell_emoji(r.text, "en") != r.text]).draw(POSTS)


def row(name: str) -> list[float]:
    data, for_auto = mails() if name == "mails" else with_emoji(name), Source.for_auto

    def as_they_are(*args: object, **settings: object) -> Source:
        return dataclasses.replace(for_auto(*args, **settings), messages=None)

    with mock.patch.object(Source, "for_auto", as_they_are):
        plain = Trial(data).result.macro_f1
    return [plain, Trial(data).result.macro_f1]


if __name__ == "__main__":
    with cached_encoders():
        tasks = ["mails", "tweet_emotion", "tweet_offensive", "sentiment_es"]
        table("as they are, as auto reads them", tasks, row)
