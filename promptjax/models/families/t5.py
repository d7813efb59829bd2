"""T5, original and v1.1, which Flan-T5 is too.

Its states grow past 100,000 on their way through the layers. That overflows float16, and bfloat16
would round away what a layer adds to them. So they stay in float32, and only the products narrow.
"""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float, Int

from promptjax.models import layers, relative
from promptjax.models.attention import attend
from promptjax.models.config import Config
from promptjax.models.family import Family

# Under 1, since products by head run slower than large ones.
_WORTH_SKIPPING = 0.7


@dataclasses.dataclass(frozen=True, kw_only=True)
class T5Config(Config):
    """`layers` counts the encoder's. Positions are relative, so `context` is only a convention."""

    decoder_layers: int
    head_features: int
    gated: bool
    scaled_logits: bool
    buckets: int
    max_distance: int
    decoder_start: int = dataclasses.field(metadata={"least": 0})

    @classmethod
    def from_hub(cls, hub: Mapping[str, Any]) -> Self:
        feed_forward = hub.get("feed_forward_proj", "relu")
        # This one name stands for the tanh form; a plain "gelu" is the exact one.
        activation = "gelu_new" if feed_forward == "gated-gelu" else feed_forward
        dropout = hub.get("dropout_rate", 0.1)
        # transformers 5 saves every T5 as tied, and moves the distinction to a new key.
        tied = hub.get("scale_decoder_outputs", hub.get("tie_word_embeddings", True))
        return cls(
            vocabulary=hub.get("vocab_size", 32128),
            context=hub.get("n_positions", 512),
            features=hub.get("d_model", 512),
            inner_features=hub.get("d_ff", 2048),
            layers=hub.get("num_layers", 6),
            heads=hub.get("num_heads", 8),
            activation=activation.removeprefix("gated-"),
            epsilon=hub.get("layer_norm_epsilon", 1e-6),
            tied=tied,
            scaled_logits=tied,
            embedding_dropout=dropout,
            attention_dropout=dropout,
            residual_dropout=dropout,
            decoder_layers=hub.get("num_decoder_layers") or hub.get("num_layers", 6),
            head_features=hub.get("d_kv", 64),
            gated=feed_forward.startswith("gated-"),
            buckets=hub.get("relative_attention_num_buckets", 32),
            max_distance=hub.get("relative_attention_max_distance", 128),
            decoder_start=hub.get("decoder_start_token_id") or 0,
        )


class Memory(NamedTuple):
    """The keys and values that one attention block reads."""

    keys: Float[Array, "rows heads slots head_features"]
    values: Float[Array, "rows heads slots head_features"]


def _linear(inputs: int, outputs: int, *, rngs: nnx.Rngs) -> layers.Linear:
    return layers.linear(inputs, outputs, use_bias=False, rngs=rngs)


class Norm(nnx.RMSNorm):
    """Takes the float32 states, and gives the type of the weights."""

    def __init__(self, config: T5Config, *, rngs: nnx.Rngs) -> None:
        super().__init__(config.features, epsilon=config.epsilon, rngs=rngs)

    def __call__(self, x: Float[Array, "*batch features"], *_: Any) -> Array:
        assert self.scale is not None
        return super().__call__(x).astype(self.scale.dtype)


class PositionBias(nnx.Module):
    """A score for each head and distance. Far distances share buckets of growing size."""

    def __init__(self, config: T5Config, *, two_sided: bool, rngs: nnx.Rngs) -> None:
        self.config, self.two_sided = config, two_sided
        self.table = layers.embedding(config.buckets, config.heads, rngs=rngs)

    def __call__(
        self, queries: Int[Array, "#rows reads"], keys: Int[Array, "#rows slots"]
    ) -> Float[Array, "#rows heads reads slots"]:
        buckets = relative.buckets(
            keys[:, None] - queries[:, :, None],
            count=self.config.buckets,
            max_distance=self.config.max_distance,
            two_sided=self.two_sided,
        )
        return self.table(buckets).transpose(0, 3, 1, 2)


class Attention(nnx.Module):
    """T5 does not scale its queries."""

    def __init__(self, config: T5Config, *, rngs: nnx.Rngs) -> None:
        self.heads = config.heads
        features, inner = config.features, config.heads * config.head_features
        self.norm = Norm(config, rngs=rngs)
        self.query = _linear(features, inner, rngs=rngs)
        self.key = _linear(features, inner, rngs=rngs)
        self.value = _linear(features, inner, rngs=rngs)
        self.merge = _linear(inner, features, rngs=rngs)

    def memorise(self, states: Float[Array, "rows slots features"]) -> Memory:
        keys, values = self.key(states), self.value(states)
        return Memory(layers.split_heads(keys, self.heads), layers.split_heads(values, self.heads))

    def __call__(
        self,
        x: Float[Array, "rows reads features"],
        memory: Memory,
        *,
        visible: Bool[Array, "rows reads slots"],
        bias: Float[Array, "#rows heads reads slots"] | None = None,
        fuse: Collection[str] = (),
    ) -> Float[Array, "rows reads features"]:
        queries = layers.split_heads(self.query(self.norm(x)), self.heads)
        keys, values = (jnp.broadcast_to(each, (len(x), *each.shape[1:])) for each in memory)
        mixed = attend(queries, keys, values, visible=visible, bias=bias, fuse=fuse)
        return x + self.merge(mixed)

    def over_states(
        self,
        x: Float[Array, "rows reads features"],
        states: Float[Array, "rows slots features"],
        *,
        visible: Bool[Array, "rows reads slots"],
    ) -> Float[Array, "rows reads features"]:
        """The same as over their memory, which is never made.

        The keys' weights are applied to the queries, and the values' to the mixed states. With few
        queries that is less work.
        """

        def by_head(spec: str, vectors: Array, projection: nnx.Linear) -> Array:
            kernel = projection.kernel[...].reshape(x.shape[-1], self.heads, -1)
            return layers.wide_einsum(spec, vectors, kernel).astype(kernel.dtype)

        queries = layers.split_heads(self.query(self.norm(x)), self.heads)
        queries = by_head("rhnk,fhk->rhnf", queries, self.key)
        mixed = attend(queries, states[:, None], states[:, None], visible=visible)
        mixed = by_head("rnhf,fhk->rnhk", mixed.reshape(*x.shape[:2], self.heads, -1), self.value)
        return x + self.merge(mixed.reshape(*x.shape[:2], -1))


class FeedForward(nnx.Module):
    def __init__(self, config: T5Config, *, rngs: nnx.Rngs) -> None:
        self.activation = config.activation
        features, inner = config.features, config.inner_features
        self.norm = Norm(config, rngs=rngs)
        self.expand = _linear(features, inner, rngs=rngs)
        self.gate = _linear(features, inner, rngs=rngs) if config.gated else None
        self.contract = _linear(inner, features, rngs=rngs)

    def __call__(self, x: Float[Array, "*batch features"]) -> Float[Array, "*batch features"]:
        inner = layers.inner_states(self.norm(x), self.activation, self.expand, self.gate)
        return x + self.contract(inner)


class EncoderLayer(nnx.Module):
    def __init__(self, config: T5Config, *, rngs: nnx.Rngs) -> None:
        self.fuse = config.cudnn_attention
        self.attention = Attention(config, rngs=rngs)
        self.feed_forward = FeedForward(config, rngs=rngs)

    def __call__(
        self,
        x: Float[Array, "rows width features"],
        *,
        visible: Bool[Array, "rows width width"],
        bias: Float[Array, "1 heads width width"],
    ) -> Float[Array, "rows width features"]:
        memory = self.attention.memorise(self.attention.norm(x))
        x = self.attention(x, memory, visible=visible, bias=bias, fuse=self.fuse)
        return self.feed_forward(x)


class DecoderLayer(nnx.Module):
    def __init__(self, config: T5Config, *, rngs: nnx.Rngs) -> None:
        self.attention = Attention(config, rngs=rngs)
        self.cross_attention = Attention(config, rngs=rngs)
        self.feed_forward = FeedForward(config, rngs=rngs)

    def __call__(
        self,
        x: Float[Array, "rows new features"],
        *,
        cache: Memory | None,
        first_slot: Int[Array, ""] | int,
        visible: Bool[Array, "rows new slots"],
        bias: Float[Array, "#rows heads new slots"],
        source: Memory | Float[Array, "rows width features"],
        source_visible: Bool[Array, "rows new width"],
    ) -> tuple[Float[Array, "rows new features"], Memory]:
        own = self.attention.memorise(self.attention.norm(x))
        if cache is not None:
            own = jax.tree.map(
                lambda old, new: jax.lax.dynamic_update_slice_in_dim(old, new, first_slot, axis=2),
                cache,
                own,
            )
        x = self.attention(x, own, visible=visible, bias=bias)
        if isinstance(source, Memory):
            x = self.cross_attention(x, source, visible=source_visible)
        else:
            x = self.cross_attention.over_states(x, source, visible=source_visible)
        return self.feed_forward(x), own


class T5(nnx.Module):
    """An `EncoderDecoder`, for inference: there is no dropout."""

    def __init__(self, config: T5Config, *, rngs: nnx.Rngs) -> None:
        self.config = config
        self.tokens = layers.embedding(config.vocabulary, config.features, rngs=rngs)
        self.encoder_bias = PositionBias(config, two_sided=True, rngs=rngs)
        self.encoder = nnx.List([EncoderLayer(config, rngs=rngs) for _ in range(config.layers)])
        self.encoder_norm = Norm(config, rngs=rngs)
        self.decoder_bias = PositionBias(config, two_sided=False, rngs=rngs)
        self.decoder = nnx.List(
            [DecoderLayer(config, rngs=rngs) for _ in range(config.decoder_layers)]
        )
        self.decoder_norm = Norm(config, rngs=rngs)
        self.output = (
            None if config.tied else layers.embedding(config.vocabulary, config.features, rngs=rngs)
        )

    def encode(
        self, *, ids: Int[Array, "rows width"], visible: Bool[Array, "rows #width width"]
    ) -> Float[Array, "rows width features"]:
        columns = jnp.arange(ids.shape[1])[None]
        x, bias = self.tokens(ids).astype(jnp.float32), self.encoder_bias(columns, columns)
        visible = jnp.broadcast_to(visible, (*ids.shape, ids.shape[1]))
        for layer in self.encoder:
            x = layers.apply(layer, x, visible=visible, bias=bias)
        return self.encoder_norm(x)

    def memorise(
        self, states: Float[Array, "rows width features"], *, reads: int | None = None
    ) -> Sequence[Memory | Array]:
        _, width, features = states.shape
        # The work of `over_states`, as a share of that of making keys and values.
        if reads and reads / width + reads * self.config.heads / features < _WORTH_SKIPPING:
            return [states] * len(self.decoder)
        return [layer.cross_attention.memorise(states) for layer in self.decoder]

    def empty_cache(self, *, rows: int, slots: int) -> list[Memory]:
        shape = (rows, self.config.heads, slots, self.config.head_features)
        blank = jnp.zeros(shape, self.tokens.embedding.dtype)
        return [Memory(blank, blank) for _ in self.decoder]

    def decode(
        self,
        *,
        ids: Int[Array, "rows new"],
        positions: Int[Array, "#rows slots"],
        visible: Bool[Array, "rows new slots"],
        source: Sequence[Memory | Array],
        source_visible: Bool[Array, "#rows #new width"],
        cache: Sequence[Memory] | None = None,
        first_slot: Int[Array, ""] | int = 0,
    ) -> tuple[Float[Array, "rows new features"], list[Memory]]:
        new_positions = jax.lax.dynamic_slice_in_dim(positions, first_slot, ids.shape[1], axis=1)
        x, bias = self.tokens(ids).astype(jnp.float32), self.decoder_bias(new_positions, positions)
        source_visible = jnp.broadcast_to(source_visible, (*ids.shape, source_visible.shape[2]))
        updated = []
        for number, layer in enumerate(self.decoder):
            x, own = layers.apply(
                layer,
                x,
                cache=cache and cache[number],
                first_slot=first_slot,
                visible=visible,
                bias=bias,
                source=source[number],
                source_visible=source_visible,
            )
            updated.append(own)
        return self.decoder_norm(x), updated

    def logits(self, states: Float[Array, "*batch features"]) -> Float[Array, "*batch vocabulary"]:
        logits = layers.project(states, (self.output or self.tokens).embedding[...])
        return logits * self.config.features**-0.5 if self.config.scaled_logits else logits


def _attention(ours: str, block: str, name: str) -> dict[str, list[str]]:
    parts = {"query": "q", "key": "k", "value": "v", "merge": "o"}
    return {
        f"{ours}.norm": [f"{block}.layer_norm"],
        **{f"{ours}.{part}": [f"{block}.{name}.{letter}"] for part, letter in parts.items()},
    }


def _feed_forward(ours: str, block: str) -> dict[str, list[str]]:
    dense = f"{block}.DenseReluDense"
    return {
        f"{ours}.norm": [f"{block}.layer_norm"],
        f"{ours}.expand": [f"{dense}.wi", f"{dense}.wi_0"],
        f"{ours}.gate": [f"{dense}.wi_1"],
        f"{ours}.contract": [f"{dense}.wo"],
    }


_T5 = Family(
    kind="encoder-decoder",
    config=T5Config.from_hub,
    model=T5,
    base="",
    modules={
        "tokens": ["shared", "encoder.embed_tokens", "decoder.embed_tokens"],
        "encoder_bias.table": ["encoder.block.0.layer.0.SelfAttention.relative_attention_bias"],
        **_attention("encoder.{}.attention", "encoder.block.{}.layer.0", "SelfAttention"),
        **_feed_forward("encoder.{}.feed_forward", "encoder.block.{}.layer.1"),
        "encoder_norm": ["encoder.final_layer_norm"],
        "decoder_bias.table": ["decoder.block.0.layer.0.SelfAttention.relative_attention_bias"],
        **_attention("decoder.{}.attention", "decoder.block.{}.layer.0", "SelfAttention"),
        **_attention("decoder.{}.cross_attention", "decoder.block.{}.layer.1", "EncDecAttention"),
        **_feed_forward("decoder.{}.feed_forward", "decoder.block.{}.layer.2"),
        "decoder_norm": ["decoder.final_layer_norm"],
        "output": ["lm_head"],
    },
)
FAMILIES = {"t5": _T5}
