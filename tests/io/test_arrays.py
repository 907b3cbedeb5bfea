"""Binary formats, read whole and in blocks."""

import gzip
import pickle
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
import scipy.io
from scipy import sparse

from boltzkit import io
from boltzkit.io import limits

X = np.arange(24, dtype=np.uint8).reshape(6, 4)
STACK = np.arange(120, dtype=np.uint8).reshape(6, 4, 5)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def h5py():
    return pytest.importorskip("h5py")


def npy_header(file, shape):
    np.lib.format.write_array_header_1_0(file, {"descr": "<f8", "fortran_order": False, "shape": shape})


def test_keys():
    np.savez("splits.npz", train=X, test=X[:2], train_labels=X[:, 0])
    assert io.read("splits.npz").description == "splits.npz, key 'train': 6 rows, 4 columns"
    assert io.read("splits.npz", prefer="test").key == "test"
    assert io.read("splits.npz", key="train_labels").values.shape == (6, 1)
    np.savez("keras.npz", x_train=X, y_train=X[:, 0], x_test=X)
    assert io.read("keras.npz").key == "x_train"
    with pytest.raises(ValueError, match=r"no array 'valid'\. It has 'train', 'test'"):
        io.read("splits.npz", key="valid")
    with pytest.raises(ValueError, match="several arrays: 'train', 'test', 'train_labels'"):
        io.read_array("splits.npz")
    np.save("x.npy", X)
    with pytest.raises(ValueError, match="no 'test' to choose"):
        io.read("x.npy", key="test")


@pytest.mark.parametrize(
    "stored", [np.asfortranarray(X), X.astype(">f4"), X > 9], ids=["fortran", "big-endian", "bool"]
)
def test_npy_keeps_values_and_type(stored):
    np.save("x.npy", stored)
    for values in (io.read("x.npy").values, io.open_rows("x.npy")[:]):
        np.testing.assert_array_equal(values, stored)
        assert values.dtype == stored.dtype.newbyteorder("=")
        assert values.flags.c_contiguous


def test_stacks_of_images():
    colour = np.arange(360).reshape(6, 4, 5, 3)
    for stored, flat in (
        (STACK, STACK),
        (STACK[:, None], STACK),
        (colour, colour),
        (np.moveaxis(colour, 3, 1), colour),
    ):
        np.save("x.npy", stored)
        data = io.read("x.npy")
        assert (data.kind, data.image_shape) == ("images", flat.shape[1:])
        np.testing.assert_array_equal(data.values, flat.reshape(6, -1))
    scipy.io.savemat("x.mat", {"faces": np.moveaxis(STACK[:, :, :4], 0, 2)})
    np.testing.assert_array_equal(io.read("x.mat").values, STACK[:, :, :4].reshape(6, -1))


def test_images_that_matlab_flattened():
    letter = np.zeros((6, 4), np.uint8)
    letter[:, 0] = letter[-1] = 1
    scipy.io.savemat("x.mat", {"fea": (stored := np.tile(letter.ravel("F"), (5, 1)))})
    data = io.read("x.mat", order="F", image_shape=(6, 4))
    assert (data.kind, data.image_shape) == ("images", (6, 4))
    np.testing.assert_array_equal(data.values.reshape(5, 6, 4), [letter] * 5)
    np.testing.assert_array_equal(io.read("x.mat").values, stored)
    io.write("back.mat", data.values, image_shape=(6, 4), order="F")
    np.testing.assert_array_equal(scipy.io.loadmat("back.mat", spmatrix=False)["data"], stored)
    with pytest.raises(ValueError, match="not square"):
        io.read("x.mat", order="F")
    with pytest.raises(ValueError, match="5 x 5 have 25 values"):
        io.read("x.mat", order="F", image_shape=(5, 5))
    sparse.save_npz("square.npz", sparse.csr_array(X))
    np.testing.assert_array_equal(io.read("square.npz", order="F").values.toarray(), X[:, [0, 2, 1, 3]])


def test_records_are_a_table():
    np.save("x.npy", np.array([(b"a", 1.5), (b"b", 2)], [("kind", "S1"), ("size", ">f8")]))
    assert io.read("x.npy").values.to_dict("list") == {"kind": ["a", "b"], "size": [1.5, 2]}


def test_idx(tmp_path):
    content = bytes([0, 0, 8, 3]) + np.array(STACK.shape, ">u4").tobytes() + STACK.tobytes()
    (path := tmp_path / "t10k-images-idx3-ubyte.gz").write_bytes(gzip.compress(content))
    assert io.read(path).image_shape == (4, 5)
    np.testing.assert_array_equal(io.read_array(path)[0], STACK)
    path.write_bytes(gzip.compress(content[:-1]))
    with pytest.raises(ValueError, match="truncated"):
        io.read(path)


@pytest.mark.parametrize("layout", ["csr", "csc", "coo"])
def test_sparse_stays_sparse(layout):
    sparse.save_npz("x.npz", sparse.csr_array(X).asformat(layout))
    scipy.io.savemat("x.mat", {"counts": sparse.csr_array(X.astype(float))})
    for name in ("x.npz", "x.mat"):
        values = io.read(name).values
        assert values.format == "csr"
        np.testing.assert_array_equal(values.toarray(), X)


def test_sparse_indices_are_checked():
    np.savez("x.npz", format=b"csc", shape=[2, 2], data=[1.0], indices=[10**9], indptr=[0, 1, 1])
    with pytest.raises(ValueError, match="damaged"):
        io.read("x.npz")


def test_matlab_7_3(h5py):
    complex_values, counts = (X + 1j * X[::-1]), sparse.csc_array(X.astype(float))
    with h5py.File("x.mat", "w", userblock_size=512) as file:
        file["A"] = np.rec.fromarrays([complex_values.real.T, complex_values.imag.T], names="real,imag")
        file["note"] = np.array([[104], [105]], np.uint16)
        file.update({"S/data": counts.data, "S/ir": counts.indices, "S/jc": counts.indptr})
        file["S"].attrs["MATLAB_sparse"] = 6
        for name, kind in {"A": b"double", "S": b"double", "note": b"char"}.items():
            file[name].attrs["MATLAB_class"] = np.bytes_(kind)
    with open("x.mat", "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    np.testing.assert_array_equal(io.read_array("x.mat", key="A")[0], complex_values)
    np.testing.assert_array_equal(io.read("x.mat", key="S").values.toarray(), X)
    with pytest.raises(ValueError, match=r"several arrays: 'A', 'S'\."):
        io.read("x.mat")
    with pytest.raises(ValueError, match="complex"):
        io.read("x.mat", key="A")


def test_complex_text(tmp_path):
    values = np.array([[1 + 2j, -3.5e-3 - 1j], [4, 0.5j]])
    np.savetxt("numpy.txt", values)
    (tmp_path / "matlab.csv").write_text("1+2i,-0.0035-1i\n4,0+0.5i\n")
    io.write("ours.csv", values)
    for name in ("numpy.txt", "matlab.csv", "ours.csv"):
        np.testing.assert_array_equal(io.read_array(name)[0], values)


def test_nothing_is_unpickled(tmp_path):
    class Trap:
        def __reduce__(self):
            return open, ("sprung", "w")

    np.save("x.npy", np.array([Trap()]))
    np.savez("x.npz", train=np.array([Trap()]))
    for name in ("x.pkl", "x.csv"):
        (tmp_path / name).write_bytes(pickle.dumps(Trap(), 4))
    for name in ("x.npy", "x.npz", "x.pkl", "x.csv"):
        with pytest.raises(ValueError, match="not text" if name == "x.csv" else "pickle"):
            io.read(name)
    with pytest.raises(ValueError, match="pickle"):
        io.open_rows("x.npy")
    assert not (tmp_path / "sprung").exists()


def test_hdf5_does_not_read_other_files(h5py, tmp_path):
    (tmp_path / "private").write_bytes(X.tobytes())
    with h5py.File("x.h5", "w") as file:
        file.create_dataset("x", X.shape, X.dtype, external="private")
    for opener in (io.read, io.open_rows):
        with pytest.raises(ValueError, match="another file"):
            opener("x.h5")


def test_sizes_are_refused_from_the_header(h5py):
    with zipfile.ZipFile("x.npz", "w") as archive, archive.open("x.npy", "w") as member:
        npy_header(member, (10**9, 10**4))
    with h5py.File("x.h5", "w") as file:
        file.create_dataset("x", (10**9, 10**4), "f4", chunks=(100, 100))
    for name in ("x.npz", "x.h5"):
        with pytest.raises(ValueError, match="GiB of memory; the limit"):
            io.read(name)
    assert io.open_rows("x.h5").nbytes == 4 * 10**13
    sparse.save_npz("wide.npz", sparse.csr_array((2, 10**9)))
    with pytest.raises(ValueError, match="1,000,000,000 columns; the limit is 2,000,000"):
        io.read("wide.npz")


def test_text_limits(tmp_path, monkeypatch):
    (tmp_path / "wide.csv").write_text("0," * limits.MOST_COLUMNS + "0\n")
    with pytest.raises(ValueError, match="2,000,001 columns"):
        io.read("wide.csv")
    monkeypatch.setattr(limits, "FREE_GZIP_BYTES", 2**20)
    (tmp_path / "x.csv.gz").write_bytes(gzip.compress(b"0,1\n" * 2**20))
    with pytest.raises(ValueError, match="800 times its size"):
        io.read("x.csv.gz")
    monkeypatch.setattr(limits, "MOST_TEXT_BYTES", 4000)
    (tmp_path / "x.csv.gz").write_bytes(gzip.compress(b"0,1\n" * 1000))
    assert io.read("x.csv.gz").values.shape == (1000, 2)
    (tmp_path / "x.csv.gz").write_bytes(gzip.compress(b"0,1\n" * 1001))
    with pytest.raises(ValueError, match="larger than the limit"):
        io.read("x.csv.gz")


@pytest.mark.parametrize("suffix", ["npy", "npz", "mat", "h5", "parquet", "xlsx"])
def test_truncated_files_are_named(suffix, tmp_path):
    io.write(path := tmp_path / f"x.{suffix}", X)
    path.write_bytes(path.read_bytes()[:-10])
    with pytest.raises(ValueError, match=f"x.{suffix}: It is truncated"):
        io.read(path)


@pytest.mark.parametrize(("suffix", "module"), [("h5", "h5py"), ("xlsx", "openpyxl"), ("parquet", "pyarrow.parquet")])
def test_a_missing_extra_gives_the_install_command(suffix, module, monkeypatch):
    io.write(f"x.{suffix}", X)
    monkeypatch.setitem(sys.modules, module, None)
    for use in (io.read, io.require_writable):
        with pytest.raises(ImportError, match=r'pip install "\.\[formats\]"'):
            use(f"x.{suffix}")


def test_row_sources(h5py):
    np.save("x.npy", STACK)
    with h5py.File("x.h5", "w") as file:
        file.create_dataset("train", data=STACK, chunks=(4, 2, 5), compression="gzip")
        file["test"] = STACK[:2]
    for name, key, edges in (("x.npy", None, None), ("x.h5", "train", [0, 4])):
        source = io.open_rows(name)
        assert (source.shape, source.nbytes, source.key, source.image_shape) == ((6, 20), 120, key, (4, 5))
        np.testing.assert_equal(source.edges, edges)
        with ThreadPoolExecutor(2) as pool:
            blocks = list(pool.map(source.__getitem__, [slice(0, 1), slice(1, 1), slice(1, 5), slice(5, 99)]))
        np.testing.assert_array_equal(np.concatenate(blocks), STACK.reshape(6, -1))
    assert io.open_rows("x.csv") is None


def test_parquet_source_gives_any_slice(monkeypatch):
    monkeypatch.setattr("boltzkit.io.streaming._BATCH_BYTES", 200)
    frame = pd.DataFrame({"n": range(10), "kind": list("ababababab")}, index=list("qrstuvwxyz"))
    frame.to_parquet("x.parquet", row_group_size=4)
    source, whole = io.open_rows("x.parquet"), io.read("x.parquet")
    assert (source.shape, source.edges.tolist(), whole.row_names) == ((10, 2), [0, 4, 8], list("qrstuvwxyz"))
    for start in range(10):
        for stop in range(start, 11):
            assert source[start:stop].to_dict("list") == frame[start:stop].to_dict("list")


def test_parquet_is_matched_like_text():
    pd.DataFrame({"Size": [1.5, 2], "doors": [2, 4]}).to_parquet("x.parquet")
    values = io.read("x.parquet", like={"doors": ["2", "4", "5more"], "size": None}).values
    assert values.to_dict("list") == {"doors": ["2", "4"], "size": [1.5, 2]}


def test_parquet_decimals_are_numbers():
    pd.DataFrame({"price": [Decimal("1.50"), None]}).to_parquet("x.parquet")
    np.testing.assert_array_equal(io.read("x.parquet").values["price"], [1.5, np.nan], strict=True)


def test_a_damaged_mat_file_does_not_reach_scipy(tmp_path):
    io.write(path := tmp_path / "x.mat", X)
    content = bytearray(path.read_bytes())
    content[-X.size - 8] = 200  # the type of the values
    path.write_bytes(content)
    with pytest.raises(ValueError, match="parts do not fit"):
        io.read(path)
