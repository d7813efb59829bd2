"""A task as one question for an encoder-decoder: the classes, any demonstrations, and the text.

    Classify the text as one of these: billing, login. Text: I was charged twice. Answer:

The classes stand in alphabetical order, so the order in which they were given changes no score.
"""

from collections.abc import Iterable, Sequence

from promptjax.core.inputs import Pattern, in_form
from promptjax.core.ragged import Ragged, Tokens
from promptjax.errors import PromptjaxError
from promptjax.models.tokenizer import Tokenizer
from promptjax.prompts.rendering import split_space, word_tokens
from promptjax.prompts.task import Example
from promptjax.prompts.template import Template
from promptjax.prompts.verbalizer import Verbalizer

INSTRUCTION, _LEAD, _CUE = "Classify the text as one of these:", "Text: ", "Answer:"
_PAIR = "{text} Second text: {pair}"


class Question:
    """What stands around a text, with a template's own words if it has any."""

    def __init__(self, template: Template, tokenizer: Tokenizer) -> None:
        template.require_pair_together("chat")
        self.template, self._tokenizer = template, tokenizer
        lead, trail = template.around_text()
        lead, space = split_space(lead or _LEAD)
        self.form = template.form(space)
        # T5 reads a line break as a space, and would not see where the second text begins.
        if template.holds and template.holds.source.split() == ["{text}", "{pair}"]:
            self.form = Pattern(space + _PAIR)
        self.before = tokenizer.piece(lead)
        self.after = tokenizer.piece(trail if trail.endswith(":") else f"{trail} {_CUE}")

    def demonstration(self, example: Example, answer: Tokens, *, limit: int) -> Tokens:
        """A labelled text, cut to `limit` tokens, with its answer."""
        text = self._tokenizer.encode([in_form(example.text, self.form)], limit=limit).ids
        return (*self.before, *text.values.tolist(), *self.after, *answer)


class Choices:
    """The classes as the entries of a list, which may take up to `room` tokens in one question.

    Attributes:
      order: The numbers of the classes, as they are listed.
      words: For each class, the tokens of each of its words.
      shortened: How many descriptions were cut, so that any two classes fit one list.
    """

    def __init__(self, verbalizer: Verbalizer, tokenizer: Tokenizer, *, room: int) -> None:
        self._tokenizer, self._room = tokenizer, room
        words = iter(word_tokens(verbalizer, tokenizer, space=""))
        self.words = [[next(words) for _ in own] for own in verbalizer.words]
        names = [own[0] for own in verbalizer.words]
        self.order = sorted(range(len(names)), key=lambda n: (names[n].casefold(), names[n]))
        whole = list(map(_entry, names, verbalizer.descriptions))
        self._entries = list(map(self._fitted, names, verbalizer.descriptions))
        self._sizes = list(map(self._size, self._entries))
        self.shortened = sum(map(str.__ne__, whole, self._entries))

    def listings(self, groups: Iterable[Sequence[int]]) -> Ragged:
        """The list of each group of classes."""
        written = (", ".join(self._entries[number] for number in group) for group in groups)
        return self._tokenizer.encode([f"{each}." for each in written]).ids

    def groups(self, classes: Sequence[int]) -> list[tuple[int, ...]]:
        """The fewest runs of these classes that each fit one list, of about equal length."""

        def runs(room: int) -> list[tuple[int, ...]]:
            found, taken = [list[int]()], 0
            for number in classes:
                if found[-1] and taken + self._sizes[number] > room:
                    found, taken = [*found, []], 0
                found[-1].append(number)
                taken += self._sizes[number]
            return list(map(tuple, found))

        if len(fewest := runs(self._room)) == 1:
            return fewest
        least = sum(self._sizes[number] for number in classes) // len(fewest)
        return next(r for r in map(runs, range(least, self._room + 1)) if len(r) == len(fewest))

    def _size(self, entry: str) -> int:
        """With either of the signs that may follow it."""
        return int(self._tokenizer.encode([f"{entry},", f"{entry}."]).ids.lengths.max())

    def _fitted(self, name: str, description: str) -> str:
        """The entry, with as much of the description as leaves half the room to another."""
        while self._size(entry := _entry(name, description)) > self._room // 2:
            if not description:
                raise PromptjaxError(
                    f"The label word {name[:40]!r} is too long: beside the text and the template, "
                    f"a class has room for {self._room // 2} tokens. Shorten it or the template, "
                    "or lower `max_length`."
                )
            description = description[: len(description) * 9 // 10].rstrip()
        return entry


def _entry(name: str, description: str) -> str:
    return f"{name} ({description.rstrip('.')})" if description else name
