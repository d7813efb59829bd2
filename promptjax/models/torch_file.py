"""Reads `pytorch_model.bin` without PyTorch and without running code from the file.

`torch.save` has had two layouts. Since PyTorch 1.6 it is a zip archive with one pickle and one
member for each storage. Before that it was five pickles in a row, followed by the storages.
Either way the pickle only describes tensors, and the few names it may call are bound here to
functions that record the description.
"""

import collections
import functools
import math
import pickle
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any, ClassVar, NamedTuple

import ml_dtypes
import numpy as np

_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C

_STORAGE_TYPES: dict[str, Any] = {
    "DoubleStorage": np.float64,
    "FloatStorage": np.float32,
    "HalfStorage": np.float16,
    "BFloat16Storage": ml_dtypes.bfloat16,
    "LongStorage": np.int64,
    "IntStorage": np.int32,
    "ShortStorage": np.int16,
    "CharStorage": np.int8,
    "ByteStorage": np.uint8,
    "BoolStorage": np.bool_,
}


class _Storage(NamedTuple):
    key: str
    type_name: str
    elements: int

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(_STORAGE_TYPES[self.type_name])

    @property
    def size(self) -> int:
        return self.elements * self.dtype.itemsize


class _Tensor(NamedTuple):
    storage: _Storage
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class _Unpickler(pickle._Unpickler):
    """The one written in Python. Given one damaged index, the one in C fills gigabytes."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file, encoding="utf-8")  # The oldest checkpoints come from Python 2.
        self.storages: dict[str, _Storage] = {}

    def _refuse_bytearray(self) -> None:
        raise ValueError("it holds a bytearray, and only plain tensors are read")

    # A bytearray is allocated at whatever length the file claims.
    dispatch: ClassVar[dict[int, Any]] = pickle._Unpickler.dispatch | {
        pickle.BYTEARRAY8[0]: _refuse_bytearray
    }

    def find_class(self, module: str, name: str) -> Any:
        match module, name:
            case "collections", "OrderedDict":
                return collections.OrderedDict
            case "torch._utils", "_rebuild_tensor" | "_rebuild_tensor_v2":
                return lambda *description: _Tensor(*description[:4])
            case "torch._utils", "_rebuild_parameter":
                return lambda tensor, *_: tensor
            case "torch", _ if name in _STORAGE_TYPES:
                return name
        raise ValueError(f"it asks to run {module}.{name}, and only plain tensors are read")

    def persistent_load(self, saved_id: Any) -> _Storage:
        _, type_name, key, _, elements, *view = saved_id
        if any(view):
            raise ValueError("it holds a view of a storage, as PyTorch before 0.4 wrote them")
        return self.storages.setdefault(key, _Storage(key, type_name, elements))


def index_torch_file(path: Path) -> dict[str, Callable[[], np.ndarray]]:
    """A function for each tensor that reads it, so that only one need be in memory."""
    with path.open("rb") as file:
        is_archive = file.read(4) == b"PK\x03\x04"
    state, read = _index_archive(path) if is_archive else _index_legacy(path)
    return {
        name: functools.partial(_read_tensor, tensor, read)
        for name, tensor in state.items()
        if isinstance(tensor, _Tensor)
    }


def _index_archive(path: Path) -> tuple[dict[str, Any], Callable[[_Storage], bytes]]:
    with zipfile.ZipFile(path) as archive:
        root = archive.namelist()[0].partition("/")[0]
        order = f"{root}/byteorder"
        if order in archive.namelist() and archive.read(order) != b"little":
            raise ValueError("it was written on a big-endian machine")
        with archive.open(f"{root}/data.pkl") as file:
            state = _Unpickler(file).load()

    def read(storage: _Storage) -> bytes:
        with zipfile.ZipFile(path) as archive:
            return archive.read(f"{root}/data/{storage.key}")

    return state, read


def _index_legacy(path: Path) -> tuple[dict[str, Any], Callable[[_Storage], bytes]]:
    with path.open("rb") as file:
        if _Unpickler(file).load() != _LEGACY_MAGIC:
            raise ValueError("torch.save did not write it")
        _version, system = _Unpickler(file).load(), _Unpickler(file).load()
        if not system["little_endian"]:
            raise ValueError("it was written on a big-endian machine")
        unpickler = _Unpickler(file)
        state, keys = unpickler.load(), _Unpickler(file).load()
        end = file.tell()
    starts = {}
    for key in keys:
        starts[key] = end + 8  # Each storage begins with its length.
        end = starts[key] + unpickler.storages[key].size
    if end > path.stat().st_size:
        raise ValueError("it ends early")

    def read(storage: _Storage) -> bytes:
        with path.open("rb") as file:
            file.seek(starts[storage.key])
            return file.read(storage.size)

    return state, read


def _read_tensor(tensor: _Tensor, read: Callable[[_Storage], bytes]) -> np.ndarray:
    dtype = tensor.storage.dtype
    if not math.prod(tensor.shape):
        return np.empty(tensor.shape, dtype)
    # This constructor, unlike `as_strided`, refuses a view that leaves its buffer.
    return np.ndarray(
        tensor.shape,
        dtype,
        buffer=read(tensor.storage),
        offset=tensor.offset * dtype.itemsize,
        strides=[stride * dtype.itemsize for stride in tensor.strides],
    )
