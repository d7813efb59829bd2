"""A piece of work, as every contestant is told it."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

END = "<|endoftext|>"
CAUSAL = ("direct", "channel", "perplexity", "chat")


class Request(NamedTuple):
    """One `ending` to score. Its `prefix` is the same for all texts, and `stem` for all classes."""

    prefix: str
    stem: str
    ending: str


@dataclasses.dataclass(frozen=True, kw_only=True)
class Job:
    """Its result is a list of numbers for each text: one, or one for each template and word.

    Attributes:
      method: pseudo_perplexity, cloze, embedding, nli, one of `CAUSAL`, or question, which is chat
        on an encoder-decoder.
      templates: Only cloze takes several. The text comes first.
      words: For cloze and direct, one token each, after a space.
      demonstrations: Texts, each with the number of its word.
      start, end: The tokens around a causal sequence.
      dialogue: For chat, what stands before a text, between it and the reply, and after that. For
        a question, what stands before and after a text.
    """

    method: str
    model: str
    texts: Sequence[str]
    dtype: str = "float32"
    templates: Sequence[str] = ()
    words: Sequence[str] = ()
    descriptions: Sequence[str] = ()
    demos: str = "none"
    demonstrations: Sequence[tuple[str, int]] = ()
    start: str = END
    end: str = END
    dialogue: Sequence[str] = ()

    @property
    def causal(self) -> bool:
        return self.method in CAUSAL

    @property
    def averages(self) -> bool:
        """Whether an ending scores its tokens' mean log-probability, and not their sum."""
        return self.method in ("direct", "channel")

    @property
    def statements(self) -> list[str]:
        return [self.templates[0].format(text="", label=word).strip() for word in self.words]

    def requests(self) -> list[Request]:
        """Of a causal method, in the order `[text, word, history]`."""
        if self.method == "perplexity":
            return [Request(self.start, "", text) for text in self.texts]
        if self.method == "chat":
            before, between, after = self.dialogue
            return [Request(before, t + between, w + after) for t in self.texts for w in self.words]
        statements, order = self.statements, 1 if self.method == "direct" else -1
        shown = [[text, statements[label]][::order] for text, label in self.demonstrations]
        histories = shown if self.demos == "ensemble" else [[p for pair in shown for p in pair]]
        # Direct scoring starts at the label word, where the statements first differ.
        shared = self.templates[0].partition("{label}")[0].format(text="").strip()

        def request(history: list[str], text: str, statement: str) -> Request:
            if self.method == "channel":
                return Request(
                    self.start + " ".join([*history, statement]), "", f" {text}{self.end}"
                )
            stem = f"{' ' * bool(history)}{text} {shared}"
            return Request(
                self.start + " ".join(history), stem, statement[len(shared) :] + self.end
            )

        return [request(h, text, s) for text in self.texts for s in statements for h in histories]

    def questions(self) -> list[str]:
        before, after = self.dialogue
        return [before + text + after for text in self.texts]

    def filled(self, word: str) -> list[str]:
        """The cloze sentences, in the order `[text, template]`."""
        return [
            each.format(text=text, label=word) for text in self.texts for each in self.templates
        ]

    def pairs(self) -> list[tuple[str, str]]:
        """For nli, in the order `[text, word]`."""
        return [(text, statement) for text in self.texts for statement in self.statements]
