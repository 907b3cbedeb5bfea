"""Reads Parquet through pyarrow."""

from pathlib import Path
from typing import Any

import pandas as pd

from boltzkit.io import limits
from boltzkit.io.data import Data
from boltzkit.io.errors import Refusal, parsing
from boltzkit.io.formats import library_for

KIND = "a Parquet file"


def read_parquet(path: Path) -> Data:
    with parsing(KIND), library_for("parquet").ParquetFile(path) as file:
        limits.check_columns(len(data_columns(file)))
        limits.check_array((loaded_size(file),), 1)
        table = file.read()
        index = [name for name in table.column_names if name.startswith("__index_level_")]
        row_names = list(map(str, table[index[0]].to_pylist())) if len(index) == 1 else None
        return Data(to_frame(table.drop_columns(index)), "table", row_names=row_names, has_header=True)


def data_columns(file: Any) -> list[str]:
    """All but the unnamed index that pandas adds."""
    names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
    if not names or not file.metadata.num_rows:
        raise Refusal("It has no rows of data.")
    return names


def loaded_size(file: Any) -> int:
    """An estimate: encoded pages can be far smaller than their values."""
    import pyarrow as pa

    row = sum(max(kind.bit_width // 8, 1) if pa.types.is_primitive(kind) else 8 for kind in file.schema_arrow.types)
    pages = sum(file.metadata.row_group(at).total_byte_size for at in range(file.num_row_groups))
    return int(max(row * file.metadata.num_rows, pages))


def to_frame(table: Any) -> pd.DataFrame:
    """Whole numbers and truth values keep their type where they have gaps, and decimals become floats."""
    import pyarrow as pa

    frame = table.to_pandas(ignore_metadata=True)
    for at, column in enumerate(table.columns):
        if pa.types.is_decimal(column.type):
            frame.isetitem(at, frame.iloc[:, at].astype(float))
        elif column.null_count and (pa.types.is_integer(column.type) or pa.types.is_boolean(column.type)):
            values = column.fill_null(pa.scalar(0).cast(column.type)).to_numpy()
            nullable = pd.arrays.BooleanArray if values.dtype == bool else pd.arrays.IntegerArray
            frame.isetitem(at, nullable(values, column.is_null().to_numpy(), copy=True))
    return frame
