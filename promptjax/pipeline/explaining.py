"""Which words of a text mattered: those without which its class would be far less likely."""

import itertools
import re
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from promptjax.core.inputs import Text, text_of
from promptjax.core.progress import Progress, part, silent
from promptjax.core.scores import take
from promptjax.decisions.rule import Rule
from promptjax.pipeline.fitted import Pipeline
from promptjax.pipeline.threads import trim_threads
from promptjax.prompts.messages import blank_signature, blank_thread

# Chinese and Japanese have no spaces, and their words average two characters.
_WORD = re.compile(r"[\u3040-\u9fff]{1,2}|[^\s\u3000-\u9fff\uff00-\uff0f]+")
# In a longer text, neighbouring words are left out together.
_MOST_STRETCHES, _MOST_MARKED = 16, 3
# A stretch is marked if it is worth this much in log odds, and this part of the best one.
_LEAST_EFFECT, _LEAST_PART = 0.05, 0.35

Marked = list[tuple[str, bool]]


def mark_words(
    pipeline: Pipeline, texts: Sequence[Text], classes: Sequence[int], progress: Progress = silent
) -> list[Marked]:
    """Each text in stretches, and whether each spoke for the text's class.

    Only the first source reads the text without each stretch. The costlier ones read it once.
    """
    # A signature or a thread that is not read would be if the right word were left out.
    trimmed = trim_threads(pipeline.panel, texts)
    read = [t if t == own else blank_thread(t) for t, own in zip(texts, trimmed, strict=True)]
    read = list(map(blank_signature, read)) if pipeline.source.messages else read
    stretches = [_stretches(str(text)) for text in read]
    variants = [
        _without(text, *stretch)
        for text, own in zip(read, stretches, strict=True)
        for stretch in [(0, 0), *own]
    ]
    counts = np.array([len(own) + 1 for own in stretches], int)
    owners = np.repeat(np.arange(len(texts)), counts)
    probabilities = _probabilities(pipeline, trimmed, variants, owners, progress)
    chosen = probabilities[np.arange(len(owners)), np.array(classes, int)[owners]]
    chosen = np.nan_to_num(chosen).clip(1e-12, 1 - 1e-12)
    odds = np.split(np.log(chosen / (1 - chosen)), np.cumsum(counts))
    return [
        _marked(str(text), own, each[0] - each[1:])
        for text, own, each in zip(texts, stretches, odds, strict=False)
    ]


def _probabilities(
    pipeline: Pipeline,
    texts: Sequence[Text],
    variants: Sequence[Text],
    owners: np.ndarray,
    progress: Progress,
) -> Float[np.ndarray, "variant class"]:
    decision = pipeline.decision
    if isinstance(decision, Rule):  # Choosing a template for each variant would cost far more.
        scores = pipeline.panel.ask(pipeline.source.method.name, variants, progress)
        chosen = None if pipeline.template is None else np.full(len(scores), pipeline.template)
        return decision.probabilities(scores, chosen)
    whole = pipeline.evidence(texts, part(progress, 0.2))
    first = next(iter(whole))
    changed = {first: pipeline.panel.ask(first, variants, part(progress, 0.8))}
    if decision.foreign:  # The last source alone answers the texts that it has read.
        last, scores = list(whole.items())[-1]
        wanted = np.isfinite(scores.raw[0])[owners]
        changed[last] = pipeline.panel.ask(last, variants, wanted=wanted)
    return decision.probabilities(take(whole, owners) | changed, variants)


def _stretches(text: str) -> list[tuple[int, int]]:
    words = [match.span() for match in _WORD.finditer(text)]
    groups = np.array_split(words, min(len(words), _MOST_STRETCHES)) if len(words) > 1 else []
    return [(int(group[0, 0]), int(group[-1, 1])) for group in groups]


def _without(text: Text, start: int, stop: int) -> Text:
    """The text without the characters that lie there when its pieces are joined."""
    pieces, kept = [text] if isinstance(text, str) else text.pieces, []
    for piece in pieces:
        kept.append(piece[: max(start, 0)] + piece[max(stop, 0) :].removeprefix(" " * (stop > 0)))
        start, stop = start - len(piece) - 1, stop - len(piece) - 1
    if isinstance(text, str) or text.pair is None:
        return text_of(kept)
    return text_of(kept[:-1], kept[-1])


def _marked(
    text: str, stretches: Sequence[tuple[int, int]], effects: Float[np.ndarray, " stretch"]
) -> Marked:
    least = max(_LEAST_EFFECT, _LEAST_PART * effects.max(initial=0))
    best = sorted(stretches[n] for n in np.argsort(-effects)[:_MOST_MARKED] if effects[n] >= least)
    borders = itertools.pairwise([0, *itertools.chain(*best), len(text)])
    return [(text[a:b], bool(number % 2)) for number, (a, b) in enumerate(borders) if a < b]
