"""Direct and channel scoring (Min et al. 2021), with or without demonstrations."""

import functools
from collections.abc import Sequence

import numpy as np

from promptjax.core.inputs import Text
from promptjax.core.progress import Progress, silent
from promptjax.core.ragged import Tokens
from promptjax.core.scores import Scores
from promptjax.engines.branches import Prompt
from promptjax.engines.cutting import cut_parts
from promptjax.engines.decoder import Decoder
from promptjax.engines.encoder_decoder import ChannelReplies, Controls, DirectReplies
from promptjax.engines.texts import Texts
from promptjax.engines.trees import common_length
from promptjax.methods.demonstrations import default_limit, note_shortened, note_used, require_room
from promptjax.models.language_model import LanguageModel
from promptjax.models.tokenizer import Tokenizer
from promptjax.prompts.pieces import Pieces, piece_tokenizer
from promptjax.prompts.rendering import text_limit
from promptjax.prompts.task import Example, Prompts


def start_token(tokenizer: Tokenizer) -> int:
    """What a causal model reads first. Without a start token, it learnt texts after end tokens."""
    return tokenizer.control("end" if tokenizer.start is None else "start")


class Causal:
    """Scores a statement given the text (direct), or the text given a statement (channel).

    An encoder-decoder reads the demonstrations and the first piece, and decodes the second.

    Attributes:
      notes: How many demonstrations were used, and whether any were shortened.
      used: The most demonstrations that any template shows, which are the last ones.
      prompts, forms: What surrounds a text and the form that it takes, for each template, history
        of demonstrations and label word.
    """

    def __init__(
        self,
        model: LanguageModel,
        prompts: Prompts,
        *,
        method: str,
        demos: str = "none",
        demonstrations: Sequence[Example] = (),
        reduction: str = "mean",
        end_token: bool = True,
        max_length: int | None = None,
    ) -> None:
        controls = Controls.of(model) if model.kind == "encoder-decoder" else None
        if controls is None:
            model.require_kind("causal", f"The {method} method")
        self.tokenizer = tokenizer = piece_tokenizer(model, prompts)
        self._verbalizer, self._reduction = prompts.verbalizer, reduction
        self.channel = method == "channel"
        self._start = (
            controls.opening if controls else model.soft_prompt or (start_token(tokenizer),)
        )
        self._end = (tokenizer.control("end"),) if end_token else ()
        self._context = model.config.context
        self.notes: list[str] = []
        self.used = 0

        alone = demos == "none"
        pieces = [
            Pieces(template, prompts, tokenizer, channel=self.channel)
            for template in prompts.templates
        ]
        overhead = max(each.overhead(first=alone) for each in pieces) + len(self._start + self._end)
        if not alone and max_length is None:
            # A short context must still hold one demonstration beside the query.
            max_length = default_limit(self._context // 2 - overhead)
        self.limit = text_limit(max_length, context=self._context, overhead=overhead)

        histories: list[list[Tokens]] = [[()]] * len(pieces)
        if not alone:
            shown = [
                Example(cut_parts([text], tokenizer, limit=self.limit)[0][0], label)
                for text, label in demonstrations
            ]
            histories = [self._histories(each, shown, demos) for each in pieces]
            self.notes += note_shortened(demonstrations, tokenizer, limit=self.limit)
        self._shape = (len(pieces), len(histories[0]), len(prompts.verbalizer.flat_words))
        self.prompts = [
            prompt
            for each, template_histories in zip(pieces, histories, strict=True)
            for history in template_histories
            for prompt in self._around_text(each, history)
        ]
        # Templates differ in whether the text takes a space, and each form has its own tokens.
        self.forms = [p.form(first=alone) for p in pieces for _ in range(np.prod(self._shape[1:]))]
        runner = model.runner("words")
        self._decoder: Decoder | DirectReplies | ChannelReplies
        if controls is None:
            self._decoder = Decoder(runner, self.prompts, forms=self.forms, score_text=self.channel)
        else:
            engine = ChannelReplies if self.channel else DirectReplies
            self._decoder = engine(runner, controls, self.prompts, self.forms)

    def __call__(self, texts: Sequence[Text], progress: Progress = silent) -> Scores:
        tokens = Texts(texts, self.tokenizer, limit=self.limit, forms=self.forms)
        scores = self._decoder(tokens.ids, progress)
        if self._reduction == "mean":
            for row, prompt, form in zip(scores, self.prompts, self.forms, strict=True):
                ending = len(prompt.after) - prompt.unscored
                row /= ending + tokens.ids[form].lengths * self.channel
        by_word = scores.reshape(*self._shape, len(tokens)).swapaxes(-1, -2)
        return tokens.scores(self._verbalizer.pool(by_word).sum(axis=1))

    def _around_text(self, pieces: Pieces, history: Tokens) -> list[Prompt]:
        """The prompt of each label word, after the demonstrations in `history`."""
        before, first = self._start + history, not history
        if self.channel:
            return [Prompt(before + each, self._end) for each in pieces.statements(first=first)]
        endings = [statement + self._end for statement in pieces.statements(first=False)]
        # Where one ending is the start of another, its last token is still scored.
        shared = min(common_length(min(endings), max(endings)), min(map(len, endings)) - 1)
        return [Prompt(before + pieces.lead(first=first), ending, shared) for ending in endings]

    def _histories(
        self, pieces: Pieces, demonstrations: Sequence[Example], demos: str
    ) -> list[Tokens]:
        """What precedes the query: all demonstrations that fit, or each of them alone.

        Room is kept for the longest query there could be, so no score depends on another row.
        """
        room = self._context - len(self._start + self._end) - pieces.overhead(first=False)
        room -= self.limit
        if demos == "ensemble":
            histories = [
                pieces.demonstration(d, first=True, limit=self.limit) for d in demonstrations
            ]
            used = len(histories) if max(map(len, histories)) <= room else 0
        else:
            history, used = pieces.concatenate(demonstrations, room=room, limit=self.limit)
            histories = [history]
        require_room(used, context=self._context, limit=self.limit)
        self.used = max(self.used, used)
        note = note_used(used, len(demonstrations), demos=demos, template=pieces.template)
        if note not in self.notes:
            self.notes.append(note)
        return histories


Direct = functools.partial(Causal, method="direct")
Channel = functools.partial(Causal, method="channel")
