"""Reads a checkpoint's tokenizer with transformers, and keeps what is needed of it in the cache.

Importing transformers takes longer than scoring a few texts, so later runs do without it.
"""

import contextlib
import importlib.metadata
import json
import os
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import tokenizers

from promptjax.errors import PromptjaxError, os_errors
from promptjax.io.digests import digest, file_digest
from promptjax.models import chat_template, prepared

# How a SentencePiece vocabulary spells a space.
SPACE = "▁"
TOKENIZER, TOKENIZER_SETTINGS = "tokenizer.json", "tokenizer_config.json"
# The files of each kind of vocabulary, in order of preference.
VOCABULARIES = (
    (TOKENIZER,),
    ("vocab.txt",),
    ("vocab.json", "merges.txt"),
    ("sentencepiece.bpe.model",),
    ("spiece.model",),
    ("spm.model",),
    ("tokenizer.model",),
)
_ROLES = [f"{role}_token" for role in ("bos", "eos", "cls", "sep", "pad", "unk", "mask")]
# Any of these beside the weights may have a part in how transformers builds the tokenizer.
_SUFFIXES, _MOST_BYTES = (".json", ".txt", ".model", ".jinja"), 2**27


class Description(msgspec.Struct, kw_only=True):
    """A tokenizer, without transformers.

    Attributes:
      backend: For the tokenizers library, which reads no text as a control token with it.
      pieces: A digest of its vocabulary, if that is SentencePiece's.
      roles: The id of each token such as `mask_token`.
      control_names: The spelling of each control token, by its id.
      after_reply: The added tokens with which the chat template follows a reply.
      adds_space: Whether it puts a space in front of whatever it is given, as SentencePiece does.
      misnamed: Whether its settings name a class that would drop its spaces.
    """

    backend: str
    pieces: str | None
    roles: dict[str, int | None]
    controls: set[int]
    control_names: dict[int | None, str]
    sentinels: tuple[int, ...]
    longest: float
    chat_template: str | None
    after_reply: set[int]
    gives_segments: bool
    adds_space: bool
    misnamed: bool


def vocabulary_files(folder: Path) -> tuple[str, ...]:
    """The names of the files that the vocabulary is read from, if the folder has all of a kind."""
    whole = (kind for kind in VOCABULARIES if all((folder / name).is_file() for name in kind))
    return next(whole, ())


def describe_tokenizer(folder: Path, *, vocabulary: int, t5: bool) -> Description:
    with os_errors(f"read the tokenizer in {folder}"):
        files = [each for each in folder.iterdir() if each.suffix in _SUFFIXES and each.is_file()]
        files = [each for each in files if each.stat().st_size <= _MOST_BYTES]
        code = [Path(__file__), Path(chat_template.__file__)]
        contents = [[each.name, file_digest(each)] for each in (*sorted(files), *code)]
    versions = [importlib.metadata.version(name) for name in ("transformers", "tokenizers")]
    if file := prepared.find(facts := [contents, versions, vocabulary, t5]):
        with contextlib.suppress(OSError, msgspec.DecodeError):
            return msgspec.msgpack.decode(file.read_bytes(), type=Description)
    content = msgspec.msgpack.encode(description := _describe(folder, vocabulary, t5=t5))
    prepared.keep(facts, [content], size=len(content))
    return description


def _describe(folder: Path, vocabulary: int, *, t5: bool) -> Description:
    # Left to itself, transformers takes a T5's vocab.txt for an empty SentencePiece model.
    loaded = load_tokenizer(folder, as_bert=t5 and (folder / "vocab.txt").is_file())
    sentinels = _sentinels(loaded.get_vocab(), vocabulary) if t5 else {}
    names, chat = {*loaded.all_special_tokens, *sentinels}, loaded.chat_template
    _disarm(state := json.loads(loaded.backend_tokenizer.to_str()), names)
    # A tokenizer may have segments, and yet be set to keep them from its model.
    inputs = loaded.init_kwargs.get("model_input_names", ["token_type_ids"])
    sample = loaded.backend_tokenizer.encode("a", add_special_tokens=False)
    return Description(
        backend=json.dumps(state),
        pieces=_digest_of_pieces(state["model"]),
        roles={role: getattr(loaded, f"{role}_id") for role in _ROLES},
        controls={*loaded.all_special_ids, *sentinels.values()},
        control_names={loaded.convert_tokens_to_ids(name): name for name in names},
        sentinels=tuple(sentinels.values()),
        longest=float(loaded.model_max_length),
        chat_template=chat.get("default") if isinstance(chat, dict) else chat,
        after_reply=chat_template.tokens_after_reply(loaded) if chat else set(),
        gives_segments="token_type_ids" in inputs,
        adds_space="".join(sample.tokens).startswith(SPACE),
        misnamed=_is_misnamed(folder),
    )


def _sentinels(tokens: dict[str, int], vocabulary: int) -> dict[str, int]:
    """By name, since Google's ids descend and those in a BERT vocabulary ascend."""
    for spelling in ("<extra_id_{}>", "extra{}"):
        names = [spelling.format(number) for number in range(100)]
        known = {name: tokens[name] for name in names if tokens.get(name, vocabulary) < vocabulary}
        if list(known)[:3] == names[:3]:
            return known
    return {}


def load_tokenizer(folder: Path, *, as_bert: bool = False) -> Any:
    """The tokenizer as transformers has it."""
    # Without this, transformers announces that it found no PyTorch.
    os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")
    import transformers

    loader: Any = transformers.BertTokenizer if as_bert else transformers.AutoTokenizer
    try:
        needs_space = _lone_model_adds_space(folder)
        if _is_misnamed(folder):
            loader = transformers.PreTrainedTokenizerFast  # It takes tokenizer.json as it is.
        loaded = loader.from_pretrained(folder, local_files_only=True, trust_remote_code=False)
    except Exception as error:  # The Rust library raises plain Exception.
        raise PromptjaxError(f"Cannot load the tokenizer in {folder}: {error}") from None
    if not hasattr(loaded, "backend_tokenizer"):
        raise PromptjaxError(
            f"The tokenizer in {folder}, a {type(loaded).__name__}, is not supported; "
            "it must be one that the tokenizers library can run."
        )
    if loaded.backend_tokenizer.get_vocab_size(False) <= len(loaded.all_special_tokens):
        raise PromptjaxError(
            f"The tokenizer in {folder} loads with an empty vocabulary; its files do not suit "
            f"{type(loaded).__name__}. Set tokenizer_class in tokenizer_config.json."
        )
    _follow_checkpoint(loaded.backend_tokenizer, folder, needs_space=needs_space)
    return loaded


def _settings(folder: Path, name: str) -> dict[str, Any]:
    return json.loads((folder / name).read_bytes()) if (folder / name).is_file() else {}


def _is_misnamed(folder: Path) -> bool:
    """DeepSeek's byte-level vocabularies name Llama's class, which is for SentencePiece's."""
    name = _settings(folder, TOKENIZER_SETTINGS).get("tokenizer_class") or ""
    if not name.startswith("LlamaTokenizer"):
        return False
    return '"ByteLevel"' in json.dumps(_settings(folder, TOKENIZER).get("pre_tokenizer"))


def _lone_model_adds_space(folder: Path) -> bool:
    """Whether `tokenizer.model` is the only vocabulary, and puts a space in front of a text."""
    if vocabulary_files(folder) != ("tokenizer.model",):
        return False
    import sentencepiece

    try:
        model = sentencepiece.SentencePieceProcessor(model_file=str(folder / "tokenizer.model"))
    except (OSError, RuntimeError):
        # Llama 3 has another format under this name, which does not say how to cut words.
        raise ValueError(
            "tokenizer.model is not a SentencePiece model. Add the model's tokenizer.json."
        ) from None
    return "".join(model.encode("a", out_type=str)).startswith(SPACE)


def _follow_checkpoint(backend: tokenizers.Tokenizer, folder: Path, *, needs_space: bool) -> None:
    """Makes `backend` read text as its model was taught to, under any version of transformers.

    transformers 5 builds a tokenizer from its class's defaults, and not from `tokenizer.json`.
    """
    settings = _settings(folder, TOKENIZER_SETTINGS)
    if isinstance(backend.normalizer, tokenizers.normalizers.BertNormalizer):
        if "do_lower_case" in settings:
            lower = settings["do_lower_case"]
        else:
            lower = (_settings(folder, TOKENIZER).get("normalizer") or {}).get("lowercase", True)
        backend.normalizer.lowercase = bool(lower)
    elif isinstance(backend.model, tokenizers.models.BPE) and isinstance(
        backend.pre_tokenizer, tokenizers.pre_tokenizers.ByteLevel
    ):
        # Such as SmolLM2's, which sets each digit apart before it cuts as GPT-2 does.
        steps = _settings(folder, TOKENIZER).get("pre_tokenizer") or {}
        if steps.get("type") == "Sequence":
            whole = tokenizers.Tokenizer.from_file(str(folder / TOKENIZER))
            backend.pre_tokenizer = whole.pre_tokenizer
    elif needs_space and backend.pre_tokenizer is None:
        # transformers 5.17 converts Mistral's without the space in front.
        scheme = "always" if settings.get("legacy", True) else "first"
        backend.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace(SPACE, scheme, split=False)


def _disarm(state: dict[str, Any], specials: set[str]) -> None:
    """Makes a tokenizer read the spelling of a control token as ordinary characters."""
    model = state["model"]
    if model["type"] == "Unigram":
        # SentencePiece vocabularies hold control tokens as ordinary pieces too. Spaces are
        # replaced before pieces are matched, so a piece with a space in it never is.
        for entry in model["vocab"]:
            if entry[0] in specials:
                entry[0] = f" {entry[0]}"
    elif model["type"] == "WordPiece" and any(map(str.isalnum, specials)):
        # [CLS] falls apart at its brackets, but a sentinel such as extra0 is an ordinary word.
        for name in filter(str.isalnum, specials & model["vocab"].keys()):
            model["vocab"][f" {name}"] = model["vocab"].pop(name)
    else:
        return
    state["added_tokens"] = [t for t in state["added_tokens"] if t["content"] not in specials]


def _digest_of_pieces(model: dict[str, Any]) -> str | None:
    if model["type"] != "Unigram":
        return None
    pieces, scores = zip(*model["vocab"], strict=True)
    # SentencePiece's scores are float32, and JSON may have changed their further digits.
    return digest([model | {"vocab": pieces}, np.array(scores, np.float32)])
