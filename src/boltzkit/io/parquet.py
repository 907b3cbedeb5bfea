"""Reads Parquet through pyarrow, and writes copies with their gaps filled."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from boltzkit.io import limits
from boltzkit.io.cells import respell
from boltzkit.io.data import Data, Fills, writer_of_copies
from boltzkit.io.errors import Refusal, parsing, quoted
from boltzkit.io.formats import library_for

KIND = "a Parquet file"
_UNNAMED_INDEX = "__index_level_"


def read_parquet(path: Path) -> Data:
    with parsing(KIND), library_for("parquet").ParquetFile(path) as file:
        limits.check_columns(len(data_columns(file)))
        limits.check_array((loaded_size(file),), 1)
        whole = file.read()
        table = whole.select(_data_places(whole))
        data = Data(to_frame(table), "table", row_names=_row_names(whole), has_header=True)
        data.write_back = writer_of_copies(path, _fill)
        data._written = {at: c.to_pylist() for at, c in enumerate(table.columns) if pa.types.is_decimal(c.type)}
        return data


def _data_places(table: pa.Table) -> list[int]:
    return [at for at, name in enumerate(table.column_names) if not name.startswith(_UNNAMED_INDEX)]


def _row_names(table: pa.Table) -> list[str] | None:
    """An unnamed index, or a range that pandas keeps only in its notes and that is not 0, 1, 2 and so on."""
    if len(index := [name for name in table.column_names if name.startswith(_UNNAMED_INDEX)]) == 1:
        return list(map(str, table[index[0]].to_pylist()))
    for index in (table.schema.pandas_metadata or {}).get("index_columns", ()):
        if isinstance(index, dict) and (index["start"], index["step"]) != (0, 1):
            numbers = range(index["start"], index["stop"], index["step"])
            return list(map(str, numbers)) if len(numbers) == len(table) else None
    return None


def _fill(path: Path, draft: Path, fills: Fills) -> None:
    """The table stays in Arrow, which keeps every type and pandas' notes on the index."""
    library = library_for("parquet")
    with library.ParquetFile(path) as file:
        table, first = file.read(), file.metadata.row_group(0)
    columns, fields, places = table.columns, list(table.schema), _data_places(table)
    for column, chosen in pd.Series(fills.columns).groupby(fills.columns).indices.items():
        at, values = places[column], fills.values[chosen].tolist()
        try:
            columns[at] = _filled(columns[at].combine_chunks(), fills.rows[chosen], values)
        except (pa.ArrowException, OverflowError) as error:
            raise Refusal(f"Column {quoted(fields[at].name)} has the type {fields[at].type}: {error}.") from None
        fields[at] = fields[at].with_type(columns[at].type)
    with draft.open("wb") as file:
        library.write_table(
            pa.table(columns, pa.schema(fields, table.schema.metadata)),
            file,
            row_group_size=first.num_rows or None,
            compression=first.column(0).compression.replace("UNCOMPRESSED", "NONE"),
            use_deprecated_int96_timestamps=any(c["physical_type"] == "INT96" for c in first.to_dict()["columns"]),
        )


def _filled(column: pa.Array, rows: np.ndarray, values: list[Any]) -> pa.Array:
    if pa.types.is_string_view(kind := column.type):  # which few of Arrow's functions take
        return _filled(column.cast(pa.large_string()), rows, values).cast(kind)
    if pa.types.is_dictionary(kind):
        added = _as_in(column.dictionary, values)
        labels = pa.concat_arrays([column.dictionary.cast(added.type), added]).unique()
        codes = _filled(column.indices, rows, pc.index_in(added, labels).to_pylist())
        return pa.DictionaryArray.from_arrays(codes, labels, ordered=kind.ordered)
    added, order = _as_in(column, values), np.arange(len(column))
    order[rows] = len(column) + np.arange(len(rows))
    return pa.concat_arrays([column.cast(added.type), added]).take(order)


def _as_in(column: pa.Array, values: list[Any]) -> pa.Array:
    """With the column's type and spelling. Where it has only gaps, its type may be a writer's default."""
    kind, known = column.type, column.drop_null().unique()
    if any(isinstance(value, str) for value in values):
        labels = pa.array(list(map(str, respell(values, known.cast(pa.string()).to_pylist()))))
        is_untyped = pa.types.is_null(kind) or (pa.types.is_floating(kind) and not len(known))
        return labels if is_untyped else labels.cast(kind)
    if pa.types.is_integer(kind):
        return pa.array(list(map(round, values)), kind)
    if pa.types.is_floating(kind):
        values = list(map(float, values))
    added = pa.array(values, kind if pa.types.is_temporal(kind) else None)
    return added if pa.types.is_null(kind) else added.cast(kind)


def data_columns(file: Any) -> list[str]:
    """All but the unnamed index that pandas adds."""
    names = [name for name in file.schema_arrow.names if not name.startswith(_UNNAMED_INDEX)]
    if not names or not file.metadata.num_rows:
        raise Refusal("It has no rows of data.")
    return names


def loaded_size(file: Any) -> int:
    """An estimate: encoded pages can be far smaller than their values."""
    row = sum(max(kind.bit_width // 8, 1) if pa.types.is_primitive(kind) else 8 for kind in file.schema_arrow.types)
    pages = sum(file.metadata.row_group(at).total_byte_size for at in range(file.num_row_groups))
    return int(max(row * file.metadata.num_rows, pages))


def to_frame(table: Any) -> pd.DataFrame:
    """Whole numbers and truth values keep their type where they have gaps, and decimals become floats."""
    frame = table.to_pandas(ignore_metadata=True)
    for at, column in enumerate(table.columns):
        if pa.types.is_decimal(column.type):
            frame.isetitem(at, frame.iloc[:, at].astype(float))
        elif column.null_count and (pa.types.is_integer(column.type) or pa.types.is_boolean(column.type)):
            values = column.fill_null(pa.scalar(0).cast(column.type)).to_numpy()
            nullable = pd.arrays.BooleanArray if values.dtype == bool else pd.arrays.IntegerArray
            frame.isetitem(at, nullable(values, column.is_null().to_numpy(), copy=True))
    return frame
