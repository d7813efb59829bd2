"""Every family lowers for a GPU and a TPU, in the type that those would run it in."""

import jax
import numpy as np
import pytest
from flax import nnx

from promptjax.engines.encoder import Rows
from promptjax.engines.pooling import pooled_states
from promptjax.models.families import FAMILIES
from promptjax.models.language_model import LanguageModel
from tests import tiny

MODELS = ["bert", "roberta", "xlm_roberta", "distilbert", "mpnet", "deberta", "modernbert"]
MODELS += ["bart", "gpt2", "llama", "mistral", "qwen2", "qwen3"]


def test_no_family_is_left_out():
    tested = {id(LanguageModel(tiny.MODELS / name).checkpoint.family) for name in MODELS}
    # A T5's programs are lowered with the others on a mesh.
    assert tested == {id(family) for name, family in FAMILIES.items() if "t5" not in name}


@pytest.mark.parametrize("name", MODELS)
def test_the_layers_multiply_in_bfloat16_there(name):
    graph, weights = nnx.split(LanguageModel(tiny.MODELS / name, dtype="bfloat16").runner().model)
    rows = Rows(*[np.zeros((2, 16), np.int32)] * 3, np.zeros((2, 2), np.int32))
    program = jax.jit(lambda weights: pooled_states(nnx.merge(graph, weights), rows, ("mean",)))
    for platform in ("cuda", "tpu"):
        text = jax.export.export(program, platforms=[platform])(weights).mlir_module()
        products = [
            line.partition(" loc(")[0] for line in text.splitlines() if "dot_general" in line
        ]
        assert sum(line.endswith("xbf16>") for line in products) >= 4
