"""cuDNN's attention, as far as it can be tested without a GPU: lowered, or with XLA standing in."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax._src.cudnn import fused_attention_stablehlo
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from promptjax.models import cudnn, layers
from promptjax.models.layers import KeyValues

OWNERS = np.arange(128) // 40
VISIBLE = np.broadcast_to(np.tril(OWNERS[:, None] == OWNERS), (2, 128, 128))


@pytest.fixture
def asked(monkeypatch):
    """The implementations that JAX was asked for."""
    attention, asked = jax.nn.dot_product_attention, []

    def stand_in(*args, implementation, **kwargs):
        asked.append(implementation)
        return attention(*args, **kwargs)

    monkeypatch.setattr(jax.nn, "dot_product_attention", stand_in)
    return asked


def inputs(dtype):
    return jnp.asarray(np.random.default_rng(0).normal(0, 0.5, (3, 2, 3, 128, 16)), dtype)


def test_it_is_given_what_makes_it_agree_with_our_own(asked):
    fused, plain = (
        layers.attend(*inputs("bfloat16"), visible=VISIBLE, fuse=fuse) for fuse in (True, False)
    )
    assert asked == ["cudnn"]
    np.testing.assert_allclose(np.float32(fused), np.float32(plain), atol=0.02)


def test_it_is_left_out_in_float32_with_dropout_and_after_a_prefix(asked):
    half, keys = inputs("bfloat16"), jax.random.split(jax.random.key(0), 2)
    prefix = {"prefix": KeyValues(half[1, 0], half[2, 0]), "prefix_visible": VISIBLE}
    for arrays, options in [(inputs("float32"), {}), (half, {"key": keys}), (half, prefix)]:
        jax.eval_shape(lambda: layers.attend(*arrays, visible=VISIBLE, fuse=True, **options))  # noqa: B023
    assert asked == []


@pytest.mark.parametrize(("rows", "each"), [(8, 2), (1, 1)])
def test_several_gpus_share_the_rows_with_no_callback_to_spoil_the_cache(rows, each, monkeypatch):
    monkeypatch.setattr(fused_attention_stablehlo, "check_cudnn_version", lambda: 91100)
    four = Mesh(np.array(jax.devices()[:1] * 4), ("data",))  # Enough to lower a program for.
    copied = NamedSharding(four, PartitionSpec())
    x = jax.ShapeDtypeStruct((rows, 3, 128, 16), jnp.bfloat16, sharding=copied)

    def total(x):
        return layers.attend(x, x, x, visible=jnp.ones((rows, 128, 128), bool), fuse=True).sum()

    program = jax.jit(jax.grad(total)).trace(x).lower(lowering_platforms=("cuda",)).as_text()
    assert "CustomSPMDPartitioning" not in program
    forward, backward = (line for line in program.splitlines() if "__cudnn$fmha" in line)
    assert all(f"tensor<{each}x128x3x16xbf16>" in line for line in (forward, backward))


def test_the_trial_passes_a_kernel_that_agrees(asked, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    assert cudnn.works.__wrapped__()
    assert asked == ["cudnn", "xla"]


def test_the_trial_fails_where_there_is_no_cudnn(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    assert not cudnn.works.__wrapped__()
