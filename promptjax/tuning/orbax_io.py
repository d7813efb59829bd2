"""Arrays in and out of Orbax folders, by one host alone and with errors in plain words."""

import contextlib
import functools
import logging
import os
import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
from absl import flags
from orbax.checkpoint import v1 as ocp

from promptjax.errors import PromptjaxError
from promptjax.io import access, stopping, working
from promptjax.runtime import hosts


def save_weights(folder: Path, named: Mapping[str, np.ndarray]) -> None:
    with alone(f"Cannot write {folder}"):
        write(folder, dict(named))


def load_weights(folder: Path, like: Mapping[str, jax.ShapeDtypeStruct]) -> dict[str, np.ndarray]:
    with alone(f"The tuned weights in {folder} are damaged"):
        return read(folder, blank(dict(like)))


def write(
    folder: Path, tree: Any, metadata: dict[str, Any] | None = None, *, private: bool = False
) -> None:
    # `ocp.save` would wait for the other hosts, whatever it is told.
    with stopping.clearing_up_if_terminated(), working.beside(folder.resolve()) as holder:
        with ocp.training.Checkpointer(holder / "steps") as store:
            store.save(0, tree, custom_metadata=metadata)
        if private:
            access.make_all_private(holder)
        with stopping.uninterrupted():
            (holder / "steps" / "0").rename(folder)


def read(folder: Path, like: Any) -> Any:
    tree = ocp.load(folder.resolve(), like)
    if jax.tree.map(np.shape, tree) != jax.tree.map(np.shape, like):
        raise ValueError("its arrays have other shapes")
    return tree


def read_metadata(folder: Path) -> Any:
    return ocp.checkpointables_metadata(folder).custom_metadata


def blank(tree: Any) -> Any:
    """NumPy arrays of the same shapes and types, which take no memory."""
    return jax.tree.map(lambda x: np.broadcast_to(np.zeros((), x.dtype), x.shape), tree)


@contextlib.contextmanager
def alone(failure: str) -> Iterator[None]:
    """Lets this host use Orbax without the others, and words whatever goes wrong."""
    context = ocp.Context()
    process = ocp.multihost.process_index() if hosts.count() > 1 else 0
    if hosts.count() > 1:
        context.multiprocessing.primary_host = process
        context.multiprocessing.active_processes = {process}
        # Its barriers are known by name to the whole job, where hosts may load at the same time.
        context.multiprocessing.barrier_sync_key_prefix = f"host_{process}"
    if process != jax.process_index():
        # In a TPU pod, JAX's number for a host is not the job's. This makes Orbax use the job's.
        flags.FLAGS.mark_as_parsed()
        flags.FLAGS["experimental_orbax_use_distributed_process_id"].value = True
    try:
        with context, _quietly():
            yield
    except PromptjaxError:
        raise
    except Exception as error:  # They are of many types, and a full disk is a ValueError.
        cause = (str(error) or repr(error)).splitlines()[0][:300]
        if code := re.search(r"(?:os_error_code='|\[Errno )(\d+)", str(error)):
            cause = os.strerror(int(code[1]))
        raise PromptjaxError(f"{failure}: {cause.rstrip('.')}.") from None


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """Each of Orbax's threads would log the failure that it then raises."""
    _ignore_late_results()
    logger = logging.getLogger("absl")
    was_disabled, logger.disabled = logger.disabled, True
    try:
        yield
    finally:
        logger.disabled = was_disabled


@functools.cache
def _ignore_late_results() -> None:
    """After a failure, TensorStore's threads print a traceback for each array still under way."""
    report = sys.unraisablehook

    def hook(failure: Any) -> None:
        if failure.object is not None or str(failure.exc_value) != "Event loop is closed":
            report(failure)

    def is_of_use(record: logging.LogRecord) -> bool:
        """asyncio reports each further write that failed, whenever its task is collected."""
        message = record.getMessage()
        return not ("exception was never retrieved" in message and "orbax" in message)

    sys.unraisablehook = hook
    logging.getLogger("asyncio").addFilter(is_of_use)
