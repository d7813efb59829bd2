"""What a set of class names is: codes, a name and its denial, or the grades of a scale."""

import functools
import importlib.resources
import re
import tomllib
from collections.abc import Sequence
from typing import Any

from promptjax.prompts.names import plain
from promptjax.prompts.verbalizer import Verbalizer

_STARS = re.compile(r"([1-5一二三四五]|one|two|three|four|five) ?(?:stars?|颗?星)")
_NUMERALS = ["1", "2", "3", "4", "5", *"一二三四五", "one", "two", "three", "four", "five"]
_NUMBER = re.compile(r"[-+]?\d+(?:\.\d+)?")

Grades = Sequence[int | None]


def are_codes(words: Sequence[str]) -> bool:
    """Whether they are mere letters or numbers, alone or after a word such as `LABEL_`."""
    rests = {_NUMBER.sub("", word).strip(" _-").casefold() for word in words}
    return all(
        rest in data("prompts")["numbered"] or (len(rest) < 2 and rest.isascii()) for rest in rests
    )


def negated(words: Sequence[str]) -> list[bool]:
    """Which of them deny another one, as `not urgent` denies `urgent`."""
    bare = [re.sub(r"[\W_]", "", word.casefold()) for word in words]
    denials = {prefix + word for prefix in data("prompts")["negations"] for word in bare if word}
    return [word in denials for word in bare]


def sentiment_grades(verbalizer: Verbalizer) -> Grades | None:
    """Each class's grade from -2 to 2, if most names, or else first words, make up such a scale.

    A class beside the scale, such as `other`, has None.
    """
    for names in (verbalizer.classes, [words[0] for words in verbalizer.words]):
        grades = list(map(_grade, names))
        found = [grade for grade in grades if grade is not None]
        distinct = len(set(found)) == len(found)
        if distinct and 2 * len(found) > len(names) and min(found) < 0 < max(found):
            return grades
    return None


def may_name_results(verbalizer: Verbalizer) -> bool:
    """Whether the names are `negative` and `positive`, which a test's result can be too."""
    return sum(plain(name) in data("sentiment")["results"] for name in verbalizer.classes) == 2


def _grade(name: str) -> int | None:
    name = plain(name)
    if stars := _STARS.fullmatch(name):
        return _NUMERALS.index(stars[1]) % 5 - 2
    grades = data("sentiment")["names"]
    return next((int(grade) for grade, names in grades.items() if name in names), None)


@functools.cache
def data(name: str) -> dict[str, Any]:
    """A TOML file of this package."""
    file = importlib.resources.files("promptjax.auto") / f"{name}.toml"
    return tomllib.loads(file.read_text(encoding="utf-8"))
