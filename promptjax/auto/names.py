"""Reading class names as people mean them."""

import functools
import importlib.resources
import re
import tomllib
from collections.abc import Sequence
from typing import Any

from promptjax.prompts.verbalizer import Verbalizer

_STARS = re.compile(r"([1-5一二三四五]|one|two|three|four|five) ?(?:stars?|颗?星)")
_NUMERALS = ["1", "2", "3", "4", "5", *"一二三四五", "one", "two", "three", "four", "five"]
_CAMEL_CASE = re.compile(r"(?<=[a-z]{2})(?=[A-Z][a-z])")
_SLASH = re.compile(r"(?<=\w{3}) ?/ ?(?=\w{3})")
_NUMBER = re.compile(r"[-+]?\d+(?:\.\d+)?")

Grades = Sequence[int | None]


def spoken(name: str) -> str:
    """As words: `card_not_working`, `CardNotWorking` and `CARD_NOT_WORKING` are all the same."""
    words = _CAMEL_CASE.sub(" ", name).replace("_", " ")
    # One short word in capitals is likely to be an acronym.
    shouted = words.isupper() and ("_" in name or re.search(r"\w{5}", words))
    if shouted or _CAMEL_CASE.search(name):
        words = words.lower()
    return " ".join(_SLASH.sub(" or ", words).split()) or name


def are_codes(words: Sequence[str]) -> bool:
    """Whether they are mere letters or numbers, alone or after a word such as `LABEL_`."""
    rests = {_NUMBER.sub("", word).strip(" _-").casefold() for word in words}
    return all(
        rest in data("prompts")["numbered"] or (len(rest) < 2 and rest.isascii()) for rest in rests
    )


def is_catch_all(name: str) -> bool:
    return _plain(name) in data("prompts")["catch_all"]


def catch_all_among(classes: Sequence[str], *, multi_label: bool) -> int | None:
    """The class for whatever fits no other, if just one name says so.

    Beside `mild` and `severe`, `none` is a class like them. Among tags it is their absence.
    """
    found = [is_catch_all(name) or (multi_label and _plain(name) == "none") for name in classes]
    return found.index(True) if sum(found) == 1 else None


def negated(words: Sequence[str]) -> list[bool]:
    """Which of them deny another one, as `not urgent` denies `urgent`."""
    plain = [re.sub(r"[\W_]", "", word.casefold()) for word in words]
    denials = {prefix + word for prefix in data("prompts")["negations"] for word in plain if word}
    return [word in denials for word in plain]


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
    return sum(_plain(name) in data("sentiment")["results"] for name in verbalizer.classes) == 2


def _plain(name: str) -> str:
    return spoken(name).casefold().replace("-", " ")


def _grade(name: str) -> int | None:
    name = _plain(name)
    if stars := _STARS.fullmatch(name):
        return _NUMERALS.index(stars[1]) % 5 - 2
    grades = data("sentiment")["names"]
    return next((int(grade) for grade, names in grades.items() if name in names), None)


@functools.cache
def data(name: str) -> dict[str, Any]:
    """A TOML file of this package."""
    file = importlib.resources.files("promptjax.auto") / f"{name}.toml"
    return tomllib.loads(file.read_text(encoding="utf-8"))
