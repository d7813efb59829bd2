"""Perplexity under a causal model, and pseudo-perplexity under a masked one."""

import dataclasses
import re
import sys
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from promptjax.core.progress import Progress, silent
from promptjax.core.ragged import Ragged, Tokens
from promptjax.engines.continuations import score_continuations
from promptjax.engines.masked_copies import Masking, run_masked_copies
from promptjax.engines.texts import require_finite
from promptjax.engines.windows import causal_windows, masked_windows
from promptjax.methods.causal import start_token
from promptjax.models.language_model import LanguageModel
from promptjax.models.tokenizer import Encoded, Tokenizer
from promptjax.prompts.rendering import split_space, text_limit
from promptjax.runtime import hosts

# Attention's memory grows with the square of a window: here it is 64 MiB for each head.
_WIDEST_WINDOW = 4096
# Chinese and Japanese, with their punctuation, are written without spaces.
_UNSPACED = re.compile("[\u3001-\u30ff\u3400-\u9fff\uff00-\uffef]")


class TokenScores(NamedTuple):
    """Each text's scored tokens, as the vocabulary spells them, and where they stand in it."""

    token_strings: list[list[str]]
    token_offsets: list[Int[np.ndarray, "token 2"]]
    token_log_probabilities: list[Float[np.ndarray, " token"]]


@dataclasses.dataclass(frozen=True)
class Perplexities:
    """An empty text has no tokens, and NaN for the rest.

    Attributes:
      log_likelihood: The sum of the scored tokens' log-probabilities.
      tokens: How many were scored.
      shortened: Whether the text was cut.
      windowed: Whether the text and its context were too long for one window.
      ids, offsets, log_probabilities: Of the scored tokens, text after text, if they were asked
        for. The offsets are those of a token's first character and of the one after its last.
    """

    log_likelihood: Float[np.ndarray, " text"]
    tokens: Int[np.ndarray, " text"]
    shortened: Bool[np.ndarray, " text"]
    windowed: Bool[np.ndarray, " text"]
    ids: Int[np.ndarray, " token"] | None = None
    offsets: Int[np.ndarray, "token 2"] | None = None
    log_probabilities: Float[np.ndarray, " token"] | None = None

    @property
    def perplexity(self) -> Float[np.ndarray, " text"]:
        return np.exp(-self.log_likelihood / np.maximum(self.tokens, 1))

    def arrays(self) -> dict[str, np.ndarray]:
        """What `Perplexities(**arrays)` takes."""
        return {name: array for name, array in vars(self).items() if array is not None}

    def totals(self) -> dict[str, np.ndarray]:
        """What a sweep stores."""
        names = ("log_likelihood", "tokens", "shortened", "perplexity")
        return {name: getattr(self, name) for name in names}

    def by_text(self, tokenizer: Tokenizer) -> TokenScores:
        assert not (self.ids is None or self.offsets is None or self.log_probabilities is None)
        strings = tokenizer.names(self.ids.tolist())
        stops = np.cumsum(self.tokens)
        spans = [slice(stop - count, stop) for stop, count in zip(stops, self.tokens, strict=True)]
        return TokenScores(
            [strings[span] for span in spans],
            [self.offsets[span] for span in spans],
            [self.log_probabilities[span] for span in spans],
        )


class Perplexity:
    """Scores every token of a text. Special tokens and a context are read, and never scored.

    Attributes:
      window: The most tokens of a context and a text that the model reads at once.
      limit: The length that a shortened text was cut to.
    """

    def __init__(
        self,
        model: LanguageModel,
        *,
        variant: str = "original",
        special_tokens: bool = True,
        max_length: int | None = None,
        windows: bool = False,
        per_token: bool = False,
    ) -> None:
        """Without `windows`, a text is cut to what the model reads; with, only to `max_length`."""
        model.require_one_stack("Perplexity")
        self._within_word, self._per_token = variant == "within_word", per_token
        if self._within_word:
            model.require_kind("masked", "The within_word variant")
        tokenizer = model.tokenizer.for_pieces if model.kind == "causal" else model.tokenizer
        self._tokenizer = tokenizer
        self._start, self._end = enclosing_tokens(model) if special_tokens else ((), ())
        context = min(model.config.context, _WIDEST_WINDOW) if windows else model.config.context
        self.window = text_limit(None, context=context, overhead=len(self._start + self._end))
        self.limit = max_length or self.window
        if not windows:
            self.limit = min(self.limit, self.window)
        self._cut = sys.maxsize if windows and max_length is None else self.limit
        self._mask = tokenizer.control("mask") if model.kind == "masked" else None
        self._runner = model.runner("words")

    def __call__(
        self,
        texts: Sequence[str],
        progress: Progress = silent,
        *,
        contexts: Sequence[str] | None = None,
    ) -> Perplexities:
        contexts = [""] * len(texts) if contexts is None else contexts
        hosts.require_same("their texts", [list(texts), list(contexts)])
        first_space = self._tokenizer.first_space
        joined = [_join(*each, first_space) for each in zip(contexts, texts, strict=True)]
        distinct = list({context: None for context, _ in joined})
        tokens_of = dict(zip(distinct, self._tokenizer.encode(distinct).ids.tuples(), strict=True))
        strings, offsets = [text for _, text in joined], self._within_word or self._per_token
        encoded = self._tokenizer.encode(strings, limit=self._cut, offsets=offsets)
        before = [tokens_of[context] for context, _ in joined]
        context_lengths, ids = np.array(list(map(len, before)), int), encoded.ids

        counts = ids.lengths
        if self._mask is None:
            # With nothing before it, a causal model cannot score the first token.
            counts = np.maximum(counts - (context_lengths + len(self._start) == 0), 0)
        present = np.flatnonzero(counts)
        pairs = zip([before[row] for row in present], ids.take(present).tuples(), strict=True)
        if self._mask is None:
            scores = score_continuations(self._runner, self._causal_pairs(pairs), progress)
        else:
            hidden = _rest_of_word(encoded.words()) if self._within_word else 1
            scores = self._masked_scores(pairs, hidden, ids.values, self._mask, progress)
        require_finite(scores)

        scored = Ragged.ranges(counts, ids.starts + ids.lengths - counts)
        result = Perplexities(
            log_likelihood=np.where(counts > 0, scored.sum(scores), np.nan),
            tokens=counts,
            shortened=encoded.shortened,
            windowed=(counts > 0) & (context_lengths + ids.lengths > self.window),
        )
        if not self._per_token:
            return result
        offsets = _offsets(encoded, texts, [text for _, text in joined])[scored.values]
        return dataclasses.replace(
            result, ids=ids.values[scored.values], offsets=offsets, log_probabilities=scores
        )

    def _causal_pairs(
        self, pairs: Iterator[tuple[Tokens, Tokens]]
    ) -> Iterator[tuple[Tokens, Tokens]]:
        for context, text in pairs:
            for read, scored in causal_windows(context, text, size=self.window):
                before = self._start + read
                yield (before, scored) if before else (scored[:1], scored[1:])

    def _masked_scores(
        self,
        pairs: Iterator[tuple[Tokens, Tokens]],
        hidden: Int[np.ndarray, " token"] | int,
        targets: Int[np.ndarray, " token"],
        mask: int,
        progress: Progress,
    ) -> Float[np.ndarray, " token"]:
        """Each of `targets` is scored in a copy that hides `hidden` tokens from it on."""
        windows = [each for pair in pairs for each in masked_windows(*pair, size=self.window)]
        sequences = Ragged.of(tokens for tokens, _ in windows)
        positions = Ragged.of(scored for _, scored in windows)
        # A word may go on past its window, where the end token stands.
        stops = np.minimum(positions.values + hidden, sequences.lengths[positions.owners])
        shift = len(self._start)
        return run_masked_copies(
            self._runner,
            Ragged.join(self._start, sequences, self._end),
            Masking(positions.owners, positions.values + shift, stops + shift, targets[:, None]),
            mask=mask,
            progress=progress,
        )[:, 0]


def enclosing_tokens(model: LanguageModel) -> tuple[Tokens, Tokens]:
    """The special tokens before and after a text whose perplexity is measured."""
    if model.kind == "masked":
        return (model.tokenizer.control("start"),), (model.tokenizer.control("end"),)
    return (start_token(model.tokenizer),), ()


def _join(context: str, text: str, first_space: str) -> tuple[str, str]:
    """A context and a text as they are tokenised, each by itself.

    Between them is one space, which goes with the text. White space that holds a line break is
    kept as it was given, and Chinese and Japanese get a space only where they had one. Whichever
    comes first gets the `first_space`.
    """
    left, right = context.strip(), text.strip()
    if not (left and right):
        return "", right and first_space + right
    gap = context[len(context.rstrip()) :] + text[: len(text) - len(text.lstrip())]
    if "\n" not in gap and (gap or not _UNSPACED.search(left[-1] + right[0])):
        gap = " "
    gap, space = split_space(gap)
    return first_space + left + gap, space + right


def _offsets(
    encoded: Encoded, given: Sequence[str], tokenised: Sequence[str]
) -> Int[np.ndarray, "token 2"]:
    """Where each token stands in the text as it was `given`, whose white space was not all kept."""
    parts = [np.zeros((0, 2), int)]
    rows = zip(encoded.encodings, encoded.ids.lengths, given, tokenised, strict=True)
    for encoding, length, text, form in rows:
        offsets = np.array(encoding.offsets[:length], int).reshape(-1, 2)
        dropped, added = len(text) - len(text.lstrip()), form.startswith(" ")
        parts.append(np.maximum(offsets - added, 0) + dropped)
    return np.concatenate(parts)


def _rest_of_word(words: Ragged) -> Int[np.ndarray, " token"]:
    """For each token, how many tokens its word has from it on."""
    is_last = (np.diff(words.values, append=-1) != 0) | (np.diff(words.owners, append=-1) != 0)
    lasts, tokens = np.flatnonzero(is_last), np.arange(len(words.values))
    return lasts[np.searchsorted(lasts, tokens)] + 1 - tokens
