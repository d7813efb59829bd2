"""`dtype=auto`: fast where scores need not be exact, and never at the cost of what is stored."""

import re
import types
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from safetensors.numpy import load_file

from promptjax import PromptClassifier
from promptjax.models import attention
from promptjax.runtime import precision
from tests import tiny

TEXTS = list(dict.fromkeys(tiny.texts(40)))
MPNET, BERT = tiny.MODELS / "mpnet", tiny.MODELS / "bert"


@pytest.fixture
def cpu(monkeypatch):
    """Says whether the CPU has instructions for bfloat16."""
    monkeypatch.delenv(precision.VARIABLE)
    device = types.SimpleNamespace(platform="cpu")
    monkeypatch.setattr(precision, "_own_device", lambda: device)
    return lambda has: monkeypatch.setattr(precision, "cpu_has_bfloat16", lambda: has)


def dtype_of(classifier):
    return re.search(r"model: .*\((\w+)\)", classifier.summary_)[1]


@pytest.mark.parametrize(
    ("platform", "capability", "expected"),
    [("tpu", "", "bfloat16"), ("gpu", "7.5", "float32"), ("gpu", "10.0", "bfloat16")],
)
def test_an_accelerator_is_asked_what_it_is(platform, capability, expected, monkeypatch):
    monkeypatch.delenv(precision.VARIABLE)
    device = types.SimpleNamespace(platform=platform, compute_capability=capability)
    monkeypatch.setattr(precision, "_own_device", lambda: device)
    assert precision.fastest_dtype() == expected


def test_the_cpu_is_read_as_the_kernel_reads_it():
    if not (file := Path("/proc/cpuinfo")).exists():
        pytest.skip("only Linux lists the CPU's instructions there")
    assert precision.cpu_has_bfloat16() == ("avx512_bf16" in file.read_text().split())


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "bfloat16"),
        ({"dtype": "float32"}, "float32"),
        ({"method": "cloze"}, "float32"),
        ({"calibration": "batch"}, "float32"),
    ],
)
def test_only_auto_runs_in_bfloat16_by_default(cpu, options, expected):
    cpu(True)
    assert dtype_of(PromptClassifier("bad,good", model=BERT, **options).fit(TEXTS)) == expected


def test_a_classifier_moves_between_cpus_and_the_cache_keeps_their_scores_apart(cpu):
    cpu(True)
    narrow = PromptClassifier("film,plot", model=MPNET).fit(TEXTS)
    narrow.save("saved")
    cpu(False)
    wide = PromptClassifier.load("saved")
    assert dtype_of(wide) == "float32"
    fresh = PromptClassifier.load("saved", cache=False).raw_scores(TEXTS)
    np.testing.assert_allclose(wide.raw_scores(TEXTS), fresh, atol=1e-5)
    assert 1e-4 < np.abs(narrow.raw_scores(TEXTS) - fresh).max() < 0.1


def test_a_released_folder_stays_in_float32(cpu):
    cpu(True)
    assert dtype_of(PromptClassifier.load(tiny.FORMATS / "linear_v1", model=BERT)) == "float32"


def test_a_student_answers_in_bfloat16_and_is_stored_and_exported_with_all_its_digits(cpu):
    cpu(True)
    teacher = PromptClassifier("film,plot", model=MPNET).fit(TEXTS)
    student = teacher.distill(TEXTS, model=BERT, epochs=1, save="saved")
    (loaded := PromptClassifier.load("saved")).save("again")
    assert dtype_of(student) == dtype_of(loaded) == "bfloat16"
    PromptClassifier.load("again").export("narrow")
    PromptClassifier.load("saved", dtype="float32").export("wide")
    narrow, wide = (load_file(f"{name}/model.safetensors") for name in ("narrow", "wide"))
    np.testing.assert_equal(narrow, wide)
    kernel = wide["classifier.weight"]
    assert (kernel != kernel.astype(jnp.bfloat16)).any()


def test_attention_multiplies_in_bfloat16_on_a_cpu_that_can(cpu):
    numbers = np.random.default_rng(0).normal(0, 0.5, (3, 2, 3, 128, 64))
    inputs = jax.device_put(numbers.astype(jnp.bfloat16), jax.devices("cpu")[0])
    cpu(True)
    jax.config.update("jax_disable_most_optimizations", False)
    attend = jax.jit(lambda x: attention.attend(*x, visible=jnp.ones((2, 128, 128), bool)))
    program = attend.lower(inputs).compile().as_text()
    kinds = dict(re.findall(r"%([\w.-]+) = (\w+)\[", program))
    operands = re.findall(r" dot\(%([\w.-]+), %([\w.-]+)\)", program)
    assert [[kinds[name] for name in each] for each in operands] == [["bf16", "bf16"]] * 2

    queries, keys, values = np.float64(inputs)
    weights = np.exp(queries @ keys.swapaxes(2, 3))
    expected = (weights / weights.sum(-1, keepdims=True) @ values).swapaxes(1, 2)
    np.testing.assert_allclose(np.float64(attend(inputs)), expected.reshape(2, 128, -1), atol=0.02)
