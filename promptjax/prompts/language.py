"""Which of the languages with their own defaults a set of texts is in."""

import collections
from collections.abc import Sequence

from promptjax.core.inputs import Text

_TEXTS, _CHARACTERS = 200, 300
_CHINESE = {"zh", "yue", "wuu"}
# Short texts fit many languages about equally, so English has this head start, in nats.
_ENGLISH_MARGIN = 6.0
_MAJORITY = 0.8


def detect_language(texts: Sequence[Text]) -> str:
    """The code `en` or `zh` if most of the texts are in that language, else `other`."""
    import py3langid

    votes: collections.Counter[str] = collections.Counter()
    for text in map(str, texts[:: -(-len(texts) // _TEXTS) or 1]):
        if not any(map(str.isalpha, text := text[:_CHARACTERS])):
            continue
        ranking = py3langid.rank(text)
        best, score = ranking[0]
        if text.isascii() and dict(ranking)["en"] >= score - _ENGLISH_MARGIN:
            best = "en"
        elif best == "ja" and not any("\u3040" <= char <= "\u30ff" for char in text):
            best = "zh"  # Japanese without kana is rare, and a short Chinese text can pass for it.
        votes["zh" if best in _CHINESE else best] += len(text.encode())
    for language in ("en", "zh"):
        if votes[language] >= _MAJORITY * votes.total():
            return language
    return "other"
