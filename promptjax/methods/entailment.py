"""NLI (Yin et al. 2019): does the text entail the template's statement?"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from promptjax.core.inputs import Pattern
from promptjax.core.ragged import Tokens
from promptjax.engines.encoder import Rows
from promptjax.engines.pooling import pooled_states
from promptjax.methods.pairs import Pairs
from promptjax.methods.statements import read_statements, unknown_token_notes
from promptjax.models.backbone import Backbone
from promptjax.models.language_model import LanguageModel
from promptjax.prompts.task import Prompts


def judge_entailment(model: Backbone, rows: Rows, _: object) -> Float[Array, "rows reads"]:
    config = model.config
    logits = model.head("entailment", pooled_states(model, rows, (config.class_pooling,)))
    others = jnp.delete(logits, config.entailment, axis=-1)
    return logits[..., config.entailment] - jax.nn.logsumexp(others, axis=-1)


class Entailment(Pairs):
    """Scores a word by the log odds of entailment. The text is the premise in any template."""

    def __init__(
        self, model: LanguageModel, prompts: Prompts, *, max_length: int | None = None
    ) -> None:
        tokenizer = model.tokenizer
        statements: Sequence[Tokens | Pattern]
        if prompts.for_pairs:
            words = prompts.verbalizer.flat_words
            statements = [each.hypothesis(word) for each in prompts.templates for word in words]
        else:
            statements = read_statements(prompts, lambda s: tokenizer.encode(s).ids, method="nli")
        self.notes = unknown_token_notes(prompts.verbalizer.flat_words, tokenizer)
        super().__init__(
            model,
            prompts.verbalizer,
            [(statement, True) for statement in statements],
            layout=tokenizer.layout(pair=True),
            judge=judge_entailment,
            head="entailment",
            method="nli",
            max_length=max_length,
        )
