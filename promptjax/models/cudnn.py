"""cuDNN's fused attention, which never holds the scores in memory. It has no float32 form."""

import functools
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array, Bool, Float

_Implementation = Literal["cudnn", "xla"]


def suits(
    queries: Float[Array, "rows heads reads features"],
    keys: Float[Array, "rows key_heads width features"],
) -> bool:
    *_, width, features = keys.shape
    whole_rows = queries.shape[2] == width and width % 128 == 0
    return whole_rows and keys.dtype == jnp.bfloat16 and features % 8 == 0 and features <= 128


def attend(
    queries: Float[Array, "rows heads width features"],
    keys: Float[Array, "rows key_heads width features"],
    values: Float[Array, "rows key_heads width features"],
    *,
    visible: Bool[Array, "rows width width"],
    implementation: _Implementation = "cudnn",
) -> Float[Array, "rows width all_features"]:
    def attention(queries: Array, keys: Array, values: Array, mask: Array) -> Array:
        return jax.nn.dot_product_attention(
            queries, keys, values, mask=mask, scale=1.0, implementation=implementation
        )

    if (mesh := jax.typeof(queries).sharding.mesh).size > 1:
        # Left to JAX, the kernel is split among devices by a callback, whose address changes the
        # program's key in the compilation cache at every run.
        rows = PartitionSpec(None if len(queries) % mesh.size else "data")
        attention = jax.shard_map(
            attention, mesh=mesh, in_specs=rows, out_specs=rows, check_vma=False
        )
    queries, keys, values = (each.swapaxes(1, 2) for each in (queries, keys, values))
    mixed = attention(queries, keys, values, visible[:, None])
    return mixed.reshape(*mixed.shape[:2], -1)


@functools.cache
def works() -> bool:
    """Whether it runs here and agrees with XLA. That depends on the GPU, its driver and cuDNN."""
    if jax.default_backend() != "gpu":
        return False
    mesh = Mesh(np.array(jax.local_devices()), ("data",))
    rows = 2 * mesh.size
    numbers = np.random.default_rng(0).normal(0, 0.3, (3, rows, 4, 128, 64)).astype(jnp.bfloat16)
    inputs = jax.device_put(numbers, NamedSharding(mesh, PartitionSpec()))
    # As in a packed row, whose last token is padding and sees nothing.
    visible = np.tril(np.ones((rows, 128, 128), bool)) & (np.arange(128) < 127)[:, None]

    def output_and_gradient(implementation: _Implementation, inputs: Array) -> Array:
        def grouped(x: Array) -> Array:  # Two heads of queries for each head of keys.
            return attend(
                x[0], *x[1:, :, :2], visible=jnp.array(visible), implementation=implementation
            )

        output, pull_back = jax.vjp(grouped, inputs)
        [gradient] = pull_back(output.at[:, -1].set(0))
        return jnp.concatenate([output.at[:, -1].multiply(0).ravel(), gradient.ravel()])

    trial = jax.jit(output_and_gradient, static_argnums=0)
    try:
        fused, plain = (np.asarray(trial(each, inputs), np.float32) for each in ("cudnn", "xla"))
    except Exception:  # JAX, XLA and cuDNN each refuse in their own way.
        return False
    return np.allclose(fused, plain, atol=0.05, rtol=0.05)
