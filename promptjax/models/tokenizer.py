"""Turns text into token ids, such that no text can ever yield a control token."""

import copy
import dataclasses
import functools
import json
import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tokenizers
from jaxtyping import Bool

from promptjax.core.ragged import Ragged, Tokens
from promptjax.errors import PromptjaxError
from promptjax.io.digests import digest
from promptjax.models.tokenizer_files import SPACE, Description, describe_tokenizer

# Cutting a string can change only its last few tokens; this many more are certainly clear of it.
_MARGIN = 128
# WordPiece gives up on such a word, whatever its characters.
_LONG_WORD = re.compile(r"(?<!\S)\S{100}")
_SAMPLE = " Some Plain words"

_last_vocabulary: dict[str, tokenizers.models.Model] = {}
_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Encoded:
    """Tokenised texts, and which of them were shortened."""

    ids: Ragged
    shortened: Bool[np.ndarray, " text"]
    encodings: Sequence[tokenizers.Encoding]

    def words(self) -> Ragged:
        """For each token, the number of its word within the text."""
        return Ragged.of(
            [word or 0 for word in encoding.word_ids[:length]]
            for encoding, length in zip(self.encodings, self.ids.lengths, strict=True)
        )


@dataclasses.dataclass(frozen=True)
class Layout:
    """The control tokens around one text or a pair, as in `[CLS] first [SEP] second [SEP]`.

    Attributes:
      controls: Those before the first text, and those after each text.
      control_segments: The segment of each of them.
      text_segments: The segment of each text.
    """

    controls: tuple[Tokens, ...]
    control_segments: tuple[Tokens, ...]
    text_segments: Tokens

    @property
    def overhead(self) -> int:
        return sum(map(len, self.controls))

    def join(self, *texts: Ragged) -> tuple[Ragged, Ragged]:
        """The ids and the segments of the whole sequences."""
        ids: list[Ragged | Tokens] = [self.controls[0]]
        segments: list[Ragged | Tokens] = [self.control_segments[0]]
        for number, (text, segment) in enumerate(zip(texts, self.text_segments, strict=True), 1):
            ids += [text, self.controls[number]]
            filled = Ragged(np.full_like(text.values, segment), text.lengths)
            segments += [filled, self.control_segments[number]]
        return Ragged.join(*ids), Ragged.join(*segments)


class Tokenizer:
    """A checkpoint's tokenizer. Control tokens are added by id, by whoever builds a sequence.

    Attributes:
      start, end: What a sequence begins and ends with, such as `[CLS]` and `[SEP]`.
      longest: The most tokens that its settings allow.
      chat_template: The default one, if there is one.
      after_reply: The added tokens with which that follows a reply, such as `<|im_end|>`.
      first_space: What the caller puts in front of a sequence's first piece; see `for_pieces`.
      mask, unknown: None if the tokenizer has no such token.
      sentinels: What stands for the first gap in a T5's input, for the second, and so on.
    """

    def __init__(self, folder: Path, *, vocabulary: int, t5: bool = False) -> None:
        """Loads from `folder`, for a model with `vocabulary` embeddings."""
        self.folder, self.vocabulary = folder, vocabulary
        description = describe_tokenizer(folder, vocabulary=vocabulary, t5=t5)
        self._backend, self._roles = _backend_of(description), description.roles
        self._controls, self._control_names = description.controls, description.control_names
        self._gives_segments = description.gives_segments
        self.start = _first(self._roles["cls_token"], self._roles["bos_token"])
        self.end = _first(self._roles["sep_token"], self._roles["eos_token"])
        self.mask, self.unknown = self._roles["mask_token"], self._roles["unk_token"]
        self.sentinels, self.longest = description.sentinels, description.longest
        self.chat_template, self.after_reply = description.chat_template, description.after_reply
        self._adds_space, self._misnamed = description.adds_space, description.misnamed
        self.first_space = ""
        self._is_spelled: dict[str, bool] = {}

    @functools.cached_property
    def for_pieces(self) -> "Tokenizer":
        """One whose pieces, once joined, have the spaces of the whole text and no others.

        SentencePiece puts a space in front of whatever it is given. The result does not, and has
        that space as its `first_space`.
        """
        if not self._adds_space:
            return self
        state = json.loads(self._backend.to_str())
        for stage in ("normalizer", "pre_tokenizer"):
            state[stage] = json.loads(json.dumps(state[stage]), object_hook=_without_first_space)
        other = copy.copy(self)
        other._backend = tokenizers.Tokenizer.from_str(json.dumps(state))
        other._backend.encode_special_tokens = True
        other._adds_space, other.first_space = False, " "
        # Some drop the spaces that they are given, and so cannot do without their own.
        return other if other.piece(" a a") == self.piece("a a") else self

    def control(self, role: str) -> int:
        """The id of the `start`, `end` or `mask` token, which a method cannot do without."""
        token = getattr(self, role)
        if token is None or token >= self.vocabulary:
            raise PromptjaxError(
                f"The tokenizer in {self.folder} has no {role} token that the model knows."
            )
        return token

    def layout(self, *, pair: bool) -> Layout:
        """How this tokenizer itself encloses a text, or joins a pair."""
        sample = self._backend.encode("a", "a" if pair else None)
        types = sample.type_ids if self._gives_segments else [0] * len(sample)
        owners = sample.sequence_ids
        starts = [owners.index(number) for number in range(1 + pair)]
        stops = [start + owners.count(number) for number, start in enumerate(starts)]
        gaps = list(map(slice, [0, *stops], [*starts, None]))
        return Layout(
            controls=tuple(tuple(sample.ids[gap]) for gap in gaps),
            control_segments=tuple(tuple(types[gap]) for gap in gaps),
            text_segments=tuple(types[start] for start in starts),
        )

    def piece(self, text: str) -> tuple[int, ...]:
        """The ids of one stretch of a prompt."""
        return tuple(self.encode([text]).ids.values.tolist())

    @property
    def lacks_capitals(self) -> bool:
        """Whether it keeps case and yet knows no capital letters, as bert-base-chinese does."""
        return self.unknown in self.piece("Good") and self.unknown not in self.piece("good")

    def names(self, ids: Sequence[int]) -> list[str]:
        """Tokens as the vocabulary writes them."""
        names = (self._control_names.get(each) or self._backend.id_to_token(each) for each in ids)
        return list(map(str, names))

    def fingerprint(self) -> str:
        """Tells this vocabulary, and its way with words, from others, whatever its file format."""
        return self._fingerprint(_SAMPLE)

    def has_fingerprint(self, saved: str) -> bool:
        """Also if that was taken while transformers dropped this tokenizer's spaces."""
        if saved == self.fingerprint():
            return True
        if spaceless := self._misnamed and saved == self._fingerprint(_SAMPLE.replace(" ", "")):
            _log.warning(
                "warning: this classifier was made while transformers dropped the spaces from its "
                "model's texts. They are read now, so its answers differ. Fit it again."
            )
        return spaceless

    def _fingerprint(self, sample: str) -> str:
        return digest([self.names(range(self.vocabulary)), self.piece(sample)])

    def as_files(self, *, longest: int, segments: bool) -> dict[str, str]:
        """Files from which transformers strips, reads and truncates a text as we do.

        The checkpoint's own would let a text spell a control token, and would be read by the
        defaults of the tokenizer's class.
        """
        state = json.loads(self._backend.to_str())
        # Added tokens are normalised too, so stripping would spoil those of white space.
        if all(t["content"] == t["content"].strip() for t in state["added_tokens"]):
            strip = {"type": "Strip", "strip_left": True, "strip_right": True}
            steps = [strip, *filter(None, [state["normalizer"]])]
            state["normalizer"] = {"type": "Sequence", "normalizers": steps}
        roles = {r: self._backend.id_to_token(n) for r, n in self._roles.items() if n is not None}
        settings = {
            "tokenizer_class": "PreTrainedTokenizerFast",
            "model_max_length": longest,
            "model_input_names": ["input_ids", *["token_type_ids"] * segments, "attention_mask"],
            "split_special_tokens": True,
            **{role: name for role, name in roles.items() if name},
        }
        return {
            "tokenizer.json": json.dumps(state),
            "tokenizer_config.json": json.dumps(settings, indent=2) + "\n",
        }

    def spell(self, ids: Sequence[int]) -> str | None:
        """Tokens as the continuation of a text, or None unless all are ordinary ones."""
        pieces = [self._backend.id_to_token(token) for token in ids]
        if None in pieces or not self._controls.isdisjoint(ids):
            return None
        # A decoder drops the space before a first piece, and leaves its ## in.
        return self._backend.decoder.decode(["x", *pieces])[1:]

    def encode(
        self, texts: Sequence[str], *, limit: int | None = None, offsets: bool = False
    ) -> Encoded:
        """The first `limit` tokens of each text. The rest of a long text is never tokenised.

        Only with `offsets` do the encodings know their characters and words, which takes time.
        """
        first_cut = None if limit is None else 8 * (limit + _MARGIN)
        encodings = self._encode([text[:first_cut] for text in texts], offsets)
        for index, text in enumerate(texts):
            cut = first_cut
            while limit and cut and cut < len(text) and len(encodings[index]) < limit + _MARGIN:
                cut *= 4
                [encodings[index]] = self._encode([text[:cut]], offsets)
        ids = Ragged.of(encoding.ids[:limit] for encoding in encodings)
        # JAX does not raise on an index that is out of range.
        if ids.values.max(initial=0) >= self.vocabulary:
            raise PromptjaxError(
                f"The tokenizer in {self.folder} gives the id {ids.values.max()}, but the model "
                f"has {self.vocabulary} tokens; they do not belong together."
            )
        return Encoded(ids, ids.lengths < [len(encoding) for encoding in encodings], encodings)

    def count_unknown(self, texts: Sequence[str], *, limit: int) -> int:
        """Among the first `limit` tokens of each. Most texts need not be tokenised to tell."""
        if self.unknown is None:
            return 0
        characters = {*"".join(texts)}
        if new := list(characters - self._is_spelled.keys()):
            ids = self.encode([f"{each} a{each}" for each in new]).ids
            self._is_spelled |= zip(new, ids.sum(ids.values == self.unknown) == 0, strict=True)
        odd = {each for each in characters if not self._is_spelled[each]}
        doubtful = [text for text in texts if not odd.isdisjoint(text) or _LONG_WORD.search(text)]
        return int(np.sum(self.encode(doubtful, limit=limit).ids.values == self.unknown))

    def _encode(self, texts: Sequence[str], offsets: bool) -> list[tokenizers.Encoding]:
        # A lone surrogate, as from half an emoji in JSON, is not text to the tokenizer.
        clean = [
            text if text.isascii() else text.encode(errors="replace").decode() for text in texts
        ]
        encode = self._backend.encode_batch if offsets else self._backend.encode_batch_fast
        return encode(clean, add_special_tokens=False)


def _first(*tokens: int | None) -> int | None:
    return next((token for token in tokens if token is not None), None)


def _without_first_space(step: dict[str, Any]) -> dict[str, Any]:
    """Turns off each of the three ways in which a step of a tokenizer may add it."""
    if step.get("type") == "Metaspace":
        return step | {"prepend_scheme": "never"}
    doubles = step.get("type") == "Replace" and step["pattern"] == {"Regex": rf"\A{SPACE}"}
    if doubles or step.get("type") == "Prepend":
        return {"type": "Sequence", "normalizers": []}
    return step


def _backend_of(description: Description) -> tokenizers.Tokenizer:
    backend = tokenizers.Tokenizer.from_str(description.backend)
    backend.encode_special_tokens = True
    backend.no_truncation()
    backend.no_padding()
    # Two models in a row with one vocabulary get one copy. A multilingual one takes 300 MB.
    if (pieces := description.pieces) is not None:
        if pieces not in _last_vocabulary:
            _last_vocabulary.clear()
        backend.model = _last_vocabulary.setdefault(pieces, backend.model)
    return backend
