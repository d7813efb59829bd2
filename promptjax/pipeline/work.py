"""What it costs to ask a source about a text, in multiplications. No clock has a part in it."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from promptjax.core.inputs import Text
from promptjax.pipeline.source import Source

_BYTES_A_TOKEN = 4.3
# Beside the text, a prompt has so many tokens. One that lists the classes has more for each word.
_PROMPT_TOKENS, _LIST_TOKENS, _TOKENS_A_WORD = 8, 12, 3
# What a decoder adds, which projects the text's states once more in each layer.
_WITH_DECODER = 1.3
# To look a token up takes as long as so many multiplications, and a text as long as so many tokens.
_A_LOOKUP, _LOOKUPS_A_TEXT = 5e5, 20

_ByText = Float[np.ndarray, " text"]


def tokens_in(texts: Sequence[Text]) -> _ByText:
    """Roughly, since tokenising them would cost more than the cheapest stage does."""
    sizes = [len(str(text).encode(errors="replace")) for text in texts]
    return np.array(sizes, float) / _BYTES_A_TOKEN


def work_of(source: Source, tokens: _ByText, *, asked: int | None = None) -> _ByText:
    """Where each class costs a pass, it is `asked` about so many, or else about all."""
    method, prompts = source.method, source.prompts
    passes = 1 if method.gives == "cosine" else len(prompts.templates)
    if method.pass_per_class and not method.judges_relation(prompts):
        passes *= asked or len(source.classes)
    words = sum(len(each[0].split()) for each in prompts.verbalizer.words)
    prompt = _PROMPT_TOKENS + (_LIST_TOKENS + _TOKENS_A_WORD * words) * method.adds_words
    read = _read(source, tokens)
    read += prompt * np.ceil(read / source.scorer.limit)
    return passes * read * _a_token(source)


def work_of_a_batch(source: Source) -> float:
    return source.model.runner().batch_tokens * source.model.devices.count * _a_token(source)


def work_of_words(source: Source, tokens: _ByText) -> _ByText:
    return _A_LOOKUP * (_read(source, tokens) + _LOOKUPS_A_TEXT)


def _a_token(source: Source) -> float:
    config = source.model.config
    weights = config.layers * config.features * (4 * config.features + 2 * config.inner_features)
    return weights * (_WITH_DECODER if source.model.kind == "encoder-decoder" else 1)


def _read(source: Source, tokens: _ByText) -> _ByText:
    return np.minimum(tokens, source.scorer.limit * (source.options.windows or 1))
