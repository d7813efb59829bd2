"""Scores each class as a chat model's reply to the text."""

import bisect
import functools
from collections.abc import Sequence

from promptjax.core.inputs import Text
from promptjax.core.progress import Progress, silent
from promptjax.core.scores import Scores
from promptjax.engines.branches import Prompt
from promptjax.engines.cutting import cut_to_string
from promptjax.engines.decoder import Decoder
from promptjax.engines.texts import Texts
from promptjax.errors import PromptjaxError
from promptjax.methods.demonstrations import default_limit, note_shortened, note_used, require_room
from promptjax.models.chat_tokenizer import ChatTokenizer
from promptjax.models.language_model import LanguageModel
from promptjax.prompts.chat import Conversation, Dialogue
from promptjax.prompts.rendering import text_limit
from promptjax.prompts.task import Example, Prompts

# Making one copies a vocabulary twice, and a sweep makes a scorer for each template and seed.
_chat_tokenizer = functools.lru_cache(maxsize=1)(ChatTokenizer)


class Chat:
    """A label word scores the summed log-probability of its tokens and of the end of the turn.

    Attributes:
      notes: How many demonstrations were used, and whether any were shortened.
      used: The most demonstrations that any template shows, which are the last ones.
    """

    def __init__(
        self,
        model: LanguageModel,
        prompts: Prompts,
        *,
        demos: str = "none",
        demonstrations: Sequence[Example] = (),
        max_length: int | None = None,
    ) -> None:
        model.fetch_chat_template()
        if not model.chats:
            other = (
                ", or `method=direct`" if model.kind == "causal" and "words" in model.heads else ""
            )
            raise PromptjaxError(
                "The chat method needs a causal language model with a chat template, and "
                f"{model.checkpoint.name} is not one. Choose a `model` such as "
                f"HuggingFaceTB/SmolLM2-360M-Instruct{other}."
            )
        self._tokenizer = tokenizer = _chat_tokenizer(model.tokenizer)
        self._verbalizer, self._context = prompts.verbalizer, model.config.context
        self.notes: list[str] = []
        self.used = 0

        conversations = [
            Conversation(each, prompts.verbalizer, tokenizer, exact_joins=prompts.exact_joins)
            for each in prompts.templates
        ]
        dialogues = [[conversation()] for conversation in conversations]
        overhead = max(dialogue.overhead for [dialogue] in dialogues)
        if overhead >= self._context:
            raise PromptjaxError(
                f"The instruction, template and reply take {overhead} tokens, and the model reads "
                f"{self._context}, which leaves none for the text. Shorten the descriptions, or "
                "choose a `model` that reads more."
            )
        if demos != "none" and max_length is None:
            # A short context must still hold one demonstration beside the text.
            empty = [Example("", label) for label in {each.label for each in demonstrations}]
            longest = max(each([example]).overhead for each in conversations for example in empty)
            max_length = default_limit((self._context - longest) // 2)
        self.limit = text_limit(max_length, context=self._context, overhead=overhead)
        if demos != "none":
            examples = [
                Example(cut_to_string(text, tokenizer, limit=self.limit), label)
                for text, label in demonstrations
            ]
            dialogues = [self._show(each, examples, demos) for each in conversations]
            self.notes += note_shortened(demonstrations, tokenizer, limit=self.limit)

        self._shape = (len(dialogues), len(dialogues[0]), len(prompts.verbalizer.flat_words))
        replies = [(each, reply) for row in dialogues for each in row for reply in each.replies]
        self._forms = [each.form for each, _ in replies]
        self._decoder = Decoder(
            model.runner("words"),
            [Prompt(each.before, each.between + r, len(each.between)) for each, r in replies],
            forms=self._forms,
            score_text=False,
        )

    def __call__(self, texts: Sequence[Text], progress: Progress = silent) -> Scores:
        tokens = Texts(texts, self._tokenizer, limit=self.limit, forms=self._forms)
        by_word = self._decoder(tokens.ids, progress).reshape(*self._shape, len(tokens))
        return tokens.scores(self._verbalizer.pool(by_word.swapaxes(-1, -2)).sum(axis=1))

    def _show(
        self, conversation: Conversation, examples: Sequence[Example], demos: str
    ) -> list[Dialogue]:
        """The conversation with all the demonstrations that fit, or with each of them alone.

        Room is kept for the longest text there could be, so no score depends on another row.
        """
        room = self._context - self.limit
        if demos == "ensemble":
            dialogues = [conversation([example]) for example in examples]
            used = len(examples) if all(each.overhead <= room for each in dialogues) else 0
        else:
            counts = range(1, min(len(examples), room) + 1)
            used = bisect.bisect(counts, room, key=lambda n: conversation(examples[-n:]).overhead)
            dialogues = [conversation(examples[len(examples) - used :])]
        require_room(used, context=self._context, limit=self.limit)
        self.used = max(self.used, used)
        note = note_used(used, len(examples), demos=demos, template=conversation.template)
        if note not in self.notes:
            self.notes.append(note)
        return dialogues
