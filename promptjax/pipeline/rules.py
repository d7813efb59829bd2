"""What `calibration` and `select` do, with scores that may be fresh or stored."""

from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Float, Int

from promptjax.core.inputs import Text
from promptjax.core.scores import CONTENT_FREE, Scores
from promptjax.core.wording import Detail
from promptjax.data.sampling import sample
from promptjax.decisions.by_class import parse_shares
from promptjax.decisions.rule import Rule
from promptjax.decisions.selection import at_random, lowest_perplexity, mutual_information
from promptjax.errors import PromptjaxError
from promptjax.pipeline.options import PERPLEXITY_TEXTS, Options
from promptjax.prompts.task import Prompts


def calibrate_and_select(
    options: Options,
    prompts: Prompts,
    score: Callable[[Sequence[Text]], Scores],
    perplexities: Callable[[Sequence[Text]], Float[np.ndarray, " template"]],
    texts: Sequence[Text],
) -> tuple[Rule, int | None, list[str]]:
    """The papers' decision, the template that it selects for all texts if any, and notes."""
    classes = prompts.verbalizer.classes
    shares = None if options.prior is None else parse_shares(options.prior, classes)
    select = options.select or "ensemble"
    calibration = options.calibration or ("none" if shares is None else "prior")

    def raw(texts: Sequence[Text]) -> Float[np.ndarray, "template text class"]:
        scores = score(texts)
        return scores.raw[:, scores.present]

    basis = {"none": [], "content_free": [CONTENT_FREE]}.get(calibration, texts)
    rule, template = Rule.fit(raw(basis), calibration=calibration, shares=shares), None
    if select == "mi":
        template = int(informations(rule.calibrated(raw(texts))).argmax())
    elif select == "ppl_global":
        few = sample(texts, size=PERPLEXITY_TEXTS, seed=options.seed)
        template = int(perplexities(few).argmin())

    if select.startswith("ppl"):
        select += f" ({'with' if options.special_tokens else 'without'} special tokens)"
    if template is not None:
        select += f", which chose {prompts.templates[template]}"
    selection = f"selection: {select}"
    notes = [Detail(selection) if template is None else selection]
    return rule, template, [*notes, Detail(f"calibration: {calibration}")]


def choose_templates(
    options: Options,
    texts: Sequence[Text],
    perplexities: Callable[[], Float[np.ndarray, "template text class"]],
    *,
    templates: int,
    selected: int | None,
) -> Int[np.ndarray, " text"] | None:
    """Each text's template, or None if all are averaged. `selected` is one for all texts."""
    if options.select == "ppl" and templates > 1:
        return lowest_perplexity(perplexities())
    if options.select in ("ppl", "random"):  # Of a single template, any choice takes that one.
        return at_random(texts, templates=templates, seed=options.seed)
    return None if selected is None else np.full(len(texts), selected)


def informations(
    scores: Float[np.ndarray, "template text class"],
) -> Float[np.ndarray, " template"]:
    if scores.shape[1] < 2:
        raise PromptjaxError("`select=mi` compares texts with each other, and needs at least two.")
    return mutual_information(scores)
