"""The phrases that set a group of texts apart, in any language and without a list of words."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np
import regex
import scipy
from sklearn.feature_extraction.text import CountVectorizer

from promptjax.discovery.clusters import Clusters

# Scripts without spaces. There a phrase is any few characters.
_IDEOGRAPHS = r"\p{Han}\p{Hiragana}\p{Katakana}ー"
_UNSPACED = rf"{_IDEOGRAPHS}\p{{Thai}}\p{{Lao}}\p{{Khmer}}\p{{Myanmar}}"
_WORD = rf"[\p{{L}}--[{_UNSPACED}]][[\p{{L}}\p{{M}}\d'’-]--[{_UNSPACED}]]*"
_RUN = regex.compile(rf"(?V1)(?P<unspaced>[{_UNSPACED}]+)|(?<!\w){_WORD}(?: {_WORD})*|{_WORD}")
_NOT_PROSE = regex.compile(r"\S+://\S*|\S*@\S+|&#?\w+;|\\\w")
_WORDS, _IDEOGRAPHS_A_PHRASE, _LETTERS_A_PHRASE = range(1, 4), range(2, 6), range(3, 11)
_LONGEST = 40
# A phrase is dropped as a fragment if a longer one occurs in this share of its texts.
_WHOLE = 0.8
# A word such as "the" is in this share of all texts, and less than so many times as common in a
# group as outside it. No phrase starts or ends with one.
_COMMON, _TELLING = 0.015, 3


def typical_phrases(texts: Sequence[str], groups: Clusters, *, most: int) -> list[list[str]]:
    """For each group, the phrases commoner in it than elsewhere, the most distinctive first."""
    counter = CountVectorizer(analyzer=lambda text: [*_phrases(text), ""], binary=True)
    occurs = counter.fit_transform(texts)
    members = np.eye(groups.max() + 1)[groups]
    counts, phrases = (occurs.T @ members).T, counter.get_feature_names_out()
    totals = dict(zip(phrases, counts.sum(0), strict=True))
    pieces = {
        piece
        for phrase, total in totals.items()
        for piece in (_shorter(phrase) if total > 1 else ())
        if total >= _WHOLE * totals.get(piece, np.inf)
    }
    is_whole = np.array([len(phrase) > 1 and phrase not in pieces for phrase in phrases])

    expected = np.outer(members.mean(0), counts.sum(0))
    surprise = scipy.special.kl_div(counts, expected) * (counts > expected) * is_whole
    sizes, is_common = members.sum(0)[:, None], counts.sum(0) >= _COMMON * len(texts)
    outside = (counts.sum(0) - counts) / (len(texts) - sizes).clip(1)
    are_plain, found = is_common & (counts / sizes < _TELLING * outside), []
    for own, count, is_plain in zip(surprise, counts, are_plain, strict=True):
        ranked, plain = (
            np.argsort(-own, kind="stable")[: np.count_nonzero(own)],
            {*phrases[is_plain]},
        )
        clean = (
            n for n in ranked if plain.isdisjoint([(words := phrases[n].split())[0], words[-1]])
        )
        best = [*itertools.islice((n for n in clean if count[n] > 1), most)] or ranked[:most]
        found.append(phrases[best].tolist())
    return found


def _phrases(text: str) -> Iterator[str]:
    """The n-grams of a text's words, or characters in unspaced scripts, between punctuation."""
    for run in _RUN.finditer(_NOT_PROSE.sub(".", text.lower())):
        if run["unspaced"]:
            is_dense = regex.match(f"[{_IDEOGRAPHS}]", run[0])
            units, space = regex.findall(r"\X", run[0]), ""
            sizes = _IDEOGRAPHS_A_PHRASE if is_dense else _LETTERS_A_PHRASE
        else:
            units, space, sizes = [word.rstrip("'’-") for word in run[0].split()], " ", _WORDS
        for size in sizes:
            joined = (space.join(units[n : n + size]) for n in range(len(units) - size + 1))
            yield from (phrase for phrase in joined if len(phrase) <= _LONGEST)


def _shorter(phrase: str) -> list[str]:
    """An unspaced phrase without its first character, and without its last. Empty for others."""
    if not regex.match(f"[{_UNSPACED}]", phrase):
        return []
    units = regex.findall(r"\X", phrase)
    return ["".join(units[1:]), "".join(units[:-1])]
