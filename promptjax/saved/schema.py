"""`classifier.json`: what a saved classifier says of itself, read without loading it.

The names here are the stored ones. They change only with a new version and an upgrade to it.
"""

import dataclasses
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from promptjax.core.inputs import text_of, with_plain_breaks
from promptjax.core.shape import ClassHistory, Shape
from promptjax.decisions.targets import Promise
from promptjax.errors import PromptjaxError
from promptjax.io import paths
from promptjax.io.paths import AnyPath
from promptjax.io.versions import Upgrade, upgraded
from promptjax.methods.registry import METHODS, section_of
from promptjax.pipeline.options import AUTO, OPTIONS, Affects, Options, model_names, names_affecting
from promptjax.prompts.task import Example, LabelsByDigest, Prompts, Tagged, digests_of
from promptjax.prompts.verbalizer import Verbalizer
from promptjax.saved import exported
from promptjax.saved.layout import MANIFEST
from promptjax.tuning.settings import MODES, STUDENT, UNTUNED


def _list_sources(manifest: dict[str, Any]) -> dict[str, Any]:
    """Version 1 had its one source at the top, and the decision of `auto` was only linear."""
    moved = ("model", "templates", "labels", "one_mask")
    source = {name: manifest[name] for name in moved if name in manifest}
    changes: dict[str, Any] = {"sources": [source | {"line_breaks": False}]}
    if manifest.get("one_mask"):  # Those were chosen by `auto`, and not asked for.
        changes["templates"] = []
    if manifest.get("decision") == "linear":
        changes["decision"] = "committee"
    if isinstance(options := manifest.get("options"), dict):  # No name was special then.
        changes["options"] = options | ({"other": ""} if options.get("method") == AUTO else {})
    return manifest | changes


def _set_labels_apart(manifest: dict[str, Any]) -> dict[str, Any]:
    """Version 2 held the labelled texts itself, and version 1 kept none but demonstrations.

    The notes of both gave the shares that the fit assumed, which are not those of the answers.
    Only those notes said how many texts it had.
    """
    changes = {
        "trained_on": manifest.get("tuned_on", []),
        "labelled": manifest.get("labelled") or manifest.get("demonstrations", []),
    }
    if isinstance(notes := manifest.get("notes"), list):
        assumed = ("class shares:", "share of texts that fit no class:")
        kept = [note for note in notes if not str(note).startswith(assumed)]
        technical = ("fitted on:", "weight of evidence:", "shortlist:")
        changes["notes"] = [note for note in kept if not str(note).startswith(technical)]
        changes["details"] = [note for note in kept if str(note).startswith(technical)]
        if counts := re.search(r"(\d+) unlabelled and (\d+) labelled", str(notes)):
            changes["fitted_on"] = int(counts[1]) + int(counts[2])
            if int(counts[2]) and not changes["labelled"]:
                changes["labels_file"] = {"text_columns": ["text"]}
    return manifest | changes


def _keep_joins(manifest: dict[str, Any]) -> dict[str, Any]:
    """What versions 1 and 2 learnt belongs to the scores that their own way of joining gave."""
    if not isinstance(sources := manifest.get("sources"), list):
        return manifest
    kept = [each | {"exact_joins": False} if isinstance(each, dict) else each for each in sources]
    return manifest | {"sources": kept}


# Each turns the manifest of one version into that of the next.
_UPGRADES: list[Upgrade] = [_list_sources, lambda old: _keep_joins(_set_labels_apart(old))]
# The other modes have a weight for each of their own classes or label tokens.
_TRANSFERABLE_MODES = ("prompt", "transform", "full")


class SavedModel(msgspec.Struct):
    """`folder` has a copy of it. That is a path from the classifier's own folder."""

    name: str
    revision: str | None
    fingerprint: str
    tokenizer: str | None = None
    folder: str | None = None

    def copy_in(self, classifier: AnyPath) -> AnyPath | None:
        """None if it has none there, or that was deleted."""
        return (
            copy
            if self.folder and paths.names(copy := paths.child(classifier, self.folder))
            else None
        )


class SavedSource(msgspec.Struct, kw_only=True):
    model: SavedModel
    via: str | None = None
    templates: list[str]
    labels: dict[str, list[str]]
    descriptions: dict[str, str] = {}
    one_mask: bool
    language: str | None = None
    lower_case: bool = False
    messages: Literal["en", "zh"] | None = None
    line_breaks: bool = True
    exact_joins: bool = True

    def __post_init__(self) -> None:
        if self.via not in (None, *METHODS):
            raise ValueError(f"there is no method {self.via!r}")

    def prompts(self) -> Prompts:
        verbalizer = Verbalizer.of(self.labels).with_descriptions(self.descriptions)
        prompts = Prompts.of(verbalizer, self.templates)
        return dataclasses.replace(
            prompts,
            one_mask=self.one_mask,
            line_breaks=self.line_breaks,
            exact_joins=self.exact_joins,
        )


class SavedOptions(msgspec.Struct):
    method: str
    demos: str | None
    select: str | None
    calibration: str | None
    reduction: str
    end_token: bool
    special_tokens: bool
    max_length: int | None
    dtype: str
    seed: int
    prior: str | dict[str, float | str] | None = None
    effort: str = "medium"
    windows: int | None = None
    other: str | None = None
    multi_label: bool = False
    threshold: float | str | dict[str, float | str] | None = None
    text_column: str | list[str] | None = None
    pair_column: str | None = None


class LabelledText(msgspec.Struct, omit_defaults=True):
    """`text` is a list if it has several parts or a pair, and `label` if it may have several."""

    text: str | list[str]
    label: int | tuple[int, ...]
    pair: str | None = None

    @classmethod
    def of(cls, labelled: Example | Tagged) -> "LabelledText":
        text, label = labelled
        return cls(text, label) if isinstance(text, str) else cls([*text.parts], label, text.pair)

    def with_plain_breaks(self) -> "LabelledText":
        text = self.text
        plain = (
            with_plain_breaks(text) if isinstance(text, str) else [*map(with_plain_breaks, text)]
        )
        return LabelledText(plain, self.label, self.pair and with_plain_breaks(self.pair))

    def restored(self) -> Any:
        text = self.text if isinstance(self.text, str) else text_of(self.text, self.pair)
        return (
            Example(text, self.label) if isinstance(self.label, int) else Tagged(text, self.label)
        )


class LabelsFile(msgspec.Struct, kw_only=True):
    """The columns of `labels.csv`, and what tells a person's changes to it.

    Attributes:
      rows: A digest of each row that was written.
      corrections: Those that a person had typed before, each with whether it has been learnt.
    """

    text_columns: list[str]
    pair_column: str | None = None
    label_column: str = "label"
    rows: list[str] = []
    corrections: dict[str, bool] = {}

    @property
    def columns(self) -> list[str]:
        return [*self.text_columns, *filter(None, [self.pair_column]), self.label_column]


class Manifest(msgspec.Struct, kw_only=True):
    """The prompts at the top are those that were asked for. `auto` gives each source its own.

    Attributes:
      named_models: Whether the user chose its several sources, so that a refit keeps to them.
      notes, details: What its fit said, to everyone and with `verbose`.
      checksums: The SHA-256 of each file of numbers, by its path in the folder. Version 1 has none.
      trained_labels: The labels that it has learnt, by the digests of their texts.
      model_labelled: The digests among those whose labels a model gave.
      trained_on: More such digests, from a folder that did not keep their labels.
      labels_file: None unless it has labelled texts for a refit. The file itself may be gone.
      labelled: Those texts, in a folder from before version 3.
      values, matrix: The form in which a Python caller gave the labels.
    """

    version: int = len(_UPGRADES) + 1
    templates: list[str]
    labels: dict[str, list[str]]
    descriptions: dict[str, str] = {}
    sources: Annotated[list[SavedSource], msgspec.Meta(min_length=1)]
    named_models: bool = False
    options: SavedOptions
    demonstrations: list[LabelledText]
    decision: Literal["rule", "weighing", "committee", "gated", "tagger"]
    template: int | None
    notes: list[str]
    details: list[str] = []
    fitted_on: int = 0
    cascade_note: str | None = None
    tuning: dict[str, Any] | None = None
    checksums: dict[str, str] = {}
    values: list[bool | int | float | str] = []
    matrix: bool = False
    trained_on: list[str] = []
    trained_labels: dict[str, int | tuple[int, ...]] = {}
    model_labelled: list[str] = []
    history: ClassHistory = msgspec.field(default_factory=ClassHistory)
    promises: list[Promise] = []
    labels_file: LabelsFile | None = None
    labelled: list[LabelledText] | msgspec.UnsetType = msgspec.UNSET

    def own_labelled(self) -> list[Any]:
        return [each.with_plain_breaks().restored() for each in self.labelled or ()]

    @property
    def is_export(self) -> bool:
        """Then the folder is the model, whose weights need no fingerprint."""
        return not self.sources[0].model.fingerprint

    def learnt(self) -> LabelsByDigest:
        return (
            dict.fromkeys(self.trained_on) | self.trained_labels | digests_of(self.own_labelled())
        )

    @property
    def shape(self) -> Shape:
        classes, options = tuple(self.labels), self.options
        other = classes.index(options.other) if options.other in classes else None
        return Shape(classes, other, options.multi_label, self.history)

    def __post_init__(self) -> None:
        modes = (*MODES, STUDENT, UNTUNED)
        if self.tuning and not (self.tuning.get("mode") in modes and "tokens" in self.tuning):
            raise ValueError("`$.tuning` needs a known mode, and tokens")
        if any(list(source.labels) != list(self.labels) for source in self.sources):
            raise ValueError("`$.labels` and those of `$.sources` are not the same classes")
        if self.template not in (None, *range(len(self.sources[0].templates))):
            raise ValueError("`$.template` is not the number of a template")
        labels = [each.label for each in (*self.demonstrations, *(self.labelled or ()))]
        labels += self.trained_labels.values()
        if any(isinstance(each, tuple) != self.options.multi_label for each in labels):
            raise ValueError("a labelled text does not suit `$.options.multi_label`")
        if not all(np.isin(each, range(len(self.labels))).all() for each in set(labels)):
            raise ValueError("a label of `$.demonstrations` is not the number of a class")
        if not {*self.history.renamed.values()} <= {*self.shape.with_removed.classes}:
            raise ValueError("`$.history` renames a class to one that is not there")
        if any(each.number not in range(len(self.labels)) for each in self.promises):
            raise ValueError("`$.promises` has a number that is not that of a class")


def read_manifest(folder: AnyPath) -> Manifest:
    path = paths.child(folder, MANIFEST)
    content = paths.read(path)
    try:
        document = (
            exported.manifest(folder)
            if content is None
            else msgspec.json.decode(content, type=dict)
        )
        if document is None:
            raise PromptjaxError(f"{folder} is not a saved classifier: there is no {path}.")
        return msgspec.convert(upgraded(document, upgrades=_UPGRADES, name=str(path)), Manifest)
    except msgspec.DecodeError as error:
        raise PromptjaxError(f"{path} is damaged: {error}.") from None


def options_of(manifest: Manifest, given: Mapping[str, Any], *, folder: AnyPath) -> Options:
    """The saved ones, with those of the `given` ones that may change, or that name a new task."""
    transfer = transferred_prompts(manifest, given, folder=folder)
    asked: dict[str, Any] = {
        "labels": manifest.labels,
        "templates": manifest.templates or None,
        "descriptions": manifest.descriptions or None,
    }
    asked |= {} if transfer is None else {"descriptions": None} | transfer.as_table()
    changed = {name: value for name, value in given.items() if OPTIONS[name].changeable}
    first = manifest.sources[0].model
    named = model_names(changed.get("model"))
    if len(named) > len(manifest.sources):
        raise PromptjaxError(
            f"`model` names {len(named)} models, and {folder} has {len(manifest.sources)}. With a "
            "saved classifier it only says where its own have moved; for others, fit a new one."
        )
    if len(manifest.sources) == 1 and named in ([], [first.name]):
        changed = {"model": first.name, "revision": first.revision} | changed
    if "pair_column" in changed and manifest.options.pair_column is None and not manifest.is_export:
        raise PromptjaxError(f"{folder} classifies single texts, so it takes no `pair_column`.")
    if changed.get("pair_column") == "":
        raise PromptjaxError(f"{folder} classifies pairs, so `pair_column` must name a column.")
    return Options(**asked | msgspec.structs.asdict(manifest.options) | changed)


def transferred_prompts(
    manifest: Manifest, given: Mapping[str, Any], *, folder: AnyPath
) -> Prompts | None:
    """The prompts for a tuned classifier's new task, if the `given` options name one.

    Labels alone keep the saved template, and a template alone the saved labels.
    """
    if not (
        asked := {name: given[name] for name in names_affecting(Affects.PROMPTS) if name in given}
    ):
        return None
    if (manifest.tuning or {}).get("mode") not in (*_TRANSFERABLE_MODES, UNTUNED):
        raise PromptjaxError(
            f"`{next(iter(asked))}` was fixed when {folder} was saved. "
            + (
                f"Of tuned classifiers, only those of `mode={', '.join(_TRANSFERABLE_MODES[:-1])}` "
                f"or {_TRANSFERABLE_MODES[-1]} can be given another task. For a student, change "
                "its teacher's classes and distil again."
                if manifest.tuning
                else "`labels`, `classes` and `rename` change its classes. For other templates, "
                "fit a new classifier, with its labels.csv as `train`."
            )
        )
    saved: dict[str, Any] = {} if "task" in asked else {"labels": manifest.labels}
    prompts = Options(**saved | asked).read_task().prompts(section_of(manifest.options.method))
    templates = prompts.templates[:1] if "task" in asked else prompts.templates
    return Prompts.of(prompts.verbalizer, list(map(str, templates)) or manifest.templates)
