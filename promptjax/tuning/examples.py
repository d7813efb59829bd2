"""Labelled texts as the token sequences whose scores training raises."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Int

from promptjax.core.inputs import Form
from promptjax.core.ragged import Ragged
from promptjax.engines.texts import Texts
from promptjax.methods.causal import Causal
from promptjax.methods.cloze import Cloze
from promptjax.pipeline.source import Source
from promptjax.prompts.task import Example, Labelled
from promptjax.tuning.tuned import Pooled

_Tokens = Mapping[Form, Ragged]
# From texts and the number of a label word: the sequences, where each is read, what for, and for
# a pair under a conventional classifier, the segments.
_Render = Callable[[_Tokens, int], tuple[Ragged, ...]]


@dataclasses.dataclass(frozen=True)
class Examples:
    """A sequence for each label word of each example's class. Empty texts are left out.

    Attributes:
      sequences: For each example, the numbers of its sequences.
      ids, reads, targets: For each sequence its tokens, the positions that are scored, and the
        tokens that those should predict.
      segments: For each token, which text of a pair it is in, if the model is told.
      mean: Whether a sequence's score is the mean of its reads' or their sum.
      shortened: How many texts were cut.
    """

    labels: Int[np.ndarray, " example"]
    sequences: Ragged
    ids: Ragged
    reads: Ragged
    targets: Ragged
    segments: Ragged | None = None
    mean: bool = True
    shortened: int = 0

    @classmethod
    def of(cls, source: Source, labelled: Sequence[Example]) -> "Examples":
        """The sequences that the source's scorer would score. There must be at least one."""
        render, forms, owners = _renderer(source)
        texts = _tokenise(source, labelled, forms)
        labels = np.array([each.label for each in labelled])[texts.present]
        members = [np.flatnonzero(labels == owner) for owner in owners]
        parts = [
            render({form: ids.take(each) for form, ids in texts.ids.items()}, word)
            for word, each in enumerate(members)
        ]
        ids, reads, targets, *segments = map(Ragged.stack, zip(*parts, strict=True))
        examples = np.concatenate(members)
        sequences = Ragged(np.argsort(examples, kind="stable"), np.bincount(examples))
        mean, shortened = source.options.reduction == "mean", int(texts.shortened.sum())
        return cls(
            labels, sequences, ids, reads, targets, next(iter(segments), None), mean, shortened
        )

    def __len__(self) -> int:
        return len(self.labels)

    def as_state_numbers(self) -> "Examples":
        """With each sequence replaced by the numbers of its reads, whose states are stored."""
        lengths = self.reads.lengths
        return dataclasses.replace(
            self, ids=Ragged.ranges(lengths, self.reads.starts), reads=Ragged.ranges(lengths)
        )


def readable(source: Source, labelled: Labelled) -> list[Any]:
    """The examples whose texts have tokens."""
    texts = _tokenise(source, labelled, _renderer(source)[1])
    return [labelled[index] for index in texts.present.tolist()]


def _tokenise(source: Source, labelled: Labelled, forms: Sequence[Form]) -> Texts:
    texts = [each.text for each in labelled]
    if isinstance(source.scorer, Pooled):
        return source.scorer.tokenise(texts)
    reader = source.scorer if isinstance(source.scorer, Causal) else source.model
    return Texts(texts, reader.tokenizer, limit=source.scorer.limit, forms=forms)


def _renderer(source: Source) -> tuple[_Render, Sequence[Form], list[int]]:
    """How the source lays out a text, the forms that the text takes, and each word's class."""
    scorer = source.scorer
    owners = list(map(source.classes.index, source.prompts.verbalizer.owners))
    if isinstance(scorer, Causal):
        return functools.partial(_causal, source, scorer), scorer.forms[:1], owners
    if isinstance(scorer, Cloze):
        return functools.partial(_cloze, source, scorer), scorer.frames[0].forms, owners
    assert isinstance(scorer, Pooled)
    return functools.partial(_pooled, scorer), scorer.forms, list(range(len(source.classes)))


def _causal(source: Source, scorer: Causal, tokens: _Tokens, word: int) -> tuple[Ragged, ...]:
    """Without the soft prompt, which all rows share, and the last token, which is never read."""
    [texts], (before, after, unscored) = tokens.values(), scorer.prompts[word]
    whole = Ragged.join(before[len(source.model.soft_prompt) :], texts, after)
    fed = whole.lengths - 1
    scored = len(after) - unscored + texts.lengths * scorer.channel
    reads = Ragged.ranges(scored, fed - scored)
    ids = whole.first(fed)
    return ids, reads, Ragged(whole.values[reads.shifted(whole.starts + 1).values], scored)


def _cloze(source: Source, scorer: Cloze, tokens: _Tokens, word: int) -> tuple[Ragged, ...]:
    [frame] = scorer.frames
    masks = [source.model.tokenizer.control("mask")] * len(frame.words[word])
    ids, reads = frame.fill(tokens, masks)
    return ids, reads, Ragged.tile(frame.words[word], len(ids))


def _pooled(scorer: Pooled, tokens: _Tokens, label: int) -> tuple[Ragged, ...]:
    ids, segments = scorer.enclose(tokens)
    rendered = ids, Ragged.tile([0], len(ids)), Ragged.tile([label], len(ids))
    return rendered if segments is None else (*rendered, segments)
