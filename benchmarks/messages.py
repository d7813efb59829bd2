"""Signatures, threads and emoji under `auto`: python benchmarks/messages.py [--train]

Each figure is an accuracy: with the texts read as they are, and as `auto` reads them. The mails are
texts of six Banking77 classes. Three of another class are their signature or their thread; below a
note that says nothing, the thread decides. Of the other tasks it takes the texts that have an
emoji, and fits on those and on a hundred others.
"""

import dataclasses
import random
from unittest import mock

import auto_tasks
from auto_accuracy import SPLIT, Trial
from auto_tasks import Texts
from evidence_cache import cached_encoders
from printing import header, show

from promptjax.auto import sources
from promptjax.pipeline.source import Source
from promptjax.prompts.messages import spell_emoji
from promptjax.prompts.task import Example

MAILS, POSTS, OTHERS = 90, 200, 100


_WROTE = "On Tue, 3 Mar 2026 at 09:14, Ann Lee <ann@example.com> wrote:"
_NOTES = (
    "Is there any news on this?",
    "Please see my message below.",
    "I have still had no answer, could someone look at it?",
    "Thanks, that is very kind of you.",
    "Can you take this one, Bob?",
    "Sorry to write again, but it is the same as last week.",
)
# From a text, three texts of another class, and a note.
MAILS_BY_NAME = {
    "mails with a signature on another matter": "{text}\n\nMany thanks,\nAnn Lee\n{other}",
    "replies above a thread on another matter": f"{{text}}\n\n{_WROTE}\n> {{other}}",
    "notes that say nothing, above the thread that decides": f"{{note}}\n\n{_WROTE}\n> {{text}}",
}


def mails(pattern: str) -> Texts:
    bank, rng = auto_tasks.read("banking77", SPLIT), random.Random(0)
    chosen = range(0, len(bank.classes), 13)
    rows = [Example(text.strip(), chosen.index(n)) for text, n in bank.rows if n in chosen]

    def mail(row: Example) -> Example:
        wrong = rng.choice([each for each in range(len(chosen)) if each != row.label])
        other = " ".join(rng.sample([text for text, label in rows if label == wrong], 3))
        note = _NOTES[len(row.text) % len(_NOTES)]
        return Example(pattern.format(text=row.text, other=other, note=note), row.label)

    return Texts([bank.classes[n] for n in chosen], list(map(mail, rng.sample(rows, MAILS))))


def row(name: str) -> list[float | str]:
    if name in MAILS_BY_NAME:
        task, classes, judged, others = "banking77", *mails(MAILS_BY_NAME[name]), []
    else:
        task, classes, rows = name, *auto_tasks.read(name, SPLIT)
        judged = [each for each in rows if spell_emoji(each.text, "en") != each.text][:POSTS]
        others = [each for each in rows if spell_emoji(each.text, "en") == each.text][:OTHERS]
    source_for = sources.source_for

    def as_they_are(*args: object, **settings: object) -> Source:
        return dataclasses.replace(source_for(*args, **settings), messages=None)

    def accuracy() -> float:
        return Trial(task, Texts(classes, judged + others)).judge(Texts(classes, judged)).accuracy

    with mock.patch.object(sources, "source_for", as_they_are):
        plain = accuracy()
    return [f"{len(judged)}", plain, accuracy()]


if __name__ == "__main__":
    with cached_encoders():
        header("texts", "count", "read as they are", "as `auto` reads them")
        for task in (*MAILS_BY_NAME, "tweet_emotion", "tweet_offensive", "sentiment_es"):
            show(task, *row(task))
