"""What NSP and NLI share: a model judges a text and a statement in one sequence."""

from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Array, Bool, Float, Int

from promptjax.core.inputs import TEXT_ALONE, Form, Pattern, Text
from promptjax.core.progress import Progress, silent
from promptjax.core.ragged import Ragged, Tokens
from promptjax.core.scores import Scores
from promptjax.engines.encoder import Rows, run_encoder
from promptjax.engines.texts import Texts
from promptjax.models.backbone import Backbone
from promptjax.models.language_model import LanguageModel
from promptjax.models.tokenizer import Layout
from promptjax.prompts.rendering import text_limit
from promptjax.prompts.verbalizer import Verbalizer


class Pairs:
    """Scores every text beside every statement."""

    notes: Sequence[str] = ()

    def __init__(
        self,
        model: LanguageModel,
        verbalizer: Verbalizer,
        statements: Sequence[tuple[Tokens | Pattern, bool]],
        *,
        layout: Layout,
        judge: Callable[[Backbone, Rows, object], Float[Array, "rows reads"]],
        head: str,
        method: str,
        max_length: int | None,
    ) -> None:
        """`statements` go by template and then by word, each with whether the text comes first.

        Those that hold a text's pair are patterns, and share the limit with the text.
        """
        self._tokenizer, self._verbalizer = model.tokenizer, verbalizer
        self._statements, self._layout, self._judge = statements, layout, judge
        patterns = [each for each, _ in statements if isinstance(each, Pattern)]
        self._forms: list[Form] = [TEXT_ALONE, *patterns] if patterns else [""]
        overhead = layout.overhead + (0 if patterns else max(len(each) for each, _ in statements))
        self.limit = text_limit(max_length, context=model.config.context, overhead=overhead)
        model.require_head(head, f"The {method} method")
        self._runner = model.runner(head)

    def __call__(
        self,
        texts: Sequence[Text],
        progress: Progress = silent,
        wanted: Bool[np.ndarray, "text class"] | None = None,
    ) -> Scores:
        """Only the `wanted` classes of a text are run, and its others score NaN."""
        tokens = Texts(texts, self._tokenizer, limit=self.limit, forms=self._forms)
        verbalizer = self._verbalizer
        if wanted is None:
            wanted = np.ones((len(texts), len(verbalizer.classes)), bool)
        by_word = np.repeat(wanted[tokens.present], list(map(len, verbalizer.words)), axis=1).T
        chosen = np.tile(by_word, (len(self._statements) // len(by_word), 1, 1))
        scores = np.zeros(chosen.shape)
        if chosen.any():
            each = zip(self._statements, chosen.reshape(-1, len(tokens)), strict=True)
            pairs = [self._join(tokens, np.flatnonzero(own), *statement) for statement, own in each]
            ids, segments = map(Ragged.stack, zip(*pairs, strict=True))
            scores[chosen] = run_encoder(
                self._runner,
                self._judge,
                ids=ids,
                reads=Ragged.tile([0], len(ids)),
                segments=segments,
                progress=progress,
            )
        result = tokens.scores(verbalizer.pool(scores.swapaxes(1, 2)))
        result.raw[:, ~wanted] = np.nan
        return result

    def _join(
        self,
        tokens: Texts,
        rows: Int[np.ndarray, " chosen"],
        statement: Tokens | Pattern,
        text_first: bool,
    ) -> tuple[Ragged, Ragged]:
        texts = tokens.ids[self._forms[0]].take(rows)
        if isinstance(statement, Pattern):
            statements = tokens.ids[statement].take(rows)
        else:
            statements = Ragged.tile(statement, len(rows))
        return self._layout.join(*((texts, statements) if text_first else (statements, texts)))
