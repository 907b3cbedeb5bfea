import csv
import errno
import os

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from boltzkit import io

TABLES = ["csv", "tsv", "txt", "csv.gz", "xlsx", "parquet", "jsonl", "jsonl.gz"]
EVERY = [*TABLES, "npy", "NPY", "npy.gz", "npz", "mat", "h5", "mtx", "mtx.gz"]
BITS = np.random.default_rng(0).integers(2, size=(7, 5), dtype=np.uint8)
REALS = np.random.default_rng(0).normal(size=(7, 5))
REALS[2], REALS[:, 4] = np.nan, np.nan


@pytest.mark.parametrize("values", [BITS, REALS, sparse.csr_array(BITS * 3)], ids=["bits", "reals", "sparse"])
@pytest.mark.parametrize("suffix", EVERY)
def test_numbers_come_back(tmp_path, suffix, values):
    io.write(tmp_path / f"x.{suffix}", values)
    expected = values.toarray() if sparse.issparse(values) else values
    # openpyxl writes 16 digits.
    np.testing.assert_allclose(io.read_array(tmp_path / f"x.{suffix}")[0], expected, 1e-15 * (suffix == "xlsx"))
    assert os.listdir(tmp_path) == [f"x.{suffix}"]


@pytest.mark.parametrize("suffix", TABLES)
def test_tables_come_back(tmp_path, suffix):
    frame = pd.DataFrame(
        {
            "größe; cm": [1.5, None, 2.25, 0.1],
            "=count": pd.array([1, None, -3, 4]),
            "year": [2020, 2021, 2021, 2020],
            "label": ["NA", 'a, "b"\nc', None, "'=x"],
            "zip": ["007", "012", "007", "120"],
            "ok": pd.array([True, False, None, True]),
        }
    )
    io.write(tmp_path / f"x.{suffix}", frame, row_names=list("wxyz"))
    data = io.read(tmp_path / f"x.{suffix}")
    pd.testing.assert_frame_equal(data.values, frame)
    assert data.row_names == list("wxyz")


@pytest.mark.parametrize("width", [1, 3])
def test_an_array_keeps_its_row_names(tmp_path, width):
    io.write(tmp_path / "x.csv", BITS[:2, :width], row_names=["a.png", "b.png"])
    data = io.read(tmp_path / "x.csv")
    assert (data.row_names, data.values.to_numpy().tolist()) == (["a.png", "b.png"], BITS[:2, :width].tolist())


def test_no_cell_of_csv_starts_a_formula(tmp_path):
    labels = ["=1+1", "+a", "-2+3", "@SUM(A1)", " =x", "\t=x"]
    io.write(tmp_path / "x.csv", pd.DataFrame({"=name": labels, "n": -1.5}))
    with (tmp_path / "x.csv").open(newline="") as file:
        assert list(csv.reader(file)) == [["'=name", "n"], *([f"'{label}", "-1.5"] for label in labels)]
    assert io.read(tmp_path / "x.csv").values["=name"].tolist() == labels


LABELS = st.lists(st.sampled_from([*"=+-@'\",;|\t\n #?a1é", "NA", "true", "007"]), min_size=1, max_size=4).map("".join)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(LABELS.filter(lambda label: label == label.strip()), min_size=1, max_size=6), st.booleans())
def test_any_labels_come_back(tmp_path_factory, labels, alone):
    path = tmp_path_factory.getbasetemp() / "labels.csv"
    frame = pd.DataFrame({"label": labels} if alone else {"label": labels, "size": 1.5})
    io.write(path, frame)
    like = {name: sorted(set(labels)) if name == "label" else None for name in frame}
    assert io.read(path, like=like).values.to_dict("list") == frame.to_dict("list")


@pytest.mark.parametrize("suffix", ["npz", "mat", "h5"])
def test_named_arrays(tmp_path, suffix):
    arrays = {"file": REALS * 1j, "H": BITS}
    io.write_arrays(tmp_path / f"x.{suffix}", arrays)
    for name, values in arrays.items():
        np.testing.assert_array_equal(io.read_array(tmp_path / f"x.{suffix}", key=name)[0], values)


def test_what_a_format_cannot_hold_is_refused(tmp_path):
    for name in ("x.json", "x", "x.xlsx.gz", "x.jpg"):
        with pytest.raises(ValueError, match="Cannot tell how to write"):
            io.require_writable(name)
    for name in ("x.sto", "x.aln", "x.vcf.gz", "x.libsvm", "x.arff"):
        with pytest.raises(ValueError, match=r"its format is only read\. End the name in \."):
            io.require_writable(name)
    with pytest.raises(ValueError, match="JSON cannot hold infinite"):
        io.write(tmp_path / "x.jsonl", [[np.inf]])
    with pytest.raises(ValueError, match="several arrays"):
        io.write_arrays(tmp_path / "x.csv", {"a": BITS})
    with pytest.raises(ValueError, match="column 'kind' holds labels"):
        io.write(tmp_path / "x.npy", pd.DataFrame({"kind": ["a"]}))
    with pytest.raises(ValueError, match="one letter a column"):
        io.write(tmp_path / "x.fasta", BITS)
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize("suffix", [*EVERY, "png"])
def test_a_full_disk_leaves_the_earlier_file(tmp_path, monkeypatch, suffix):
    def fail(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    (path := tmp_path / f"x.{suffix}").write_text("earlier")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="No space"):
        io.write(path, BITS)
    assert (path.read_text(), os.listdir(tmp_path)) == ("earlier", [path.name])
