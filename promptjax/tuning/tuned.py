"""A tuned model in the place of a pre-trained one, so that the ordinary scorers serve it."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import jax
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Int

from promptjax.core.inputs import PAIR_ALONE, TEXT_ALONE, Form, Text
from promptjax.core.progress import Progress, silent
from promptjax.core.ragged import Ragged
from promptjax.core.scores import Scores
from promptjax.engines.encoder import Rows, read_states, run_encoder
from promptjax.engines.texts import Texts
from promptjax.io.digests import digest
from promptjax.methods.registry import Scorer
from promptjax.models.language_model import LanguageModel
from promptjax.models.weights import hub_names
from promptjax.pipeline.source import Source
from promptjax.prompts.rendering import text_limit
from promptjax.runtime.devices import fetch
from promptjax.runtime.runner import Runner
from promptjax.tuning import modes
from promptjax.tuning.settings import POOLED_MODES

# A served text is padded to the first of these that holds it.
_LONE_WIDTHS = (16, 32, 64)
# Longer texts have rows of other widths, each of which would compile the narrow ones again.
_LONGEST_LONE = 128
# In the record of a pooled model that cuts a text as transformers does, and so as its export does.
# One that was saved without this cuts the longest parts first.
PLAIN_CUTTING = {"cutting": "plain"}


class TunedModel(LanguageModel):
    """A pre-trained model, `base`, with a trained part.

    Attributes:
      record: The mode, a head's tokens, and how it was trained, as a saved folder keeps them.
      sharded: Whether each device holds only a slice of what trains.
      exact: The trained weights as they were given, if the devices hold them rounded.
    """

    def __init__(
        self,
        base: LanguageModel,
        module: modes.Tuned,
        record: Mapping[str, Any],
        *,
        sharded: bool = False,
    ) -> None:
        self.checkpoint, self.tokenizer = base.checkpoint, base.tokenizer
        self.devices, self.dtype, self.batch_tokens = base.devices, base.dtype, base.batch_tokens
        # What does not train stays as `base` holds it, which may be in slices.
        graph, trained, frozen = modes.split(module)
        trained = base.devices.shard(trained) if sharded else base.devices.replicate(trained)
        module = nnx.merge(graph, trained, frozen)
        self.base, self.module, self.record, self.sharded = base, module, record, sharded
        self.soft_prompt = module.soft_prompt
        self.exact: Mapping[str, Any] | None = None
        self._tuned = Runner(module, base.devices, batch_tokens=base.batch_tokens)

    @classmethod
    def untrained(
        cls,
        base: LanguageModel,
        record: Mapping[str, Any],
        *,
        classes: int,
        seed: int,
        sharded: bool = False,
    ) -> Self:
        body = base.runner(None if record["mode"] in POOLED_MODES else "words").model
        module = modes.wrap(body, record, family=base.checkpoint.family, classes=classes, seed=seed)
        return cls(base, module, record, sharded=sharded)

    @property
    def mode(self) -> str:
        return self.record["mode"]

    def runner(self, head: str | None = None) -> Runner:
        return self._tuned

    def fingerprint(self, head: str | None = None) -> str:
        return self.base.fingerprint(head)

    def identity(self) -> object:
        return [self.base.identity(), self.mode, self.record["tokens"], self._trained_digest]

    @functools.cached_property
    def _trained_digest(self) -> str:
        return digest([digest(fetch(each)) for _, each in sorted(self.named().items())])

    def named(self, trained: nnx.State | None = None) -> dict[str, Any]:
        """The trained weights. The body's go by the hub's names, which outlive our own."""
        state = modes.split(self.module)[1] if trained is None else trained
        return {self.name(path): each.get_value() for path, each in nnx.to_flat_state(state)}

    def name(self, path: modes.WeightPath) -> str:
        return (
            hub_names(self.checkpoint.family, path[1:])[0] if path[0] == "body" else ".".join(path)
        )

    def with_weights(self, named: Mapping[str, Any], **record: Any) -> Self:
        """With other trained weights, and with more in its record."""
        graph, trained, frozen = modes.split(self.module)
        trained = nnx.map_state(
            lambda path, old: old.replace(named[self.name(path)].astype(old.dtype)), trained
        )
        module = nnx.merge(graph, trained, frozen)
        model = type(self)(self.base, module, {**self.record, **record}, sharded=self.sharded)
        if any(held.dtype != np.float32 for held in model.named().values()):
            model.exact = named
        return model

    def in_dtype(self, dtype: str) -> Self:
        """The same model in another type. It loses no digits by having been in a narrow one."""
        if dtype == self.dtype:
            return self
        named = self.exact or fetch(self.named())
        classes = len(named.get("classifier.bias", ()))
        blank = self.untrained(
            self.base.in_dtype(dtype), self.record, classes=classes, seed=0, sharded=self.sharded
        )
        return blank.with_weights(named)


@dataclasses.dataclass(frozen=True)
class TunedSource(Source):
    is_tuned: ClassVar[bool] = True
    model: TunedModel

    def _build_scorer(self) -> Scorer:
        if self.model.mode not in POOLED_MODES:
            return super()._build_scorer()
        return Pooled(
            self.model,
            classes=len(self.classes),
            max_length=self.options.max_length,
            pairs=self.options.pair_column is not None,
        )

    @property
    def reads_prompts(self) -> bool:
        return self.model.mode not in POOLED_MODES


def score_classes(model: Any, rows: Rows, _: object) -> Float[Array, "rows reads class"]:
    logits = model.logits(read_states(model, rows))
    return logits if getattr(model, "multi_label", False) else jax.nn.log_softmax(logits)


def score_lone_text(
    model: Any, rows: Rows, shared: tuple[object, Int[Array, ""]]
) -> Float[Array, "rows 1 class"]:
    """Reads little more of the row than the text's length. All widths compile as one program."""

    def score_at(width: int) -> Float[Array, "rows 1 class"]:
        cut = jax.tree.map(lambda each: each[:, :width], rows)
        return score_classes(model, cut._replace(reads=rows.reads[:, :1]), None)

    branches = [functools.partial(score_at, width) for width in (*_LONE_WIDTHS, rows.ids.shape[1])]
    _, length = shared
    return jax.lax.switch((length > np.array(_LONE_WIDTHS)).sum(), branches)


class Pooled:
    """Scores a class by its log-probability under a conventional classifier, or by its log odds
    where a text may have several.
    """

    notes: Sequence[str] = ()

    def __init__(
        self, model: TunedModel, *, classes: int, max_length: int | None, pairs: bool
    ) -> None:
        self._model, self._classes = model, classes
        self._layout = model.tokenizer.layout(pair=True) if pairs else None
        self.forms: list[Form] = [TEXT_ALONE, PAIR_ALONE] if pairs else [""]
        overhead = self._layout.overhead if self._layout else 2
        self.limit = text_limit(max_length, context=model.config.context, overhead=overhead)
        self._fair = model.record.get("cutting") != PLAIN_CUTTING["cutting"]
        if pairs and not self._fair:
            # transformers gives an odd token to the longer text, so both would be tokenised whole.
            self.limit = max(self.limit - self.limit % 2, 2)

    def tokenise(self, texts: Sequence[Text]) -> Texts:
        tokenizer = self._model.tokenizer
        return Texts(texts, tokenizer, limit=self.limit, forms=self.forms, fair=self._fair)

    def __call__(self, texts: Sequence[Text], progress: Progress = silent) -> Scores:
        tokens = self.tokenise(texts)
        if not tokens:
            return tokens.scores(np.empty((1, 0, self._classes)))
        ids, segments = self.enclose(tokens.ids)
        lone = len(ids) == 1 and len(ids.values) <= _LONGEST_LONE
        scores = run_encoder(
            self._model.runner(),
            score_lone_text if lone else score_classes,
            ids=ids,
            reads=Ragged.tile([0], len(ids)),
            segments=segments,
            shared=np.int32(len(ids.values)) if lone else None,
            progress=progress,
        )
        return tokens.scores(scores[None])

    def enclose(self, tokens: Mapping[Form, Ragged]) -> tuple[Ragged, Ragged | None]:
        """`[CLS] text [SEP]`; or a pair as the tokenizer lays it out, and its segments."""
        if self._layout:
            return self._layout.join(*(tokens[form] for form in self.forms))
        start, end = map(self._model.tokenizer.control, ("start", "end"))
        return Ragged.join([start], tokens[""], [end]), None
