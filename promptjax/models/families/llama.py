"""Llama, and the decoders that differ from it only in settings: Mistral, Qwen2 and Qwen3."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Self

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from promptjax.errors import PromptjaxError
from promptjax.models import layers
from promptjax.models.attention import KeyValues, attend
from promptjax.models.backbone import Backbone, Output
from promptjax.models.config import Config, require_defaults
from promptjax.models.family import Family
from promptjax.models.rotary import Rotary, rotate

_QWEN = {
    "vocab_size": 151936,
    "intermediate_size": 22016,
    "max_position_embeddings": 32768,
    "num_key_value_heads": 32,
}
# What transformers assumes where config.json is silent, if that is not what it assumes for Llama.
_DEFAULTS: Mapping[str, Mapping[str, int]] = {
    "mistral": {
        "intermediate_size": 14336,
        "max_position_embeddings": 131072,
        "num_key_value_heads": 8,
    },
    "qwen2": _QWEN,
    "qwen3": _QWEN | {"head_dim": 128},
}
_FULL, _SLIDING = "full_attention", "sliding_attention"


@dataclasses.dataclass(frozen=True, kw_only=True)
class LlamaConfig(Config):
    """The settings in which the four differ.

    Attributes:
      key_value_heads: Each serves an equal group of the `heads`.
      head_norms: Whether each head's queries and keys are normalised.
      windows: For each layer, how many tokens one sees, itself included; None for all.
    """

    key_value_heads: int
    head_features: int
    attention_bias: bool
    merge_bias: bool
    inner_bias: bool
    head_norms: bool
    rotary: Rotary
    windows: tuple[int | None, ...]

    @classmethod
    def from_hub(cls, hub: Mapping[str, Any]) -> Self:
        require_defaults(
            hub,
            is_causal=True,
            use_bidirectional_attention=False,
            rope_interleaved=False,
            use_mrope=False,
            dual_chunk_attention_config=None,
            attention_chunk_size=None,
            auto_map=None,  # Such as an embedder's, which makes the attention bidirectional.
        )
        kind = hub.get("model_type", "llama")
        hub = {**_DEFAULTS.get(kind, {}), **hub}
        features, heads = hub.get("hidden_size", 4096), hub.get("num_attention_heads", 32)
        depth = hub.get("num_hidden_layers", 32)
        bias = kind in ("llama", "qwen3") and hub.get("attention_bias", False)
        if (rotary := Rotary.from_hub(hub)) != Rotary.from_hub(hub, layer_type=_SLIDING):
            raise PromptjaxError(
                "config.json gives each type of layer its own rope_parameters; only one set for "
                "all layers is supported."
            )
        return cls(
            vocabulary=hub.get("vocab_size", 32000),
            context=hub.get("max_position_embeddings", 2048),
            features=features,
            inner_features=hub.get("intermediate_size", 11008),
            layers=depth,
            heads=heads,
            activation=hub.get("hidden_act", "silu"),
            epsilon=hub.get("rms_norm_eps", 1e-6),
            tied=hub.get("tie_word_embeddings", False),
            embedding_dropout=0.0,
            attention_dropout=hub.get("attention_dropout") or 0.0,
            residual_dropout=0.0,
            key_value_heads=hub.get("num_key_value_heads") or heads,
            head_features=hub.get("head_dim") or features // heads,
            attention_bias=bias or kind == "qwen2",
            merge_bias=bias,
            inner_bias=kind == "llama" and hub.get("mlp_bias", False),
            head_norms=kind == "qwen3",
            rotary=rotary,
            windows=_windows(hub, kind, depth),
        )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.heads % self.key_value_heads or self.head_features % 2:
            raise PromptjaxError(
                f"In config.json, num_key_value_heads ({self.key_value_heads}) must divide "
                f"num_attention_heads ({self.heads}), and head_dim ({self.head_features}) be even."
            )


def _windows(hub: Mapping[str, Any], kind: str, depth: int) -> tuple[int | None, ...]:
    """Llama has no window, Mistral one in every layer, and Qwen may have one in later layers."""
    window, first = None, 0
    if kind == "mistral":
        window = hub.get("sliding_window", 4096)
    elif kind != "llama" and hub.get("use_sliding_window"):
        window, first = hub.get("sliding_window", 4096), hub.get("max_window_layers", 28)
    if not (window is None or (isinstance(window, int) and window > 0)):
        raise PromptjaxError(f"config.json gives {window!r} as the sliding_window.")
    if (types := hub.get("layer_types")) is None:
        return (None,) * min(first, depth) + (window,) * (depth - first)
    allowed = [_FULL, _SLIDING] if window else [_FULL]
    if len(types) != depth or any(each not in allowed for each in types):
        raise PromptjaxError(
            f"layer_types in config.json must give {' or '.join(allowed)} for each of its {depth} "
            f"layers, and it is {types}."
        )
    return tuple(window if each == _SLIDING else None for each in types)


class Layer(nnx.Module):
    def __init__(self, config: LlamaConfig, *, rngs: nnx.Rngs) -> None:
        def norm(size: int) -> nnx.RMSNorm:
            return nnx.RMSNorm(size, epsilon=config.epsilon, rngs=rngs)

        def linear(inputs: int, outputs: int, bias: bool) -> layers.Linear:
            return layers.linear(inputs, outputs, use_bias=bias, rngs=rngs)

        self.config = config
        features, inner, head = config.features, config.inner_features, config.head_features
        self.attention_norm = norm(features)
        self.query = linear(features, config.heads * head, config.attention_bias)
        self.key = linear(features, config.key_value_heads * head, config.attention_bias)
        self.value = linear(features, config.key_value_heads * head, config.attention_bias)
        self.query_norm = norm(head) if config.head_norms else None
        self.key_norm = norm(head) if config.head_norms else None
        self.merge = linear(config.heads * head, features, config.merge_bias)
        self.output_norm = norm(features)
        self.gate = linear(features, inner, config.inner_bias)
        self.expand = linear(features, inner, config.inner_bias)
        self.contract = linear(inner, features, config.inner_bias)

    def __call__(
        self,
        x: Float[Array, "rows width features"],
        *,
        turns: Float[Array, "rows width head_features"],
        visible: Bool[Array, "rows width width"],
        prefix: KeyValues | None,
        prefix_visible: Bool[Array, "rows width prefix"] | None,
        reads: Int[Array, "rows reads"] | None,
        key: PRNGKeyArray | None,
    ) -> tuple[Float[Array, "rows reads features"], KeyValues]:
        """The new states, and the first row's keys and values."""
        config, normed = self.config, self.attention_norm(x)
        queries = layers.split_heads(self.query(layers.take_columns(normed, reads)), config.heads)
        keys = layers.split_heads(self.key(normed), config.key_value_heads)
        values = layers.split_heads(self.value(normed), config.key_value_heads)
        if self.query_norm is not None and self.key_norm is not None:
            queries, keys = self.query_norm(queries), self.key_norm(keys)
        queries, keys = rotate(queries, layers.take_columns(turns, reads)), rotate(keys, turns)
        if prefix_visible is not None:
            prefix_visible = layers.take_columns(prefix_visible, reads)
        mixed = attend(
            queries * config.head_features**-0.5,
            keys,
            values,
            visible=layers.take_columns(visible, reads),
            prefix=prefix,
            prefix_visible=prefix_visible,
            dropout_rate=config.attention_dropout,
            key=key if config.attention_dropout else None,
            fuse=config.cudnn_attention,
        )
        x = layers.take_columns(x, reads) + self.merge(mixed)
        inner = layers.inner_states(self.output_norm(x), config.activation, self.gate, self.expand)
        return x + self.contract(inner), KeyValues(keys[0], values[0])


class Llama(Backbone):
    causal = True

    def __init__(self, config: LlamaConfig, *, rngs: nnx.Rngs) -> None:
        self.config = config
        self.tokens = layers.embedding(config.vocabulary, config.features, rngs=rngs)
        self.layers = nnx.List([Layer(config, rngs=rngs) for _ in range(config.layers)])
        self.final_norm = nnx.RMSNorm(config.features, epsilon=config.epsilon, rngs=rngs)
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
        config, layer_keys = self.config, layers.split_key(key, len(self.layers))
        turns = config.rotary.turns(positions, config.head_features)
        masks = {
            window: _within(window, positions, visible, prefix_visible)
            for window in dict.fromkeys(config.windows)
        }
        x, first_row = embeddings, []
        for depth, layer in enumerate(self.layers):
            visible, prefix_visible = masks[config.windows[depth]]
            x, key_values = layers.apply(
                layer,
                x,
                turns=turns,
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


def _within(
    window: int | None,
    positions: Int[Array, "rows width"],
    visible: Bool[Array, "rows width width"],
    prefix_visible: Bool[Array, "rows width prefix"] | None,
) -> tuple[Bool[Array, "rows width width"], Bool[Array, "rows width prefix"] | None]:
    """Both masks, without the tokens that are `window` or more positions back."""
    prefix = 0 if prefix_visible is None else prefix_visible.shape[-1]
    if window is None or window >= prefix + positions.shape[1]:
        return visible, prefix_visible
    oldest = positions[:, :, None] - window + 1
    if prefix_visible is not None:
        # Of a prefix tree a token sees one path, in order, so counting gives the positions.
        prefix_visible = prefix_visible & (jnp.cumsum(prefix_visible, axis=-1) - 1 >= oldest)
    return visible & (positions[:, None, :] >= oldest), prefix_visible


def _family(architecture: str) -> Family:
    layer = "model.layers.{}"
    return Family(
        kind="causal",
        config=LlamaConfig.from_hub,
        model=Llama,
        base="model",
        architectures={"words": architecture},
        modules={
            "tokens": ["model.embed_tokens", "lm_head"],
            "layers.{}.attention_norm": [f"{layer}.input_layernorm"],
            "layers.{}.query": [f"{layer}.self_attn.q_proj"],
            "layers.{}.key": [f"{layer}.self_attn.k_proj"],
            "layers.{}.value": [f"{layer}.self_attn.v_proj"],
            "layers.{}.query_norm": [f"{layer}.self_attn.q_norm"],
            "layers.{}.key_norm": [f"{layer}.self_attn.k_norm"],
            "layers.{}.merge": [f"{layer}.self_attn.o_proj"],
            "layers.{}.output_norm": [f"{layer}.post_attention_layernorm"],
            "layers.{}.gate": [f"{layer}.mlp.gate_proj"],
            "layers.{}.expand": [f"{layer}.mlp.up_proj"],
            "layers.{}.contract": [f"{layer}.mlp.down_proj"],
            "final_norm": ["model.norm"],
            "output": ["lm_head"],
        },
    )


FAMILIES = {
    "llama": _family("LlamaForCausalLM"),
    "mistral": _family("MistralForCausalLM"),
    "qwen2": _family("Qwen2ForCausalLM"),
    "qwen3": _family("Qwen3ForCausalLM"),
}
