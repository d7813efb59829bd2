"""Numbers that a user gives by class: the shares of `prior`, `threshold`, and targets."""

import math
import re
from collections.abc import Mapping, Sequence

import numpy as np
from jaxtyping import Float

from promptjax.core.shape import Shape
from promptjax.errors import PromptjaxError, did_you_mean

_EXAMPLES = {
    "prior": "as in `prior=negative=0.1,positive=0.9`",
    "threshold": "as in `threshold=0.4` or `threshold=refund=0.3,card=0.6`",
    "recall": "as in `recall=refund=0.95`",
    "precision": "as in `precision=refund=0.9`",
}
_ENTRY = re.compile(r"\s*(?P<name>.+?)\s*=\s*(?P<share>[^,，=]*?)\s*(?:[,，]|$)")


def parse_shares(
    prior: str | Mapping[str, float], classes: Sequence[str]
) -> Float[np.ndarray, " class"]:
    """One positive share for each class, in the classes' order."""
    given = by_class("prior", prior, classes)
    if len(given) < len(classes):
        raise PromptjaxError(
            f"`prior` must name each of {', '.join(classes)} once, {_EXAMPLES['prior']}."
        )
    shares = np.array([given[name] for name in classes])
    if not math.isclose(shares.sum(), 1, abs_tol=0.021):
        raise PromptjaxError(f"The shares of `prior` add up to {shares.sum():g}, not 1.")
    return shares / shares.sum()


def parse_thresholds(threshold: object, shape: Shape) -> dict[int, float]:
    """By the number of each class that it sets."""
    if threshold is None:
        return {}
    movable = shape.proper if shape.multi_label else range(len(shape.classes))
    if not isinstance(threshold, Mapping) and "=" not in str(threshold):
        value = _fraction("threshold", threshold, of="")
        if shape.multi_label:
            return dict.fromkeys(movable, value)
        if shape.other is None:
            raise PromptjaxError(
                "Without `other` or `multi_label`, `threshold` must name its class, as in "
                f"`threshold={shape.classes[-1]}={value:g}`."
            )
        return {shape.other: value}
    given = by_class("threshold", threshold, [shape.classes[number] for number in movable])
    return {shape.classes.index(name): value for name, value in given.items()}


def by_class(option: str, value: object, classes: Sequence[str]) -> dict[str, float]:
    """From a mapping, or from a string such as `a=0.1,b=0.9`."""
    if isinstance(value, str) and not _ENTRY.sub("", value).strip():
        pairs = [(re.sub(r"\\(.)", r"\1", name), share) for name, share in _ENTRY.findall(value)]
    elif isinstance(value, Mapping):
        pairs = [(str(name), share) for name, share in value.items()]
    else:
        raise PromptjaxError(
            f"Cannot read `{option}={value}`; give a class and its share, {_EXAMPLES[option]}."
        )
    for name, _ in pairs:
        if name not in classes:
            raise PromptjaxError(
                f"`{option}` names {name!r}, and the classes are {', '.join(classes)}."
                f"{did_you_mean(name, classes)}"
            )
    if len(dict(pairs)) < len(pairs):
        raise PromptjaxError(
            f"`{option}` must name each of {', '.join(classes)} once, {_EXAMPLES[option]}."
        )
    return {name: _fraction(option, share, of=f" {name!r}") for name, share in pairs}


def _fraction(option: str, value: object, *, of: str) -> float:
    text = str(value).replace(",", ".")
    try:
        share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        share = math.nan
    if not 0 < share < 1:
        raise PromptjaxError(
            f"`{option}` gives{of} the share {value!r}; it must lie between 0 and 1, "
            f"{_EXAMPLES[option]}."
        )
    return share
