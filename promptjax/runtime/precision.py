"""The type in which the devices multiply fastest. It is read off them, and never timed."""

import functools
import os

import jax

from promptjax.errors import PromptjaxError
from promptjax.runtime import hosts

VARIABLE = "PROMPTJAX_AUTO_DTYPE"
_TYPES = ("float32", "bfloat16")
# NVIDIA's GPUs have multiplied bfloat16 since Ampere.
_LEAST_CAPABILITY = 8


def fastest_dtype() -> str:
    """What `auto` stands for where scores need not be exact. All hosts take the leader's."""
    if (pinned := os.environ.get(VARIABLE)) and pinned not in _TYPES:
        raise PromptjaxError(f"{VARIABLE} must be {' or '.join(_TYPES)}, not {pinned!r}.")
    own = pinned or _TYPES[_multiplies_bfloat16(_own_device())]
    return hosts.from_leader(lambda: own)


@functools.cache
def cpu_has_bfloat16() -> bool:
    """Whether it has AVX-512 BF16, as every CPU with AMX has too. NumPy asks the processor."""
    from numpy._core._multiarray_umath import __cpu_features__ as features

    return bool(features.get("AVX512BF16"))


def _own_device() -> jax.Device:
    hosts.join()
    return jax.local_devices()[0]


def _multiplies_bfloat16(device: jax.Device) -> bool:
    if device.platform == "cpu":
        return cpu_has_bfloat16()
    capability = str(getattr(device, "compute_capability", "")).partition(".")[0]
    return device.platform == "tpu" or (
        capability.isdecimal() and int(capability) >= _LEAST_CAPABILITY
    )
