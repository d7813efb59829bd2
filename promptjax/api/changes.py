"""Arguments that are set after a fit. Those that `load` could change take effect at once."""

import copy
import dataclasses
from collections.abc import Mapping
from typing import Any

from promptjax.decisions.by_class import parse_thresholds
from promptjax.errors import PromptjaxError
from promptjax.pipeline.fitted import Pipeline
from promptjax.pipeline.options import OPTIONS, Affects, Options, names_affecting
from promptjax.pipeline.panel import Panel
from promptjax.saved.classifier import Packed

# Another model would need another fit, so it waits for one, as in any estimator.
_CHANGEABLE = [n for n, o in OPTIONS.items() if o.changeable and o.affects != Affects.CHECKPOINT]
_OF_THE_MODELS = {"dtype", "batch_tokens", "shard"}


def changeable_of(estimator: object) -> dict[str, Any]:
    """Copies, so that a change within a mapping of thresholds shows too."""
    return {name: copy.copy(getattr(estimator, name)) for name in _CHANGEABLE}


def settled_by(options: Options) -> dict[str, Any]:
    """What a fit took for the arguments that it fills in, and that None therefore returns to."""
    names = names_affecting(Affects.INPUT, Affects.SCORES)
    return {name: getattr(options, name) for name in names if OPTIONS[name].default is None}


def with_options(pipeline: Pipeline, changes: Mapping[str, Any]) -> Pipeline:
    """With all that it has learnt. Its models load again only if the changes concern them."""
    if changes.get("pair_column") is not None and not pipeline.source.options.pair_column:
        raise PromptjaxError("`pair_column` needs a new fit: this classifier reads single texts.")
    parse_thresholds(changes.get("threshold"), pipeline.shape)
    pipeline = pipeline.with_options(**changes).changed_from(pipeline)
    sources = pipeline.sources
    if changes.keys() & _OF_THE_MODELS:
        loaded = Packed.of(pipeline).load().sources
        sources = [
            dataclasses.replace(source, model=again.model)
            for source, again in zip(sources, loaded, strict=True)
        ]
    elif not changes.keys() & names_affecting(Affects.SCORES):
        return pipeline
    return dataclasses.replace(pipeline, panel=Panel(sources))  # What they have said is outdated.
