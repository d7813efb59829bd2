"""A tokenizer for conversations, which keeps a chat template's control tokens from users' words."""

import datetime
import json
from collections.abc import Mapping, Sequence
from typing import Any

import tokenizers

from promptjax.models.tokenizer import Tokenizer
from promptjax.models.tokenizer_files import load_tokenizer

# Some templates write today's date, with which scores would change from day to day.
_TODAY = datetime.date(2024, 7, 26)
# SentencePiece vocabularies put a space in front of whatever they are given. These turn that off.
_NO_FIRST_SPACE = {"Metaspace": {"prepend_scheme": "never"}, "Prepend": {"prepend": ""}}


class ChatTokenizer(Tokenizer):
    """Reads a piece as it stands inside a conversation, and never as a control token.

    Beside the special tokens, these are the added ones that the template names, such as `<think>`.
    """

    def __init__(self, tokenizer: Tokenizer) -> None:
        super().__init__(tokenizer.folder, vocabulary=tokenizer.vocabulary)
        loaded = load_tokenizer(tokenizer.folder)
        self._loaded, template = loaded, loaded.get_chat_template()
        state = json.loads(self._backend.to_str(), object_hook=_without_first_space)
        for token in state["added_tokens"]:
            token["special"] |= bool(token["content"].strip()) and token["content"] in template
        self._markup = {token["id"] for token in state["added_tokens"] if token["special"]}
        self._markup |= self._controls
        self._backend = tokenizers.Tokenizer.from_str(json.dumps(state))
        self._backend.encode_special_tokens = True
        self._armed = tokenizers.Tokenizer.from_str(loaded.backend_tokenizer.to_str())

    def render(self, messages: Sequence[Mapping[str, str]]) -> str:
        """The conversation as the chat template writes it, without thinking where it can."""
        return self._loaded.apply_chat_template(
            list(messages), tokenize=False, enable_thinking=False, strftime_now=_TODAY.strftime
        )

    def split(self, rendered: str) -> list[int | str]:
        """A rendered conversation as its control tokens and the stretches between them."""
        encoding = self._armed.encode(rendered, add_special_tokens=False)
        parts: list[int | str] = []
        done, opening = 0, None
        for token, name, (start, stop) in zip(
            encoding.ids, encoding.tokens, encoding.offsets, strict=True
        ):
            # A character that the vocabulary lacks also gives a control token, the unknown one.
            if token in self._markup and name.strip() in rendered[start:stop]:
                parts += [_stretch(rendered[done:start], opening), token]
                done, opening = stop, None
            else:
                opening = opening or name
        return [part for part in [*parts, _stretch(rendered[done:], opening)] if part != ""]


def _stretch(text: str, first_token: str | None) -> str:
    """With the space in front that the checkpoint's own tokenizer gave it, if any."""
    return " " + text.removeprefix(" ") if (first_token or "").startswith("▁") else text


def _without_first_space(part: dict[str, Any]) -> dict[str, Any]:
    return part | _NO_FIRST_SPACE.get(part.get("type", ""), {})
