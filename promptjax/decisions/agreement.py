"""How often one classifier answers as another does, on texts that were drawn at random."""

from typing import NamedTuple

import scipy  # It loads each of its parts on first use, and most jobs use none.

from promptjax.decisions.policy import Answers

_TAIL = 0.025


class Agreement(NamedTuple):
    """With several classes a text, two answers are the `same` only if all their classes are."""

    same: int
    texts: int

    @classmethod
    def of(cls, first: Answers, second: Answers) -> "Agreement":
        return cls(int((first == second).all(1).sum()), len(first))

    @property
    def interval(self) -> tuple[float, float]:
        """The exact one at 95% (Clopper and Pearson 1934)."""
        same, other, quantile = self.same, self.texts - self.same, scipy.special.betaincinv
        low = quantile(same, other + 1, _TAIL) if same else 0.0
        high = quantile(same + 1, other, 1 - _TAIL) if other else 1.0
        return float(low), float(high)

    def __str__(self) -> str:
        low, high = (f"{100 * each:.1f}" for each in self.interval)
        share = 100 * self.same / self.texts
        return f"{share:.1f}% of {self.texts} held-out texts (95% interval: {low} to {high})"
