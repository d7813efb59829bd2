"""Signatures and emoji under `auto`: python benchmarks/messages.py [--train]

Each figure is an accuracy: with the texts read as they are, and as `auto` reads them. The mails are
texts of six Banking77 classes, with three of another class for a signature. Of the other tasks it
takes the texts that have an emoji, and fits on those and on a hundred others.
"""

import dataclasses
import random
from unittest import mock

import auto_tasks
import numpy as np
from auto_accuracy import SPLIT, Trial, show
from auto_tasks import Texts
from evidence_cache import cached_encoders

from promptjax.pipeline.source import Source
from promptjax.prompts.messages import spell_emoji
from promptjax.prompts.task import Example

MAILS, POSTS, OTHERS = 90, 200, 100


def mails() -> Texts:
    bank, rng = auto_tasks.read("banking77", SPLIT), random.Random(0)
    chosen = range(0, len(bank.classes), 13)
    rows = [Example(text.strip(), chosen.index(n)) for text, n in bank.rows if n in chosen]

    def mail(row: Example) -> Example:
        wrong = rng.choice([each for each in range(len(chosen)) if each != row.label])
        other = " ".join(rng.sample([text for text, label in rows if label == wrong], 3))
        return Example(f"{row.text}\n\nMany thanks,\nAnn Lee\n{other}", row.label)

    return Texts([bank.classes[n] for n in chosen], list(map(mail, rng.sample(rows, MAILS))))


def row(name: str) -> list[float | str]:
    if name == "mails":
        classes, judged, others = *mails(), []
    else:
        classes, rows = auto_tasks.read(name, SPLIT)
        judged = [each for each in rows if spell_emoji(each.text, "en") != each.text][:POSTS]
        others = [each for each in rows if spell_emoji(each.text, "en") == each.text][:OTHERS]
    for_auto = Source.for_auto

    def as_they_are(*args: object, **settings: object) -> Source:
        return dataclasses.replace(for_auto(*args, **settings), messages=None)

    def accuracy() -> float:
        pipeline = Trial(Texts(classes, judged + others)).pipeline
        answers = pipeline.run([each.text for each in judged]).answers.argmax(1)
        return np.mean(answers == [each.label for each in judged])

    with mock.patch.object(Source, "for_auto", as_they_are):
        plain = accuracy()
    return [f"{len(judged)}", plain, accuracy()]


if __name__ == "__main__":
    with cached_encoders():
        show("task", "texts", "as they are", "as auto reads them")
        for task in ("mails", "tweet_emotion", "tweet_offensive", "sentiment_es"):
            show(task, *row(task))
