"""The device mesh: each device has a copy or a slice of the weights, and a share of the rows."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec, Sharding

from promptjax.errors import PromptjaxError
from promptjax.runtime import hosts


class Devices:
    """The devices of every host, along one axis named `data`."""

    def __init__(self) -> None:
        self.hosts = hosts.count()
        if jax.process_count() != self.hosts:
            raise PromptjaxError(
                f"This machine is one of {jax.process_count()} hosts, which have not been told of "
                "each other. Start the command with promptjax launch."
            )
        devices = jax.devices()
        # Unlike jax.make_mesh, this leaves sharding to the compiler, so `table[ids]` works.
        self.mesh = Mesh(np.array(devices), ("data",))
        self.count: int = self.mesh.size
        self.platform: str = devices[0].platform
        self._kind = devices[0].device_kind

    def __str__(self) -> str:
        return f"{self.count} ({self._kind})" + (f" on {self.hosts} hosts" * (self.hosts > 1))

    @property
    def feeders(self) -> int:
        """How many threads work on chunks of texts at a time, so that the devices never wait.

        A CPU has nothing to overlap, and several hosts must make their calls in one order.
        """
        return 0 if self.platform == "cpu" or self.hosts > 1 else 2

    @property
    def memory(self) -> int | None:
        """The bytes that the smallest device has for us. A CPU does not say."""
        limits = [(each.memory_stats() or {}).get("bytes_limit", 0) for each in jax.local_devices()]
        megabytes = multihost_utils.process_allgather(np.int32(min(limits) >> 20))
        return int(megabytes.min()) << 20 or None

    def replicate(self, tree: Any) -> Any:
        return self.place(tree, NamedSharding(self.mesh, PartitionSpec()))

    def split_rows(self, tree: Any) -> Any:
        return self.place(tree, NamedSharding(self.mesh, PartitionSpec("data")))

    def shard(self, tree: Any) -> Any:
        """With each device holding a slice of every array."""
        return jax.tree.map(lambda x: self.place(x, sliced(self.mesh, x.shape)), tree)

    def fill(
        self, shape: Sequence[int], read: Callable[..., np.ndarray], *, shard: bool
    ) -> jax.Array:
        """An array from `read(index)`, which is asked only for what this host's devices hold."""
        sharding = sliced(self.mesh, shape) if shard else NamedSharding(self.mesh, PartitionSpec())
        # Waiting keeps the host from reading the whole model ahead of the transfers.
        return jax.make_array_from_callback(tuple(shape), sharding, read).block_until_ready()

    def place(self, tree: Any, sharding: Sharding) -> Any:
        """Every host gives the same values, and sends its own devices their part."""
        if self.hosts == 1:
            return jax.device_put(tree, sharding)

        def place_array(array: Any) -> jax.Array:
            if isinstance(array, jax.Array) and not array.is_fully_addressable:
                return jax.device_put(array, sharding)
            # Given such an array, device_put would compare it across the hosts.
            array = np.asarray(array)
            return jax.make_array_from_callback(array.shape, sharding, array.__getitem__)

        return jax.tree.map(place_array, tree)


def sliced(mesh: Mesh, shape: Sequence[int]) -> NamedSharding:
    """Split along the longest axis that the devices divide. Without one, it is copied."""
    divisible = [axis for axis, size in enumerate(shape) if size % mesh.size == 0]
    if not divisible:
        return NamedSharding(mesh, PartitionSpec())
    return NamedSharding(
        mesh, PartitionSpec(*[None] * max(divisible, key=shape.__getitem__), "data")
    )


def fetch(tree: Any) -> Any:
    """Whole arrays in NumPy, on every host."""

    def fetch_array(array: jax.Array) -> np.ndarray:
        if array.is_fully_addressable or array.is_fully_replicated:
            return np.asarray(array)
        return multihost_utils.process_allgather(array, tiled=True)

    return jax.tree.map(fetch_array, tree)
