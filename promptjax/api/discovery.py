"""Finds the classes of some texts."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from promptjax.api.arguments import as_inputs
from promptjax.api.warning import teller
from promptjax.data.sampling import sample_present
from promptjax.pipeline.options import FIT_TEXTS, Options
from promptjax.prompts.verbalizer import Labels
from promptjax.workflows import discover as workflow
from promptjax.workflows.model_labelling import llm_of


def discover(
    texts: Iterable[Any],
    *,
    labels: Labels | None = None,
    descriptions: Mapping[str, str] | None = None,
    other: str | None = None,
    **options: Any,
) -> list[dict[str, Any]]:
    """The rows of `promptjax discover`: each class's name, description, share and examples.

    >>> found = discover(frame)
    >>> described = {each["name"]: each["description"] for each in found}
    >>> PromptClassifier(list(described), descriptions=described).fit(frame)

    With known `labels` it has only the classes that those lack. The `options` are `count`,
    `text_column`, `pair_column`, `llm`, `llm_model`, `llm_timeout`, `model`, `revision`, `effort`,
    `dtype`, `batch_tokens`, `cache`, `seed` and `progress`.
    """
    known = (
        None if labels is None else Options(labels=labels, descriptions=descriptions, other=other)
    )
    return discover_among(texts, known, **options)


def discover_among(
    texts: Iterable[Any],
    known: Options | None,
    *,
    count: int | None = None,
    text_column: str | Sequence[str] | None = None,
    pair_column: str | None = None,
    llm: str | None = None,
    llm_model: str | None = None,
    llm_timeout: int | None = None,
    progress: bool = True,
    **given: Any,
) -> list[dict[str, Any]]:
    if unknown := given.keys() - {*workflow.FOR_READING}:
        raise TypeError(f"discover() got an unexpected keyword argument {min(unknown)!r}")
    server = llm_of(llm, llm_model, None, llm_timeout, audit=False)
    if known:
        text_column, pair_column = (
            text_column or known.text_column,
            pair_column or known.pair_column,
        )
    inputs = as_inputs(
        texts, text_column=text_column, pair_column=pair_column, all_prose=True
    ).texts
    drawn = sample_present(inputs, size=FIT_TEXTS, seed=given.get("seed", 0))
    return workflow.discover(
        drawn, given, known, count=count, llm=server, bars=progress, report=teller(progress)
    )
