"""A tokenizer for conversations, which keeps a chat template's control tokens from users' words."""

import json
from collections.abc import Sequence

import tokenizers

from promptjax.models import chat_template
from promptjax.models.tokenizer import Tokenizer
from promptjax.models.tokenizer_files import SPACE, load_tokenizer


class ChatTokenizer(Tokenizer):
    """Reads a piece as it stands inside a conversation, and never as a control token.

    Beside the special tokens, these are the added ones that the template names, such as `<think>`.
    """

    def __init__(self, tokenizer: Tokenizer) -> None:
        super().__init__(tokenizer.folder, vocabulary=tokenizer.vocabulary)
        loaded = load_tokenizer(tokenizer.folder)
        self._loaded, template = loaded, loaded.get_chat_template()
        state = json.loads(tokenizer.for_pieces._backend.to_str())
        for token in state["added_tokens"]:
            token["special"] |= bool(token["content"].strip()) and token["content"] in template
        self._markup = {token["id"] for token in state["added_tokens"] if token["special"]}
        self._markup |= self._controls
        self._backend = tokenizers.Tokenizer.from_str(json.dumps(state))
        self._backend.encode_special_tokens = True
        self._armed = tokenizers.Tokenizer.from_str(loaded.backend_tokenizer.to_str())

    def render(self, turns: Sequence[chat_template.Turn], *, generation_prompt: bool) -> str:
        return chat_template.render(self._loaded, turns, generation_prompt=generation_prompt)

    def split(self, rendered: str, *, second_space: bool) -> list[int | str]:
        """A rendered conversation as its control tokens and the stretches between them.

        A stretch gets the space that the checkpoint's own tokenizer puts in front of it, if any.
        One that starts with a space already gets it only with `second_space`.
        """

        def stretch(text: str, spelling: str) -> str:
            written, read = len(text) - len(text.lstrip(" ")), spelling.lstrip(SPACE)
            is_added = len(spelling) - len(read) > written and (second_space or not written)
            return " " * is_added + text

        encoding = self._armed.encode(rendered, add_special_tokens=False)
        parts: list[int | str] = []
        done, spelling = 0, ""
        for token, name, (start, stop) in zip(
            encoding.ids, encoding.tokens, encoding.offsets, strict=True
        ):
            # A character that the vocabulary lacks also gives a control token, the unknown one.
            if token in self._markup and name.strip() in rendered[start:stop]:
                parts += [stretch(rendered[done:start], spelling), token]
                done, spelling = stop, ""
            else:
                spelling += name
        return [part for part in [*parts, stretch(rendered[done:], spelling)] if part != ""]
