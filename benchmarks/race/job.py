"""A piece of work, as every contestant is told it."""

import dataclasses
from collections.abc import Sequence

END = "<|endoftext|>"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Job:
    """Its result is a list of numbers for each text: one, or one for each template and word.

    Attributes:
      method: pseudo_perplexity, cloze, direct or channel.
      templates: A causal method takes one, with the text first.
      words: One token each, after a space.
      demonstrations: Texts, each with the number of its word.
    """

    method: str
    model: str
    texts: Sequence[str]
    templates: Sequence[str] = ()
    words: Sequence[str] = ()
    demos: str = "none"
    demonstrations: Sequence[tuple[str, int]] = ()

    @property
    def causal(self) -> bool:
        return self.method in ("direct", "channel")

    def requests(self) -> list[tuple[str, str]]:
        """Each context and the continuation to score, in the order `[text, word, history]`."""
        statements = [self.templates[0].format(text="", label=w).strip() for w in self.words]
        order = 1 if self.method == "direct" else -1
        shown = [[text, statements[label]][::order] for text, label in self.demonstrations]
        histories = shown if self.demos == "ensemble" else [[p for pair in shown for p in pair]]
        # Direct scoring starts at the label word, where the statements first differ.
        shared = self.templates[0].partition("{label}")[0].format(text="").strip()

        def request(history: list[str], text: str, statement: str) -> tuple[str, str]:
            if self.method == "channel":
                return END + " ".join([*history, statement]), f" {text}{END}"
            return END + " ".join([*history, text, shared]), statement[len(shared) :] + END

        return [request(h, text, s) for text in self.texts for s in statements for h in histories]

    def filled(self, word: str) -> list[str]:
        """The cloze sentences, in the order `[text, template]`."""
        return [
            each.format(text=text, label=word) for text in self.texts for each in self.templates
        ]
