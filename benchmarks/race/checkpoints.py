"""Checkpoints of the real models' sizes with random weights, for a machine with no downloads."""

import dataclasses
import json
import re
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import tokenizers
from flax import nnx

from promptjax.models.families import FAMILIES
from promptjax.models.weights import hub_names
from race import rows
from race.job import Job

_BASE = {"hidden_size": 768, "intermediate_size": 3072, "num_hidden_layers": 12}
_BASE |= {"num_attention_heads": 12, "pad_token_id": 1}
# Every other size is transformers' default.
CONFIGS: dict[str, dict[str, Any]] = {
    rows.CHINESE: {"model_type": "bert", "vocab_size": 21128},
    rows.ROBERTA: {"model_type": "roberta", "vocab_size": 50265, "max_position_embeddings": 514},
    rows.MINILM: {"model_type": "bert", "vocab_size": 30522, "hidden_size": 384}
    | {"intermediate_size": 1536, "num_hidden_layers": 6},
    rows.MPNET: {"model_type": "mpnet", "vocab_size": 30527, "max_position_embeddings": 514},
    rows.MODERNBERT: {"model_type": "modernbert", "vocab_size": 50368, "pad_token_id": 1},
    rows.DEBERTA: {"model_type": "deberta-v2", "vocab_size": 128100, **_BASE}
    | {"relative_attention": True, "position_buckets": 256, "pos_att_type": ["p2c", "c2p"]}
    | {"share_att_key": True, "norm_rel_ebd": "layer_norm", "position_biased_input": False}
    | {"id2label": {"0": "entailment", "1": "not_entailment"}, "pooler_hidden_size": 768}
    | {"label2id": {"entailment": 0, "not_entailment": 1}},
    rows.FLAN: {"model_type": "t5", "vocab_size": 32128, "d_model": 768, "d_ff": 2048}
    | {"num_layers": 12, "num_heads": 12, "feed_forward_proj": "gated-gelu"}
    | {"tie_word_embeddings": False, "decoder_start_token_id": 0},
    rows.GPT2: {"model_type": "gpt2", "vocab_size": 50257},
    rows.SMOLLM: {"model_type": "llama", "vocab_size": 49152, "hidden_size": 960}
    | {"intermediate_size": 2560, "num_attention_heads": 15, "num_key_value_heads": 5}
    | {"tie_word_embeddings": True},
}
_MASKED = {"cls": "<s>", "pad": "<pad>", "sep": "</s>", "unk": "<unk>", "mask": "<mask>"}
_DEPTH = {"gpt2": "n_layer", "t5": "num_layers"}
_CHAT = (
    "{% for each in messages %}"
    f"{rows.TURN}{{{{ each.role }}}}\n{{{{ each.content }}}}{rows.END_OF_TURN}\n"
    "{% endfor %}"
)


def with_random_weights(row: rows.Row, folder: Path, *, layers: int | None = None) -> rows.Row:
    """The row on a checkpoint that is written to `folder`. `layers` cuts the model short."""
    job, hub = row.job, CONFIGS[row.job.model]
    if layers:
        hub = hub | {_DEPTH.get(hub["model_type"], "num_hidden_layers"): layers}
    (folder / "config.json").write_text(json.dumps(hub))
    _write_tokenizer(job, hub["vocab_size"], folder)
    if job.method == "embedding":
        _write_pooling(hub.get("hidden_size", 768), folder)
    family, rng = FAMILIES[hub["model_type"]], np.random.default_rng(0)
    model = nnx.eval_shape(lambda: family.model(family.config(hub), rngs=nnx.Rngs(0)))
    tensors = {}
    for path, weight in nnx.to_flat_state(nnx.state(model)):
        if path[0] not in ("pooler", "next_sentence_head"):
            shape = weight.shape[:: -1 if family.transposed and path[-1] == "kernel" else 1]
            noise = 0.02 * rng.standard_normal(shape, np.float32)
            if path[0] == "word_head" and job.method in ("embedding", "nli"):
                continue
            tensors[hub_names(family, path)[0]] = noise + (path[-1] == "scale")
    safetensors.numpy.save_file(tensors, folder / "model.safetensors", metadata={"format": "pt"})
    return dataclasses.replace(row, job=dataclasses.replace(job, model=str(folder)))


def _write_tokenizer(job: Job, size: int, folder: Path) -> None:
    """It knows the prompts' words, and fills the vocabulary with w0, w1 and so on."""
    roles = {"bos": job.start, "eos": job.end, "unk": "<unk>"} if job.causal else _MASKED
    if job.method == "question":
        roles = {"pad": "<pad>", "eos": "</s>", "unk": "<unk>"}
    words = re.findall(r"\w+|[^\w\s]", " ".join([*job.templates, *job.words, *job.dialogue]))
    tokens = list(dict.fromkeys([*roles.values(), *words, *(f"w{n}" for n in range(size))]))
    vocabulary = {token: number for number, token in enumerate(tokens[:size])}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, unk_token="<unk>"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.add_special_tokens(list(roles.values()))
    if job.method == "question":
        ending = tokenizers.processors.TemplateProcessing("$0 </s>", special_tokens=[("</s>", 1)])
        tokenizer.post_processor = ending
    elif not job.causal:
        tokenizer.post_processor = tokenizers.processors.BertProcessing(("</s>", 2), ("<s>", 0))
    tokenizer.save(str(folder / "tokenizer.json"))
    settings = {f"{role}_token": token for role, token in roles.items()}
    settings["tokenizer_class"] = "PreTrainedTokenizerFast"
    settings |= {"chat_template": _CHAT} if job.method == "chat" else {}
    names = {"model_input_names": ["input_ids", "attention_mask"]}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings | names))


def _write_pooling(features: int, folder: Path) -> None:
    modules = [
        dict(idx=number, name=str(number), path=path, type=f"sentence_transformers.models.{kind}")
        for number, (path, kind) in enumerate([("", "Transformer"), ("pooling", "Pooling")])
    ]
    (folder / "modules.json").write_text(json.dumps(modules))
    (folder / "pooling").mkdir()
    pooling = {"word_embedding_dimension": features, "pooling_mode_mean_tokens": True}
    (folder / "pooling" / "config.json").write_text(json.dumps(pooling))
