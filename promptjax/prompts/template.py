"""Templates such as `{text} It was {label}.`"""

import dataclasses
import string

from promptjax.core.inputs import Form, Pattern
from promptjax.errors import PromptjaxError

_EXAMPLE = "as in '{text} It was {label}.'"
_BLANK = "___"


@dataclasses.dataclass(frozen=True)
class Template:
    """Three literal stretches around two slots.

    Slots are tracked by position, so braces in a text or a label word mean nothing.

    Attributes:
      holds: For pairs, what the text's slot holds: both texts and the words between them, or the
        one that stands before the label.
      second, end: If the label stands between the two texts: the one that follows `after`, and
        the stretch that follows it.
    """

    source: str
    before: str
    between: str
    after: str
    text_first: bool
    holds: Pattern | None = None
    second: Pattern | None = None
    end: str = ""

    @classmethod
    def parse(cls, source: str) -> "Template":
        try:
            fields = list(string.Formatter().parse(source))
        except ValueError:
            raise PromptjaxError(
                f"The template {source!r} has an unmatched brace; write {{{{ or }}}} for a "
                "plain one."
            ) from None
        literals, slots = [""], []
        for literal, name, specification, conversion in fields:
            literals[-1] += literal
            if name is None:
                continue
            if name not in ("text", "label", "pair") or specification or conversion:
                raise PromptjaxError(
                    f"The template {source!r} has a slot other than {{text}}, {{label}} and "
                    "{pair}; write {{ and }} for plain braces."
                )
            slots.append(name)
            literals.append("")
        for name in ("text", "label"):
            if (count := slots.count(name)) != 1:
                raise PromptjaxError(
                    f"The template {source!r} holds {{{name}}} {count} times; it needs {{text}} "
                    f"once and {{label}} once, {_EXAMPLE}"
                )
        if slots.count("pair") > 1:
            raise PromptjaxError(f"The template {source!r} holds {{pair}} more than once.")
        if "pair" in slots:
            return cls._for_pairs(source, literals, slots)
        before, between, after = literals
        return cls(source, before, between, after, text_first=slots[0] == "text")

    @classmethod
    def _for_pairs(cls, source: str, literals: list[str], slots: list[str]) -> "Template":
        first, second = (f"{{{name}}}" for name in slots if name != "label")
        if slots[1] == "label":
            before, between, after, end = literals
            return cls(source, before, between, after, True, Pattern(first), Pattern(second), end)
        text_first = slots[0] != "label"
        joint = escape(literals.pop(1 if text_first else 2))
        before, between, after = literals
        return cls(source, before, between, after, text_first, Pattern(first + joint + second))

    def form(self, space: str) -> Form:
        """How a text stands in its slot, after `space`."""
        return space if self.holds is None else Pattern(space + self.holds.source)

    def hypothesis(self, word: str) -> Pattern:
        """All that follows the text, which is the premise: its pair, and words with `word`."""
        if not self.source.lstrip().startswith("{text}"):
            raise PromptjaxError(
                f"For pairs, the nli method needs {{text}} at the start of {self.source!r}, as in "
                "'{text} The {pair} is {label}.'"
            )
        rest = string.Formatter().parse(self.source.strip().removeprefix("{text}").strip())
        slots = {"pair": "{pair}", "label": escape(word), None: ""}
        return Pattern("".join(escape(literal) + slots[name] for literal, name, _, _ in rest))

    def require_no_pair(self, method: str) -> None:
        if self.holds:
            raise PromptjaxError(
                f"The {method} method cannot read the template {self.source!r}, since it holds "
                "{pair}. Use `method=nli`, or cloze."
            )

    def require_pair_together(self, method: str) -> None:
        if self.second:
            raise PromptjaxError(
                f"The template {self.source!r} has {{label}} between {{text}} and {{pair}}, and "
                f"the {method} method needs it before or after both."
            )

    def __str__(self) -> str:
        return self.source

    @property
    def lead(self) -> str:
        """The words that stand in front of the text when the label comes after it."""
        return self.before.lstrip() if self.text_first else ""

    def around_text(self) -> tuple[str, str]:
        """The words before and after the text, as a request: the label is a blank, unless last."""
        if not self.text_first:
            return f"{self.before}{_BLANK}{self.between}".lstrip(), self.after.rstrip()
        ending = _BLANK + self.after if self.after.strip() else ""
        return self.lead, (self.between + ending).rstrip()

    def statement(self, word: str) -> str:
        """The template without the text and its `lead`, filled with `word` and stripped."""
        if self.text_first:
            return f"{self.between}{word}{self.after}".strip()
        between = self.between.rstrip() if self.after[:1].isspace() else self.between
        return f"{self.before}{word}{between}{self.after}".strip()

    @property
    def inner_gap(self) -> str:
        """What parts the text from the statement: a space, unless a line break is written there."""
        rest = self.between.lstrip() if self.text_first else self.between.rstrip()
        written = self.between.removesuffix(rest) if self.text_first else self.between[len(rest) :]
        return _line_break_or_space(written)

    @property
    def outer_gap(self) -> str:
        """The same between two filled templates, from the white space at its ends."""
        start, _, end = self.source.partition(self.source.strip())
        return _line_break_or_space(end + start)

    @property
    def is_one_sided(self) -> bool:
        """Whether it can be cut into a statement and a text."""
        return not (self.before if self.text_first else self.after).strip()

    def require_one_side(self, method: str) -> None:
        if not self.is_one_sided:
            raise PromptjaxError(
                f"The template {self.source!r} has words on both sides of {{text}}, and the "
                f"{method} method needs them on one, {_EXAMPLE}"
            )


def _line_break_or_space(gap: str) -> str:
    return gap if "\n" in gap else " "


def escape(literal: str) -> str:
    """As a template has to write it."""
    return literal.replace("{", "{{").replace("}", "}}")
