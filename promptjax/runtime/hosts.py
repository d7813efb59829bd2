"""Several processes that act as one job.

Each runs the same code on the same files and so forms the same batches, of which its devices take
their rows. What touches the outside, such as writing a file or reading a clock, is left to the
leader, which tells the others the result. With one process, nothing here imports JAX.
"""

import atexit
import functools
import os
import sys
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np
from msgspec import msgpack

from promptjax.errors import PromptjaxError
from promptjax.io.digests import digest

# The others notice within this time that a process has died, if no exchange fails sooner.
HEARTBEAT_SECONDS = 30
VARIABLES = ("PROMPTJAX_COORDINATOR", "PROMPTJAX_PROCESSES", "PROMPTJAX_PROCESS")
Value = TypeVar("Value")


class Membership(NamedTuple):
    coordinator: str
    processes: int
    process: int


def membership() -> Membership | None:
    """The job that a launcher started this process in, if one did."""
    values = [os.environ.get(name, "") for name in VARIABLES]
    if not any(values):
        return None
    coordinator, processes, process = values
    numbers = (coordinator.rpartition(":")[2], processes, process)
    if not (":" in coordinator and all(map(str.isdecimal, numbers))) or (
        int(process) >= int(processes)
    ):
        given = " ".join(f"{name}={value}" for name, value in zip(VARIABLES, values, strict=True))
        raise PromptjaxError(
            f"Cannot join a job with {given}. They must be the host:port of process 0, the number "
            "of processes, and this one's number from 0."
        )
    return Membership(coordinator, int(processes), int(process))


def join() -> None:
    """Waits for the job's other processes. It must come before any use of a device."""
    if not joined() and (member := membership()):
        _connect(member)
    if joined():  # Also if the program has connected them itself.
        _prepare()


@functools.cache
def _connect(member: Membership) -> None:
    import jax

    # That service would swallow SIGTERM. A stopped job resumes from its last checkpoint instead.
    jax.config.update("jax_enable_preemption_service", False)
    local = member.coordinator.startswith(("127.", "localhost:"))
    jax.distributed.initialize(
        *member,
        cluster_detection_method="deactivate",  # Detection queries a cloud's metadata server.
        coordinator_bind_address=member.coordinator if local else None,
        heartbeat_timeout_seconds=HEARTBEAT_SECONDS,
    )


@functools.cache
def _prepare() -> None:
    import jax
    from jax.experimental import multihost_utils
    from jax.experimental.compilation_cache import compilation_cache

    if jax.process_count() == 1:
        return
    # Only process 0 writes the cache, and each process decides alone whether to compile. So the
    # leader can skip a compilation in which the others wait for it, as GPUs do to share the tuning
    # of kernels. A shared folder is no cure, since the key can differ among the processes.
    jax.config.update("jax_enable_compilation_cache", False)
    compilation_cache.reset_cache()  # JAX 0.10 reads that setting only at its first compilation.
    atexit.register(_wait_at_exit)  # It runs before JAX's handler, which was registered earlier.
    # The first exchange must be entered together, and later a download may part the processes.
    wait_for_others()
    multihost_utils.sync_global_devices("promptjax")


def wait_for_others(*, hours: int = 1000) -> None:
    """Returns when every process has called it, and fails if one has died.

    A job must end with this. JAX's own shutdown waits five minutes for the slowest process,
    whatever timeout it was given, and then aborts them all.
    """
    if joined():
        from jax._src import distributed

        # The public barrier is an exchange, which has a time limit of its own.
        client: Any = distributed.global_state.client
        client.wait_at_barrier("promptjax", hours * 3_600_000)


def _wait_at_exit() -> None:
    # A program that ends early must not wait for others that are waiting for its results. Python
    # tells of an uncaught exception but not of `sys.exit`, hence the limit.
    if not hasattr(sys, "last_value"):
        wait_for_others(hours=1)


def count() -> int:
    join()
    return sys.modules["jax"].process_count() if joined() else 1


def index() -> int:
    if member := membership():
        return member.process  # On a TPU, JAX's own numbers follow the wiring of the pod.
    return sys.modules["jax"].process_index() if joined() else 0


def is_leader() -> bool:
    return index() == 0


def broadcast(array: np.ndarray) -> np.ndarray:
    """The leader's array. The others give one of the same shape and type."""
    if count() == 1:
        return array
    from jax.experimental import multihost_utils

    # As whole words, which arrive bit for bit; powers of two keep the compilations few.
    words = np.zeros(1 << ((array.nbytes - 1) // 4).bit_length(), np.uint32)
    words.view(np.uint8)[: array.nbytes] = np.frombuffer(array.tobytes(), np.uint8)
    words = multihost_utils.broadcast_one_to_all(words, is_source=is_leader())
    return words.view(np.uint8)[: array.nbytes].view(array.dtype).reshape(array.shape)


def from_leader(work: Callable[[], Value]) -> Value:
    """Only the leader does `work`. All wait for it, and raise or return its bytes or JSON value."""
    if count() == 1:
        return work()
    failure = None
    try:
        packed = msgpack.encode([work(), None]) if is_leader() else b""
    except PromptjaxError as error:
        packed, failure = msgpack.encode([None, str(error).encode(errors="replace")]), error
    size = int(broadcast(np.array(len(packed))))
    value, message = msgpack.decode(broadcast(np.frombuffer(packed.ljust(size), np.uint8)).data)
    if message is not None:
        raise failure or PromptjaxError(message.decode())
    return value


def require_same(what: str, facts: object) -> None:
    """Stops every process if they differ in `facts`, which would give wrong results or a hang."""
    if count() == 1:
        return
    from jax.experimental import multihost_utils

    digests = multihost_utils.process_allgather(np.frombuffer(digest(facts).encode(), np.uint8))
    if (digests != digests[0]).any():
        raise PromptjaxError(
            f"The hosts differ in {what}. Each must run the same command on the same files."
        )


def is_lost_contact(error: BaseException) -> bool:
    """Whether an exchange failed, as it does when another process has died."""
    return any(name in str(error).lower() for name in ("gloo", "nccl", "coordination service"))


def joined() -> bool:
    return "jax" in sys.modules and sys.modules["jax"].distributed.is_initialized()
