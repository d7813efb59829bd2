"""How naturally a template reads around a text (Lu et al. 2022).

The measure is the arithmetic mean, over classes, of the perplexity of the template filled with
the text and the class's first word.
"""

from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Bool, Float

from promptjax.core.inputs import Text
from promptjax.core.progress import Progress, part, silent
from promptjax.core.ragged import Ragged
from promptjax.engines.branches import Prompt
from promptjax.engines.decoder import Decoder
from promptjax.engines.masked_copies import Masking, run_masked_copies
from promptjax.engines.texts import Texts
from promptjax.methods.perplexity import enclosing_tokens
from promptjax.models.language_model import LanguageModel
from promptjax.prompts.pieces import piece_tokenizer
from promptjax.prompts.rendering import Frame, text_limit
from promptjax.prompts.task import Prompts

# Texts handled together. Each has a copy for every template, class and token.
_BLOCK = 128
# The search for the lowest template drops its losers after each of these shares of a text.
_STAGES = (0.15, 0.3, 0.45, 0.6, 0.8, 1.0)


class TemplatePerplexity:
    def __init__(
        self,
        model: LanguageModel,
        prompts: Prompts,
        *,
        special_tokens: bool = True,
        max_length: int | None = None,
    ) -> None:
        model.require_one_stack("Judging templates by perplexity, unlike `select=mi`,")
        self._tokenizer = tokenizer = piece_tokenizer(model, prompts)
        verbalizer = prompts.verbalizer.first_words()
        self._frames = [Frame.of(each, verbalizer, tokenizer) for each in prompts.templates]
        self._masked = model.kind == "masked"
        self._start, self._end = enclosing_tokens(model) if special_tokens else ((), ())
        overhead = max(frame.overhead for frame in self._frames) + len(self._start + self._end)
        self._limit = text_limit(max_length, context=model.config.context, overhead=overhead)
        if self._masked:
            model.require_head("words", "Judging templates by perplexity, unlike `select=mi`,")
        self._runner = model.runner("words")

    def __call__(
        self, texts: Sequence[Text], progress: Progress = silent
    ) -> Float[np.ndarray, "template text class"]:
        """The perplexity of every filled template; NaN for an empty text."""
        return self._in_blocks(texts, self._exact, progress)

    def bounds(
        self, texts: Sequence[Text], progress: Progress = silent
    ) -> Float[np.ndarray, "template text class"]:
        """Cheaper: exact for each text's best template, and for the others enough to lose."""
        return self._in_blocks(texts, self._race if self._masked else self._exact, progress)

    def _in_blocks(
        self,
        texts: Sequence[Text],
        measure: Callable[[Texts, Progress], Float[np.ndarray, "template present class"]],
        progress: Progress,
    ) -> Float[np.ndarray, "template text class"]:
        results = np.full((len(self._frames), len(texts), len(self._frames[0].words)), np.nan)
        forms = [form for frame in self._frames for form in frame.forms]
        for start in range(0, len(texts), _BLOCK):
            block = texts[start : start + _BLOCK]
            if tokens := Texts(block, self._tokenizer, limit=self._limit, forms=forms):
                measured = measure(tokens, part(progress, len(block) / len(texts)))
                results[:, start : start + _BLOCK] = tokens.spread(measured)
        return results

    def _exact(self, tokens: Texts, progress: Progress) -> Float[np.ndarray, "template text class"]:
        copies = _Copies(self._frames, tokens)
        if self._masked:
            self._score(copies, ~copies.scored, progress)
            return copies.perplexities()
        decoder = Decoder(self._runner, [Prompt(self._start)], score_text=True)
        counts = copies.filled.lengths - (not self._start)
        perplexities = np.exp(-decoder({"": copies.filled}, progress)[0] / counts)
        return perplexities.reshape(copies.shape).swapaxes(1, 2)

    def _race(self, tokens: Texts, progress: Progress) -> Float[np.ndarray, "template text class"]:
        """Scores only the tokens that it takes to find each text's best template.

        A token can only add to a perplexity, so the tokens scored so far give a lower bound, and
        a template whose bound has passed a finished one is dropped. Bounds rise fastest on the
        tokens that the finished template found hardest, so those come first.
        """
        copies = _Copies(self._frames, tokens)
        step = part(progress, 1 / (2 + len(_STAGES)))
        self._score(copies, copies.text_token < 0, step)
        favourite = copies.measure().argmin(0)
        in_favourite = copies.template == favourite[copies.text]
        self._score(copies, in_favourite, step)
        to_beat = copies.measure()[favourite, np.arange(len(tokens))]
        ranks = copies.ranks(in_favourite)
        for stage in _STAGES:
            alive = copies.measure() <= to_beat
            self._score(copies, alive[copies.template, copies.text] & (ranks <= stage), step)
        return copies.perplexities()

    def _score(
        self, copies: "_Copies", wanted: Bool[np.ndarray, " copy"], progress: Progress
    ) -> None:
        todo = np.flatnonzero(wanted & ~copies.scored)
        rows, row_of = np.unique(copies.twin[todo], return_inverse=True)
        targets = np.zeros((len(rows), copies.shape[1]), np.int32)
        targets[row_of, copies.label[todo]] = copies.filled.values[todo]
        positions = copies.position[rows] + len(self._start)
        scores = run_masked_copies(
            self._runner,
            Ragged.join(self._start, copies.filled, self._end),
            Masking(copies.sequence[rows], positions, positions + 1, targets),
            mask=self._tokenizer.control("mask"),
            progress=progress,
        )
        copies.losses[todo], copies.scored[todo] = -scores[row_of, copies.label[todo]], True


class _Copies:
    """One masked copy for each token of each filled template, and the losses found so far.

    Attributes:
      filled: The sequences, in the order `[template, class, text]`.
      text_token: Which token of the text a copy masks, counted from its end; -1 for the others.
      twin: The first copy with the same input. Masking a one-token word hides the class.
    """

    def __init__(self, frames: Sequence[Frame], tokens: Texts) -> None:
        self.shape = (len(frames), len(frames[0].words), len(tokens))
        fillings = [(f, word, tokens.ids[f.form]) for f in frames for word in f.words]
        self.filled, slots = map(
            Ragged.stack, zip(*(f.fill(tokens.ids, word) for f, word, _ in fillings), strict=True)
        )
        self.sequence = self.filled.owners
        self.position = Ragged.ranges(self.filled.lengths).values
        self.template, self.label, self.text = np.unravel_index(self.sequence, self.shape)
        self.losses = np.zeros(len(self.sequence))
        self.scored = np.zeros(len(self.sequence), bool)

        lengths = np.concatenate([texts.lengths for _, _, texts in fillings])
        starts = np.repeat([f.text_start(word) for f, word, _ in fillings], len(tokens))
        in_text = Ragged.ranges(lengths, self.filled.starts + starts).values
        self.text_token = np.full(len(self.sequence), -1)
        self.text_token[in_text] = -Ragged.ranges(lengths, 1 - lengths).values

        self.twin = np.arange(len(self.sequence))
        at_label = (self.filled.starts + slots.values[slots.starts]).reshape(self.shape)
        for frame, copies in zip(frames, at_label, strict=True):
            single = copies[[len(word) == 1 for word in frame.words]]
            self.twin[single] = single[:1]

    def perplexities(self) -> Float[np.ndarray, "template text class"]:
        """With the loss of a token that is not yet scored taken as zero."""
        means = self.filled.sum(self.losses) / self.filled.lengths
        return np.exp(means).reshape(self.shape).swapaxes(1, 2)

    def measure(self) -> Float[np.ndarray, "template text"]:
        return self.perplexities().mean(-1)

    def ranks(self, known: Bool[np.ndarray, " copy"]) -> Float[np.ndarray, " copy"]:
        """From 0 for the token of a text with the highest loss in `known` to 1 for the lowest."""
        known = known & (self.text_token >= 0)
        losses = np.zeros((self.shape[2], self.text_token.max() + 1))
        np.add.at(losses, (self.text[known], self.text_token[known]), self.losses[known])
        order = np.argsort(np.argsort(-losses, axis=1), axis=1)
        shares = np.minimum(order / np.maximum((losses > 0).sum(1, keepdims=True), 1), 1)
        return shares[self.text, self.text_token]
