"""BERT, and RoBERTa and XLM-R, which differ from it only in how they number positions.

DistilBERT, MPNet and DeBERTa are built from the parts in this file.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from promptjax.models import layers
from promptjax.models.activations import ACTIVATIONS
from promptjax.models.attention import attend
from promptjax.models.backbone import Backbone, Output
from promptjax.models.config import require_defaults
from promptjax.models.encoder_config import HEAD_ACTIVATIONS, EncoderConfig, classifier_settings
from promptjax.models.family import Family


@dataclasses.dataclass(frozen=True, kw_only=True)
class BertConfig(EncoderConfig):
    segments: int = dataclasses.field(metadata={"least": 0})
    first_position: int = dataclasses.field(metadata={"least": 0})
    absolute_positions: bool = True

    @classmethod
    def from_hub(cls, hub: Mapping[str, Any]) -> Self:
        first_position = 0 if hub["model_type"] == "bert" else hub.get("pad_token_id", 1) + 1
        return cls.read(hub, first_position=first_position)

    @classmethod
    def read(cls, hub: Mapping[str, Any], *, first_position: int = 0, **more: Any) -> Self:
        """From the settings under BERT's names for them, and a family's own in `more`."""
        require_defaults(hub, position_embedding_type="absolute", is_decoder=False)
        return cls(
            vocabulary=hub["vocab_size"],
            context=hub.get("max_position_embeddings", 512) - first_position,
            features=hub.get("hidden_size", 768),
            inner_features=hub.get("intermediate_size", 3072),
            layers=hub.get("num_hidden_layers", 12),
            heads=hub.get("num_attention_heads", 12),
            activation=hub.get("hidden_act", "gelu"),
            epsilon=hub.get("layer_norm_eps", 1e-12),
            tied=hub.get("tie_word_embeddings", True),
            embedding_dropout=hub.get("hidden_dropout_prob", 0.1),
            attention_dropout=hub.get("attention_probs_dropout_prob", 0.1),
            residual_dropout=hub.get("hidden_dropout_prob", 0.1),
            segments=hub.get("type_vocab_size", 2),
            first_position=first_position,
            **classifier_settings(hub),
            **more,
        )


class Layer(nnx.Module):
    def __init__(self, config: BertConfig, *, rngs: nnx.Rngs) -> None:
        self.config = config
        features = config.features
        self.query = layers.linear(features, features, rngs=rngs)
        self.key = layers.linear(features, features, rngs=rngs)
        self.value = layers.linear(features, features, rngs=rngs)
        self.merge = layers.linear(features, features, rngs=rngs)
        self.attention_norm = layers.layer_norm(features, config.epsilon, rngs=rngs)
        self.expand = layers.linear(features, config.inner_features, rngs=rngs)
        self.contract = layers.linear(config.inner_features, features, rngs=rngs)
        self.output_norm = layers.layer_norm(features, config.epsilon, rngs=rngs)

    def __call__(
        self,
        x: Float[Array, "rows width features"],
        *,
        visible: Bool[Array, "rows width width"],
        reads: Int[Array, "rows reads"] | None,
        key: PRNGKeyArray | None,
        distances: Array | None = None,
    ) -> Float[Array, "rows reads features"]:
        config = self.config
        attention_key, merge_key, output_key = layers.split_key(key, 3)
        keys = layers.split_heads(self.key(x), config.heads)
        values = layers.split_heads(self.value(x), config.heads)
        x = layers.take_columns(x, reads)
        queries = layers.split_heads(self.query(x), config.heads)
        mixed = attend(
            queries * self.scale,
            keys,
            values,
            visible=layers.take_columns(visible, reads),
            bias=None if distances is None else self.bias(distances, queries, keys, reads),
            dropout_rate=config.attention_dropout,
            key=attention_key,
            fuse=config.cudnn_attention,
        )
        update = layers.dropout(self.merge(mixed), config.residual_dropout, merge_key)
        x = self.attention_norm(x + update)
        update = self.contract(layers.inner_states(x, config.activation, self.expand))
        return self.output_norm(x + layers.dropout(update, config.residual_dropout, output_key))

    @property
    def scale(self) -> float:
        return (self.config.features // self.config.heads) ** -0.5

    def bias(
        self,
        distances: Array,
        queries: Float[Array, "rows heads reads head_features"],
        keys: Float[Array, "rows heads width head_features"],
        reads: Int[Array, "rows reads"] | None,
    ) -> Float[Array, "#rows heads reads width"]:
        """What the model's `distances` add to the attention scores."""
        raise NotImplementedError


class WordHead(nnx.Module):
    """The masked-language head. Its output rows are the input embeddings, unless untied."""

    def __init__(self, config: BertConfig, *, rngs: nnx.Rngs) -> None:
        self.activation = config.activation
        self.dense = layers.linear(config.features, config.features, rngs=rngs)
        self.norm = layers.layer_norm(config.features, config.epsilon, rngs=rngs)
        self.bias = nnx.Param(jnp.zeros(config.vocabulary))
        self.output = (
            None if config.tied else layers.embedding(config.vocabulary, config.features, rngs=rngs)
        )

    def __call__(self, states: Float[Array, "*batch features"]) -> Float[Array, "*batch features"]:
        return self.norm(ACTIVATIONS[self.activation](self.dense(states)))


class ClassHead(nnx.Module):
    """A sequence classifier, with a pooler of its own: a RoBERTa file may hold two."""

    def __init__(self, config: EncoderConfig, *, rngs: nnx.Rngs) -> None:
        self.activation = config.head_activation
        self.dense = layers.linear(config.features, config.features, rngs=rngs)
        self.output = layers.linear(config.features, config.classes, rngs=rngs)

    def __call__(self, states: Float[Array, "*batch features"]) -> Float[Array, "*batch class"]:
        return self.output(HEAD_ACTIVATIONS[self.activation](self.dense(states)))


class Encoder(Backbone):
    """BERT without its next-sentence head."""

    causal = False
    layer_type: ClassVar[type[Layer]] = Layer

    def __init__(self, config: BertConfig, *, rngs: nnx.Rngs) -> None:
        self.config = config
        features, places = config.features, config.first_position + config.context
        self.tokens = layers.embedding(config.vocabulary, features, rngs=rngs)
        self.positions = (
            layers.embedding(places, features, rngs=rngs) if config.absolute_positions else None
        )
        self.segments = (
            layers.embedding(config.segments, features, rngs=rngs) if config.segments else None
        )
        self.embedding_norm = layers.layer_norm(features, config.epsilon, rngs=rngs)
        self.layers = nnx.List([self.layer_type(config, rngs=rngs) for _ in range(config.layers)])
        self.word_head = WordHead(config, rngs=rngs)
        self.pooler = self.new_pooler(rngs)
        self.class_head = None if config.entailment is None else ClassHead(config, rngs=rngs)

    def new_pooler(self, rngs: nnx.Rngs) -> nnx.Linear:
        return layers.linear(self.config.features, self.config.features, rngs=rngs)

    def __call__(
        self,
        *,
        embeddings: Float[Array, "rows width features"],
        positions: Int[Array, "rows width"],
        visible: Bool[Array, "rows width width"],
        segments: Int[Array, "rows width"] | None = None,
        reads: Int[Array, "rows reads"] | None = None,
        key: PRNGKeyArray | None = None,
    ) -> Output:
        embedding_key, *layer_keys = layers.split_key(key, 1 + len(self.layers))
        x = embeddings
        if self.segments is not None:
            x += self.segments(jnp.zeros_like(positions) if segments is None else segments)
        if self.positions is not None:
            x += self.positions(positions + self.config.first_position)
        x = layers.dropout(self.embedding_norm(x), self.config.embedding_dropout, embedding_key)
        distances = self.distances(x.shape[1])
        for number, (layer, layer_key) in enumerate(zip(self.layers, layer_keys, strict=True)):
            own_reads = reads if layer is self.layers[-1] else None
            inputs: dict[str, Any] = {"visible": visible, "reads": own_reads}
            before, x = x, layers.apply(layer, x, distances=distances, key=layer_key, **inputs)
            if number == 0:
                x = self.after_first_layer(before, x, key=layer_key, **inputs)
        return Output(x)

    def distances(self, width: int) -> Array | None:
        """What every layer is told of the distances between columns, if the family has that."""
        return None

    def after_first_layer(
        self,
        before: Float[Array, "rows width features"],
        after: Float[Array, "rows reads features"],
        *,
        visible: Bool[Array, "rows width width"],
        reads: Int[Array, "rows reads"] | None,
        key: PRNGKeyArray | None,
    ) -> Float[Array, "rows reads features"]:
        """What the second layer is given. DeBERTa-v2 has a convolution here."""
        return after

    def head(
        self, name: str, states: Float[Array, "*batch features"]
    ) -> Float[Array, "*batch out"]:
        if name == "words":
            return self.word_head(states)
        if name == "pooled":
            return HEAD_ACTIVATIONS[self.config.head_activation](self.pooler(states))
        assert self.class_head is not None
        return self.class_head(states).astype(jnp.float32)

    def word_table(self) -> tuple[Float[Array, "vocabulary features"], Float[Array, " vocabulary"]]:
        return (self.word_head.output or self.tokens).embedding[...], self.word_head.bias[...]


class Bert(Encoder):
    def __init__(self, config: BertConfig, *, rngs: nnx.Rngs) -> None:
        super().__init__(config, rngs=rngs)
        self.next_sentence_head = layers.linear(config.features, 2, rngs=rngs)

    def head(
        self, name: str, states: Float[Array, "*batch features"]
    ) -> Float[Array, "*batch out"]:
        if name == "next_sentence":
            return self.next_sentence_head(self.head("pooled", states)).astype(jnp.float32)
        return super().head(name, states)


HEADS = {"words": ["word_head"], "pooled": ["pooler"], "entailment": ["class_head"]}


def architectures(prefix: str) -> dict[str, str]:
    return {"words": f"{prefix}ForMaskedLM", "classes": f"{prefix}ForSequenceClassification"}


def modules(base: str) -> dict[str, list[str]]:
    """The weight table of an `Encoder` that is saved as BERT is, its body under `base`."""
    layer, head = base + ".encoder.layer.{}", "cls.predictions"
    return {
        # Of two tied tables, a file may keep either.
        "tokens": [f"{base}.embeddings.word_embeddings", f"{head}.decoder"],
        "positions": [f"{base}.embeddings.position_embeddings"],
        "segments": [f"{base}.embeddings.token_type_embeddings"],
        "embedding_norm": [f"{base}.embeddings.LayerNorm"],
        "layers.{}.query": [f"{layer}.attention.self.query"],
        "layers.{}.key": [f"{layer}.attention.self.key"],
        "layers.{}.value": [f"{layer}.attention.self.value"],
        "layers.{}.merge": [f"{layer}.attention.output.dense"],
        "layers.{}.attention_norm": [f"{layer}.attention.output.LayerNorm"],
        "layers.{}.expand": [f"{layer}.intermediate.dense"],
        "layers.{}.contract": [f"{layer}.output.dense"],
        "layers.{}.output_norm": [f"{layer}.output.LayerNorm"],
        "word_head": [f"{head}.decoder", head],
        "word_head.dense": [f"{head}.transform.dense"],
        "word_head.norm": [f"{head}.transform.LayerNorm"],
        "word_head.output": [f"{head}.decoder"],
        "pooler": [f"{base}.pooler.dense"],
        "class_head.dense": [f"{base}.pooler.dense"],
        "class_head.output": ["classifier"],
    }


def roberta_modules(base: str) -> dict[str, list[str]]:
    """The same, with the heads under RoBERTa's names."""
    return modules(base) | {
        "tokens": [f"{base}.embeddings.word_embeddings", "lm_head.decoder"],
        "word_head": ["lm_head.decoder", "lm_head"],
        "word_head.dense": ["lm_head.dense"],
        "word_head.norm": ["lm_head.layer_norm"],
        "word_head.output": ["lm_head.decoder"],
        "class_head.dense": ["classifier.dense"],
        "class_head.output": ["classifier.out_proj"],
    }


def roberta_classifier(base: str) -> dict[str, str]:
    """RoBERTa's classifier is a pooler and a linear layer like BERT's, under other names."""
    return {"classifier": "classifier.out_proj", f"{base}.pooler.dense": "classifier.dense"}


def _family(prefix: str, base: str) -> Family:
    names = modules(base) if base == "bert" else roberta_modules(base)
    return Family(
        kind="masked",
        config=BertConfig.from_hub,
        model=Bert,
        base=base,
        heads=HEADS | {"next_sentence": ["next_sentence_head", "pooler"]},
        architectures=architectures(prefix),
        classifier_names={} if base == "bert" else roberta_classifier(base),
        modules=names | {"next_sentence_head": ["cls.seq_relationship"]},
    )


FAMILIES = {
    "bert": _family("Bert", "bert"),
    "roberta": _family("Roberta", "roberta"),
    "xlm-roberta": _family("XLMRoberta", "roberta"),
}
