"""The numbers that no single file of texts can give. `benchmarks/auto_priors.py` fits them.

Where a number is a power of the classes, its base is 1 for four classes and grows with the
logarithm of their count. Where it is a number of texts, an estimate counts half with so many.
"""

import functools
import importlib.resources
import math

import msgspec


class SourcePrior(msgspec.Struct, frozen=True, kw_only=True):
    """For one kind of score.

    Attributes:
      weight: The logits that a score of one `spread` is worth.
      spread: The usual standard deviation of such scores. It is their unit, and is not fitted.
      spread_power: How far the spread in the file at hand replaces the usual one, from 0 to 1.
      centring: How much of a class's mean score is taken for the bias of its name.
      unasked, worst: As in `Filling`.
      zero: The score of a class that does not apply, where classes are judged one by one.
      common: How much of a text's mean score over the classes is taken off there.
    """

    weight: float
    spread: float
    spread_power: float
    centring: float
    unasked: float = 0.0
    worst: float = 0.0
    zero: float = 0.0
    common: float = 0.0


class NamesPrior(msgspec.Struct, frozen=True, kw_only=True):
    """For the fit without labels.

    Attributes:
      classes_power, sources_power: How the weights grow with more classes, and with fewer sources.
      class_spread_power: How far each class's scores are scaled by their own spread.
      agreement_power: How a source's weight follows its agreement with the others.
      bias_texts: The texts that it takes to measure the bias of a name.
      first_centring: The part of a source's `centring` that the first guesses have.
      sharpening: The factor on the logits when they serve as guesses.
      share_gain: The `gain` of `ShareOffsets` for a lone source, and for several classes a text.
      share_power: Its `power`.
      share_texts: The texts that it takes to trust the shares of the guesses.
      extra_texts: Shares are estimated as if each class had so many more texts.
      confidence: A last factor on the logits, which changes no answer.
      confidence_power, confidence_classes_power: How it grows with the mean confidence before it,
        and with the classes.
      bias: The logit of every class, where classes are judged one by one.
    """

    classes_power: float
    sources_power: float
    class_spread_power: float
    agreement_power: float
    bias_texts: float
    first_centring: float
    sharpening: float
    share_gain: float
    share_power: float
    share_texts: float
    extra_texts: float
    confidence: float = 1.0
    confidence_power: float = 0.0
    confidence_classes_power: float = 0.0
    bias: float = 0.0


class NeighboursPrior(msgspec.Struct, frozen=True, kw_only=True):
    """For the regression of the guesses on the states.

    Attributes:
      agreement_power: How its weight follows its success at predicting the guesses.
      small_class_power: How much more the votes for a small class count, since it has few voters.
      small_class: The share of an average class below which they grow no more.
    """

    penalty: float
    weight: float
    agreement_power: float
    small_class_power: float
    small_class: float


class LabelsPrior(msgspec.Struct, frozen=True, kw_only=True):
    """For the regression of the labels on the states and n-grams, and the calibration after it.

    Attributes:
      ngrams: The weight of the n-grams' kernel, where that of a source's states is 1.
      on_a_scale: A factor on its weight where the classes are grades, whose logits lie close.
      weight_scale, offset_scale: How far labels may move the logarithm of a term's weight, and a
        class's offset, as standard deviations.
      least_right: Labels are taken for corrections as far as the names get fewer of them right
        than this part of what their confidence promises.
      corrections: The number of labels from which a fair sample is the likelier explanation.
      share_labels: The labels a class from which the calibrated model estimates the shares.
      share_power, extra_texts: As for the names.
      label_texts: The unlabelled texts that a label counts for in that estimate.
    """

    penalty: float
    ngrams: float
    weight: float
    classes_power: float
    weight_scale: float
    offset_scale: float
    least_right: float
    corrections: float
    share_labels: float
    share_power: float
    extra_texts: float
    label_texts: float
    on_a_scale: float = 1.0


class ScalePrior(msgspec.Struct, frozen=True, kw_only=True):
    """For classes that are the grades of a scale.

    Attributes:
      weight: The factor on a text's height on the scale.
      rest: The factor on all else that the scores say.
      bend: How far the outer grades are lowered, so that inner ones can win.
    """

    weight: float
    rest: float
    bend: float


class OtherScore(msgspec.Struct, frozen=True, kw_only=True):
    """What one kind of score says for `other`: as in `Filling`, and in units of its `spread`."""

    bias: float
    best: float
    word: float = 0.0


class OtherPrior(msgspec.Struct, frozen=True, kw_only=True):
    """For the log odds that a text fits no class.

    Attributes:
      by_classes: The weight of the logarithm of the number of classes.
      by_doubt: That of the probability that the likeliest class lacks.
      by_neighbours, penalty: That of the log odds of similar texts, and their regression's penalty.
      by_distance: That of the distance from the centre of the text's class.
      distance_power: How that weight follows the mean confidence among the classes.
      sharpening: The factor on the log odds when they keep a text out of those centres.
      centre_texts: The texts a class that it takes to trust a centre.
      usual_share_odds, share_texts: The share of such texts is estimated as if so many more texts
        had these log odds.
      share_power: The weight of the log odds of that share.
      label_texts: The texts that a label counts for in that estimate.
      by_labels: A factor on the weight of the labels' regression.
    """

    scores: dict[str, OtherScore]
    bias: float
    by_classes: float
    by_doubt: float
    by_neighbours: float
    penalty: float
    by_distance: float
    distance_power: float
    sharpening: float
    centre_texts: float
    usual_share_odds: float
    share_texts: float
    share_power: float
    label_texts: float
    by_labels: float


class Priors(msgspec.Struct, frozen=True, kw_only=True):
    """`sources` go by their `kind_of_score`."""

    sources: dict[str, SourcePrior]
    names: NamesPrior
    neighbours: NeighboursPrior
    labels: LabelsPrior
    scale: ScalePrior | None = None
    other: OtherPrior | None = None


FILE = importlib.resources.files("promptjax.auto") / "priors.toml"


def fitted_priors(*, multi_label: bool) -> Priors:
    return _read()["several_classes" if multi_label else "one_class"]


def by_classes(count: int, power: float) -> float:
    return (math.log2(max(count, 2)) / 2) ** power


@functools.cache
def _read() -> dict[str, Priors]:
    return msgspec.toml.decode(FILE.read_bytes(), type=dict[str, Priors])
