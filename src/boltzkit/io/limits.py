"""Sizes past which a file is refused, before memory is set aside for it."""

import math
import os
from typing import Any

from boltzkit.io.errors import Refusal

MOST_COLUMNS = 2_000_000
MOST_ARRAY_BYTES = 64 * 2**30
MOST_TEXT_BYTES = 4 * 2**30
MOST_GZIP_RATIO, FREE_GZIP_BYTES = 800, 2**28  # only constant text packs so well; small files may
MOST_WORKBOOK_BYTES = 2 * 2**30
MOST_SHEET_CELLS = 100_000_000


def check_columns(count: int) -> None:
    if count > MOST_COLUMNS:
        raise Refusal(f"It has {count:,} columns; the limit is {MOST_COLUMNS:,}.")


def check_bytes(size: int, most: int) -> None:
    if size > most:
        raise Refusal(f"Its content is larger than the limit of {most / 2**30:.3g} GiB for this format.")


def check_array(shape: tuple[int, ...], itemsize: int) -> None:
    size, most = math.prod(shape) * max(itemsize, 1), min(MOST_ARRAY_BYTES, _memory())
    if size > most:
        raise Refusal(
            f"Its content would take {size / 2**30:,.1f} GiB of memory; the limit here is {most / 2**30:,.1f} GiB. "
            "Training streams larger .npy, HDF5 and Parquet files."
        )


def check_sparse(shape: Any) -> None:
    check_columns(int(shape[1]))
    check_array((int(shape[0]),), 8)


def _memory() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else MOST_ARRAY_BYTES
