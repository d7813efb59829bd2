"""A task: classes, label words and templates. Built-in tasks and users' own are TOML files."""

import dataclasses
import importlib.resources
import os
import re
import tomllib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from msgspec import Meta, Struct

from promptjax.core.inputs import Text
from promptjax.core.shape import Truth, is_labelled
from promptjax.errors import PromptjaxError, did_you_mean
from promptjax.io import paths
from promptjax.io.digests import text_digest
from promptjax.io.text import read_text
from promptjax.io.validation import validated
from promptjax.io.versions import Upgrade, upgraded
from promptjax.prompts.template import Template
from promptjax.prompts.verbalizer import Labels, Verbalizer

# The first turns a task file of version 1 into one of version 2, and so on.
_UPGRADES: Sequence[Upgrade] = (lambda table: table,)  # 2 added [descriptions] and {pair}.
# These bound the memory: each text gets a score for every pair of a template and a word.
MAX_TEMPLATES, MAX_PROMPTS = 1000, 50_000

_BUILT_IN = importlib.resources.files("promptjax.prompts") / "tasks"
_Templates = Annotated[str | list[str], Meta(description="a list of strings")]
_Labels = Annotated[
    str | list[str] | dict[str, Any],
    Meta(description='a list of names, such as ["bad", "good"], or a table of names and words'),
]


class _Section(Struct, forbid_unknown_fields=True):
    templates: _Templates | None = None
    labels: _Labels | None = None


class _TaskFile(Struct, forbid_unknown_fields=True):
    version: int
    labels: _Labels
    templates: _Templates = []
    descriptions: Annotated[
        dict[str, Any], Meta(description="a table of class names and texts, written [descriptions]")
    ] = {}
    description: Any = None
    language: Annotated[str, Meta(description='a code in quotation marks, such as "en"')] = ""
    batch_size: Annotated[int, Meta(ge=1, description="a whole number from 1")] | None = None
    causal: Annotated[_Section, Meta(description="a table, written [causal]")] | None = None
    auto: Annotated[_Section, Meta(description="a table, written [auto]")] | None = None


class Example(NamedTuple):
    """A labelled text. `label` is the number of its class."""

    text: Text
    label: int


class Tagged(NamedTuple):
    """A labelled text that may have any number of classes."""

    text: Text
    labels: tuple[int, ...]


Labelled = Sequence[Example] | Sequence[Tagged]


# Labels by the digests of their texts. Folders before version 3 kept only the digests.
LabelsByDigest = Mapping[str, int | tuple[int, ...] | None]


def digests_of(labelled: Labelled) -> dict[str, Any]:
    return {text_digest(text): label for text, label in labelled}


def labelled_among(texts: Sequence[Text], truth: Truth) -> list[Any]:
    """The texts that have a label, each as an `Example`, or as `Tagged`."""
    pairs = [
        pair
        for pair, known in zip(zip(texts, truth, strict=True), is_labelled(truth), strict=True)
        if known
    ]
    if truth.ndim == 1:
        return [Example(text, int(label)) for text, label in pairs]
    return [Tagged(text, tuple(row.nonzero()[0].tolist())) for text, row in pairs]


@dataclasses.dataclass(frozen=True)
class Prompts:
    """What a method puts around a text. No templates means that the built-in ones apply.

    Attributes:
      one_mask: Whether a class's score is the mean log-probability of its words' tokens at a
        single mask. A template then costs one pass, whatever the words. `auto` scores this way, and
        has an encoder-decoder reply with just enough of a word to tell it from the others.
      line_breaks: Whether a causal method keeps those beside the text and at a template's ends.
        Classifiers of version 1 were fitted with spaces there.
      exact_joins: Whether a causal model's pieces are joined as its tokenizer and its generation
        prompt have them. Classifiers before version 3 were fitted with SentencePiece's space in
        front of every piece, and with the reply written as a past turn.
    """

    verbalizer: Verbalizer
    templates: tuple[Template, ...] = ()
    one_mask: bool = False
    line_breaks: bool = True
    exact_joins: bool = True

    @classmethod
    def of(
        cls, labels: Labels | Verbalizer, templates: str | Sequence[str] | None = None
    ) -> "Prompts":
        verbalizer = labels if isinstance(labels, Verbalizer) else Verbalizer.of(labels)
        patterns = (
            [templates]
            if isinstance(templates, str)
            else list(() if templates is None else templates)
        )
        if not all(isinstance(each, str) for each in patterns):
            raise PromptjaxError(f"The templates must be strings, not {templates!r}.")
        words = len(verbalizer.flat_words)
        if len(patterns) > MAX_TEMPLATES or len(patterns) * words > MAX_PROMPTS:
            raise PromptjaxError(
                f"There are {len(patterns):,} templates for {words:,} label words. The limits are "
                f"{MAX_TEMPLATES:,} templates, and {MAX_PROMPTS:,} pairs of a template and a word."
            )
        prompts = cls(verbalizer, tuple(map(Template.parse, patterns)))
        if len({each.holds is None for each in prompts.templates}) > 1:
            raise PromptjaxError("Some templates hold {pair} and some do not; all or none must.")
        return prompts

    @property
    def for_pairs(self) -> bool:
        return any(template.holds for template in self.templates)

    def first(self) -> "Prompts":
        """With the first template alone, which is the one that tuning uses."""
        return Prompts(self.verbalizer, self.templates[:1])

    def as_table(self) -> dict[str, Any]:
        """As a task file spells them. It has `descriptions` only if there are any."""
        table = {
            "templates": list(map(str, self.templates)),
            "labels": self.verbalizer.as_mapping(),
        }
        described = self.verbalizer.described()
        return table | {"descriptions": described} if described else table

    @property
    def version(self) -> int:
        """The oldest version of a task file that can hold them."""
        return 2 if self.verbalizer.described() or self.for_pairs else 1

    def with_descriptions(self, descriptions: Mapping[str, str]) -> "Prompts":
        return dataclasses.replace(self, verbalizer=self.verbalizer.with_descriptions(descriptions))

    def with_names(self, classes: Sequence[str]) -> "Prompts":
        verbalizer = dataclasses.replace(self.verbalizer, classes=tuple(classes))
        return dataclasses.replace(self, verbalizer=verbalizer)

    def with_class(self, name: str) -> "Prompts":
        return dataclasses.replace(self, verbalizer=self.verbalizer.with_class(name))


@dataclasses.dataclass(frozen=True)
class Task:
    """Prompts, and the sections that replace them for some methods.

    Attributes:
      batch_size: Tuning's default for this task under Min et al.'s settings.
    """

    default: Prompts
    sections: Mapping[str, Prompts] = dataclasses.field(default_factory=dict)
    language: str | None = None
    batch_size: int | None = None

    @property
    def classes(self) -> tuple[str, ...]:
        return self.default.verbalizer.classes

    def prompts(self, section: str | None) -> Prompts:
        """Those of the section "causal" or "auto" if the task has it, else the default ones."""
        return self.sections.get(section or "", self.default)

    def with_descriptions(self, descriptions: Mapping[str, str]) -> "Task":
        return self._changed(lambda prompts: prompts.with_descriptions(descriptions))

    def with_class(self, name: str) -> "Task":
        return self._changed(lambda prompts: prompts.with_class(name))

    def _changed(self, change: Callable[[Prompts], Prompts]) -> "Task":
        sections = {name: change(each) for name, each in self.sections.items()}
        return dataclasses.replace(self, default=change(self.default), sections=sections)


def built_in_tasks() -> list[str]:
    return sorted(file.name.removesuffix(".toml") for file in _BUILT_IN.iterdir())


def load_task(name: str | Path) -> Task:
    """The built-in task of that name, or else the task file at that path."""
    if name in built_in_tasks():
        text = (_BUILT_IN / f"{name}.toml").read_text(encoding="utf-8")
    elif Path(name).suffix or os.path.isfile(name):  # noqa: PTH113 (it takes any name)
        with paths.local_copy(name) as path:
            text = read_text(path, what="task file")
    else:
        raise PromptjaxError(
            f"There is no task {str(name)!r}.{did_you_mean(str(name), built_in_tasks())} Give a "
            f".toml file or one of {', '.join(built_in_tasks())}."
        )
    try:
        return _parse(tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        raise PromptjaxError(
            f"{name} is not valid TOML: {error}. Strings need straight quotation marks, and so "
            "do class names other than plain ASCII words."
        ) from None
    except RecursionError:
        raise PromptjaxError(f"{name} is nested too deeply to be a task file.") from None
    except PromptjaxError as error:
        raise PromptjaxError(f"{name}: {error}") from None


def _parse(table: dict[str, Any]) -> Task:
    version = table.get("version", 1)
    table["version"] = int(version) if str(version).isdecimal() else version
    file = validated(upgraded(table, upgrades=_UPGRADES, name="It"), _TaskFile)
    default, sections = _prompts(file.labels, file.templates), {}
    classes = default.verbalizer.classes
    for name, section in (("causal", file.causal), ("auto", file.auto)):
        if section is None:
            continue
        templates = file.templates if section.templates is None else section.templates
        words = _prompts(file.labels if section.labels is None else section.labels, ()).verbalizer
        if set(words.classes) != set(classes):
            raise PromptjaxError(
                f"[{name}.labels] must name the same classes: {', '.join(classes)}."
            )
        by_class = words.as_mapping()
        sections[name] = Prompts.of({each: by_class[each] for each in classes}, templates)
    language = re.split("[-_]", file.language.strip().lower())[0]  # As in zh-CN.
    task = Task(default, sections, language or None, file.batch_size)
    return task.with_descriptions(file.descriptions)


def _prompts(labels: _Labels, templates: str | Sequence[str]) -> Prompts:
    if isinstance(labels, dict) and "{text}" in str(labels.get("templates")):
        raise PromptjaxError("templates stands under [labels], where it is a class; move it above.")
    return Prompts.of(labels, templates)
