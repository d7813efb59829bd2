"""Compiles a function of a model once, in this process and across processes."""

import functools
from collections.abc import Callable
from typing import Any

import jax
from flax import nnx

from promptjax.io import paths
from promptjax.runtime import hosts

# Left to itself, the CPU's compiler gathers the sharded weights of every layer at the start.
_LEAST_MEMORY = {"xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED"}


@functools.cache
def compiled(program: Callable[..., Any], graph: nnx.GraphDef, sharded_on_cpu: bool = False) -> Any:
    """`program(model, *args)` as a jitted function of `(weights, *args)`.

    Merging inside `jax.jit` costs nothing at a call, where `nnx.jit` walks the module each time.
    """

    def merged(weights: nnx.State, *args: Any) -> Any:
        return program(nnx.merge(graph, weights), *args)

    merged.__name__ = program.__name__
    return jax.jit(merged, compiler_options=_LEAST_MEMORY if sharded_on_cpu else None)


def use_persistent_cache() -> None:
    """Keeps compiled programs in the user's cache folder, unless JAX was given another."""
    # Several hosts keep none: they turn JAX's cache off as they join.
    if hosts.count() > 1 or jax.config.values["jax_compilation_cache_dir"] is not None:
        return
    try:
        (folder := paths.cache_folder("xla")).mkdir(parents=True, exist_ok=True)
    except (OSError, RuntimeError):
        return  # Without a writable home, every run compiles.
    jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.3)
