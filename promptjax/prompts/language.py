"""Which of the languages with their own defaults a set of texts is in, and which texts are not."""

import collections
import functools
from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool

from promptjax.core.inputs import Text

_TEXTS, _CHARACTERS = 200, 300
_CHINESE = {"zh", "yue", "wuu"}
_WESTERN = ("de", "es", "fr")
# Short texts fit many languages about equally, so English has this head start, in nats.
_ENGLISH_MARGIN = 6.0
_MAJORITY = 0.8
# One text among English ones is foreign if another language leads by so much for each byte.
_FOREIGN_LEAD, _FEWEST_LETTERS = 0.5, 8


def detect_language(texts: Sequence[Text], *, least_english: float = 1.0) -> str:
    """The code `en`, `zh`, `de`, `es` or `fr` if most of the words are in it, else `other`.

    It is `en` too if the share `least_english` of the texts is.
    """
    votes, found = collections.Counter[str](), list[str]()
    for text in map(str, texts[:: -(-len(texts) // _TEXTS) or 1]):
        if not any(map(str.isalpha, text := text[:_CHARACTERS])):
            continue
        best, lead = _likeliest(text)
        if text.isascii() and lead <= _ENGLISH_MARGIN:
            best = "en"
        elif best == "ja" and not any("\u3040" <= char <= "\u30ff" for char in text):
            best = "zh"  # Japanese without kana is rare, and a short Chinese text can pass for it.
        found.append("zh" if best in _CHINESE else best)
        votes[found[-1]] += len(text.encode(errors="replace"))
    if found.count("en") >= least_english * len(found):
        return "en"
    for language in ("en", "zh"):
        if votes[language] >= _MAJORITY * votes.total():
            return language
    western = max(_WESTERN, key=votes.__getitem__)
    return western if votes[western] + votes["en"] >= _MAJORITY * votes.total() else "other"


def are_foreign(texts: Sequence[Text]) -> Bool[np.ndarray, " text"]:
    """Which of them are clearly not English."""
    return np.array([_is_foreign(str(text)[:_CHARACTERS]) for text in texts], bool)


@functools.lru_cache(4096)
def _is_foreign(text: str) -> bool:
    # Numbers, signs and emoji belong to no language, and would sway the guess.
    words = " ".join("".join(char if char.isalpha() else " " for char in text.lower()).split())
    if (size := len(words.encode())) < _FEWEST_LETTERS:
        return False
    return _likeliest(words)[1] > _ENGLISH_MARGIN + _FOREIGN_LEAD * size


def _likeliest(text: str) -> tuple[str, float]:
    """A language, and its lead over English in nats."""
    import py3langid

    ranking = py3langid.rank(text)
    return ranking[0][0], ranking[0][1] - dict(ranking)["en"]
