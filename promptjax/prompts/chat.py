"""A task as a conversation: an instruction, demonstrations as earlier turns, and then the text.

The chat template is given slots in the place of all that a user wrote. So its control tokens are
known before any text is filled in, and no text can add one or steer the template.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from promptjax.core.inputs import Form, in_form
from promptjax.core.ragged import Tokens
from promptjax.errors import PromptjaxError
from promptjax.models.chat_template import Turn
from promptjax.models.chat_tokenizer import ChatTokenizer
from promptjax.prompts.rendering import split_space, word_tokens
from promptjax.prompts.task import Example
from promptjax.prompts.template import Template
from promptjax.prompts.verbalizer import Verbalizer

_ENGLISH = "Classify each text. Reply with only the name of its class:"
_CHINESE = "请给每段文本分类，只回答类别名称："
_HAN, _KANA = re.compile("[\u3400-\u9fff]"), re.compile("[\u3040-\u30ff]")
_SLOT = re.compile(r"@@(\w+)@@")
_TEXT, _REPLY = "@@text@@", "@@reply@@"
_REMEDY = "Choose another `model`, or `method=direct`."


class Dialogue(NamedTuple):
    """A conversation's tokens: `before`, the text, `between`, and one of `replies`.

    Attributes:
      form: How the text stands there.
      replies: For each label word, the word and the end of the turn.
    """

    before: Tokens
    form: Form
    between: Tokens
    replies: list[Tokens]

    @property
    def overhead(self) -> int:
        """The most tokens that this adds to a text."""
        return len(self.before + self.between) + max(map(len, self.replies))


class Conversation:
    """One template's conversations. Calling it with demonstrations gives their `Dialogue`."""

    def __init__(
        self,
        template: Template,
        verbalizer: Verbalizer,
        tokenizer: ChatTokenizer,
        *,
        exact_joins: bool = True,
    ) -> None:
        """Without `exact_joins`, the reply is written as a past turn is."""
        self._exact_joins = exact_joins
        template.require_pair_together("chat")
        self.template, self._verbalizer, self._tokenizer = template, verbalizer, tokenizer
        lead, trail = template.around_text()
        self._fixed = {"task": _instruction(template, verbalizer), "lead": lead, "trail": trail}
        try:
            self._render(0, system=True)
            self._system = True
        except PromptjaxError:
            self._system = False

    def __call__(self, examples: Sequence[Example] = ()) -> Dialogue:
        contents = self._fixed.copy()
        for number, (text, label) in enumerate(examples):
            contents[f"text{number}"] = in_form(text, self.template.form(""))
            contents[f"reply{number}"] = self._verbalizer.words[label][0]

        def fill(parts: list[int | str]) -> list[int | str]:
            return [
                _SLOT.sub(lambda slot: contents[slot[1]], part) if isinstance(part, str) else part
                for part in parts
            ]

        rendered = self._render(len(examples), system=self._system)
        parts = self._tokenizer.split(rendered, second_space=self._exact_joins)
        before, rest = _cut(parts, _TEXT)
        between, after = _cut(rest, _REPLY)
        if self._exact_joins and between[-1] == "  ":
            between[-1] = " "  # The reply's space was doubled, and the prompt ends before both.
        opening, text_space = self._tokens_and_space(fill(before))
        closing, reply_space = self._tokens_and_space(fill(between))
        words = word_tokens(self._verbalizer, self._tokenizer, space=reply_space)
        end = self._end_of_turn(after)
        form = self.template.form(text_space)
        return Dialogue(opening, form, closing, [word + end for word in words])

    def _render(self, demonstrations: int, *, system: bool) -> str:
        """Without a `system` turn, the instruction opens the user's first."""
        turns = []
        for number in [*range(demonstrations), ""]:
            turns.append(("user", f"@@lead@@@@text{number}@@@@trail@@"))
            turns.append(("assistant", f"@@reply{number}@@"))
        if system:
            turns.insert(0, ("system", "@@task@@"))
        else:
            turns[0] = ("user", f"@@task@@\n\n{turns[0][1]}")
        rendered = self._with_generation_prompt(turns) if self._exact_joins else self._write(turns)
        slots, wanted = _SLOT.findall(rendered), _SLOT.findall("".join(said for _, said in turns))
        # Mistral's templates move the system's words into the user's last turn.
        if sorted(slots, key=lambda slot: slot != "task") != wanted or slots[-1] != "reply":
            raise PromptjaxError(
                f"The model's chat template does not write each turn once and in order. {_REMEDY}"
            )
        return rendered

    def _with_generation_prompt(self, turns: list[Turn]) -> str:
        """The last turn after what the model is given when it is to write that turn.

        A past turn may open otherwise, such as without the `<think>` of a reasoning model.
        """
        prompt = self._write(turns[:-1], generation_prompt=True)
        past, reply, ending = self._write(turns).partition(_TEXT)[2].partition(_REPLY)
        asked = prompt.partition(_TEXT)[2]
        opening = past.removeprefix(asked) if past.startswith(asked) else ""
        # A reply keeps the space in front of it, and its heading if the template has no other.
        if opening.strip() and prompt != self._write(turns[:-1]):
            opening = ""
        return prompt + opening + reply + ending

    def _write(self, turns: list[Turn], *, generation_prompt: bool = False) -> str:
        try:
            return self._tokenizer.render(turns, generation_prompt=generation_prompt)
        except Exception as error:  # A template is a program, and can raise anything.
            raise PromptjaxError(f"The model's chat template fails: {error}. {_REMEDY}") from None

    def _tokens_and_space(self, parts: list[int | str]) -> tuple[Tokens, str]:
        """The tokens up to a slot, and the space before it, which belongs to the slot."""
        last, space = split_space(str(parts[-1]))
        return self._tokens([*parts[:-1], last]), space

    def _end_of_turn(self, after: list[int | str]) -> Tokens:
        """What follows a reply, up to its first control token, at which a model would stop."""
        stops = [index + 1 for index, part in enumerate(after) if isinstance(part, int)]
        return self._tokens(after[: min(stops, default=None)]) or (self._tokenizer.control("end"),)

    def _tokens(self, parts: list[int | str]) -> Tokens:
        pieces = (self._tokenizer.piece(p) if isinstance(p, str) else (p,) for p in parts)
        return tuple(token for piece in pieces for token in piece)


def _cut(parts: list[int | str], slot: str) -> tuple[list[int | str], list[int | str]]:
    """What stands before `slot` and what after. Each ends at it with a stretch, if an empty one."""
    index = next(index for index, part in enumerate(parts) if slot in str(part))
    left, right = str(parts[index]).split(slot)
    return [*parts[:index], left], [right, *parts[index + 1 :]]


def _instruction(template: Template, verbalizer: Verbalizer) -> str:
    """Lists each class by its first word, which is what the model is to reply."""
    written = template.source + "".join(verbalizer.flat_words)
    chinese = _HAN.search(written) and not _KANA.search(written)
    request, colon = (_CHINESE, "：") if chinese else (_ENGLISH, ": ")
    classes = [
        f"- {words[0]}{colon}{description}" if description else f"- {words[0]}"
        for words, description in zip(verbalizer.words, verbalizer.descriptions, strict=True)
    ]
    return "\n".join([request, *classes])
