"""The templates and words that `auto` gives each kind of model, from the class names."""

import collections
import dataclasses
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from promptjax.auto import names
from promptjax.core.shape import Shape
from promptjax.methods.registry import Method
from promptjax.models.tokenizer import Tokenizer
from promptjax.prompts.names import is_catch_all, spoken
from promptjax.prompts.relations import BARE_TEMPLATE, NEITHER, relations_of
from promptjax.prompts.task import Prompts
from promptjax.prompts.template import Template
from promptjax.prompts.verbalizer import Verbalizer

# Embedders and entailment models read a whole statement. Other models predict a class's words.
_READERS = ("cosine", "log_odds")
# An entailment model gets a class's first words in one statement, since each costs a pass.
_WORDS_IN_A_STATEMENT = 3
# A longer description would crowd out the text, and be read again with every one.
_DESCRIPTION_CHARACTERS = 300


@dataclasses.dataclass(frozen=True)
class Meaning:
    """How `auto` understands the classes.

    Attributes:
      asked: The classes, and the templates if the user gave any.
      language: The language of the texts.
      sense: Whether the names are grades of a `sentiment`, the `results` of a test, a `relation`
        between the texts of a pair, `tags` of which any number apply, or none of these.
      other: The class for texts that fit no other, if there is one.
      denial_is_ordinary: Whether a name that denies another is the usual case, as `not urgent`
        is and `unsafe` is not.
    """

    asked: Prompts
    language: str
    sense: Literal["general", "sentiment", "results", "relation", "tags"]
    other: int | None = None
    denial_is_ordinary: bool = False

    @classmethod
    def of(
        cls, asked: Prompts, language: str, shape: Shape | None = None, *, pairs: bool = False
    ) -> "Meaning":
        meaning = cls(asked, language, "general", None if shape is None else shape.other)
        if shape and shape.multi_label:
            return dataclasses.replace(meaning, sense="tags")
        if pairs and not asked.templates:
            related = meaning._calling_other(NEITHER)
            if relations_of(related.asked.verbalizer) or not meaning.is_meaningful:
                return dataclasses.replace(related, sense="relation")
        if names.sentiment_grades(asked.verbalizer):
            return dataclasses.replace(meaning, sense="sentiment")
        if len(asked.verbalizer.classes) == 2 and not meaning.has_codes:
            word = spoken(meaning._proper_words[0])
            return meaning._calling_other(meaning._in_language(names.data("prompts")["not"]) + word)
        if asked.templates:
            return meaning
        return meaning._calling_other(meaning._in_language(names.data("prompts")["other"]))

    @property
    def gated_other(self) -> int | None:
        """The number of the class `other`, or None if it is scored by a word as any class is."""
        if self.sense in ("relation", "tags") or len(self.asked.verbalizer.classes) == 2:
            return None
        is_neutral = self.grades and 0 not in self.grades and self._uses_built_in_words
        return None if is_neutral else self.other

    @property
    def grades(self) -> names.Grades | None:
        return names.sentiment_grades(self.asked.verbalizer) if self.sense == "sentiment" else None

    @property
    def has_codes(self) -> bool:
        """Whether the words of the classes say nothing of them."""
        return not self.grades and names.are_codes(self._proper_words)

    @property
    def is_meaningful(self) -> bool:
        """Whether anything but labels can tell a model what the classes are."""
        descriptions = enumerate(self.asked.verbalizer.descriptions)
        described = all(each or number == self.other for number, each in descriptions)
        return described or bool(self.asked.templates) or not self.has_codes

    @property
    def denial(self) -> int | None:
        """The number of the one class whose only word negates another's, as `not urgent` does."""
        words = self.asked.verbalizer.words
        denials = names.negated([each[0] for each in words])
        if sum(denials) == 1 and len(words[number := denials.index(True)]) == 1:
            return number
        return None

    @property
    def may_name_results(self) -> bool:
        return self._uses_built_in_words and names.may_name_results(self.asked.verbalizer)

    @property
    def words_to_read(self) -> list[str]:
        """The user's words that a model must know."""
        return [] if self._uses_built_in_words or self.sense == "relation" else self._proper_words

    def listed_characters(self, *, described: bool) -> int:
        """The length of a list of all the class names, with their descriptions if `described`."""
        verbalizer = self.asked.verbalizer
        names = sum(len(words[0]) + 2 for words in verbalizer.words)
        return names + described * sum(map(len, verbalizer.descriptions))

    def prompts(
        self,
        method: Method,
        tokenizer: Tokenizer,
        *,
        most: int | None = None,
        described: bool = True,
    ) -> Prompts:
        """What a model of this method is asked, with at `most` so many built-in templates.

        A method that lists all the classes shows their descriptions too, if they are `described`.
        """
        verbalizer, own = self.asked.verbalizer, self.asked.templates
        is_reader = method.gives in _READERS
        if self.sense == "relation" and is_reader:
            return Prompts.of(verbalizer, BARE_TEMPLATE)
        if is_reader:
            own = tuple(each for each in own if _can_read(method, each))[:most]
        elif own:
            return dataclasses.replace(
                self.asked, templates=own[:most] if method.adds_words else own
            )
        choices = self._words(method, tokenizer)
        # Classes that would share a word, as `a_b` and `a b` would, keep their own.
        shared = _repeated(choices)
        choices = [
            list(given) if shared.intersection(words) else words
            for words, given in zip(choices, verbalizer.words, strict=True)
        ]
        if not _repeated(choices):
            verbalizer = verbalizer.with_words(dict(zip(verbalizer.classes, choices, strict=True)))
        if method.adds_words:
            verbalizer = verbalizer if described else Verbalizer.of(verbalizer.as_mapping())
            prompts = method.default_prompts(verbalizer, self.language)
            return dataclasses.replace(prompts, one_mask=method.gives == "choice")
        table = names.data("prompts")["templates"][method.gives]
        patterns = self._in_language(table.get(self.sense, table["general"]))
        built_in = tuple(map(Template.parse, patterns))
        return Prompts(verbalizer, own or built_in[:most], one_mask=not is_reader)

    def neutral_texts(self) -> list[str]:
        """Texts that favour no class, so that their mean score shows a prompt's bias."""
        return self._in_language(names.data("prompts")["neutral"])

    def about_senses(self) -> "Meaning":
        """A task with two classes: the text is an opinion (0), or the report of a test (1)."""
        senses = self._in_language(names.data("sentiment")["senses"])
        return Meaning(Prompts(Verbalizer.of(senses)), self.language, "general")

    def about_harm(self) -> "Meaning":
        """A task with two classes: the text names something harmless (0), or a problem (1)."""
        return Meaning(Prompts.of(["harmless", "a problem"]), "en", "general")

    def _calling_other(self, word: str) -> "Meaning":
        """This meaning with `word` as the word of the class `other`, if there is such a class."""
        if self.other is None or word in self._proper_words:
            return self
        verbalizer = self.asked.verbalizer
        words = verbalizer.as_mapping() | {verbalizer.classes[self.other]: [word]}
        asked = dataclasses.replace(self.asked, verbalizer=verbalizer.with_words(words))
        return dataclasses.replace(self, asked=asked)

    @property
    def _proper_words(self) -> list[str]:
        by_class = enumerate(self.asked.verbalizer.words)
        return [word for number, words in by_class if number != self.other for word in words]

    @property
    def _uses_built_in_words(self) -> bool:
        bare = all(words == [name] for name, words in self.asked.verbalizer.as_mapping().items())
        return self.sense == "sentiment" and bare and not self.asked.templates

    def _words(self, method: Method, tokenizer: Tokenizer) -> list[list[str]]:
        verbalizer = self.asked.verbalizer
        choices = [[spoken(word) for word in words] for words in verbalizer.words]
        if method.gives == "choice":  # Flan-T5 judges names with capitals worse.
            return [[word.lower() for word in words] for words in choices]
        if method.adds_words:  # It is shown the descriptions, and understands "not".
            return choices
        if self._uses_built_in_words:
            choices = self._sentiment_words(method, choices)
        elif method.gives not in _READERS:
            choices = [[_best_known(word, tokenizer) for word in words] for words in choices]
        if method.gives == "log_odds":
            choices = [[" or ".join(words[:_WORDS_IN_A_STATEMENT])] for words in choices]
            if self.sense == "tags" and not self.asked.templates:
                return list(map(self._whole_statement, choices, verbalizer.descriptions))
        elif self.denial is not None and self.denial_is_ordinary:
            # To these models `not urgent` is much the same as `urgent`.
            choices[self.denial] = self._in_language(names.data("prompts")["ordinary"])
        if method.gives not in _READERS and not self.has_codes:
            return choices
        return [
            self._described(method, words, description)
            for words, description in zip(choices, verbalizer.descriptions, strict=True)
        ]

    def _whole_statement(self, words: list[str], description: str) -> list[str]:
        """A class's hypothesis under `multi_label`: its description, or a sentence on its name."""
        about = self._in_language(names.data("prompts")["about"])
        return [description[:_DESCRIPTION_CHARACTERS] or about.format(label=words[0])]

    def _described(self, method: Method, words: list[str], description: str) -> list[str]:
        if not (description := description[:_DESCRIPTION_CHARACTERS].rstrip(".。 ")):
            return words
        if self.has_codes:
            return [description]
        explained = f"{words[0]}: {description}"
        return [explained] if method.gives == "log_odds" else [*words, explained]

    def _sentiment_words(self, method: Method, own: Sequence[list[str]]) -> list[list[str]]:
        """The built-in words for each grade. A class beside the scale keeps its `own`."""
        grades = list(self.grades or ())
        sides = [None if grade is None else int(np.sign(grade)) for grade in grades]
        graded = [side for side in sides if side is not None]
        kind, keys = ("sides", sides) if len(set(graded)) == len(graded) else ("grades", grades)
        table = self._in_language(
            names.data("sentiment")["statements" if method.gives == "log_odds" else kind]
        )
        for number, name in enumerate(self.asked.verbalizer.classes):
            # Neither good nor bad is neutral.
            if (number == self.other or is_catch_all(name)) and 0 not in keys:
                keys[number] = 0
        return [table.get(str(key), words) for key, words in zip(keys, own, strict=True)]

    def _in_language(self, table: dict[str, Any]) -> Any:
        """The table's Chinese entry for Chinese texts and names, and else its English one."""
        chinese = self.language == "zh" and not any(map(_is_latin, self.words_to_read[:1]))
        return table["zh" if chinese else "en"]


def _can_read(method: Method, template: Template) -> bool:
    """Whether one of the `_READERS` can make a statement of a user's template."""
    if template.holds is None:
        return template.is_one_sided
    return method.gives == "log_odds" and template.source.lstrip().startswith("{text}")


def _repeated(choices: Sequence[Sequence[str]]) -> set[str]:
    counts = collections.Counter(word for words in choices for word in words)
    return {word for word, count in counts.items() if count > 1}


def _is_latin(word: str) -> bool:
    return word.isascii() and any(map(str.isalpha, word))


def _best_known(word: str, tokenizer: Tokenizer) -> str:
    """The word as given or in lower case, whichever the tokenizer spells in fewer known tokens."""

    def difficulty(spelling: str) -> tuple[bool, int]:
        tokens = tokenizer.piece(f" {spelling}")
        return tokenizer.unknown in tokens, len(tokens)

    return min([word, word.lower()], key=difficulty)
