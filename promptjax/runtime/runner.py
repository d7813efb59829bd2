"""Feeds packed batches to a compiled function of a model."""

import collections
import functools
import logging
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import jax
import numpy as np
from flax import nnx
from jaxtyping import Int

from promptjax.runtime import budget, packing
from promptjax.runtime.compilation import compiled
from promptjax.runtime.devices import Devices, fetch

Tag = TypeVar("Tag")

# Batches that are queued on the devices before the host waits for the oldest.
_IN_FLIGHT = 3
_log = logging.getLogger("promptjax")


class Runner:
    """A model on the devices."""

    def __init__(self, model: Any, devices: Devices, *, batch_tokens: int | None = None) -> None:
        self.model = model
        self.devices = devices
        self._graph, self._weights = nnx.split(model)
        self._programs: dict[Callable[..., Any], Callable[..., Any]] = {}
        self.weight_bytes: int = sum(each.nbytes for each in jax.tree.leaves(self._weights))
        self.batch_tokens = batch_tokens or budget.default_batch_tokens(
            model.config,
            platform=devices.platform,
            free_bytes=(memory := devices.memory) and memory - self.held_bytes,
        )

    @property
    def held_bytes(self) -> int:
        """What one device holds of the weights."""
        weights = jax.tree.leaves(self._weights)
        return sum(math.prod(x.sharding.shard_shape(x.shape)) * x.itemsize for x in weights)

    @property
    def sharded(self) -> bool:
        return self.held_bytes < self.weight_bytes

    def shard(self) -> None:
        """Leaves each device a slice of the weights, in the place of its copy."""
        self._weights = self.devices.shard(self._weights)
        nnx.update(self.model, self._weights)
        self._programs.clear()
        vars(self).pop("_for_scoring", None)

    def pack(
        self, sizes: Int[np.ndarray, " sequences"], *, prefix: int = 0
    ) -> Iterator[packing.Placement]:
        """Batches of sequences, whose every token also attends to `prefix` shared ones."""
        on_cpu = self.devices.platform == "cpu"
        halve = on_cpu and prefix > budget.CPU_PREFIX
        return packing.pack(
            sizes,
            batch_tokens=self.batch_tokens // (2 if halve else 1),
            devices=self.devices.count,
            context=self.model.config.context,
            attention_width=self.model.config.attention_width if on_cpu else None,
        )

    def call(self, program: Callable[..., Any], *args: Any) -> Any:
        """`program(model, *args)`, computed alike on every device and left there."""
        with budget.memory_errors("on the prompt", "Lower `max_length`, or use `dtype=bfloat16`."):
            result = self._compiled(program)(*self.devices.replicate(args))
            return self.devices.replicate(result) if self.sharded else result

    def stream(
        self, program: Callable[..., Any], batches: Callable[[], Iterable[tuple[Tag, Any, Any]]]
    ) -> Iterator[tuple[Tag, Any]]:
        """For each `(tag, rows, shared)`, the tag and `program(model, rows, shared)` in NumPy.

        The leading axis of `rows` is split among the devices, and each gets all of `shared`.
        If memory runs out, `batches` is called again with `batch_tokens` halved, so some results
        may come twice.
        """
        while True:
            # One host could not tell the others, which are waiting for its results.
            final = self.devices.hosts > 1 or self.batch_tokens <= budget.FEWEST_TOKENS
            try:
                yield from self._stream(self._compiled(program), batches())
                return
            except Exception as error:
                if not budget.is_out_of_memory(error):
                    raise
                if final:
                    raise budget.out_of_memory(
                        f"on batches of {self.batch_tokens} tokens",
                        "Lower `batch_tokens` or `max_length`, or use `dtype=bfloat16`.",
                    ) from None
            self.batch_tokens //= 2
            _log.warning("Out of memory; going on with batches of %d tokens.", self.batch_tokens)

    def _compiled(self, program: Callable[..., Any]) -> Callable[..., Any]:
        """With the weights filled in. Looking a program up by its graph takes a millisecond."""
        if program not in self._programs:
            graph, weights = self._for_scoring
            function = compiled(program, graph, self.sharded and self.devices.platform == "cpu")
            self._programs[program] = functools.partial(function, weights)
        return self._programs[program]

    @functools.cached_property
    def _for_scoring(self) -> tuple[nnx.GraphDef, nnx.State]:
        """The model with what it can work out in advance. A sharded one has no room for that."""
        if self.sharded or not hasattr(self.model, "precompute"):
            return self._graph, self._weights
        with budget.memory_errors("on the weights", "Use `dtype=bfloat16`, or `shard`."):
            (model := nnx.clone(self.model)).precompute()
        return nnx.split(model)

    def _stream(
        self, function: Callable[..., Any], batches: Iterable[tuple[Tag, Any, Any]]
    ) -> Iterator[tuple[Tag, Any]]:
        """The host prepares the next batches while the devices work."""
        queue: collections.deque[tuple[Tag, Any]] = collections.deque()
        for tag, rows, shared in batches:
            if self.devices.count > 1:  # For one device, the call itself does so in less time.
                rows, shared = self.devices.split_rows(rows), self.devices.replicate(shared)
            queue.append((tag, function(rows, shared)))
            if len(queue) >= _IN_FLIGHT:
                oldest, result = queue.popleft()
                yield oldest, fetch(result)
        for tag, result in queue:
            yield tag, fetch(result)
