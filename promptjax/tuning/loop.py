"""The one training loop: each rate in turn, with checkpoints, and the choice of the best state."""

import dataclasses
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from promptjax.core.progress import Progress
from promptjax.errors import PromptjaxError
from promptjax.runtime.devices import fetch
from promptjax.tuning.checkpoints import Checkpoints
from promptjax.tuning.step import State
from promptjax.tuning.trainer import Judge, Trainer

_JUDGEMENTS = 10


@dataclasses.dataclass
class Log:
    """How far a search has come. A checkpoint keeps it beside the weights.

    Attributes:
      run, step: The number of the rate being tried, and the steps taken at it.
      chosen: The rate, step and loss of the best state so far, and its merit if it was judged.
      failures: The rate and the step, counted from 1, of each loss that was not finite.
    """

    run: int = 0
    step: int = 0
    chosen: dict[str, Any] | None = None
    failures: list[dict[str, Any]] = dataclasses.field(default_factory=list)

    def as_record(self) -> dict[str, Any]:
        return dict(run=self.run, step=self.step, chosen=self.chosen, failures=self.failures)


class RateSearch:
    """Trains at each rate of a plan. Without a judge, the best state is the last.

    Attributes:
      best: The trained weights that `log.chosen` describes.
      skipped: What was wrong with each checkpoint that could not be read.
    """

    def __init__(self, trainer: Trainer, judge: Judge | None, checkpoints: Checkpoints) -> None:
        """Goes on from the latest checkpoint, if there is one."""
        self._trainer, self._judge, self._checkpoints = trainer, judge, checkpoints
        self._plan = trainer.plan
        self.skipped: list[str] = []
        self._state, self.best, self.log = self._restore(None)
        self._judged = {-(-self._plan.steps * n // _JUDGEMENTS) for n in range(1, _JUDGEMENTS + 1)}

    @property
    def position(self) -> int:
        """The steps taken at all rates together."""
        return self.log.run * self._plan.steps + self.log.step

    def run(self, progress: Progress) -> None:
        total = len(self._plan.rates) * self._plan.steps
        progress(self.position / total)
        while True:
            self._train(self._plan.rates[self.log.run], lambda steps: progress(steps / total))
            if self.log.run + 1 == len(self._plan.rates):
                return
            self.log.run, self.log.step = self.log.run + 1, 0
            del self._state  # Two at once might not fit.
            self._state = self._trainer.start()

    def last_good(self) -> tuple[nnx.State, int]:
        """After a failure, the last weights whose loss was finite, and their number of steps.

        Each step overwrites the state before it. Taking some steps again, this once, is cheaper
        than keeping a copy at every one.
        """
        steps, first = self.log.failures[-1]["step"] - 2, self.log.run * self._plan.steps
        del self._state
        state, _, log = self._restore(range(first + 1, first + steps + 1))
        for step in range(log.step, steps):
            state, _ = self._trainer.step(state, rate=self._plan.rates[self.log.run], step=step)
        return state.trained, steps

    def _train(self, rate: float, progress: Progress) -> None:
        log = self.log
        while log.step < self._plan.steps:
            self._state, loss = self._trainer.step(self._state, rate=rate, step=log.step)
            log.step += 1
            if not math.isfinite(loss):
                log.failures.append({"rate": rate, "step": log.step})
                return
            if self._judge and log.step in self._judged:
                self._consider(self._judge, {"rate": rate, "step": log.step, "loss": loss})
            elif log.step == self._plan.steps:
                # No later loss will vouch for the last update.
                if not all(
                    np.isfinite(fetch(x)).all() for x in jax.tree.leaves(self._state.trained)
                ):
                    log.failures.append({"rate": rate, "step": log.step + 1})
                    return
                self.best = self._state.trained
                log.chosen = {"rate": rate, "step": log.step, "loss": loss}
            progress(1)
            if log.step < self._plan.steps and self._checkpoints.due(self.position):
                arrays = jax.tree.leaves((self._state, self.best))
                self._checkpoints.save(self.position, arrays, log.as_record())

    def _consider(self, judge: Judge, candidate: dict[str, Any]) -> None:
        merit, chosen = list(judge(self._state.trained)), self.log.chosen
        if np.isfinite(merit).all() and (chosen is None or merit > chosen["merit"]):
            self.best = jax.tree.map(jnp.copy, self._state.trained)
            self.log.chosen = {**candidate, "merit": merit}

    def _restore(self, among: range | None) -> tuple[State, nnx.State | None, Log]:
        """From the latest whole checkpoint, or the latest `among` some; else from the start."""
        state = self._trainer.start()
        for position in self._checkpoints.positions():
            if among is None or position in among:
                try:
                    return self._load(position, state)
                except PromptjaxError as error:
                    self.skipped.append(str(error))
        if self.skipped and among is None:
            raise PromptjaxError(
                f"{self.skipped[0]} No earlier one is whole. To start again, delete that folder."
            )
        return state, None, Log()

    def _load(self, position: int, start: State) -> tuple[State, nnx.State | None, Log]:
        log = Log(**self._checkpoints.log(position))
        like, structure = jax.tree.flatten((start, start.trained if log.chosen else None))
        loaded = self._checkpoints.load(position, like, self._trainer.devices)
        state, best = jax.tree.unflatten(structure, loaded)
        return state, best, log
