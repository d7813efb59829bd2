"""Direct and channel prompts on an encoder-decoder, which reads one piece and scores the other."""

import collections
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from promptjax.core.inputs import Form
from promptjax.core.progress import Progress, part
from promptjax.core.ragged import Ragged, Tokens
from promptjax.engines.branches import Prompt
from promptjax.engines.decoder import ancestors
from promptjax.engines.replies import Reply, score_replies
from promptjax.engines.trees import group_by_start
from promptjax.engines.vocabulary import log_probabilities
from promptjax.models.backbone import EncoderDecoder
from promptjax.models.language_model import LanguageModel
from promptjax.runtime.runner import Runner

# A text is read again for each tree of so many nodes, since attention grows with their square.
_REPLY_NODES = 512


class Controls(NamedTuple):
    """The tokens before and after the encoder's input, and the one that starts the decoder's."""

    opening: Tokens
    end: int
    start: int

    @classmethod
    def of(cls, model: LanguageModel) -> "Controls":
        end = model.tokenizer.control("end")
        config: Any = model.config
        # A T5 with a BERT vocabulary starts its input and its output with [CLS].
        if (start := model.tokenizer.start) is not None:
            return cls((start,), end, start)
        return cls((), end, config.decoder_start)


class DirectReplies:
    """The encoder reads a prompt's `before` and the text, and the decoder scores its `after`."""

    def __init__(
        self, runner: Runner, controls: Controls, prompts: Sequence[Prompt], forms: Sequence[Form]
    ) -> None:
        self._runner, self._controls, self._prompts = runner, controls, prompts
        alike: dict[tuple[Tokens, Form], list[int]] = collections.defaultdict(list)
        for number, (prompt, form) in enumerate(zip(prompts, forms, strict=True)):
            alike[prompt.before, form].append(number)
        self._groups = [
            (before, form, [number for number in numbers if prompts[number].after in endings])
            for (before, form), numbers in alike.items()
            for endings in map(
                set, group_by_start((prompts[n].after for n in numbers), nodes=_REPLY_NODES)
            )
        ]

    def __call__(
        self, texts: Mapping[Form, Ragged], progress: Progress
    ) -> Float[np.ndarray, "prompt text"]:
        """The sum of the scored tokens' log-probabilities. `texts` are by form, none empty."""
        count = min(map(len, texts.values()))
        sums = np.empty((len(self._prompts), count))
        for before, form, numbers in self._groups if count else ():
            replies = [Reply(self._prompts[n].after, self._prompts[n].unscored) for n in numbers]
            scores, _ = score_replies(
                self._runner,
                Ragged.join(before, texts[form], [self._controls.end]),
                [replies],
                offered=np.zeros(count, int),
                start=self._controls.start,
                progress=part(progress, 1 / len(self._groups)),
            )
            sums[numbers] = scores.reshape(count, -1).T
        return sums


class _TextRows(NamedTuple):
    """Packed texts. `ends` gives the column after each token's own text."""

    ids: Int[Array, "rows width"]
    ends: Int[Array, "rows width"]
    targets: Int[Array, "rows width"]


class _Source(NamedTuple):
    memories: Any
    present: Bool[Array, "1 1 width"]


def encode_source(model: EncoderDecoder, ids: Int[Array, " width"]) -> _Source:
    """Padding is -1."""
    present = (ids >= 0)[None, None]
    return _Source(model.memorise(model.encode(ids=ids.clip(0)[None], visible=present)), present)


def score_texts(
    model: EncoderDecoder, rows: _TextRows, shared: tuple[Int[Array, ""], _Source]
) -> Float[Array, "rows width"]:
    used, source = shared
    # Only distances count, and those in one text are the distances of its columns.
    columns = jnp.arange(rows.ids.shape[1])
    states, _ = model.decode(
        ids=rows.ids,
        positions=columns[None],
        visible=ancestors(columns, rows.ends),
        source=source.memories,
        source_visible=source.present,
    )
    return log_probabilities(model, states, rows.targets[..., None], used=used)[..., 0]


class ChannelReplies:
    """The encoder reads a prompt's `before` once, and the decoder scores each text and `after`."""

    def __init__(
        self, runner: Runner, controls: Controls, prompts: Sequence[Prompt], forms: Sequence[Form]
    ) -> None:
        self._runner, self._controls = runner, controls
        self._prompts = list(zip(prompts, forms, strict=True))
        # All are padded to one size, so that they share their compiled programs.
        self._width = -(-(max(len(prompt.before) for prompt in prompts) + 1) // 32) * 32

    def __call__(
        self, texts: Mapping[Form, Ragged], progress: Progress
    ) -> Float[np.ndarray, "prompt text"]:
        """The sum of the scored tokens' log-probabilities. `texts` are by form, none empty."""
        sums = np.empty((len(self._prompts), min(map(len, texts.values()))))
        for number, (prompt, form) in enumerate(self._prompts if sums.size else ()):
            read = (*prompt.before, self._controls.end)
            ids = np.pad(np.array(read, np.int32), (0, self._width - len(read)), constant_values=-1)
            source = self._runner.call(encode_source, ids)
            targets = Ragged.join(texts[form], prompt.after)
            sums[number] = self._score(targets, source, part(progress, 1 / len(sums)))
        return sums

    def _score(
        self, targets: Ragged, source: _Source, progress: Progress
    ) -> Float[np.ndarray, " text"]:
        lengths = targets.lengths
        fed = Ragged.join([self._controls.start], targets).first(lengths)

        def batches() -> Iterator[tuple[Any, _TextRows, Any]]:
            for placement in self._runner.pack(lengths, prefix=self._width):
                chosen, cells = placement.sequences, placement.cells(lengths)
                ends = (placement.columns(lengths) + lengths[chosen]).repeat(lengths[chosen])
                fields = (fed.take(chosen).values, ends, targets.take(chosen).values)
                rows = _TextRows(*(placement.lay_out(cells, each) for each in fields))
                yield (chosen, cells), rows, (np.int32(cells[1].max() + 1), source)

        scores = np.empty(len(targets.values))
        for (chosen, cells), output in self._runner.stream(score_texts, batches):
            scores[targets.spans(chosen)] = output[cells]
            progress(lengths[chosen].sum() / len(scores))
        return targets.sum(scores)
