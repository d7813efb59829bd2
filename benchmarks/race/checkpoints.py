"""Checkpoints of the real models' sizes with random weights, for a machine with no downloads."""

import json
import re
from pathlib import Path

import numpy as np
import safetensors.numpy
import tokenizers
from flax import nnx

from promptjax.models.families import FAMILIES
from promptjax.models.weights import hub_names
from race.job import END, Job
from race.rows import CHINESE, GPT2, ROBERTA

# Every other size is transformers' default.
_CONFIGS = {
    CHINESE: {"model_type": "bert", "vocab_size": 21128},
    ROBERTA: {"model_type": "roberta", "vocab_size": 50265, "max_position_embeddings": 514},
    GPT2: {"model_type": "gpt2", "vocab_size": 50257},
}
_MASKED = {"cls": "<s>", "pad": "<pad>", "sep": "</s>", "unk": "<unk>", "mask": "<mask>"}
_CAUSAL = {"bos": END, "eos": END, "unk": "<unk>"}


def write_checkpoint(job: Job, folder: Path) -> None:
    hub = _CONFIGS[job.model]
    (folder / "config.json").write_text(json.dumps(hub))
    _write_tokenizer(job, hub["vocab_size"], folder)
    family, rng = FAMILIES[hub["model_type"]], np.random.default_rng(0)
    model = nnx.eval_shape(lambda: family.model(family.config(hub), rngs=nnx.Rngs(0)))
    tensors = {}
    for path, weight in nnx.to_flat_state(nnx.state(model)):
        if path[0] not in ("pooler", "next_sentence_head"):
            shape = weight.shape[:: -1 if family.transposed and path[-1] == "kernel" else 1]
            noise = 0.02 * rng.standard_normal(shape, np.float32)
            tensors[hub_names(family, path)[0]] = noise + (path[-1] == "scale")
    safetensors.numpy.save_file(tensors, folder / "model.safetensors", metadata={"format": "pt"})


def _write_tokenizer(job: Job, size: int, folder: Path) -> None:
    """It knows the prompts' words, and fills the vocabulary with w0, w1 and so on."""
    roles = _CAUSAL if job.causal else _MASKED
    words = re.findall(r"\w+|[^\w\s]", " ".join([*job.templates, *job.words]))
    tokens = list(dict.fromkeys([*roles.values(), *words, *(f"w{n}" for n in range(size))]))
    vocabulary = {token: number for number, token in enumerate(tokens[:size])}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, unk_token="<unk>"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.add_special_tokens(list(roles.values()))
    if not job.causal:
        tokenizer.post_processor = tokenizers.processors.BertProcessing(("</s>", 2), ("<s>", 0))
    tokenizer.save(str(folder / "tokenizer.json"))
    settings = {f"{role}_token": token for role, token in roles.items()}
    settings["tokenizer_class"] = "PreTrainedTokenizerFast"
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
