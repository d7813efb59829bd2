"""Class names as people mean them: how they are spoken, and which one stands for all the rest."""

import re
from collections.abc import Sequence

_CAMEL_CASE = re.compile(r"(?<=[a-z]{2})(?=[A-Z][a-z])")
_SLASH = re.compile(r"(?<=\w{3}) ?/ ?(?=\w{3})")
_CATCH_ALL = {
    "other", "others", "none of the above", "none of these", "misc", "miscellaneous", "sonstiges",
    "sonstige", "andere", "autre", "autres", "otro", "otros", "outro", "outros", "altro", "overig",
    "другое", "прочее", "其他", "其它", "その他", "기타",
}  # fmt: skip


def spoken(name: str) -> str:
    """As words: `card_not_working`, `CardNotWorking` and `CARD_NOT_WORKING` are all the same."""
    words = _CAMEL_CASE.sub(" ", name).replace("_", " ")
    # One short word in capitals is likely to be an acronym.
    shouted = words.isupper() and ("_" in name or re.search(r"\w{5}", words))
    if shouted or _CAMEL_CASE.search(name):
        words = words.lower()
    return " ".join(_SLASH.sub(" or ", words).split()) or name


def plain(name: str) -> str:
    """As a list of words has it."""
    return spoken(name).casefold().replace("-", " ")


def is_latin(letter: str) -> bool:
    return letter < "\u0250"


def is_catch_all(name: str) -> bool:
    return plain(name) in _CATCH_ALL


def catch_all_among(classes: Sequence[str], *, multi_label: bool) -> int | None:
    """The class for whatever fits no other, if just one name says so.

    Beside `mild` and `severe`, `none` is a class like them. Among tags it is their absence.
    """
    found = [is_catch_all(name) or (multi_label and plain(name) == "none") for name in classes]
    return found.index(True) if sum(found) == 1 else None
