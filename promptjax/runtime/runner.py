"""Feeds packed batches to a compiled function of a model."""

import collections
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import jax
import numpy as np
from flax import nnx
from jaxtyping import Int

from promptjax.runtime import packing
from promptjax.runtime.compilation import compiled
from promptjax.runtime.devices import Devices

Tag = TypeVar("Tag")

# Batches that are queued on the devices before the host waits for the oldest.
_IN_FLIGHT = 3


class Runner:
    """A model on the devices."""

    def __init__(self, model: Any, devices: Devices, *, batch_tokens: int | None = None) -> None:
        self.model = model
        self.devices = devices
        self.batch_tokens = batch_tokens or devices.batch_tokens
        self._graph, self._weights = nnx.split(model)

    def pack(self, sizes: Int[np.ndarray, " sequences"]) -> Iterator[packing.Placement]:
        return packing.pack(
            sizes,
            batch_tokens=self.batch_tokens,
            devices=self.devices.count,
            context=self.model.config.context,
        )

    def call(self, program: Callable[..., Any], *args: Any) -> Any:
        """`program(model, *args)`, computed alike on every device and left there."""
        return compiled(program, self._graph)(self._weights, *self.devices.replicate(args))

    def stream(
        self, program: Callable[..., Any], batches: Iterable[tuple[Tag, Any, Any]]
    ) -> Iterator[tuple[Tag, Any]]:
        """For each `(tag, rows, shared)`, the tag and `program(model, rows, shared)` in NumPy.

        The leading axis of `rows` is split among the devices, and each gets all of `shared`.
        The host prepares the next batches while the devices work.
        """
        function = compiled(program, self._graph)
        queue: collections.deque[tuple[Tag, Any]] = collections.deque()
        for tag, rows, shared in batches:
            rows, shared = self.devices.split_rows(rows), self.devices.replicate(shared)
            queue.append((tag, function(self._weights, rows, shared)))
            if len(queue) >= _IN_FLIGHT:
                oldest, result = queue.popleft()
                yield oldest, jax.device_get(result)
        for tag, result in queue:
            yield tag, jax.device_get(result)
