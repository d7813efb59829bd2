"""A task as one question for an encoder-decoder: the text, and the classes as options to reply.

The options stand in alphabetical order, so the order in which the classes were given changes no
score. A model that was tuned on instructions, as Flan-T5 was, knows this layout.
"""

from collections.abc import Sequence

from promptjax.core.inputs import in_form
from promptjax.core.ragged import Tokens
from promptjax.errors import PromptjaxError
from promptjax.models.tokenizer import Tokenizer
from promptjax.prompts.rendering import split_space, word_tokens
from promptjax.prompts.task import Example
from promptjax.prompts.template import Template
from promptjax.prompts.verbalizer import Verbalizer

LEAD, QUESTION = "Text: ", "Which category does this text belong to?"
HEADING, OPTION, DESCRIBED, ANSWER = "OPTIONS:", "- {}", "- {}: {}", "Answer: {}"


class Question:
    """What stands around a text. A template's own words replace the built-in ones."""

    def __init__(self, template: Template, verbalizer: Verbalizer, tokenizer: Tokenizer) -> None:
        template.require_pair_together("chat")
        self.template, self._verbalizer, self._tokenizer = template, verbalizer, tokenizer
        lead, trail = template.around_text()
        if not (lead or trail):
            lead, trail = LEAD, QUESTION
        lead, space = split_space(lead)
        self.form = template.form(space)
        self.before = tokenizer.piece(lead)
        self.after = tokenizer.piece(trail) + tokenizer.piece(HEADING)

    def demonstration(self, example: Example, *, limit: int) -> Tokens:
        """A labelled text, cut to `limit` tokens, with the first word of its class."""
        text = self._tokenizer.encode([in_form(example.text, self.form)], limit=limit).ids
        answer = self._tokenizer.piece(ANSWER.format(self._verbalizer.words[example.label][0]))
        return (*self.before, *text.values.tolist(), *answer)


class Options:
    """The classes as lines of a list, which may take up to `room` tokens in one question.

    Attributes:
      order: The numbers of the classes, as they are listed.
      words: For each class, the tokens of each of its words.
      shortened: How many descriptions were cut, so that any two classes fit one list.
    """

    def __init__(self, verbalizer: Verbalizer, tokenizer: Tokenizer, *, room: int) -> None:
        words = iter(word_tokens(verbalizer, tokenizer, space=""))
        self.words = [[next(words) for _ in own] for own in verbalizer.words]
        names, self._room = [own[0] for own in verbalizer.words], room
        self.order = sorted(range(len(names)), key=lambda n: (names[n].casefold(), names[n]))
        self._lines, self.shortened = list[Tokens](), 0
        for name, description in zip(names, verbalizer.descriptions, strict=True):
            line = tokenizer.piece(OPTION.format(name))
            if len(line) > room // 2:
                raise PromptjaxError(
                    f"The label word {name[:40]!r} takes {len(line)} tokens, and beside the text "
                    f"and the template there is room for {max(room // 2, 0)}. Shorten it or the "
                    "template, or lower `max_length`."
                )
            if description:
                line = tokenizer.piece(DESCRIBED.format(name, description))
            self._lines.append(line[: room // 2])
            self.shortened += len(line) > room // 2

    def listing(self, classes: Sequence[int]) -> Tokens:
        return tuple(token for number in classes for token in self._lines[number])

    def groups(self, classes: Sequence[int]) -> list[tuple[int, ...]]:
        """The fewest runs of these classes that each fit one list, of about equal length."""

        def runs(room: int) -> list[tuple[int, ...]]:
            found, taken = [list[int]()], 0
            for number in classes:
                if found[-1] and taken + len(self._lines[number]) > room:
                    found, taken = [*found, []], 0
                found[-1].append(number)
                taken += len(self._lines[number])
            return list(map(tuple, found))

        if len(fewest := runs(self._room)) == 1:
            return fewest
        rooms = range(len(self.listing(classes)) // len(fewest), self._room + 1)
        return next(even for even in map(runs, rooms) if len(even) == len(fewest))
