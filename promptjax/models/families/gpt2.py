"""GPT-2, with attention over a prefix that is encoded once and shared by all rows."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Self

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from promptjax.models import layers
from promptjax.models.attention import KeyValues, attend
from promptjax.models.backbone import Backbone, Output
from promptjax.models.config import Config, require_defaults
from promptjax.models.family import Family


@dataclasses.dataclass(frozen=True, kw_only=True)
class Gpt2Config(Config):
    scale_by_head_size: bool
    scale_by_depth: bool

    @classmethod
    def from_hub(cls, hub: Mapping[str, Any]) -> Self:
        require_defaults(hub, add_cross_attention=False, is_causal=True)
        features = hub.get("n_embd", 768)
        return cls(
            vocabulary=hub.get("vocab_size", 50257),
            context=hub.get("n_positions", 1024),
            features=features,
            inner_features=hub.get("n_inner") or 4 * features,
            layers=hub.get("n_layer", 12),
            heads=hub.get("n_head", 12),
            activation=hub.get("activation_function", "gelu_new"),
            epsilon=hub.get("layer_norm_epsilon", 1e-5),
            tied=hub.get("tie_word_embeddings", True),
            embedding_dropout=hub.get("embd_pdrop", 0.1),
            attention_dropout=hub.get("attn_pdrop", 0.1),
            residual_dropout=hub.get("resid_pdrop", 0.1),
            scale_by_head_size=hub.get("scale_attn_weights", True),
            scale_by_depth=hub.get("scale_attn_by_inverse_layer_idx", False),
        )

    def attention_scale(self, depth: int) -> float:
        scale = (self.features // self.heads) ** -0.5 if self.scale_by_head_size else 1.0
        return scale / (depth + 1) if self.scale_by_depth else scale


class Layer(nnx.Module):
    def __init__(self, config: Gpt2Config, *, rngs: nnx.Rngs) -> None:
        self.config = config
        features = config.features
        self.attention_norm = layers.layer_norm(features, config.epsilon, rngs=rngs)
        self.query_key_value = layers.linear(features, 3 * features, rngs=rngs)
        self.merge = layers.linear(features, features, rngs=rngs)
        self.output_norm = layers.layer_norm(features, config.epsilon, rngs=rngs)
        self.expand = layers.linear(features, config.inner_features, rngs=rngs)
        self.contract = layers.linear(config.inner_features, features, rngs=rngs)

    def __call__(
        self,
        x: Float[Array, "rows width features"],
        *,
        scale: float,
        visible: Bool[Array, "rows width width"],
        prefix: KeyValues | None,
        prefix_visible: Bool[Array, "rows width prefix"] | None,
        reads: Int[Array, "rows reads"] | None,
        key: PRNGKeyArray | None,
    ) -> tuple[Float[Array, "rows reads features"], KeyValues]:
        """The new states, and the first row's keys and values."""
        config = self.config
        attention_key, merge_key, output_key = layers.split_key(key, 3)
        queries, keys, values = jnp.split(self.query_key_value(self.attention_norm(x)), 3, axis=-1)
        queries = layers.split_heads(layers.take_columns(queries, reads), config.heads)
        keys = layers.split_heads(keys, config.heads)
        values = layers.split_heads(values, config.heads)
        if prefix_visible is not None:
            prefix_visible = layers.take_columns(prefix_visible, reads)
        mixed = attend(
            queries * scale,
            keys,
            values,
            visible=layers.take_columns(visible, reads),
            prefix=prefix,
            prefix_visible=prefix_visible,
            dropout_rate=config.attention_dropout,
            key=attention_key,
            fuse=config.cudnn_attention,
        )
        update = layers.dropout(self.merge(mixed), config.residual_dropout, merge_key)
        x = layers.take_columns(x, reads) + update
        inner = layers.inner_states(self.output_norm(x), config.activation, self.expand)
        x += layers.dropout(self.contract(inner), config.residual_dropout, output_key)
        return x, KeyValues(keys[0], values[0])


class Gpt2(Backbone):
    causal = True

    def __init__(self, config: Gpt2Config, *, rngs: nnx.Rngs) -> None:
        self.config = config
        self.tokens = layers.embedding(config.vocabulary, config.features, rngs=rngs)
        self.positions = layers.embedding(config.context, config.features, rngs=rngs)
        self.layers = nnx.List([Layer(config, rngs=rngs) for _ in range(config.layers)])
        self.final_norm = layers.layer_norm(config.features, config.epsilon, rngs=rngs)
        self.output = (
            None if config.tied else layers.embedding(config.vocabulary, config.features, rngs=rngs)
        )

    def __call__(
        self,
        *,
        embeddings: Float[Array, "rows width features"],
        positions: Int[Array, "rows width"],
        visible: Bool[Array, "rows width width"],
        prefix: Sequence[KeyValues] | None = None,
        prefix_visible: Bool[Array, "rows width prefix"] | None = None,
        reads: Int[Array, "rows reads"] | None = None,
        key: PRNGKeyArray | None = None,
    ) -> Output:
        embedding_key, *layer_keys = layers.split_key(key, 1 + len(self.layers))
        x = embeddings + self.positions(positions)
        x = layers.dropout(x, self.config.embedding_dropout, embedding_key)
        first_row = []
        for depth, layer in enumerate(self.layers):
            x, key_values = layers.apply(
                layer,
                x,
                scale=self.config.attention_scale(depth),
                visible=visible,
                prefix=None if prefix is None else prefix[depth],
                prefix_visible=prefix_visible,
                reads=reads if layer is self.layers[-1] else None,
                key=layer_keys[depth],
            )
            first_row.append(key_values)
        return Output(self.final_norm(x), first_row)

    def head(
        self, name: str, states: Float[Array, "*batch features"]
    ) -> Float[Array, "*batch out"]:
        return states

    def word_table(self) -> tuple[Float[Array, "vocabulary features"], None]:
        return (self.output or self.tokens).embedding[...], None


_GPT2 = Family(
    kind="causal",
    config=Gpt2Config.from_hub,
    model=Gpt2,
    base="transformer",
    architectures={"words": "GPT2LMHeadModel"},
    transposed=False,
    modules={
        "tokens": ["transformer.wte", "lm_head"],
        "positions": ["transformer.wpe"],
        "layers.{}.attention_norm": ["transformer.h.{}.ln_1"],
        "layers.{}.query_key_value": ["transformer.h.{}.attn.c_attn"],
        "layers.{}.merge": ["transformer.h.{}.attn.c_proj"],
        "layers.{}.output_norm": ["transformer.h.{}.ln_2"],
        "layers.{}.expand": ["transformer.h.{}.mlp.c_fc"],
        "layers.{}.contract": ["transformer.h.{}.mlp.c_proj"],
        "final_norm": ["transformer.ln_f"],
        "output": ["lm_head"],
    },
)
FAMILIES = {"gpt2": _GPT2}
