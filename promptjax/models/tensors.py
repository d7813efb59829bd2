"""Reads stored tensors, or a device's slice of one, without a second copy in memory."""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import safetensors

from promptjax.errors import PromptjaxError
from promptjax.models.torch_file import index_torch_file

# A large tensor is read in this many blocks of rows, each of at least this many values.
_BLOCKS, _FEWEST_VALUES = 32, 2**18
# JAX on a CPU takes over an array that starts at a multiple of this, and copies any other.
ALIGNMENT = 64


@dataclasses.dataclass(frozen=True)
class _OnDisk:
    """A tensor of a safetensors file. Slicing it reads only the slice."""

    path: Path
    name: str
    shape: tuple[int, ...]

    def __getitem__(self, index: Any) -> np.ndarray:
        # Opened anew, since a mapping of the file keeps resident all that was read through it.
        with reading(self.path), safetensors.safe_open(self.path, framework="numpy") as file:
            return file.get_slice(self.name)[index]


Tensor = _OnDisk | np.ndarray


def index_tensors(path: Path) -> dict[str, Callable[[], Tensor]]:
    """A function for each tensor in a file that opens it. One in a pickle is then read whole."""

    def unpickle(read: Callable[[], np.ndarray]) -> np.ndarray:
        with reading(path):
            return read()

    with reading(path):
        if path.suffix != ".safetensors":
            return {k: functools.partial(unpickle, v) for k, v in index_torch_file(path).items()}
        with safetensors.safe_open(path, framework="numpy") as file:
            return {
                name: functools.partial(_OnDisk, path, name, (*file.get_slice(name).get_shape(),))
                for name in list(file.keys())
            }


def read(
    tensor: Tensor, index: tuple[slice, ...] = (), *, dtype: Any, transpose: bool = False
) -> np.ndarray:
    """The slice `index` of the tensor, or of its transpose, as `dtype`. By default, all of it."""
    order = -1 if transpose else 1
    index = (index or (slice(None),) * len(tensor.shape))[::order]
    rows, *others = (slice(*s.indices(n)[:2]) for s, n in zip(index, tensor.shape, strict=True))
    result = _aligned([each.stop - each.start for each in (rows, *others)][::order], dtype)
    as_stored = result.T if transpose else result
    for block in _blocks(tensor, rows):
        as_stored[block.start - rows.start : block.stop - rows.start] = tensor[block, *others]
    return result


def equal(first: Tensor, second: Tensor) -> bool:
    return first.shape == second.shape and all(
        np.array_equal(first[block], second[block])
        for block in _blocks(first, slice(0, first.shape[0]))
    )


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Names the file in whatever a parser raises; on damaged input that can be anything."""
    try:
        yield
    except PromptjaxError:
        raise
    except Exception as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error) or repr(error)
        raise PromptjaxError(
            f"Cannot read {path}: {cause}. If the file is damaged, fetch it again."
        ) from None


def _blocks(tensor: Tensor, rows: slice) -> Iterator[slice]:
    height, *others = tensor.shape
    step = max(math.ceil(height / _BLOCKS), _FEWEST_VALUES // math.prod(others))
    return (slice(row, min(row + step, rows.stop)) for row in range(rows.start, rows.stop, step))


def _aligned(shape: list[int], dtype: Any) -> np.ndarray:
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(size + ALIGNMENT, np.uint8)
    return memory[-memory.ctypes.data % ALIGNMENT :][:size].view(dtype).reshape(shape)
