"""Adds, removes, renames and merges the classes of a classifier, and keeps its labels."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from promptjax.core.shape import ClassHistory, LabelForm, Shape
from promptjax.core.wording import listed
from promptjax.data.cells import fold
from promptjax.decisions.by_class import parse_shares, parse_thresholds
from promptjax.decisions.policy import Answers
from promptjax.errors import PromptjaxError
from promptjax.pipeline.labelled import row_digests
from promptjax.pipeline.options import Options
from promptjax.prompts.names import catch_all_among
from promptjax.prompts.task import Example, Labelled, Tagged
from promptjax.prompts.verbalizer import Verbalizer, parse_renames

if TYPE_CHECKING:
    from promptjax.pipeline.fitted import Pipeline

# The options, besides `rename`, that change a classifier's classes.
CHANGES = ("labels", "descriptions", "other")


class ClassChange:
    """The change from the classes of `options` and `shape` to those that are `asked` for.

    Attributes:
      options: The new values of the options that name classes.
      shape: The shape with the new classes.
      added: The classes that are new.
      only_renames: Whether the answers can stay as they are, so that no new fit is needed.
      notes: What the change does, as lines of a summary.
    """

    def __init__(
        self, options: Options, shape: Shape, asked: Mapping[str, Any], rename: object
    ) -> None:
        before, self._old = options.read_prompts().verbalizer, shape
        names = {name: name for name in shape.classes} | _renames(rename, shape)
        other = asked.get("other", _other_among(names, shape))
        wanted = Verbalizer.of(asked.get("labels") or [*dict.fromkeys(names.values())], also=other)
        # A name in another case or spacing is the same class, also if that was removed.
        spellings = {fold(name): name for name in wanted.classes}
        self._now = {
            old: new if new in wanted.classes else spellings.get(fold(new), new)
            for old, new in (names | {name: name for name in shape.history.removed}).items()
        }
        self._names = names = {old: self._now[old] for old in names}
        if lost := [new for old, new in names.items() if old != new and new not in wanted.classes]:
            raise PromptjaxError(
                f"`rename` makes a class {lost[0]!r}, which `labels` does not list."
            )
        described = wanted.with_descriptions(asked.get("descriptions") or {}).described()
        after = _with_meanings(wanted, before, names).with_descriptions(described)
        self.added = [name for name in after.classes if name not in names.values()]
        if not other and "other" not in asked and options.is_full_auto:
            catch_all = catch_all_among(self.added, multi_label=shape.multi_label)
            other = "" if catch_all is None else self.added[catch_all]

        self.notes = self._summary(after.classes)
        self.options: dict[str, Any] = {
            "labels": after.as_mapping(),
            "descriptions": after.described() or None,
            "task": None,
            "other": other if other or options.is_full_auto else None,
            **self._threshold_and_prior(options, after.classes),
        }
        new = dataclasses.replace(options, **self.options).shape_of(after.classes)
        self.shape = dataclasses.replace(new, history=self._history(after.classes))
        is_same_list = list(names.values()) == list(after.classes) and new.other == shape.other
        self.only_renames = is_same_list and after == _with_meanings(
            Verbalizer.of(after.classes), before, names
        )
        self._numbers = [self.shape.with_removed.classes.index(n) for n in self._now.values()]

    def relabelled(self, labelled: Labelled) -> list[Any]:
        """The labelled texts, renumbered from the old `Shape.with_removed` to the new one."""
        numbers = np.array(self._numbers)
        if not self.shape.multi_label:
            return [Example(each.text, int(numbers[each[1]])) for each in labelled]
        none = set() if self.shape.other is None else {self.shape.other}
        tags = ((each.text, {*numbers[np.array(each[1], int)].tolist()}) for each in labelled)
        return [Tagged(text, tuple(sorted(own - none or none))) for text, own in tags]

    def moved(self, answers: Answers) -> Answers:
        """Earlier answers, in the columns of the new classes."""
        numbers = np.array(self._numbers[: answers.shape[1]])
        return answers @ (numbers[:, None] == np.arange(len(self.shape.classes)))

    def renamed(self, pipeline: "Pipeline") -> "Pipeline":
        """The classifier with its classes renamed. Its prompts stay, so no answer changes."""
        later = pipeline.with_options(**self.options)
        later.panel.sources = {
            name: dataclasses.replace(each, prompts=each.prompts.with_names(self.shape.classes))
            for name, each in later.panel.sources.items()
        }
        values = pipeline.form.values if self.shape.classes == self._old.classes else ()
        return dataclasses.replace(
            later,
            history=self.shape.history,
            form=LabelForm(values, pipeline.form.matrix and bool(values)),
            corrections=self.corrections_of(pipeline),
        )

    def corrections_of(self, pipeline: "Pipeline") -> dict[str, bool]:
        """The classifier's `corrections` under new digests, which depend on the class names."""
        old = self._old.with_removed.classes
        new = list(self._now.values())
        rows: Any = pipeline.all_labelled if pipeline.corrections else ()
        pairs = ((*row_digests([each], old), *row_digests([each], new)) for each in rows)
        return {now: pipeline.corrections[was] for was, now in pairs if was in pipeline.corrections}

    def _summary(self, classes: Sequence[str]) -> list[str]:
        moves = [f"{old} to {new}" for old, new in self._names.items() if old != new]
        removed = [old for old, new in self._names.items() if new not in classes]
        kinds = {"added": self.added, "renamed": moves, "removed": removed}
        lines = [f"classes {kind}: {listed(own)}" for kind, own in kinds.items() if own]
        if self.added and removed:
            lines.append("If a class is only to get another name, give `rename=old=new`.")
        former = {**self._old.history.renamed, **self._names}
        return lines + [
            f"warning: in an older sheet, {name!r} now means the new class, not {former[name]!r}."
            for name in self.added
            if name in former
        ]

    def _history(self, classes: Sequence[str]) -> ClassHistory:
        history = self._old.history
        removed = tuple(old for old, new in self._now.items() if new not in classes)
        renamed = {old: self._now[new] for old, new in history.renamed.items()} | self._now
        is_in_place = list(self._names.values()) == list(classes[: len(self._names)])
        return ClassHistory(
            renamed={old: new for old, new in renamed.items() if old not in (*classes, *removed)},
            added=(*(self._now[name] for name in history.added), *self.added),
            removed=removed,
            renumbered=history.renumbered or not is_in_place,
        )

    def _threshold_and_prior(self, options: Options, classes: Sequence[str]) -> dict[str, Any]:
        """The options `threshold` and `prior` for the new classes.

        A merged or removed class loses its threshold. The shares of merged classes add up.
        """
        old, now = self._old.classes, list(self._names.values())
        given = parse_thresholds(options.threshold, self._old)
        kept = {now[n]: t for n, t in given.items() if now.count(now[n]) == 1 and now[n] in classes}
        if dropped := [old[number] for number in given if now[number] not in kept]:
            self.notes.append(f"warning: these classes lose their thresholds: {listed(dropped)}")
        prior = None
        if options.prior is not None and {*now} == {*classes}:
            shares = parse_shares(options.prior, old)
            prior = {name: float(shares[np.array(now) == name].sum()) for name in classes}
        elif options.prior is not None:
            self.notes.append(
                "warning: the shares of `prior` were for other classes, and are dropped."
            )
        return {"threshold": kept or None, "prior": prior}


def _renames(rename: object, shape: Shape) -> dict[str, str]:
    renames = {old: new for old, new in parse_renames(rename, shape.classes).items() if old != new}
    history = shape.history
    for old, new in renames.items():
        if new in (*renames, *history.removed) or history.renamed.get(new, old) != old:
            raise PromptjaxError(
                f"`rename` gives {old!r} the name {new!r}, which another class has had, so older "
                "labels would be misread. Choose another name."
            )
    return renames


def _other_among(names: Mapping[str, str], shape: Shape) -> str:
    """The new name of the class `other`, or "" if there is none or it joins an ordinary class."""
    new = "" if shape.other is None else names[shape.classes[shape.other]]
    return "" if new in (shape.classes[number] for number in shape.proper) else new


def _with_meanings(wanted: Verbalizer, before: Verbalizer, names: Mapping[str, str]) -> Verbalizer:
    """The `wanted` classes, where one given by name alone keeps its words and description."""
    words, descriptions, had = wanted.as_mapping(), {}, before.as_mapping()
    for name in wanted.classes:
        parts = [old for old, new in names.items() if new == name]
        earlier = [word for old in parts for word in had[old]]
        if words[name] == [name] and len(parts) > 1:
            words[name] += earlier
        elif words[name] == [name] and earlier != parts:
            words[name] = earlier
        descriptions[name] = "; ".join(filter(None, map(before.described().get, parts)))
    return Verbalizer.of(words).with_descriptions(descriptions)
