"""Classes that are the grades of a scale, such as one to five stars.

Models seldom prefer the word for an inner grade, or else prefer it for every mild text. They are
far better at saying how high on the scale a text is, so a grade scores by its nearness to that.
"""

import dataclasses

import numpy as np
from jaxtyping import Bool, Float

from promptjax.auto.names import Grades
from promptjax.auto.priors import ScalePrior


@dataclasses.dataclass(frozen=True)
class Scale:
    """`steps` are the classes' grades, with a mean of 0 and a standard deviation of 1."""

    steps: Float[np.ndarray, " class"]

    @classmethod
    def of(cls, grades: Grades | None) -> "Scale | None":
        if not grades or None in grades or len(grades) < 3:
            return None
        steps = np.array(grades, float)
        return cls((steps - steps.mean()) / steps.std())

    def mixing(
        self, asked: Bool[np.ndarray, " class"], prior: ScalePrior
    ) -> Float[np.ndarray, "class class"]:
        """Turns the scores of the `asked` grades into a slope along the scale, and a rest."""
        centring = np.diag(asked * 1.0) - np.outer(asked, asked) / asked.sum()
        steps = centring @ self.steps
        slope = steps / (steps @ steps + 1e-9)
        rest = centring - np.outer(slope, steps)
        return prior.weight * np.outer(slope, self.steps) + prior.rest * rest

    def along(self, values: Float[np.ndarray, " class"]) -> Float[np.ndarray, " class"]:
        """The part of them that rises or falls evenly along the scale."""
        return values @ self.steps / len(self.steps) * self.steps

    def bend(
        self, logits: Float[np.ndarray, "text class"], prior: ScalePrior
    ) -> Float[np.ndarray, " class"]:
        """The offsets under which logits that rise along the scale peak at the nearest grade."""
        slopes, sizes = logits @ self.steps / len(self.steps), np.zeros(len(self.steps))
        for side in (-1, 1):  # A model is as sure of one side as it happens to be.
            own = np.r_[slopes[side * slopes > 0], 1.0]  # The one is for want of texts.
            sizes[side * self.steps > 0] = np.sqrt(np.square(own).mean())
        offsets = -prior.bend * sizes * np.square(self.steps) / 2
        return offsets - offsets.mean()

    @property
    def poles(self) -> Float[np.ndarray, " class"]:
        """The highest for the two grades beside the middle, whose difference gives the slope."""
        beside = np.where(np.abs(self.steps) < 1e-9, np.inf, np.abs(self.steps))
        nearest = [np.where(side * self.steps > 0, beside, np.inf).argmin() for side in (-1, 1)]
        return np.isin(np.arange(len(self.steps)), nearest) * 1.0
