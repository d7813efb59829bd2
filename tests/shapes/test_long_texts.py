"""Texts that are read in windows."""

from pathlib import Path

import numpy as np
import pytest

from promptjax import PromptClassifier
from promptjax.core.inputs import text_of
from promptjax.engines.cutting import windows
from tests import tiny

NUMBERS = [str(number) for number in range(100, 200)]


def divide(text, *, most, limit=40):
    return windows([text], tiny.model("gpt2").tokenizer, limit=limit, most=most)[0]


def test_windows_fit_and_hold_every_word_whole():
    found, skipped = divide(" ".join(NUMBERS), most=50, limit=60)
    assert not skipped
    assert {word for window in found for word in window.split()} >= set(NUMBERS)
    assert max(len(tiny.model("gpt2").tokenizer.piece(window)) for window in found) <= 60


def test_past_the_cap_the_start_and_the_end_are_read():
    found, skipped = divide(" ".join(NUMBERS * 50) + " end", most=3)
    assert (len(found), skipped) == (3, True)
    assert found[0].startswith("100 101")
    assert found[-1].endswith("199 end")


def test_a_title_stands_in_each_window_of_its_body():
    found, _ = divide(text_of(["fun", " ".join(NUMBERS)]), most=50)
    assert {window.parts[0] for window in found} == {"fun"}
    assert found[-1].parts[1].endswith("199")


@pytest.mark.parametrize(
    ("method", "model", "pool"), [("nli", "deberta", np.max), ("cloze", "bert", np.mean)]
)
def test_a_named_method_pools_its_windows(method, model, pool):
    text = " ".join(tiny.texts(12))
    options = {"method": method, "model": tiny.MODELS / model, "max_length": 24}
    [(found, _)] = windows([text], tiny.model(model).tokenizer, limit=24, most=30)
    plain = PromptClassifier(["bad", "good"], **options).fit().raw_scores([*found, "fun"])
    pooled = PromptClassifier(["bad", "good"], windows=30, **options).fit()
    raw = pooled.raw_scores(["", text, "fun"])
    assert len(found) > 2
    assert np.isnan(raw[:, 0]).all()
    np.testing.assert_allclose(raw[:, 1], pool(plain[:, :-1], axis=1), atol=1e-4)
    np.testing.assert_allclose(raw[:, 2], plain[:, -1], atol=1e-4)


def test_the_summary_states_the_cap(cli, tiny_plan):
    tiny.write_csv(Path("in.csv"), text=["fun", "dull plot " * 90, "dull plot " * 9000])
    run = cli("classify", "--verbose", input="in.csv", labels="film,plot")
    assert "long texts: 2 read in up to 20 windows" in run.err
    assert "rows: 3 (1 shortened" in run.err
