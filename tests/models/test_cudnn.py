"""cuDNN's attention, as far as it can be tested without a GPU: lowered, or with XLA standing in."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax._src.cudnn import fused_attention_stablehlo
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from promptjax.models import cudnn, cudnn_trial
from promptjax.models.attention import KeyValues, attend
from promptjax.models.language_model import LanguageModel
from tests import tiny

OWNERS = np.arange(128) // 40
VISIBLE = np.tril(OWNERS[:, None] == OWNERS)
# What a call has besides a mask, and the forms that it needs for that.
CASES = {
    "": [],
    "shared_bias": [cudnn.BIAS],
    "bias reads": [cudnn.BIAS, cudnn.FEWER_QUERIES],
    "prefix": [cudnn.PREFIX],
    "prefix reads": [cudnn.PREFIX, cudnn.FEWER_QUERIES],
}


class Kernel:
    """XLA in cuDNN's place. `fault` may change a result, or refuse, as some GPU might."""

    def __init__(self):
        self.calls, self.fault = 0, lambda mixed, bias, mask: mixed
        self._attention = jax.nn.dot_product_attention

    def __call__(self, queries, keys, values, bias, mask, *, scale, implementation):
        assert implementation == "cudnn"
        assert bias is None or bias.dtype == queries.dtype
        self.calls += 1
        return self.fault(
            self._attention(queries, keys, values, bias, mask, scale=scale), bias, mask
        )


@pytest.fixture
def kernel(monkeypatch):
    monkeypatch.setattr(jax.nn, "dot_product_attention", kernel := Kernel())
    monkeypatch.setattr(cudnn_trial, "_on_gpu", lambda: True)
    forget_the_trial()
    yield kernel
    forget_the_trial()


def forget_the_trial():
    cudnn_trial.failures.cache_clear()
    cudnn_trial._by_cudnn.clear_cache()


def arguments(case, *, rows=2, dtype=jnp.bfloat16):
    """Its numbers, which have gradients, and its masks."""
    generator, has = np.random.default_rng(0), case.split()
    reads = 16 if "reads" in has else 128

    def numbers(*shape):
        return generator.normal(0, 0.5, shape).astype(dtype)

    keys, values = numbers(2, rows, 2, 128, 16)
    given = {"queries": numbers(rows, 4, reads, 16), "keys": keys, "values": values}
    masks = {"visible": np.broadcast_to(VISIBLE[-reads:], (rows, reads, 128))}
    if "bias" in case:
        given["bias"] = np.float32(3 * numbers(rows if "bias" in has else 1, 4, reads, 128))
    if "prefix" in has:
        given["prefix"] = KeyValues(*numbers(2, 2, 96, 16))
        masks["prefix_visible"] = generator.random((rows, reads, 96)) < 0.5
    return given, masks


@pytest.mark.parametrize("case", CASES)
def test_it_is_given_what_makes_it_agree_with_our_own(case, kernel):
    given, masks = arguments(case)

    @jax.jit
    def both(given):
        forms = [cudnn.MASK, *CASES[case]]
        return [attend(**given, **masks, fuse=fuse) for fuse in (forms, ())]

    np.testing.assert_allclose(*map(np.float32, both(given)), atol=0.02)
    assert kernel.calls == 1


def test_it_is_left_out_in_float32_with_dropout_and_in_a_form_that_failed(kernel):
    def trace(case, fuse, key=None, **options):
        given, masks = arguments(case, **options)
        jax.eval_shape(lambda given: attend(**given, **masks, key=key, fuse=fuse), given)

    trace("", cudnn.FORMS, dtype=np.float32)
    trace("", cudnn.FORMS, key=jax.random.split(jax.random.key(0), 2))
    for case, needs in CASES.items():
        for failed in [cudnn.MASK, *needs]:
            trace(case, set(cudnn.FORMS) - {failed})
    assert kernel.calls == 0


@pytest.mark.parametrize("case", ["bias reads", "prefix"])
def test_a_bias_and_a_prefix_get_our_own_gradients(case, kernel):
    given, masks = arguments(case)

    def gradients(fuse):
        layer = jax.checkpoint(lambda given, masks: attend(**given, **masks, fuse=fuse))
        return jax.jit(jax.grad(lambda *x: jnp.square(layer(*x)).sum()))(given, masks)

    jax.tree.map(np.testing.assert_array_equal, gradients(cudnn.FORMS), gradients(()))


def cudnn_calls(case, rows, transform, monkeypatch):
    """The kernel's lines in a program for four GPUs."""
    monkeypatch.setattr(fused_attention_stablehlo, "check_cudnn_version", lambda: 91100)
    four = Mesh(np.array(jax.devices()[:1] * 4), ("data",))  # Enough to lower a program for.
    copied = NamedSharding(four, PartitionSpec())
    shapes = jax.tree.map(
        lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=copied),
        arguments(case, rows=rows),
    )

    def total(given, masks):
        return attend(**given, **masks, fuse=cudnn.FORMS).sum()

    program = jax.jit(transform(total)).trace(*shapes).lower(lowering_platforms=("cuda",)).as_text()
    assert "CustomSPMDPartitioning" not in program  # Its callback would spoil the cache.
    return [line for line in program.splitlines() if "__cudnn$fmha" in line]


@pytest.mark.parametrize(("rows", "each"), [(8, 2), (1, 1)])
def test_several_gpus_share_the_rows_of_a_gradient(rows, each, monkeypatch):
    forward, backward = cudnn_calls("", rows, jax.grad, monkeypatch)
    assert all(f"tensor<{each}x128x4x16xbf16>" in line for line in (forward, backward))


@pytest.mark.parametrize(
    ("case", "mask"),
    [("shared_bias", "4x128x128"), ("bias reads", "4x64x128"), ("prefix reads", "1x64x256")],
)
def test_every_form_lowers_in_whole_tiles(case, mask, monkeypatch):
    [call] = cudnn_calls(case, 8, lambda total: total, monkeypatch)
    assert f"tensor<2x{mask}xbf16>" in call


def summary(name, dtype="bfloat16"):
    return str(LanguageModel(tiny.MODELS / name, dtype=dtype))


def test_the_trial_passes_a_kernel_that_agrees_in_one_program(kernel):
    assert cudnn_trial.working_forms("bfloat16") == cudnn.FORMS
    assert summary("mpnet").endswith("(bfloat16; attention by cuDNN)")
    assert kernel.calls == len(cudnn.FORMS)


def refuses_a_bias(mixed, bias, mask):
    if bias is not None:
        raise NotImplementedError("No engine.")
    return mixed


def spoils_padding_after_a_prefix(mixed, bias, mask):
    return mixed.at[:, -1].set(jnp.nan) if mask.shape[3] > 128 else mixed


def has_no_gradient(mixed, bias, mask):
    return jax.lax.stop_gradient(mixed)


@pytest.mark.parametrize(
    ("fault", "form", "reason"),
    [
        (refuses_a_bias, cudnn.BIAS, "No engine"),
        (spoils_padding_after_a_prefix, cudnn.PREFIX, "its results were wrong in a trial"),
        (has_no_gradient, cudnn.GRADIENT, "its results were wrong in a trial"),
    ],
)
def test_a_form_that_fails_is_left_to_xla_alone(fault, form, reason, kernel):
    kernel.fault = fault
    model = LanguageModel(tiny.MODELS / "gpt2", dtype="bfloat16")
    assert set(model.runner().model.config.cudnn_attention) == set(cudnn.FORMS) - {form}
    assert f"attention by cuDNN, but not with {form} ({reason})" in str(model)


def test_the_summary_says_why_there_is_no_cudnn(kernel, monkeypatch):
    def refuses(*_):
        raise RuntimeError("cuDNN is not detected.")

    kernel.fault = refuses
    assert "no cuDNN, which has no attention in float32" in summary("bert", "float32")
    assert "no cuDNN, which takes no heads of 4 features" in summary("qwen2")
    assert "no cuDNN: cuDNN is not detected" in summary("bert")
    assert (cudnn_trial.working_forms("bfloat16"), kernel.calls) == ((), 2)
    forget_the_trial()
    monkeypatch.setenv("PROMPTJAX_CUDNN", "0")
    assert "no cuDNN: PROMPTJAX_CUDNN is 0" in summary("bert")
