"""NSP-BERT (Sun et al. 2021): does the text go with the template's statement?"""

from jaxtyping import Array, Float

from promptjax.engines.encoder import Rows, read_states
from promptjax.methods.pairs import Pairs
from promptjax.models.backbone import Backbone
from promptjax.models.language_model import LanguageModel
from promptjax.models.tokenizer import Layout
from promptjax.prompts.rendering import statement_tokens
from promptjax.prompts.task import Prompts


def judge_pairs(model: Backbone, rows: Rows, _: object) -> Float[Array, "rows reads"]:
    logits = model.head("next_sentence", read_states(model, rows))
    return logits[..., 0] - logits[..., 1]


class NextSentence(Pairs):
    """Scores a word by the logit of "is next" minus that of "is not next"."""

    def __init__(
        self, model: LanguageModel, prompts: Prompts, *, max_length: int | None = None
    ) -> None:
        model.require_kind("masked", "The nsp method")
        for template in prompts.templates:
            template.require_no_pair("nsp")
            template.require_one_side("nsp")
        start, end = map(model.tokenizer.control, ("start", "end"))
        statements = [
            (statement, template.text_first)
            for template in prompts.templates
            for statement in statement_tokens(template, prompts.verbalizer, model.tokenizer)
        ]
        super().__init__(
            model,
            prompts.verbalizer,
            statements,
            # As the head was trained: [CLS] first [SEP] second [SEP].
            layout=Layout(((start,), (end,), (end,)), ((0,), (0,), (1,)), (0, 1)),
            judge=judge_pairs,
            head="next_sentence",
            method="nsp",
            max_length=max_length,
        )
