"""Users' files in and out. No reader unpickles, and every writer replaces its file in one step."""

from boltzkit.io.data import Data
from boltzkit.io.errors import FileError
from boltzkit.io.reading import read, read_array
from boltzkit.io.sequences import sequence_weights
from boltzkit.io.streaming import RowSource, open_rows
from boltzkit.io.tiles import tile
from boltzkit.io.writing import require_writable, write, write_arrays

__all__ = [
    "Data",
    "FileError",
    "RowSource",
    "open_rows",
    "read",
    "read_array",
    "require_writable",
    "sequence_weights",
    "tile",
    "write",
    "write_arrays",
]
