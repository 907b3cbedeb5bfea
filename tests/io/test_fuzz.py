"""Any file is read, or refused with a `FileError`; and what is read can be written back."""

import contextlib
import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st
from scipy import sparse

from boltzkit import io

WORDS = ["1", "0", "007", "0110", "2.5", "1,234", "NA", "a", "a note", "true", "Total", "1e999", "1D+01", "2j", "---"]
TABLE = [*',,,;\t| "\n\n\n\r#-.e()\xa0', *WORDS]
FASTA = [*">>\n\n\nACGUacx.-*;# \té", ">name\n", "ACGT\n"]
BITS = np.eye(4, 6, dtype=np.uint8)
SEEDS = {
    "x.npy": BITS,
    "x.npy.gz": BITS,
    "x.npz": BITS,
    "x.mat": BITS * 1.5,
    "sparse.npz": sparse.csr_array(BITS),
    "sparse.mat": sparse.csr_array(BITS * 1.5),
    "x.parquet": pd.DataFrame({"kind": ["a", "b", None], "size": [1.5, 2, 3]}),
    "x.csv.gz": BITS,
    "x.xlsx": BITS,
    "x.idx": bytes([0, 0, 8, 2, 0, 0, 0, 4, 0, 0, 0, 6]) + BITS.tobytes(),
    "x.fasta.gz": gzip.compress(b">a\nACGT\n>b\nAC-T\n", mtime=0),
}


def texts(pieces):
    return st.lists(st.sampled_from(pieces), max_size=30).map("".join)


def read_or_refuse(path, content, **options):
    path.write_bytes(content)
    with contextlib.suppress(io.FileError):
        assert min(io.read(path, **options).values.shape) > 0
    with contextlib.suppress(io.FileError):
        assert io.read_array(path)[0].dtype.kind in "buifc"


@settings(derandomize=True, deadline=None, max_examples=200)
@given(texts(TABLE), st.sampled_from([None, {"a": ["1"], "b": None}]), st.sampled_from([None, True, False]))
def test_any_table(tmp_path_factory, text, like, header):
    read_or_refuse(tmp_path_factory.getbasetemp() / "fuzz.txt", text.encode(), like=like, header=header)


CELLS = ["", "", "N/A", " ? ", '""', "1", "0", "2.5", " 7", "a", "b c", '"a,b"', '"x\ny"', ' "q"', '5" disk', "é"]


@settings(derandomize=True, deadline=None, max_examples=100)
@given(
    st.integers(1, 4).flatmap(lambda n: st.lists(st.lists(st.sampled_from(CELLS), min_size=n, max_size=n), min_size=3)),
    st.sampled_from([",", ";", "\t", " ", ", "]),
    st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
)
def test_fills_land_in_their_cells(tmp_path_factory, rows, separator, end):
    path, copy = (tmp_path_factory.getbasetemp() / name for name in ("gaps.txt", "filled.txt"))
    names = [f"c{at}" for at in range(len(rows[0]))]
    path.write_bytes(end.join(separator.join(row) for row in [names, *[["a"] * len(names)] * 2, *rows]).encode())
    options = {"like": dict.fromkeys(names, ()), "separator": separator[0], "encoding": "utf-8"}
    try:
        data = io.read(path, **options)
    except io.FileError:
        reject()
    filled = data.values.astype(object).fillna("new label")
    data.write_back(copy, data.fills(filled))
    assert io.read(copy, **options).values.to_numpy().tolist() == filled.to_numpy().tolist()


@settings(derandomize=True, deadline=None, max_examples=100)
@given(texts(FASTA), st.sampled_from(["fuzz.fasta", "fuzz.a3m"]))
def test_any_alignment(tmp_path_factory, text, name):
    read_or_refuse(tmp_path_factory.getbasetemp() / name, f">{text}".encode())


@pytest.mark.parametrize("name", SEEDS)
def test_damaged_bytes(tmp_path, name):
    path, seed, random = tmp_path / name, SEEDS[name], np.random.default_rng(0)
    path.write_bytes(seed) if isinstance(seed, bytes) else io.write(path, seed)
    whole = np.frombuffer(path.read_bytes(), np.uint8)
    for _ in range(25):
        damaged = whole.copy()
        damaged[random.integers(len(whole), size=2)] = random.choice([0, 1, 7, 127, 255], 2)
        read_or_refuse(path, damaged.tobytes())
