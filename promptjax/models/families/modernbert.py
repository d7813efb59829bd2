"""ModernBERT: rotary positions, gated layers, and attention that in most layers is local."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from promptjax.errors import PromptjaxError
from promptjax.models import layers
from promptjax.models.activations import activate
from promptjax.models.attention import attend
from promptjax.models.backbone import Backbone, Output
from promptjax.models.encoder_config import (
    HEAD_ACTIVATIONS,
    EncoderConfig,
    classifier_settings,
    read_choice,
)
from promptjax.models.family import Family
from promptjax.models.rotary import Rotary, rotate

_GLOBAL, _LOCAL = "full_attention", "sliding_attention"


@dataclasses.dataclass(frozen=True, kw_only=True)
class ModernBertConfig(EncoderConfig):
    """An encoder's config, and each layer's reach.

    Attributes:
      local: For each layer, whether a token sees only `reach` tokens on either side.
    """

    local: tuple[bool, ...]
    reach: int = dataclasses.field(metadata={"least": 0})
    global_rotary: Rotary
    local_rotary: Rotary
    inner_dropout: float
    norm_bias: bool
    attention_bias: bool
    inner_bias: bool
    head_bias: bool
    word_bias: bool

    @classmethod
    def from_hub(cls, hub: Mapping[str, Any]) -> Self:
        global_rotary = Rotary.from_hub(hub, theta=160_000.0, theta_key="global_rope_theta")
        local_rotary = (
            global_rotary
            if hub.get("local_rope_theta", True) is None
            else Rotary.from_hub(hub, theta_key="local_rope_theta", layer_type=_LOCAL)
        )
        return cls(
            vocabulary=hub["vocab_size"],
            context=hub.get("max_position_embeddings", 8192),
            features=hub.get("hidden_size", 768),
            inner_features=hub.get("intermediate_size", 1152),
            layers=(count := hub.get("num_hidden_layers", 22)),
            heads=hub.get("num_attention_heads", 12),
            activation=hub.get("hidden_activation", "gelu"),
            epsilon=hub.get("norm_eps", 1e-5),
            tied=hub.get("tie_word_embeddings", True),
            embedding_dropout=hub.get("embedding_dropout", 0.0),
            attention_dropout=hub.get("attention_dropout", 0.0),
            residual_dropout=hub.get("classifier_dropout", 0.0),
            inner_dropout=hub.get("mlp_dropout", 0.0),
            local=_local_layers(hub, count),
            reach=hub.get("local_attention", 128) // 2,
            global_rotary=global_rotary,
            local_rotary=local_rotary,
            norm_bias=hub.get("norm_bias", False),
            attention_bias=hub.get("attention_bias", False),
            inner_bias=hub.get("mlp_bias", False),
            head_bias=hub.get("classifier_bias", False),
            word_bias=hub.get("decoder_bias", True),
            class_pooling=read_choice(hub, "classifier_pooling", "cls", ("cls", "mean")),
            head_activation=read_choice(hub, "classifier_activation", "gelu", HEAD_ACTIVATIONS),
            **classifier_settings(hub),
        )


def _local_layers(hub: Mapping[str, Any], count: int) -> tuple[bool, ...]:
    if (types := hub.get("layer_types")) is None:
        period = hub.get("global_attn_every_n_layers", 3)
        return tuple(depth % period > 0 for depth in range(min(count, 10_000)))
    if len(types) != count or not {_GLOBAL, _LOCAL}.issuperset(types):
        raise PromptjaxError(
            f"layer_types in config.json must be {_GLOBAL} or {_LOCAL} for each of {count} layers."
        )
    return tuple(each == _LOCAL for each in types)


def _norm(config: ModernBertConfig, rngs: nnx.Rngs) -> nnx.LayerNorm:
    return layers.layer_norm(config.features, config.epsilon, use_bias=config.norm_bias, rngs=rngs)


class Layer(nnx.Module):
    def __init__(self, config: ModernBertConfig, *, first: bool, rngs: nnx.Rngs) -> None:
        def linear(inputs: int, outputs: int, bias: bool) -> layers.Linear:
            return layers.linear(inputs, outputs, use_bias=bias, rngs=rngs)

        self.config = config
        features, inner = config.features, config.inner_features
        self.attention_norm = None if first else _norm(config, rngs)  # The embeddings have one.
        self.query_key_value = linear(features, 3 * features, config.attention_bias)
        self.merge = linear(features, features, config.attention_bias)
        self.output_norm = _norm(config, rngs)
        self.expand = linear(features, 2 * inner, config.inner_bias)
        self.contract = linear(inner, features, config.inner_bias)

    def __call__(
        self,
        x: Float[Array, "rows width features"],
        *,
        turns: Float[Array, "rows width head_features"],
        visible: Bool[Array, "rows width width"],
        reads: Int[Array, "rows reads"] | None,
        key: PRNGKeyArray | None,
    ) -> Float[Array, "rows reads features"]:
        config = self.config
        attention_key, merge_key, inner_key = layers.split_key(key, 3)
        normed = x if self.attention_norm is None else self.attention_norm(x)
        queries, keys, values = jnp.split(self.query_key_value(normed), 3, axis=-1)
        queries = layers.split_heads(layers.take_columns(queries, reads), config.heads)
        mixed = attend(
            rotate(queries, layers.take_columns(turns, reads)) * queries.shape[-1] ** -0.5,
            rotate(layers.split_heads(keys, config.heads), turns),
            layers.split_heads(values, config.heads),
            visible=layers.take_columns(visible, reads),
            dropout_rate=config.attention_dropout,
            key=attention_key if config.attention_dropout else None,
            fuse=config.cudnn_attention,
        )
        update = layers.dropout(self.merge(mixed), config.attention_dropout, merge_key)
        x = layers.take_columns(x, reads) + update
        inner, gate = jnp.split(self.expand.unrounded(self.output_norm(x)), 2, axis=-1)
        inner = (activate(config.activation, inner, rounded_to=x.dtype) * gate).astype(x.dtype)
        return x + self.contract(layers.dropout(inner, config.inner_dropout, inner_key))


class Transform(nnx.Module):
    """What every head starts with. A file holds it once, and each of our heads has a copy."""

    def __init__(self, config: ModernBertConfig, *, rngs: nnx.Rngs) -> None:
        self.activation, features = config.head_activation, config.features
        self.dense = layers.linear(features, features, use_bias=config.head_bias, rngs=rngs)
        self.norm = _norm(config, rngs)

    def __call__(self, states: Float[Array, "*batch features"]) -> Float[Array, "*batch features"]:
        return self.norm(HEAD_ACTIVATIONS[self.activation](self.dense(states)))


class WordHead(Transform):
    def __init__(self, config: ModernBertConfig, *, rngs: nnx.Rngs) -> None:
        super().__init__(config, rngs=rngs)
        self.bias = nnx.Param(jnp.zeros(config.vocabulary)) if config.word_bias else None
        self.output = (
            None if config.tied else layers.embedding(config.vocabulary, config.features, rngs=rngs)
        )


class ClassHead(Transform):
    def __init__(self, config: ModernBertConfig, *, rngs: nnx.Rngs) -> None:
        super().__init__(config, rngs=rngs)
        self.output = layers.linear(config.features, config.classes, rngs=rngs)


class ModernBert(Backbone):
    causal = False

    def __init__(self, config: ModernBertConfig, *, rngs: nnx.Rngs) -> None:
        self.config = config
        self.tokens = layers.embedding(config.vocabulary, config.features, rngs=rngs)
        self.embedding_norm = _norm(config, rngs)
        self.layers = nnx.List(
            [Layer(config, first=depth == 0, rngs=rngs) for depth in range(config.layers)]
        )
        self.final_norm = _norm(config, rngs)
        self.word_head = WordHead(config, rngs=rngs)
        self.pooler = self.new_pooler(rngs)
        self.class_head = None if config.entailment is None else ClassHead(config, rngs=rngs)

    def new_pooler(self, rngs: nnx.Rngs) -> Transform:
        return Transform(self.config, rngs=rngs)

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
        """It was trained without `segments`."""
        config = self.config
        embedding_key, *layer_keys = layers.split_key(key, 1 + len(self.layers))
        near = jnp.abs(positions[:, :, None] - positions[:, None, :]) <= config.reach
        head_features = config.features // config.heads
        far_inputs = dict(
            turns=config.global_rotary.turns(positions, head_features), visible=visible
        )
        near_inputs = dict(
            turns=config.local_rotary.turns(positions, head_features), visible=visible & near
        )
        x = layers.dropout(self.embedding_norm(embeddings), config.embedding_dropout, embedding_key)
        for layer, local, layer_key in zip(self.layers, config.local, layer_keys, strict=True):
            x = layers.apply(
                layer,
                x,
                **(near_inputs if local else far_inputs),
                reads=reads if layer is self.layers[-1] else None,
                key=layer_key,
            )
        return Output(self.final_norm(x))

    def head(
        self, name: str, states: Float[Array, "*batch features"]
    ) -> Float[Array, "*batch out"]:
        if name == "words":
            return self.word_head(states)
        if name == "pooled":
            return self.pooler(states)
        assert self.class_head is not None
        return self.class_head.output(self.class_head(states)).astype(jnp.float32)

    def word_table(
        self,
    ) -> tuple[Float[Array, "vocabulary features"], Float[Array, " vocabulary"] | None]:
        table, bias = (self.word_head.output or self.tokens).embedding[...], self.word_head.bias
        return table, None if bias is None else bias[...]


_LAYER = "model.layers.{}"
FAMILIES = {
    "modernbert": Family(
        kind="masked",
        config=ModernBertConfig.from_hub,
        model=ModernBert,
        base="model",
        heads={"words": ["word_head"], "pooled": ["pooler"], "entailment": ["class_head"]},
        export_settings={"classifier_pooling": "cls"},
        architectures={
            "words": "ModernBertForMaskedLM",
            "classes": "ModernBertForSequenceClassification",
        },
        modules={
            "tokens": ["model.embeddings.tok_embeddings", "decoder"],
            "embedding_norm": ["model.embeddings.norm"],
            "layers.{}.attention_norm": [f"{_LAYER}.attn_norm"],
            "layers.{}.query_key_value": [f"{_LAYER}.attn.Wqkv"],
            "layers.{}.merge": [f"{_LAYER}.attn.Wo"],
            "layers.{}.output_norm": [f"{_LAYER}.mlp_norm"],
            "layers.{}.expand": [f"{_LAYER}.mlp.Wi"],
            "layers.{}.contract": [f"{_LAYER}.mlp.Wo"],
            "final_norm": ["model.final_norm"],
            **{
                f"{head}.{part}": [f"head.{part}"]
                for head in ("word_head", "pooler", "class_head")
                for part in ("dense", "norm")
            },
            "word_head": ["decoder"],
            "word_head.output": ["decoder"],
            "class_head.output": ["classifier"],
        },
    )
}
