"""What every method does with users' texts on the way in and with their scores on the way out."""

from collections.abc import Iterable, Sequence

import numpy as np
from jaxtyping import Float

from promptjax.core.inputs import PAIR_ALONE, TEXT_ALONE, Form, Pattern, Text, in_form
from promptjax.core.scores import Scores
from promptjax.engines.cutting import cut_parts
from promptjax.errors import PromptjaxError
from promptjax.models.tokenizer import Tokenizer
from promptjax.runtime import hosts


class Texts:
    """Texts as tokens, stripped and cut to `limit`, with the empty ones set aside.

    Attributes:
      present: The numbers of the texts that have tokens.
      ids: Their tokens, by the form that they take in a prompt.
      shortened: Whether each of all the texts was cut.
    """

    def __init__(
        self,
        texts: Sequence[Text],
        tokenizer: Tokenizer,
        *,
        limit: int,
        forms: Iterable[Form] = ("",),
        fair: bool = True,
    ) -> None:
        """A text shares `limit` with its pair.

        If `fair`, the longest of its parts are cut first. If not, it is cut as transformers
        would: the joined parts lose their end, and the longer of a pair is cut first.
        """
        hosts.require_same("their texts", list(texts))
        forms = list(dict.fromkeys(forms))
        patterns = [form for form in forms if isinstance(form, Pattern)]
        room = limit - max((len(tokenizer.piece(p.fill("", ""))) for p in patterns), default=0)
        if room < 1:
            raise PromptjaxError(
                f"The template's words beside {{pair}} fill the {limit} tokens that a pair may "
                "have. Shorten them, or raise `max_length`."
            )
        stripped = [text.strip() for text in texts]
        fitted = (
            cut_parts(stripped, tokenizer, limit=room) if fair else [(t, False) for t in stripped]
        )
        by_form = {
            form: tokenizer.encode([in_form(text, form) for text, _ in fitted], limit=limit)
            for form in forms
        }
        encoded = by_form.values()
        self.present = np.flatnonzero(np.all([e.ids.lengths > 0 for e in encoded], axis=0))
        self.ids = {form: e.ids.take(self.present) for form, e in by_form.items()}
        was_cut = np.array([was_cut for _, was_cut in fitted], bool)
        self.shortened = np.any([was_cut, *(e.shortened for e in encoded)], axis=0)

        if not fair and PAIR_ALONE in forms:
            first, second = self.ids[TEXT_ALONE], self.ids[PAIR_ALONE]
            self.shortened[self.present] |= first.lengths + second.lengths > limit
            self.ids[TEXT_ALONE] = first.first(np.maximum(limit // 2, limit - second.lengths))

        # Where the pair stands apart, the two must fit together whatever tokens they have got.
        apart = [pattern for pattern in patterns if not pattern.holds_text]
        for pattern in apart:
            others = [p for p in patterns if p.holds_text and not p.holds_pair]
            taken = np.max([self.ids[other].lengths for other in others], axis=0)
            self.ids[pattern] = self.ids[pattern].first(limit - taken)

    def __len__(self) -> int:
        return len(self.present)

    def spread(
        self, values: Float[np.ndarray, "template present *rest"]
    ) -> Float[np.ndarray, "template text *rest"]:
        """With NaN put in for the empty texts. Stops if the model gave anything not finite."""
        require_finite(values)
        shape = (len(values), len(self.shortened), *values.shape[2:])
        spread = np.full(shape, np.nan, values.dtype)
        spread[:, self.present] = values
        return spread

    def scores(
        self,
        raw: Float[np.ndarray, "template present class"],
        states: Float[np.ndarray, "template present features"] | None = None,
    ) -> Scores:
        states = None if states is None else self.spread(states)
        return Scores(self.spread(raw.astype(np.float64)), self.shortened, states)


def require_finite(values: Float[np.ndarray, "*any"]) -> None:
    if not np.isfinite(values).all():
        raise PromptjaxError(
            "The model gave a score that is not finite. Try `dtype=float32`; if that is "
            "what ran, the checkpoint's weights are damaged."
        )
