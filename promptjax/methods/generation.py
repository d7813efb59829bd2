"""Templates written by a T5, which fills the gaps on both sides of a label word (Lu et al.)."""

import collections
import dataclasses
import re
from collections.abc import Sequence

import numpy as np

from promptjax.core.inputs import Text
from promptjax.core.progress import Progress, silent
from promptjax.core.ragged import Ragged
from promptjax.engines.beam_search import BeamSettings, beam_search
from promptjax.engines.encoder_decoder import Controls
from promptjax.engines.texts import Texts
from promptjax.errors import PromptjaxError
from promptjax.models.language_model import LanguageModel
from promptjax.models.tokenizer import Tokenizer
from promptjax.prompts.rendering import text_limit, word_tokens
from promptjax.prompts.template import Template
from promptjax.prompts.verbalizer import Verbalizer

# The most tokens in a filling, its three sentinels included.
_STEPS = 20

_CHINESE = re.compile("[\u3001-\u303f\u3400-\u9fff\uff00-\uffef]")
_SPACE_NOT_BETWEEN_WORDS = re.compile("(?<![A-Za-z0-9]) | (?![A-Za-z0-9])")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Generated:
    """Templates, the most often chosen first, and what went into them.

    Attributes:
      texts, shortened: How many texts had tokens, and how many of those were cut.
      fillings: Two for each pair of a text and a word, one in either order.
      unusable: The fillings that were unfinished or held an unknown or a control token.
      chosen: The pairs that had a usable filling.
    """

    templates: tuple[Template, ...]
    texts: int
    shortened: int
    fillings: int
    unusable: int
    chosen: int


class TemplateGenerator:
    """Has a T5 complete `text <0> word <1>` and `<0> word <1> text`, and keeps the likelier."""

    def __init__(
        self,
        model: LanguageModel,
        verbalizer: Verbalizer,
        *,
        beams: int,
        max_length: int | None = None,
    ) -> None:
        if model.kind != "encoder-decoder":
            raise PromptjaxError(
                f"`generator` must be a T5, such as google-t5/t5-base, and "
                f"{model.checkpoint.name} is not one."
            )
        self._model, tokenizer = model, model.tokenizer
        if not tokenizer.sentinels:
            raise PromptjaxError(
                f"The tokenizer in {tokenizer.folder} lacks the sentinels <extra_id_0> to "
                "<extra_id_2>, or extra0 to extra2, that mark the gaps for a T5 to fill. Choose "
                "another `generator`."
            )
        first_words = verbalizer.first_words()
        self._words = first_words.flat_words
        left, right, closing = tokenizer.sentinels[:3]
        self._gaps = [
            (left, *tokens, right) for tokens in word_tokens(first_words, tokenizer, space="")
        ]
        self._opening, self._end, start = Controls.of(model)
        overhead = len(self._opening) + max(map(len, self._gaps)) + 1
        self.limit = text_limit(max_length, context=model.config.context, overhead=overhead)
        self._runner = model.runner()
        self._search = BeamSettings(
            beams=beams, steps=_STEPS, start=start, ends=(closing, self._end)
        )

    def __call__(self, texts: Sequence[Text], progress: Progress = silent) -> Generated:
        tokenizer = self._model.tokenizer
        encoded = Texts(texts, tokenizer, limit=self.limit)
        if not len(encoded):
            raise PromptjaxError("The generator can read nothing in the texts; check the column.")
        ids = encoded.ids[""]
        inputs = [
            Ragged.join(self._opening, *pieces, [self._end])
            for gap in self._gaps
            for pieces in ((ids, gap), (gap, ids))
        ]
        fillings, scores = beam_search(self._runner, Ragged.stack(inputs), self._search, progress)

        # Going from the likeliest filling down, the first usable one of a pair is its best.
        best: dict[tuple[int, int], Template] = {}
        unusable = 0
        for index in np.argsort(-scores, kind="stable"):
            word, order, text = map(int, np.unravel_index(index, (len(self._words), 2, len(ids))))
            if spans := read_spans(fillings[index], tokenizer):
                template = write_template(*spans, word=self._words[word], text_first=order == 0)
                best.setdefault((text, word), template)
            else:
                unusable += 1
        if not best:
            raise PromptjaxError(
                f"None of the {unusable} fillings by {self._model.checkpoint.name} makes a "
                "template. The `generator` must know the texts' language and still fill gaps, "
                "which a T5 that was tuned for another job has often unlearnt."
            )
        return Generated(
            templates=tuple(each for each, _ in collections.Counter(best.values()).most_common()),
            texts=len(encoded),
            shortened=int(encoded.shortened.sum()),
            fillings=len(fillings),
            unusable=unusable,
            chosen=len(best),
        )


def read_spans(filling: Sequence[int], tokenizer: Tokenizer) -> tuple[str, str] | None:
    """The two spans of `<0> before <1> after <2>`, or None if the filling is anything else."""
    left, right, closing = tokenizer.sentinels[:3]
    if filling[0] != left or right not in filling or filling[-1] not in (closing, tokenizer.end):
        return None
    middle = filling.index(right)
    before, after = tokenizer.spell(filling[1:middle]), tokenizer.spell(filling[middle + 1 : -1])
    return None if before is None or after is None else (before, after)


def write_template(before: str, after: str, *, word: str, text_first: bool) -> Template:
    """The template that has these spans around its label, spaced as their script is."""
    before, after = (re.sub("[{}]", r"\g<0>\g<0>", span) for span in (before, after))
    statement = before + " {label}" + after
    source = " ".join(("{text}" + statement if text_first else statement + " {text}").split())
    if _CHINESE.search(before + word + after):
        source = _SPACE_NOT_BETWEEN_WORDS.sub("", source)
    return Template.parse(source)
