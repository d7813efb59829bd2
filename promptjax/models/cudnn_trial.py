"""Which forms of cuDNN's attention work here. That depends on the GPU, its driver and cuDNN."""

import functools
import os
from collections.abc import Mapping, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array, Float

from promptjax.models import cudnn
from promptjax.models.checkpoint import Checkpoint

VARIABLE = "PROMPTJAX_CUDNN"
_HEADS, _KEY_HEADS, _WIDTH, _FEATURES, _READS, _PREFIX = 4, 2, 128, 64, 16, 32
# Of the error's norm over the result's. Rounding to bfloat16 gives under 0.01.
_TOLERANCE = 0.03


def working_forms(dtype: str) -> tuple[str, ...]:
    if dtype != "bfloat16" or not _on_gpu() or cudnn.MASK in (failed := failures()):
        return ()
    return tuple(form for form in cudnn.FORMS if form not in failed)


def describe(checkpoint: Checkpoint, dtype: str) -> str:
    """For a summary: what computes this model's attention on a GPU, and why. Elsewhere nothing."""
    if not _on_gpu():
        return ""
    config = checkpoint.config
    features = getattr(config, "head_features", config.features // config.heads)
    if dtype != "bfloat16":
        return f"no cuDNN, which has no attention in {dtype}"
    if not cudnn.takes_heads_of(features):
        return f"no cuDNN, which takes no heads of {features} features"
    if cudnn.MASK in (failed := failures()):
        return f"no cuDNN: {failed[cudnn.MASK]}"
    exceptions = (f", but not with {form} ({reason})" for form, reason in failed.items())
    return "attention by cuDNN" + "".join(exceptions)


def _on_gpu() -> bool:
    return jax.default_backend() == "gpu"


@functools.cache
def failures() -> Mapping[str, str]:
    """Why each form that does not work does not."""
    if os.environ.get(VARIABLE) == "0":
        return dict.fromkeys(cudnn.FORMS, f"{VARIABLE} is 0")
    return _try(cudnn.FORMS)


def _try(forms: Sequence[str]) -> dict[str, str]:
    """All in one program, which JAX's cache keeps. Only if that is refused does each get one."""
    mesh = Mesh(np.array(jax.local_devices()), ("data",))
    cases = {form: _case(form, rows=2 * mesh.size) for form in forms}
    try:
        placed = jax.device_put(cases, NamedSharding(mesh, PartitionSpec()))
        found = jax.device_get(_by_cudnn(placed))
    except Exception as error:  # JAX, XLA and cuDNN each refuse in their own way.
        first, *others = forms
        if not others:
            return {first: (str(error).strip() or repr(error)).splitlines()[0][:120].rstrip(".")}
        if cudnn.MASK in (failed := _try([first])):  # Every other form has a mask too.
            return dict.fromkeys(forms, failed[first])
        return failed | {form: why for each in others for form, why in _try([each]).items()}
    wrong = (form for form in forms if not _agrees(form, cases[form], found[form]))
    return dict.fromkeys(wrong, "its results were wrong in a trial")


def _case(form: str, *, rows: int) -> cudnn.Inputs:
    """As in a packed row, whose last token is padding and sees nothing."""
    generator, reads = np.random.default_rng(0), _READS if form == cudnn.FEWER_QUERIES else _WIDTH

    def numbers(*shape: int) -> np.ndarray:
        return generator.normal(0, 0.4, shape).astype(jnp.bfloat16)

    def mask(keys: int) -> np.ndarray:
        return (generator.random((rows, reads, keys)) < 0.3) & (np.arange(reads) < reads - 1)[
            :, None
        ]

    keys, values = numbers(2, rows, _KEY_HEADS, _WIDTH, _FEATURES)
    arrays: list = [numbers(rows, _HEADS, reads, _FEATURES), keys, values, mask(_WIDTH)]
    arrays.append(4 * numbers(rows, _HEADS, reads, _WIDTH) if form == cudnn.BIAS else None)
    if form == cudnn.PREFIX:
        arrays += [tuple(numbers(2, _KEY_HEADS, _PREFIX, _FEATURES)), mask(_PREFIX)]
    return cudnn.Inputs(*arrays)


@jax.jit
def _by_cudnn(cases: dict[str, cudnn.Inputs]) -> dict[str, Sequence[Array]]:
    def gradients(case: cudnn.Inputs) -> Sequence[Array]:
        """Of half the sum of the real tokens' squared outputs."""

        def fused(queries: Array, keys: Array, values: Array) -> Array:
            return cudnn.fused(cudnn.Inputs(queries, keys, values, case.visible))

        mixed, pull_back = jax.vjp(fused, *case[:3])
        return pull_back(mixed.at[:, -1].set(0))

    return {
        form: gradients(case) if form == cudnn.GRADIENT else [cudnn.fused(case)]
        for form, case in cases.items()
    }


def _agrees(form: str, case: cudnn.Inputs, found: Sequence[np.ndarray]) -> bool:
    found = [each.astype(np.float32) for each in found]
    # A NaN in padding would spread, since the next layer weighs it by zero.
    if not all(np.isfinite(each).all() for each in found):
        return False
    mixed, *gradients = _by_numpy(case)
    pairs = (
        zip(found, gradients, strict=True)
        if form == cudnn.GRADIENT
        else [(found[0][:, :-1], mixed)]
    )
    return all(
        np.linalg.norm(x - exact) <= _TOLERANCE * np.linalg.norm(exact) for x, exact in pairs
    )


def _by_numpy(case: cudnn.Inputs) -> list[Float[np.ndarray, "rows *rest"]]:
    """The real tokens' outputs, and the three gradients. NumPy needs no compilation."""
    queries, keys, values, visible, bias, prefix, prefix_visible = jax.tree.map(np.float32, case)
    rows, _, reads, _ = queries.shape
    if prefix is not None:
        keys, values = (
            np.concatenate([own, [shared] * rows], axis=2)
            for own, shared in zip((keys, values), prefix, strict=True)
        )
        visible = np.concatenate([visible, prefix_visible], axis=2)
    keys, values = (each.repeat(_HEADS // _KEY_HEADS, axis=1) for each in (keys, values))
    weights = np.exp(queries @ keys.mT + (0 if bias is None else bias)) * visible[:, None]
    weights /= weights.sum(-1, keepdims=True).clip(1e-30)
    mixed = weights @ values
    by_score = weights * (mixed @ values.mT - np.square(mixed).sum(-1, keepdims=True))
    by_key_head = (
        each.reshape(rows, _KEY_HEADS, -1, *each.shape[2:]).sum(2)
        for each in (by_score.mT @ queries, weights.mT @ mixed)
    )
    return [mixed.swapaxes(1, 2).reshape(rows, reads, -1)[:, :-1], by_score @ keys, *by_key_head]
