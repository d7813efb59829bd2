"""The supported architectures, and where each one's weights are in a hub checkpoint."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

from flax import nnx

from promptjax.models.bert import Bert, BertConfig
from promptjax.models.config import Config
from promptjax.models.gpt2 import Gpt2, Gpt2Config
from promptjax.models.t5 import T5, T5Config

Kind = Literal["masked", "causal", "infilling"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Family:
    """An architecture and its weight table.

    Attributes:
      kind: Which methods it can serve.
      config: Translates `config.json`.
      model: Builds the module from that config and `rngs=`.
      base: The prefix of the body's weights, which a headless checkpoint leaves out.
      modules: The hub's names for each of our modules, in order of preference. `{}` stands for
        a layer's number.
      heads: Top-level modules that a checkpoint may lack.
      transposed: Whether the hub stores a dense kernel as `[outputs, inputs]`.
    """

    kind: Kind
    config: Callable[[Mapping[str, Any]], Config]
    model: Callable[..., nnx.Module]
    base: str
    modules: Mapping[str, Sequence[str]]
    heads: Sequence[str] = ()
    transposed: bool = True


def _encoder(base: str, head: str, head_dense: str, head_norm: str) -> Family:
    layer = base + ".encoder.layer.{}"
    return Family(
        kind="masked",
        config=BertConfig.from_hub,
        model=Bert,
        base=base,
        heads=("word_head", "pooler", "next_sentence_head"),
        modules={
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
            "word_head.dense": [f"{head}.{head_dense}"],
            "word_head.norm": [f"{head}.{head_norm}"],
            "word_head.output": [f"{head}.decoder"],
            "pooler": [f"{base}.pooler.dense"],
            "next_sentence_head": ["cls.seq_relationship"],
        },
    )


_ROBERTA = _encoder("roberta", "lm_head", "dense", "layer_norm")

_GPT2 = Family(
    kind="causal",
    config=Gpt2Config.from_hub,
    model=Gpt2,
    base="transformer",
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


def _t5_attention(ours: str, block: str, name: str) -> dict[str, list[str]]:
    parts = {"query": "q", "key": "k", "value": "v", "merge": "o"}
    return {
        f"{ours}.norm": [f"{block}.layer_norm"],
        **{f"{ours}.{part}": [f"{block}.{name}.{letter}"] for part, letter in parts.items()},
    }


def _t5_feed_forward(ours: str, block: str) -> dict[str, list[str]]:
    dense = f"{block}.DenseReluDense"
    return {
        f"{ours}.norm": [f"{block}.layer_norm"],
        f"{ours}.expand": [f"{dense}.wi", f"{dense}.wi_0"],
        f"{ours}.gate": [f"{dense}.wi_1"],
        f"{ours}.contract": [f"{dense}.wo"],
    }


_T5 = Family(
    kind="infilling",
    config=T5Config.from_hub,
    model=T5,
    base="",
    modules={
        "tokens": ["shared", "encoder.embed_tokens", "decoder.embed_tokens"],
        "encoder_bias.table": ["encoder.block.0.layer.0.SelfAttention.relative_attention_bias"],
        **_t5_attention("encoder.{}.attention", "encoder.block.{}.layer.0", "SelfAttention"),
        **_t5_feed_forward("encoder.{}.feed_forward", "encoder.block.{}.layer.1"),
        "encoder_norm": ["encoder.final_layer_norm"],
        "decoder_bias.table": ["decoder.block.0.layer.0.SelfAttention.relative_attention_bias"],
        **_t5_attention("decoder.{}.attention", "decoder.block.{}.layer.0", "SelfAttention"),
        **_t5_attention(
            "decoder.{}.cross_attention", "decoder.block.{}.layer.1", "EncDecAttention"
        ),
        **_t5_feed_forward("decoder.{}.feed_forward", "decoder.block.{}.layer.2"),
        "decoder_norm": ["decoder.final_layer_norm"],
        "output": ["lm_head"],
    },
)

# By the `model_type` of config.json.
FAMILIES: Mapping[str, Family] = {
    "bert": _encoder("bert", "cls.predictions", "transform.dense", "transform.LayerNorm"),
    "roberta": _ROBERTA,
    "xlm-roberta": _ROBERTA,
    "gpt2": _GPT2,
    "t5": _T5,
}
