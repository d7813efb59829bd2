"""Whether a reply is judged by itself, or with the thread that it quotes.

"Now I was charged twice" raises a matter of its own, and "Any news on this?" does not. Only the
models can tell these apart. The rule rests on no fit, so a fit can learn from what it leaves.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from promptjax.core.inputs import Text, is_pair, text_of
from promptjax.pipeline.panel import Panel
from promptjax.prompts.messages import as_message
from promptjax.prompts.quotes import WORD, quoted_lines
from promptjax.runtime import hosts

# A shorter reply, such as "FYI" or "See below", says nothing by itself.
_FEWEST_WORDS = 4
# A reply stands alone if the first source favours a class this part as clearly as in the thread.
# Each unit of log odds that the reply entails one of its likeliest classes adds `_BY_ENTAILMENT`.
_LEAST_CLEAR, _BY_ENTAILMENT = 0.2, 1 / 16
_CLASSES_ASKED = 3


class _Split(NamedTuple):
    reply: Text
    thread: str


def as_judged(panel: Panel, texts: Sequence[Text]) -> Sequence[Text]:
    """The texts, each without its thread where the reply stands alone."""
    if not next(iter(panel.sources.values())).messages:
        return texts
    splits = {text: split for text in texts if (split := _split(text))}
    if not splits:
        return texts
    is_alone = hosts.broadcast(_stand_alone(panel, list(splits.values())))
    replies = {
        t: each.reply for (t, each), alone in zip(splits.items(), is_alone, strict=True) if alone
    }
    return [replies.get(text, text) for text in texts]


def _split(text: Text) -> _Split | None:
    if is_pair(text) or "\n" not in str(text):
        return None
    own, thread, words = list[str](), list[str](), 0
    for part in [text] if isinstance(text, str) else text.parts:
        lines = list(zip(part.split("\n"), quoted_lines(part), strict=True))
        own.append("\n".join(line for line, is_quoted in lines if not is_quoted).strip())
        if quoted := [line for line, is_quoted in lines if is_quoted]:
            thread += quoted
            words += len(WORD.findall(str(as_message(own[-1], "en"))))
    return _Split(text_of(own), "\n".join(thread)) if words >= _FEWEST_WORDS else None


def _stand_alone(panel: Panel, splits: Sequence[_Split]) -> Bool[np.ndarray, " text"]:
    replies, threads = zip(*splits, strict=True)
    first, source = next(iter(panel.sources.items()))

    def leads(texts: Sequence[Text]) -> Float[np.ndarray, "text class"]:
        scores = np.nan_to_num(panel.ask(first, texts).raw).mean(0)[:, source.shape.proper]
        return scores - scores.mean(1, keepdims=True) * (len(source.shape.proper) > 1)

    by_reply = leads(replies)
    clearness = by_reply.max(1) / leads(threads).max(1).clip(1e-6)
    if entailment := panel.first_that_gives("log_odds"):
        best = np.array(source.shape.proper)[np.argsort(-by_reply)[:, :_CLASSES_ASKED]]
        wanted = (best[..., None] == np.arange(len(source.classes))).any(1)
        odds = panel.ask(entailment, replies, wanted=wanted).raw.mean(0)
        clearness += _BY_ENTAILMENT * np.fmax.reduce(odds, axis=1)
    return clearness >= _LEAST_CLEAR
