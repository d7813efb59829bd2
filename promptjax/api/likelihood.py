"""`promptjax.perplexity` and `promptjax.likelihoods`."""

import dataclasses
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int

from promptjax.api.arguments import as_texts
from promptjax.api.warning import warn_shortened
from promptjax.core.progress import bar
from promptjax.errors import PromptjaxError
from promptjax.methods.perplexity import Perplexities, Perplexity
from promptjax.models.language_model import LanguageModel
from promptjax.pipeline.options import VARIANTS, Options, require_choice


@dataclasses.dataclass(frozen=True)
class Likelihoods:
    """Every field has one entry for each text. An empty text has no tokens, and NaN for the rest.

    Attributes:
      log_likelihood: The sum of the scored tokens' log-probabilities.
      tokens: How many were scored.
      windowed: Whether the text and its context were too long for one window.
      token_strings: The scored tokens, as the vocabulary spells them.
      token_offsets: For each of them, `start, stop` such that it stands at `text[start:stop]`.
    """

    log_likelihood: Float[np.ndarray, " text"]
    tokens: Int[np.ndarray, " text"]
    perplexity: Float[np.ndarray, " text"]
    shortened: Bool[np.ndarray, " text"]
    windowed: Bool[np.ndarray, " text"]
    token_strings: list[list[str]]
    token_offsets: list[Int[np.ndarray, "token 2"]]
    token_log_probabilities: list[Float[np.ndarray, " token"]]


def perplexity(
    texts: Iterable[str | None],
    *,
    model: str | Path,
    variant: str = "original",
    special_tokens: bool = True,
    max_length: int | None = None,
    batch_tokens: int | None = None,
    shard: bool | None = None,
    dtype: str = "auto",
    revision: str | None = None,
    progress: bool = True,
) -> Float[np.ndarray, " text"]:
    """Each text's perplexity, or its pseudo-perplexity under a masked model; NaN if it is empty.

    The arguments are the flags of `promptjax perplexity`. A warning counts the shortened texts.
    """
    loading = dict(revision=revision, dtype=dtype, batch_tokens=batch_tokens, shard=shard)
    scoring = dict(variant=variant, special_tokens=special_tokens, max_length=max_length)
    return _score(as_texts(texts), None, model, loading, scoring, bars=progress)[0].perplexity


def likelihoods(
    texts: Iterable[str | None],
    *,
    contexts: Iterable[str | None] | str | None = None,
    model: str | Path,
    variant: str = "original",
    special_tokens: bool = True,
    max_length: int | None = None,
    batch_tokens: int | None = None,
    shard: bool | None = None,
    dtype: str = "auto",
    revision: str | None = None,
    progress: bool = True,
) -> Likelihoods:
    """Each text's log-likelihood, in all and token by token.

    `contexts` has what comes before each text, or is one string for all of them. A context is
    read and not scored. The other arguments are those of `perplexity`.
    """
    strings = as_texts(texts)
    if contexts is None or isinstance(contexts, str):
        contexts = [contexts] * len(strings)
    before = as_texts(contexts, name="contexts")
    if len(before) != len(strings):
        raise PromptjaxError(
            f"There are {len(strings)} texts and {len(before)} contexts. Give one context for "
            "each text, with None for no context, or one string for all."
        )
    loading = dict(revision=revision, dtype=dtype, batch_tokens=batch_tokens, shard=shard)
    scoring = dict(variant=variant, special_tokens=special_tokens, max_length=max_length)
    scoring["per_token"] = True
    scored, loaded = _score(strings, before, model, loading, scoring, bars=progress)
    fields: dict[str, Any] = scored.by_text(loaded.tokenizer)._asdict() | scored.totals()
    return Likelihoods(**fields, windowed=scored.windowed)


def _score(
    texts: list[str],
    contexts: list[str] | None,
    model: str | Path,
    loading: dict[str, Any],
    scoring: dict[str, Any],
    *,
    bars: bool,
) -> tuple[Perplexities, LanguageModel]:
    require_choice("variant", scoring["variant"], VARIANTS)
    Options(model=model, max_length=scoring["max_length"], **loading)  # It checks them.
    scorer = Perplexity(loaded := LanguageModel(model, **loading), windows=True, **scoring)
    with bar("scoring", len(texts), show=bars) as advance:
        scored = scorer(texts, advance, contexts=contexts)
    warn_shortened(scored.shortened.sum(), limit=scorer.limit)
    return scored, loaded
