"""The device mesh: weights are copied to every device, and a batch's rows are split among them."""

from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

# On a CPU larger batches only fall out of the cache; an accelerator needs them to stay busy.
_BATCH_TOKENS = {"cpu": 1024}
_ACCELERATOR_BATCH_TOKENS = 16384


class Devices:
    """Every device that JAX sees, along one axis named `data`."""

    def __init__(self) -> None:
        # Unlike jax.make_mesh, this leaves sharding to the compiler, so `table[ids]` works.
        self.mesh = Mesh(np.array(jax.devices()), ("data",))
        self.count: int = self.mesh.size
        self._first = jax.devices()[0]

    def __str__(self) -> str:
        return f"{self.count} ({self._first.device_kind})"

    @property
    def batch_tokens(self) -> int:
        """The default size of one device's share of a batch."""
        return _BATCH_TOKENS.get(self._first.platform, _ACCELERATOR_BATCH_TOKENS)

    def replicate(self, tree: Any) -> Any:
        return jax.device_put(tree, NamedSharding(self.mesh, PartitionSpec()))

    def split_rows(self, tree: Any) -> Any:
        return jax.device_put(tree, NamedSharding(self.mesh, PartitionSpec("data")))
