"""The classes of a task and the words that stand for them."""

import dataclasses
import re
from collections.abc import Hashable, Iterable, Mapping, Sequence

import numpy as np
from jaxtyping import Float

from promptjax.errors import PromptjaxError, did_you_mean

Labels = str | Sequence[str] | Mapping[str, str | Sequence[str]]

MAX_CLASSES, MAX_WORDS, MAX_DESCRIPTION_CHARS = 1000, 5000, 10_000


@dataclasses.dataclass(frozen=True)
class Verbalizer:
    """Class names, in order, each with one or more label words.

    Attributes:
      descriptions: One for each class, which is "" where it has none.
    """

    classes: tuple[str, ...]
    words: tuple[tuple[str, ...], ...]
    descriptions: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not self.descriptions:
            object.__setattr__(self, "descriptions", ("",) * len(self.classes))
        if len(self.classes) < 2:
            raise PromptjaxError(
                f"At least two classes are needed, and the labels name {len(self.classes)}; "
                "give them as in `labels=negative,positive`."
            )
        if len(self.classes) > MAX_CLASSES or len(self.flat_words) > MAX_WORDS:
            raise PromptjaxError(
                f"The labels have {len(self.classes):,} classes and {len(self.flat_words):,} "
                f"words, and the limits are {MAX_CLASSES:,} and {MAX_WORDS:,}."
            )
        for index, (name, words) in enumerate(zip(self.classes, self.words, strict=True)):
            if not name:
                raise PromptjaxError(f"Class {index + 1} of the labels has no name.")
            if name in self.classes[:index]:
                raise PromptjaxError(f"The labels name the class {name!r} twice.")
            if not words or not all(words):
                raise PromptjaxError(f"The class {name!r} has an empty label word.")
        for name, description in zip(self.classes, self.descriptions, strict=True):
            if len(description) > MAX_DESCRIPTION_CHARS:
                raise PromptjaxError(
                    f"The description of {name!r} is over the limit of "
                    f"{MAX_DESCRIPTION_CHARS:,} characters."
                )
        self.require_distinct(self.flat_words, "are the same")

    @classmethod
    def of(cls, labels: Labels, *, also: str | None = None) -> "Verbalizer":
        """From names, from a mapping of names to words, or from the syntax of `labels`.

        The class `also` comes last, unless it is among them already.
        """
        pairs: Iterable[tuple[object, object]]
        if isinstance(labels, str):
            if len(labels) > 100 * MAX_WORDS:
                raise PromptjaxError(
                    f"The labels are over the limit of {100 * MAX_WORDS:,} characters."
                )
            pairs = [_parse_class(entry) for entry in _split(labels, ",，")]
        elif isinstance(labels, Mapping):
            pairs = labels.items()
        elif not isinstance(labels, Iterable):
            raise PromptjaxError(f"The labels must be the names of the classes, not {labels!r}.")
        else:
            pairs = [(name, str(name)) for name in labels]
        classes, words = [], []
        for name, entry in pairs:
            entry = [entry] if isinstance(entry, str) else entry
            if not isinstance(entry, Sequence) or not all(isinstance(w, str) for w in entry):
                raise PromptjaxError(
                    f"The class {name!r} needs a word or a list of words, not {entry!r}."
                )
            classes.append(str(name).strip())
            words.append(tuple(dict.fromkeys(word.strip() for word in entry)))
        if also and number_of(also, classes) is None:
            classes.append(also.strip())
            words.append((also.strip(),))
        return cls(tuple(classes), tuple(words))

    @property
    def flat_words(self) -> list[str]:
        """Every word, class by class."""
        return [word for words in self.words for word in words]

    @property
    def owners(self) -> list[str]:
        """The class of each of `flat_words`."""
        return [name for name, words in zip(self.classes, self.words, strict=True) for _ in words]

    def first_words(self) -> "Verbalizer":
        return dataclasses.replace(self, words=tuple(words[:1] for words in self.words))

    def with_words(self, words: Mapping[str, str | Sequence[str]]) -> "Verbalizer":
        """The same classes and descriptions, with other words for every class."""
        other = Verbalizer.of({name: words[name] for name in self.classes})
        return dataclasses.replace(self, words=other.words)

    def with_class(self, name: str) -> "Verbalizer":
        return Verbalizer.of(self.as_mapping(), also=name).with_descriptions(self.described())

    def with_descriptions(self, descriptions: Mapping[str, str]) -> "Verbalizer":
        """A class that `descriptions` does not name keeps the one that it has."""
        if not isinstance(descriptions, Mapping):
            raise PromptjaxError(
                f"The descriptions must map class names to texts, not be {descriptions!r}."
            )
        given: dict[str, str] = {}
        for key, description in descriptions.items():
            if (name := str(key).strip()) not in self.classes:
                raise PromptjaxError(
                    f"There is a description of {name!r}, which is not one of the classes "
                    f"{', '.join(map(repr, self.classes))}.{did_you_mean(name, self.classes)}"
                )
            if name in given:
                raise PromptjaxError(f"The class {name!r} is described twice.")
            if not isinstance(description, str):
                raise PromptjaxError(
                    f"The description of {name!r} must be a string, not {description!r}."
                )
            given[name] = " ".join(description.split())  # A cell or a string may be wrapped.
        merged = self.described() | given
        return dataclasses.replace(
            self, descriptions=tuple(merged.get(name, "") for name in self.classes)
        )

    def described(self) -> dict[str, str]:
        """The descriptions by class name, of the classes that have one."""
        pairs = zip(self.classes, self.descriptions, strict=True)
        return {name: description for name, description in pairs if description}

    def as_mapping(self) -> dict[str, list[str]]:
        return {name: list(words) for name, words in zip(self.classes, self.words, strict=True)}

    def require_distinct(self, forms: Sequence[Hashable], fault: str) -> None:
        """Refuses two classes that share a form (a spelling, or tokens) of `flat_words`."""
        seen: dict[Hashable, tuple[str, str]] = {}
        for form, word, owner in zip(forms, self.flat_words, self.owners, strict=True):
            first_word, first_owner = seen.setdefault(form, (word, owner))
            if first_owner != owner:
                raise PromptjaxError(
                    f"The label words {first_word!r} (class {first_owner!r}) and {word!r} "
                    f"(class {owner!r}) {fault}; give each class words of its own."
                )

    def pool(self, scores: Float[np.ndarray, "*batch word"]) -> Float[np.ndarray, "*batch class"]:
        """For each class, the log of the mean probability of its words."""
        counts = np.array([len(words) for words in self.words])
        return np.logaddexp.reduceat(scores, np.cumsum(counts) - counts, axis=-1) - np.log(counts)

    def average(
        self, scores: Float[np.ndarray, "*batch word"]
    ) -> Float[np.ndarray, "*batch class"]:
        """For each class, the mean score of its words."""
        counts = np.array([len(words) for words in self.words])
        return np.add.reduceat(scores, np.cumsum(counts) - counts, axis=-1) / counts


def number_of(name: str, classes: Sequence[str]) -> int | None:
    """Where a class is among the `classes`, by its exact name or else in another case."""
    for spelling in (str.strip, lambda each: each.strip().casefold()):
        if spelling(name) in (names := list(map(spelling, classes))):
            return names.index(spelling(name))
    return None


def parse_renames(rename: object, classes: Sequence[str]) -> dict[str, str]:
    """New names by those of the `classes`, from a mapping or from `old=new,old=new`."""
    if isinstance(rename, str):
        entries = [entry for entry in _split(rename, ",，") if entry.strip()]
        pairs = [list(map(_unescape, _split(entry, "="))) for entry in entries]
    elif isinstance(rename, Mapping | None):
        pairs = [list(map(str, pair)) for pair in (rename or {}).items()]
    else:
        raise PromptjaxError(f"`rename` must map old names to new ones, not be {rename!r}.")
    renames: dict[str, str] = {}
    for old, *new in pairs:
        if len(new) != 1 or not new[0].strip():
            raise PromptjaxError(
                f"Cannot read {'='.join([old, *new])!r} in `rename`: write old=new, and put a "
                "backslash before a plain ',' or '='."
            )
        if (number := number_of(old, classes)) is None:
            raise PromptjaxError(
                f"`rename` names {old!r}, and the classes are {', '.join(classes)}."
                f"{did_you_mean(old, classes)}"
            )
        if renames.setdefault(classes[number], new[0].strip()) != new[0].strip():
            raise PromptjaxError(f"`rename` gives {old!r} two new names. Give it one.")
    return renames


def _parse_class(entry: str) -> tuple[str, list[str]]:
    name, *rest = _split(entry, "=")
    if len(rest) > 1 or len(_split(name, "|")) > 1:
        raise PromptjaxError(
            f"Cannot read {entry!r} in `labels`: write name or name=word|word, and put a "
            "backslash before a plain ',', '=' or '|'."
        )
    return _unescape(name), [_unescape(word) for word in _split(rest[0] if rest else name, "|")]


def _split(text: str, separators: str) -> list[str]:
    """Splits at the separators that no backslash escapes, and leaves the escapes in."""
    parts = [""]
    for symbol in re.findall(r"\\.|.", text, re.DOTALL):
        if symbol in separators:
            parts.append("")
        else:
            parts[-1] += symbol
    return parts


def _unescape(text: str) -> str:
    return re.sub(r"\\([,，=|\\])", r"\1", text)
