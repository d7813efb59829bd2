import jax
import numpy as np
import pytest
from scipy import special

from promptjax.engines.vocabulary import log_probabilities

GENERATOR = np.random.default_rng(0)
TABLE, STATES = (GENERATOR.normal(size=shape).astype("f") for shape in [(4, 9), (8, 42, 4)])
TARGETS = GENERATOR.integers(9, size=(8, 42, 2))


class Head:
    def logits(self, states):
        return states @ TABLE


def score(used, states):
    return log_probabilities(Head(), states, TARGETS, used=used)


@pytest.mark.parametrize(("branch", "scored"), [("cpu", 7), ("default", 42)])
def test_the_used_reads_get_their_log_softmax(branch, scored, monkeypatch):
    monkeypatch.setattr(jax.lax, "platform_dependent", lambda **branches: branches[branch]())
    expected = np.take_along_axis(special.log_softmax(STATES @ TABLE, -1), TARGETS, -1)
    found = score(np.int32(7), STATES)
    np.testing.assert_allclose(found[:, :scored], expected[:, :scored], atol=1e-5)


@pytest.mark.parametrize(("platform", "loops_on_data"), [("cpu", 1), ("cuda", 0), ("tpu", 0)])
def test_only_a_cpu_has_a_loop_whose_length_is_data(platform, loops_on_data):
    lowered = jax.jit(score).trace(np.int32(7), STATES).lower(lowering_platforms=(platform,))
    program = lowered.as_text()
    main = program.partition("func.func private")[0].partition("@main(")[2]
    assert main.startswith("%arg0: tensor<i32>")
    assert (main.count("%arg0") > 1) == loops_on_data


def test_the_choice_of_platform_is_compiled_away():
    assert " conditional(" not in jax.jit(score).lower(np.int32(7), STATES).compile().as_text()
