"""Tiny stand-ins for the ways in which real checkpoints publish their tokenizers."""

import functools
import io
import json
import shutil

import sentencepiece
import tokenizers
import transformers
from tokenizers import normalizers, pre_tokenizers

from tests import tiny

_CORPUS = tiny.texts(200)
_ROLES = {"unk_token": "<unk>", "bos_token": "<s>", "eos_token": "</s>"}
_AS_IS, _LLAMA = "PreTrainedTokenizerFast", "LlamaTokenizer"
# Where the space in front comes from, the `model_type`, and the tokenizer's settings.
SENTENCEPIECE = {
    "prepend": ("normalizer", "mistral", {"tokenizer_class": _LLAMA}),
    "prepend, rebuilt by its class": ("normalizer", "llama", {"tokenizer_class": _LLAMA}),
    "metaspace first": ("first", "llama", {"tokenizer_class": _AS_IS}),
    "metaspace always": ("always", "llama", {"tokenizer_class": _AS_IS}),
    "llama's tokenizer.model": (None, "llama", {"tokenizer_class": _LLAMA, "legacy": False}),
    "mistral's tokenizer.model": (None, "mistral", {"tokenizer_class": _LLAMA, "legacy": True}),
}


def update(file, **changes):
    earlier = json.loads(file.read_text()) if file.exists() else {}
    file.write_text(json.dumps(earlier | changes))


def without_tokenizer(folder, name="llama"):
    folder.mkdir()
    for file in ("config.json", "model.safetensors"):
        shutil.copy(tiny.MODELS / name / file, folder)
    return folder


@functools.cache
def trained(**options):
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(_CORPUS),
        model_writer=(written := io.BytesIO()),
        num_threads=1,
        minloglevel=2,
        **options,
    )
    return sentencepiece.SentencePieceProcessor(model_proto=written.getvalue())


def llama_pieces():
    """With Llama 2's settings: it keeps all white space, and spells what it lacks in bytes."""
    return trained(
        model_type="bpe",
        vocab_size=315,
        byte_fallback=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
    )


def sentencepiece_decoder(folder, layout):
    """The tiny Llama's weights with `llama_pieces`, in one of the `SENTENCEPIECE` layouts."""
    first_space, model_type, settings = SENTENCEPIECE[layout]
    update(without_tokenizer(folder) / "config.json", model_type=model_type, eos_token_id=2)
    update(folder / "tokenizer_config.json", **settings, **_ROLES)
    own = llama_pieces()
    if first_space is None:
        (folder / "tokenizer.model").write_bytes(own.serialized_model_proto())
        return folder
    ids = {own.id_to_piece(number): number for number in range(len(own))}
    halves = [(piece[:at], piece[at:]) for piece in ids for at in range(1, len(piece))]
    merges = [pair for pair in halves if ids.keys() >= set(pair)]
    backend = tokenizers.Tokenizer(tokenizers.models.BPE(ids, merges, byte_fallback=True))
    if first_space == "normalizer":
        steps = [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
        backend.normalizer = normalizers.Sequence(steps)
    else:
        backend.pre_tokenizer = pre_tokenizers.Metaspace("▁", first_space, split=False)
    backend.add_special_tokens(list(_ROLES.values()))
    backend.save(str(folder / "tokenizer.json"))
    return folder


def deepseek(folder, model_type="llama"):
    """A byte-level vocabulary whose settings name Llama's class."""
    update(without_tokenizer(folder) / "config.json", model_type=model_type)
    backend = tokenizers.Tokenizer.from_file(str(tiny.MODELS / "mistral" / "tokenizer.json"))
    words = pre_tokenizers.Split(tokenizers.Regex(r" ?\p{L}+|\p{N}"), "isolated")
    as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    backend.pre_tokenizer = pre_tokenizers.Sequence([words, as_bytes])
    backend.save(str(folder / "tokenizer.json"))
    roles = {"bos_token": "<|endoftext|>", "eos_token": "<|endoftext|>", "unk_token": None}
    update(folder / "tokenizer_config.json", tokenizer_class="LlamaTokenizerFast", **roles)
    return folder


def theirs(folder):
    return transformers.AutoTokenizer.from_pretrained(folder)


def as_released(folder):
    """Turns a saved classifier into one of version 2, which says nothing of its joins."""
    sources = json.loads((folder / "classifier.json").read_text())["sources"]
    for source in sources:
        del source["exact_joins"]
    update(folder / "classifier.json", version=2, sources=sources)
