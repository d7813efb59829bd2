"""BART as an entailment classifier. It does not write, fill masks or train here.

The encoder reads a sequence, and the decoder reads the same one a step behind. The classifier
takes the decoder's state at the last token, which is the end token.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float, Int

from promptjax.errors import PromptjaxError
from promptjax.models import layers
from promptjax.models.attention import attend
from promptjax.models.backbone import Backbone, Output
from promptjax.models.config import require_defaults
from promptjax.models.encoder_config import EncoderConfig, classifier_settings
from promptjax.models.families.bert import ClassHead
from promptjax.models.family import Family

_FIRST_POSITION = 2  # The rows before it in a table of positions are never used.


@dataclasses.dataclass(frozen=True, kw_only=True)
class BartConfig(EncoderConfig):
    """`heads` and `inner_features` are the encoder's, and `layers` counts the deeper stack's."""

    encoder_layers: int
    decoder_layers: int
    decoder_heads: int
    decoder_inner_features: int
    decoder_start: int = dataclasses.field(metadata={"least": 0})
    scaled_embeddings: bool

    @classmethod
    def from_hub(cls, hub: Mapping[str, Any]) -> Self:
        require_defaults(
            hub,
            tie_word_embeddings=True,
            # Old files of mBART, Pegasus and Marian have BART's model_type, and differ in these.
            normalize_before=False,
            add_final_layer_norm=False,
            normalize_embedding=True,
            static_position_embeddings=False,
        )
        depths = {key: hub.get(key, 12) for key in ("encoder_layers", "decoder_layers")}
        return cls(
            vocabulary=hub["vocab_size"],
            context=hub.get("max_position_embeddings", 1024),
            features=hub.get("d_model", 1024),
            inner_features=hub.get("encoder_ffn_dim", 4096),
            layers=max(depths.values()),
            heads=hub.get("encoder_attention_heads", 16),
            activation=hub.get("activation_function", "gelu"),
            epsilon=1e-5,
            tied=True,
            embedding_dropout=0.0,
            attention_dropout=0.0,
            residual_dropout=0.0,
            class_pooling="lasttoken",
            decoder_heads=hub.get("decoder_attention_heads", 16),
            decoder_inner_features=hub.get("decoder_ffn_dim", 4096),
            decoder_start=hub.get("decoder_start_token_id", 2),
            scaled_embeddings=hub.get("scale_embedding", False),
            **depths,
            **classifier_settings(hub),
        )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.features % self.decoder_heads:
            raise PromptjaxError(
                f"config.json gives {self.decoder_heads} decoder_attention_heads, which do not "
                f"divide its {self.features} features."
            )
        if self.decoder_start >= self.vocabulary:
            raise PromptjaxError(
                f"config.json gives {self.decoder_start} as the decoder_start_token_id, but the "
                f"model has {self.vocabulary} tokens."
            )


class Attention(nnx.Module):
    def __init__(self, config: BartConfig, heads: int, *, rngs: nnx.Rngs) -> None:
        self.heads, self.fuse = heads, config.cudnn_attention
        self.query, self.key, self.value, self.merge = (
            layers.linear(config.features, config.features, rngs=rngs) for _ in range(4)
        )
        self.norm = layers.layer_norm(config.features, config.epsilon, rngs=rngs)

    def __call__(
        self,
        x: Float[Array, "rows reads features"],
        source: Float[Array, "rows width features"],
        visible: Bool[Array, "rows reads width"],
    ) -> Float[Array, "rows reads features"]:
        queries, keys, values = (
            layers.split_heads(each, self.heads)
            for each in (self.query(x), self.key(source), self.value(source))
        )
        queries *= queries.shape[-1] ** -0.5
        mixed = attend(queries, keys, values, visible=visible, fuse=self.fuse)
        return self.norm(x + self.merge(mixed))


class FeedForward(nnx.Module):
    def __init__(self, config: BartConfig, inner_features: int, *, rngs: nnx.Rngs) -> None:
        self.activation = config.activation
        self.expand = layers.linear(config.features, inner_features, rngs=rngs)
        self.contract = layers.linear(inner_features, config.features, rngs=rngs)
        self.norm = layers.layer_norm(config.features, config.epsilon, rngs=rngs)

    def __call__(self, x: Float[Array, "*batch features"]) -> Float[Array, "*batch features"]:
        return self.norm(x + self.contract(layers.inner_states(x, self.activation, self.expand)))


class EncoderLayer(nnx.Module):
    def __init__(self, config: BartConfig, *, rngs: nnx.Rngs) -> None:
        self.attention = Attention(config, config.heads, rngs=rngs)
        self.feed_forward = FeedForward(config, config.inner_features, rngs=rngs)

    def __call__(
        self, x: Float[Array, "rows width features"], *, visible: Bool[Array, "rows width width"]
    ) -> Float[Array, "rows width features"]:
        return self.feed_forward(self.attention(x, x, visible))


class DecoderLayer(nnx.Module):
    def __init__(self, config: BartConfig, *, rngs: nnx.Rngs) -> None:
        self.attention = Attention(config, config.decoder_heads, rngs=rngs)
        self.cross_attention = Attention(config, config.decoder_heads, rngs=rngs)
        self.feed_forward = FeedForward(config, config.decoder_inner_features, rngs=rngs)

    def __call__(
        self,
        x: Float[Array, "rows width features"],
        *,
        encoded: Float[Array, "rows width features"],
        visible: Bool[Array, "rows width width"],
        reads: Int[Array, "rows reads"] | None,
    ) -> Float[Array, "rows reads features"]:
        earlier = layers.take_columns(jnp.tril(visible), reads)
        x = self.attention(layers.take_columns(x, reads), x, earlier)
        x = self.cross_attention(x, encoded, layers.take_columns(visible, reads))
        return self.feed_forward(x)


class Positions(nnx.Module):
    """Turns tokens' vectors into the input of a stack's first layer."""

    def __init__(self, config: BartConfig, *, rngs: nnx.Rngs) -> None:
        self.token_scale = config.features**0.5 if config.scaled_embeddings else 1.0
        self.table = layers.embedding(_FIRST_POSITION + config.context, config.features, rngs=rngs)
        self.norm = layers.layer_norm(config.features, config.epsilon, rngs=rngs)

    def __call__(
        self, embeddings: Float[Array, "rows width features"], positions: Int[Array, "rows width"]
    ) -> Float[Array, "rows width features"]:
        return self.norm(embeddings * self.token_scale + self.table(positions + _FIRST_POSITION))


class Bart(Backbone):
    """Both stacks in one call, so that to a caller it is an encoder."""

    causal = False

    def __init__(self, config: BartConfig, *, rngs: nnx.Rngs) -> None:
        self.config = config
        # Whoever wants only the heads lowers `layers`, and is spared building either stack.
        encoder_layers = min(config.layers, config.encoder_layers)
        decoder_layers = min(config.layers, config.decoder_layers)
        self.tokens = layers.embedding(config.vocabulary, config.features, rngs=rngs)
        self.encoder_positions = Positions(config, rngs=rngs)
        self.encoder = nnx.List([EncoderLayer(config, rngs=rngs) for _ in range(encoder_layers)])
        self.decoder_positions = Positions(config, rngs=rngs)
        self.decoder = nnx.List([DecoderLayer(config, rngs=rngs) for _ in range(decoder_layers)])
        self.class_head = None if config.entailment is None else ClassHead(config, rngs=rngs)

    def __call__(
        self,
        *,
        embeddings: Float[Array, "rows width features"],
        positions: Int[Array, "rows width"],
        visible: Bool[Array, "rows width width"],
        segments: Int[Array, "rows width"] | None = None,
        reads: Int[Array, "rows reads"] | None = None,
    ) -> Output:
        """The decoder's states. BART has no use for `segments`."""
        encoded = self.encoder_positions(embeddings, positions)
        for encoder_layer in self.encoder:
            encoded = layers.apply(encoder_layer, encoded, visible=visible)

        # Each sequence of a row begins with the start token, and not with its neighbour's end.
        start = self.tokens(jnp.array(self.config.decoder_start))
        shifted = jnp.where(positions[..., None] == 0, start, jnp.roll(embeddings, 1, axis=1))
        x = self.decoder_positions(shifted, positions)
        for layer in self.decoder:
            own_reads = reads if layer is self.decoder[-1] else None
            x = layers.apply(layer, x, encoded=encoded, visible=visible, reads=own_reads)
        return Output(x)

    def head(
        self, name: str, states: Float[Array, "*batch features"]
    ) -> Float[Array, "*batch out"]:
        assert name == "entailment" and self.class_head is not None
        return self.class_head(states).astype(jnp.float32)


def _stack(stack: str, **attentions: str) -> dict[str, list[str]]:
    """The weight table of the encoder or the decoder, given the hub's names of its attentions."""
    in_a_layer = {
        "feed_forward.expand": "fc1",
        "feed_forward.contract": "fc2",
        "feed_forward.norm": "final_layer_norm",
    }
    for ours, theirs in attentions.items():
        parts = {"query": "q", "key": "k", "value": "v", "merge": "out"}
        in_a_layer |= {f"{ours}.{part}": f"{theirs}.{name}_proj" for part, name in parts.items()}
        in_a_layer[f"{ours}.norm"] = f"{theirs}_layer_norm"
    return {
        f"{stack}_positions.table": [f"model.{stack}.embed_positions"],
        f"{stack}_positions.norm": [f"model.{stack}.layernorm_embedding"],
        **{
            f"{stack}.{{}}.{ours}": [f"model.{stack}.layers.{{}}.{theirs}"]
            for ours, theirs in in_a_layer.items()
        },
    }


_BART = Family(
    kind="masked",
    config=BartConfig.from_hub,
    model=Bart,
    base="model",
    only_nli=True,
    heads={"entailment": ["class_head"]},
    modules={
        # Of three tied tables, a file may keep any.
        "tokens": ["model.shared", "model.encoder.embed_tokens", "model.decoder.embed_tokens"],
        **_stack("encoder", attention="self_attn"),
        **_stack("decoder", attention="self_attn", cross_attention="encoder_attn"),
        "class_head.dense": ["classification_head.dense"],
        "class_head.output": ["classification_head.out_proj"],
    },
)
FAMILIES = {"bart": _BART}
