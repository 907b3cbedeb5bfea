"""Which format a file's name says, and the optional library that it needs."""

import importlib
import re
from pathlib import Path
from typing import Any

_SUFFIXES = {
    "csv": ".csv",
    "tsv": ".tsv .tab",
    "txt": ".txt .dat .data",
    "xlsx": ".xlsx .xlsm",
    "parquet": ".parquet .pq",
    "npy": ".npy",
    "npz": ".npz",
    "mat": ".mat",
    "hdf5": ".h5 .hdf5 .hdf",
    "fasta": ".fasta .fa .faa .fna .fas .afa .mfa",
    "a2m": ".a2m .a3m",
    "stockholm": ".sto .stk .sth .stockholm",
    "clustal": ".clustal .clw",
    "aln": ".aln",
    "vcf": ".vcf",
    "mtx": ".mtx",
    "libsvm": ".libsvm .svm .svmlight",
    "arff": ".arff",
    "jsonl": ".jsonl .ndjson",
    "json": ".json",
    "png": ".png",
    "picture": ".jpg .jpeg .bmp .gif .tif .tiff .pbm .pgm .ppm .webp",
    "pickle": ".pkl .pickle .joblib .pt .pth",
    "foreign": ".xls .xlsb .ods .numbers .xml .html .zip .tar .bz2 .xz .zst .rds .rdata .h5ad .fastq .fq .bcf",
}
_FORMATS = {suffix: name for name, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
_LIBRARIES = {
    "xlsx": ("openpyxl", "openpyxl"),
    "parquet": ("pyarrow.parquet", "pyarrow"),
    "hdf5": ("h5py", "h5py"),
    **dict.fromkeys(("stockholm", "clustal"), ("Bio.AlignIO", "biopython")),
}


def format_of(path: Path) -> str | None:
    """The format inside any gzip wrapping."""
    name = (path.stem if is_gzipped(path) else path.name).lower()
    return "idx" if re.search(r"idx\d-\w+$|ubyte$|\.idx\d?$", name) else _FORMATS.get(Path(name).suffix)


def is_gzipped(path: Path) -> bool:
    return path.suffix.lower() in (".gz", ".bgz")


def library_for(form: str) -> Any:
    """Import the optional library of a format, if it has one."""
    if form not in _LIBRARIES:
        return None
    module, package = _LIBRARIES[form]
    try:
        return importlib.import_module(module)
    except ImportError:
        raise ImportError(
            f'The {form} format needs {package}. In the boltzkit folder, run: pip install ".[formats]"'
        ) from None
