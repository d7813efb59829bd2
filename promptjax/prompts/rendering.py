"""Templates and label words as tokens, checked before any forward pass."""

import dataclasses
from collections.abc import Mapping, Sequence

from promptjax.core.inputs import Form, Pattern
from promptjax.core.ragged import Ragged, Tokens
from promptjax.errors import PromptjaxError
from promptjax.models.tokenizer import Tokenizer
from promptjax.prompts.template import Template
from promptjax.prompts.verbalizer import Verbalizer


@dataclasses.dataclass(frozen=True)
class Frame:
    """A template's stretches and label words, each tokenised by itself where it stands.

    A space before a slot belongs to the slot, and so is part of the `form` that a text takes.
    Only a label between the two texts of a pair has a `second` one, which follows `after`.
    """

    before: Tokens
    between: Tokens
    after: Tokens
    words: tuple[Tokens, ...]
    form: Form
    text_first: bool
    second: Pattern | None
    end: Tokens

    @classmethod
    def of(cls, template: Template, verbalizer: Verbalizer, tokenizer: Tokenizer) -> "Frame":
        before, first_space = split_space(tokenizer.first_space + template.before)
        between, second_space = split_space(template.between)
        text_space, label_space = (first_space, second_space)[:: 1 if template.text_first else -1]
        after, last_space = split_space(template.after) if template.second else (template.after, "")
        return cls(
            before=tokenizer.piece(before),
            between=tokenizer.piece(between),
            after=tokenizer.piece(after),
            words=tuple(word_tokens(verbalizer, tokenizer, space=label_space)),
            form=template.form(text_space),
            text_first=template.text_first,
            second=template.second and Pattern(last_space + template.second.source),
            end=tokenizer.piece(template.end),
        )

    @property
    def forms(self) -> list[Form]:
        return [self.form, self.second] if self.second else [self.form]

    @property
    def overhead(self) -> int:
        """The most tokens that this adds to a text."""
        return len(self.before + self.between + self.after + self.end) + max(map(len, self.words))

    def fill(self, ids: Mapping[Form, Ragged], label: Sequence[int]) -> tuple[Ragged, Ragged]:
        """The filled sequences, and the positions of the label's tokens in each."""
        texts, rest = (
            ids[self.form],
            [self.after, ids[self.second] if self.second else (), self.end],
        )
        slots = Ragged.tile(range(len(self.before), len(self.before) + len(label)), len(texts))
        if self.text_first:
            filled = Ragged.join(self.before, texts, self.between, label, *rest)
            return filled, slots.shifted(texts.lengths + len(self.between))
        return Ragged.join(self.before, label, self.between, texts, *rest), slots

    def text_start(self, label: Sequence[int]) -> int:
        """Where the text begins in a filled sequence."""
        return len(self.before) + (0 if self.text_first else len(label) + len(self.between))

    def enclosed(self, tokenizer: Tokenizer, soft_prompt: Tokens = ()) -> "Frame":
        """With the model's special tokens at both ends, and a tuned prompt after the first."""
        return dataclasses.replace(
            self,
            before=(tokenizer.control("start"), *soft_prompt, *self.before),
            end=(*self.end, tokenizer.control("end")),
        )


def split_space(literal: str) -> tuple[str, str]:
    """A stretch without the space that belongs to the slot after it, and that space."""
    return (literal[:-1], " ") if literal.endswith(" ") else (literal, "")


def word_tokens(verbalizer: Verbalizer, tokenizer: Tokenizer, *, space: str) -> list[Tokens]:
    """The tokens of every label word. Refuses words that the model cannot read or tell apart."""
    words = [tokenizer.piece(space + word) for word in verbalizer.flat_words]
    for tokens, word, owner in zip(words, verbalizer.flat_words, verbalizer.owners, strict=True):
        if not tokens or tokenizer.unknown in tokens:
            raise PromptjaxError(
                f"The model's vocabulary cannot spell the label word {word!r} (class {owner!r}); "
                "choose another word, or a `model` that knows its language."
            )
    verbalizer.require_distinct(words, "are the same tokens to this model")
    return words


def statement_tokens(
    template: Template, verbalizer: Verbalizer, tokenizer: Tokenizer, *, space: str = ""
) -> list[Tokens]:
    """The tokens of the template's statement for every label word, each as one piece."""
    word_tokens(verbalizer, tokenizer, space=" ")
    pieces = [tokenizer.piece(space + template.statement(word)) for word in verbalizer.flat_words]
    verbalizer.require_distinct(pieces, f"are the same tokens in the template {template.source!r}")
    return pieces


def text_limit(max_length: int | None, *, context: int, overhead: int) -> int:
    """How many tokens of a text are kept: `max_length`, or as many as fit beside the prompt."""
    room = context - overhead
    if room < 1:
        raise PromptjaxError(
            f"The template and label words take {overhead} tokens, and the model reads "
            f"{context}, which leaves none for the text. Shorten the template."
        )
    return room if max_length is None else min(max_length, room)
