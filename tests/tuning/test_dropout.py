"""Dropout in a frozen body."""

import numpy as np
import pytest

from promptjax.pipeline.options import Options
from promptjax.prompts.task import Example
from promptjax.tuning.settings import Settings
from promptjax.tuning.tuner import Tuner
from tests import tiny
from tests.tuning.cases import CASES, LABELS, TEMPLATE, TEXTS, WORDS, Case
from tests.tuning.test_parity import check


def trainer_for(case, *, dropout, steps):
    options = Options(
        labels=WORDS, templates=TEMPLATE, model=tiny.MODELS / case.model, method=case.method
    )
    settings = Settings(mode=case.mode, dropout=dropout, steps=steps, batch_size=len(TEXTS))
    return Tuner(options, settings, list(map(Example, TEXTS, LABELS))).trainer()


def losses(case, *, dropout, steps=3):
    """Of the same weights, under the dropout of each step."""
    trainer = trainer_for(case, dropout=dropout, steps=steps)
    return [trainer.step(trainer.start(), rate=0.01, step=n)[1] for n in range(steps)]


@pytest.mark.parametrize("case", [CASES[1], CASES[2], CASES[4], CASES[6]], ids=str)
def test_it_is_drawn_anew_at_each_step_and_can_be_turned_off(case):
    assert np.ptp(losses(case, dropout=True)) > 1e-3
    assert np.ptp(losses(case, dropout=False)) < 1e-5


@pytest.mark.parametrize("case", CASES[1:3], ids=str)
def test_at_a_rate_of_zero_the_body_runs_as_pytorchs_does(case, without_dropout):
    check(case, without_dropout, dropout=True)


@pytest.mark.parametrize(("dropout", "share"), [(True, 0.1), (False, 0)])
def test_a_shared_prompt_has_dropout_too(dropout, share):
    """GPT-2 drops a tenth of its input features. Those get no gradient, so they do not move."""
    trainer = trainer_for(Case("gpt2", "prompt", "channel"), dropout=dropout, steps=3)
    before = np.array(trainer.start().trained["prompt"][...])
    after, _ = trainer.step(trainer.start(), rate=0.01, step=0)
    assert np.mean(after.trained["prompt"][...] == before) == pytest.approx(share, abs=0.05)


@pytest.mark.parametrize(
    ("mode", "method", "usual"),
    [("prompt", "direct", False), ("prompt", "channel", True), ("full", "direct", True)],
)
def test_a_run_that_names_its_default_dropout_is_recorded_as_one_that_does_not(mode, method, usual):
    def record(dropout):
        settings = Settings(mode=mode, dropout=dropout)
        return settings.plan(Options(method=method), examples=4, dev=False).as_record()

    assert record(None) == record(usual) != record(not usual)
