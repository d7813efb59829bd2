"""Parquet. pyarrow is imported on use, since it is slow to load."""

import dataclasses
import datetime
import pickle
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from promptjax.data.cells import as_text
from promptjax.data.input_file import Append, ColumnTypes, InputFile, Records, Row

_BATCH_ROWS = 1024


def read(file: InputFile) -> Records:
    with _opened(file) as parquet:
        types = {field.name: field.type for field in parquet.schema_arrow}
        if len(types) < len(parquet.schema_arrow):
            raise file.error("two columns have the same name. Rename one of them.")
        precise = {name for name in types if _needs_nanoseconds(parquet, name, types[name])}

    def rows() -> Iterator[Row]:
        with _opened(file) as parquet:
            for batch in parquet.iter_batches(_BATCH_ROWS, use_threads=False):
                columns = (_to_python(batch[name], precise=name in precise) for name in types)
                for values in zip(*columns, strict=True):
                    yield dict(zip(types, values, strict=True))

    return Records(list(types), lambda: enumerate(rows(), 1), "row", types)


@contextmanager
def write(path: Path, layout: ColumnTypes) -> Iterator[Append]:
    """A column's type depends on all its values, so the chunks wait on disk until the last."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    kinds: dict[str, set[type]] = {column: set() for column in layout}
    with tempfile.TemporaryFile(dir=path.parent) as spool:

        def append(rows: list[Row]) -> None:
            chunk = {column: [row.get(column) for row in rows] for column in kinds}
            for column, values in chunk.items():
                kinds[column].update(_kind(value) for value in values if value is not None)
            pickle.dump(chunk, spool)

        yield append
        types = {c: _arrow_type(kinds[c]) if layout[c] is None else layout[c] for c in layout}
        end = spool.tell()
        spool.seek(0)
        schema = pa.schema((as_text(column), kind) for column, kind in types.items())
        with pq.ParquetWriter(path, schema) as writer:
            while spool.tell() < end:
                chunk = pickle.load(spool)
                arrays = [_to_arrow(chunk[c], types[c]) for c in types]
                writer.write_table(pa.table(arrays, schema=schema))


@contextmanager
def _opened(file: InputFile) -> Iterator[Any]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        # Without a buffer size a whole row group is read at once, and that can be the whole file.
        with pq.ParquetFile(file.path, buffer_size=2**20, pre_buffer=False) as parquet:
            yield parquet
    except (pa.ArrowException, OSError, UnicodeDecodeError, OverflowError) as error:
        raise file.error(f"this is not a readable Parquet file ({error}).") from error


@dataclasses.dataclass(frozen=True)
class _Precise:
    """A value with times in nanoseconds, which `datetime` cannot hold: as text and as integers."""

    shown: Any
    stored: Any

    def tolist(self) -> Any:
        return self.shown

    def __str__(self) -> str:
        return as_text(self.shown)


def _needs_nanoseconds(parquet: Any, name: str, arrow_type: Any) -> bool:
    """Whether any value of a column would lose digits in microseconds."""
    import pyarrow as pa

    if (coarser := _replace_nanoseconds(arrow_type, _in_microseconds)) == arrow_type:
        return False
    try:
        for batch in parquet.iter_batches(_BATCH_ROWS, columns=[name], use_threads=False):
            batch[name].cast(coarser)
    except pa.ArrowInvalid:
        return True
    return False


def _in_microseconds(time: Any) -> Any:
    import pyarrow as pa

    if pa.types.is_timestamp(time):
        return pa.timestamp("us", time.tz)
    return pa.duration("us") if pa.types.is_duration(time) else pa.time64("us")


def _to_python(column: Any, *, precise: bool) -> list[Any]:
    import pyarrow as pa

    def retyped(replace: Callable[[Any], Any]) -> list[Any]:
        wanted = _replace_nanoseconds(column.type, replace)
        return (column if wanted == column.type else column.cast(wanted)).to_pylist()

    if not precise:
        return retyped(_in_microseconds)
    forms = zip(retyped(lambda _: pa.string()), retyped(lambda _: pa.int64()), strict=True)
    return [None if stored is None else _Precise(shown, stored) for shown, stored in forms]


def _replace_nanoseconds(arrow_type: Any, replace: Callable[[Any], Any]) -> Any:
    """The type with another in place of each time in nanoseconds, however deep that lies."""
    import pyarrow as pa

    if getattr(arrow_type, "unit", None) == "ns":
        return replace(arrow_type)
    fields = [arrow_type.field(number) for number in range(arrow_type.num_fields)]
    changed = [each.with_type(_replace_nanoseconds(each.type, replace)) for each in fields]
    if changed == fields:
        return arrow_type
    if pa.types.is_map(arrow_type):
        return pa.map_(*changed[0].type)
    return pa.struct(changed) if pa.types.is_struct(arrow_type) else pa.list_(changed[0])


def _to_arrow(values: list[Any], arrow_type: Any) -> Any:
    import pyarrow as pa

    if arrow_type == pa.string():
        values = [None if value is None else as_text(value) for value in values]
    return pa.array([v.stored if isinstance(v, _Precise) else v for v in values], arrow_type)


def _kind(value: Any) -> type:
    if type(value) is int and abs(value) > 2**53:  # too long to share a column with floats
        return _LongInt if abs(value) < 2**63 else str
    return float if isinstance(value, float) else type(value)


class _LongInt:
    """Stands for integers that fit 64 bits but not a float."""


def _arrow_type(kinds: set[type]) -> Any:
    """The type that holds all these kinds of value. Text holds any mixture."""
    import pyarrow as pa

    choices: list[tuple[set[type], Any]] = [
        ({str}, pa.string()),
        ({bool}, pa.bool_()),
        ({int, _LongInt}, pa.int64()),
        ({int, float}, pa.float64()),
        ({datetime.datetime}, pa.timestamp("us")),
    ]
    return next((arrow_type for held, arrow_type in choices if kinds <= held), pa.string())
