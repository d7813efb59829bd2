"""Whether a reply is judged by itself, or with the thread that it quotes.

"Now I was charged twice" raises a matter of its own, and "Any news on this?" does not. Only the
models can tell these apart. The rule rests on no fit, so a fit can learn from what it leaves.
"""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float

from promptjax.core.inputs import Text
from promptjax.pipeline.panel import Panel
from promptjax.prompts.replies import Split, split_reply
from promptjax.runtime import hosts

# A reply stands alone if the first source favours a class this part as clearly as in the thread.
# Each unit of log odds that the reply entails one of its likeliest classes adds `_BY_ENTAILMENT`.
_LEAST_CLEAR, _BY_ENTAILMENT = 0.2, 1 / 16
_CLASSES_ASKED = 3


def trim_threads(panel: Panel, texts: Sequence[Text]) -> Sequence[Text]:
    """The texts, each without its thread where the reply stands alone."""
    if not next(iter(panel.sources.values())).messages:
        return texts
    splits = {text: split for text in texts if (split := split_reply(text))}
    if not splits:
        return texts
    is_alone = hosts.broadcast(_stand_alone(panel, list(splits.values())))
    replies = {
        t: each.reply for (t, each), alone in zip(splits.items(), is_alone, strict=True) if alone
    }
    return [replies.get(text, text) for text in texts]


def _stand_alone(panel: Panel, splits: Sequence[Split]) -> Bool[np.ndarray, " text"]:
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
