"""A template as a causal model reads it: a statement and a text, in the method's order."""

from collections.abc import Sequence

import numpy as np

from promptjax.core.inputs import Form, in_form
from promptjax.core.ragged import Tokens
from promptjax.models.language_model import LanguageModel
from promptjax.models.tokenizer import Tokenizer
from promptjax.prompts.rendering import split_space, statement_tokens
from promptjax.prompts.task import Example, Prompts
from promptjax.prompts.template import Template


def piece_tokenizer(model: LanguageModel, prompts: Prompts) -> Tokenizer:
    """The tokenizer for these prompts' pieces, and for the texts that stand among them."""
    is_exact = model.kind == "causal" and prompts.exact_joins
    return model.tokenizer.for_pieces if is_exact else model.tokenizer


class Pieces:
    """Each piece is tokenised by itself, after a gap unless it is `first` in the sequence.

    That one follows the tokenizer's `first_space`.
    """

    def __init__(
        self, template: Template, prompts: Prompts, tokenizer: Tokenizer, *, channel: bool
    ) -> None:
        template.require_pair_together("channel" if channel else "direct")
        if channel:
            template.require_one_side("channel")
        self.template = template
        self._tokenizer, self._channel = tokenizer, channel
        self._lead, self._space_after_lead = split_space(template.lead)
        gaps = (template.inner_gap, template.outer_gap) if prompts.line_breaks else (" ", " ")
        self._inner, self._outer = gaps
        self._statements = {
            gap: statement_tokens(template, prompts.verbalizer, tokenizer, space=gap)
            for gap in ((tokenizer.first_space, self._outer) if channel else (self._inner,))
        }
        self._first_words = np.cumsum([0, *map(len, prompts.verbalizer.words)])

    def statements(self, *, first: bool) -> list[Tokens]:
        """One for each label word. In direct order a statement is never first."""
        return self._statements[self._start(first) if self._channel else self._inner]

    def lead(self, *, first: bool) -> Tokens:
        """The template's words in front of the text."""
        return self._tokenizer.piece(self._start(first) + self._lead) if self._lead else ()

    def form(self, *, first: bool) -> Form:
        if self._lead:
            return self.template.form(self._space_after_lead)
        return self.template.form(self._inner if self._channel else self._start(first))

    def overhead(self, *, first: bool) -> int:
        """The most tokens that the template adds to a text."""
        return len(self.lead(first=first)) + max(map(len, self.statements(first=first)))

    def demonstration(self, example: Example, *, first: bool, limit: int) -> Tokens:
        """A labelled text, cut to `limit` tokens, with the first word of its class."""
        text = in_form(example.text.strip(), self.form(first=first))
        encoded = self._tokenizer.encode([text], limit=limit)
        tokens = self.lead(first=first) + tuple(encoded.ids.values.tolist())
        statement = self.statements(first=first)[self._first_words[example.label]]
        return statement + tokens if self._channel else tokens + statement

    def concatenate(
        self, examples: Sequence[Example], *, room: int, limit: int
    ) -> tuple[Tokens, int]:
        """As many of the last demonstrations as fit in `room` tokens, and their number."""
        best: tuple[Tokens, int] = (), 0
        rest: Tokens = ()
        for count, example in enumerate(reversed(examples), start=1):
            history = self.demonstration(example, first=True, limit=limit) + rest
            if len(history) <= room:
                best = history, count
            rest = self.demonstration(example, first=False, limit=limit) + rest
            if len(rest) > room:
                break
        return best

    def _start(self, first: bool) -> str:
        return self._tokenizer.first_space if first else self._outer
