"""`Data.write_back` changes the given cells and nothing else."""

import gzip
import json
import zipfile

import h5py
import numpy as np
import pytest
import scipy.io
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from boltzkit import io
from boltzkit.io.data import Fills
from tests.io.samples import SAMPLES, cells, saved

GAPPY = np.array([[1, np.nan, 0], [0, 2, np.nan]])
FILLED = np.array([[1, 7, 0], [0, 2, 8]])


def filled(path, values, **options):
    """A copy with these values in the gaps, row by row."""
    data = io.read(path, **options)
    rows, columns = np.nonzero(np.equal(np.array(cells(data), object), None))
    data.write_back(draft := path.with_name("draft"), Fills(rows[::-1], columns[::-1], np.array(values, object)[::-1]))
    return draft.replace(path.with_name(f"filled-{path.name}"))


@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("name", "layout", "gaps", "values", "spelled"),
    [
        ("x.fasta", "; X\n>a Xé\nL{} P\n;X\n.{}\n\n>b\nlp{}ew*", "XBx", "KWF", "KWf"),
        ("x.txt", ">a\nLPE{}\n", "X", "W", "W"),
        ("x.a3m.gz", "#4\n>ss_pred\nCXHC\n>a\nLxx{}.EW\n>b\nLP\nEgg{}\n", "XX", "P-", "P-"),
        ("x.mtx", "%%MatrixMarket matrix coordinate real general\n% é nan\n2 2 3\n1 2  {}\n\n1 1 1.10\n2 1\t{}\n",
         ["nan", "NaN"], [0.5, 2.0], ["0.5", "2.0"]),
        ("x.mtx.gz", "%%MatrixMarket matrix array real general\n2 2\n1e0\n{1}\n{0}\n4\n", ["nan"] * 2, [2, 3], "23"),
        ("x.mtx", "%%MatrixMarket matrix array real symmetric\n2 2\n1\n2\n{}\n", ["nan"], [3], "3"),
        ("x.jsonl", '{{"n":1,"x":1.10,"é":"a\\/b","ok":true}}\n\n {{"x" : {1}, "é":"null","n":{0}{2} }}\n',
         ["null", "NaN", ""], [2.0, np.float32(0.1), 0.0], ["2", "0.1", ',"ok":false']),
        ("x.jsonl", '{{"": "r", "a": [{{"b": null}}], "b": "x"}}\n{{{}}}\n',
         [""], ['[{"b": null}]', "x"], ['"a":[{"b": null}],"b":"x"']),
        ("x.jsonl", '{{"é": "Bern"}}\n{{"é": {}}}\n{{{}}}', ["null", ""], ["Bern", "Köln"],
         ['"Bern"', '"é":"K\\u00f6ln"']),
        ("x.jsonl", '{{"x": "1.5"}}\n{{"x": {}}}', ['""'], [2.25], ['"2.25"']),
        ("x.jsonl", "".join(f"[{at}.25, 0]\n" for at in range(10)) + "[{}, 0]", ["null"], [1 / 3], ["0.33"]),
        ("x.jsonl.gz", "[1, {}]\n[{},0.50]", ["null"] * 2, [0.25, 3.0], ["0.25", "3"]),
    ],
)  # fmt: skip
def test_text_differs_only_in_its_gaps(tmp_path, name, layout, gaps, values, spelled, line_end, codec):
    before, after = (layout.format(*each).replace("\n", line_end).encode(codec) for each in (gaps, spelled))
    content = filled(saved(tmp_path / name, before), list(values), encoding=codec).read_bytes()
    assert (gzip.decompress(content) if name.endswith("gz") else content) == after


def test_fills_are_spelled_as_the_file_does_not_as_the_model(tmp_path):
    path = saved(tmp_path / "x.fasta", ">a\nACTN\n")
    assert filled(path, ["U"], like=dict.fromkeys("wxyz", tuple("ACGU-"))).read_text() == ">a\nACTT\n"
    path = saved(tmp_path / "x.jsonl", '{"doors": 2, "kind": "Möwe"}\n{"doors": null, "kind": null}\n')
    copy = filled(path, ["4", "möwe"], like={"doors": ["2", "4", "5more"], "kind": ["gull", "möwe"]})
    assert copy.read_text("utf-8").splitlines()[1] == '{"doors": 4, "kind": "Möwe"}'


def test_wide_text_without_a_mark_is_not_spliced(tmp_path):
    with pytest.raises(ValueError, match="byte order mark"):
        filled(saved(tmp_path / "x.fasta", ">a\nLPEX\n".encode("utf-16-le")), ["W"], encoding="utf-16-le")


TEXTS = st.text('a"\\,:{}] é\u2028', max_size=4)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.dictionaries(TEXTS.map("k{}".format), st.none() | TEXTS, max_size=3), max_size=4), st.booleans())
def test_any_records_are_filled(tmp_path_factory, records, escapes):
    records = [{"k": "a"}, *records]
    text = "".join(json.dumps(record, ensure_ascii=escapes) + "\n" for record in records)
    before = cells(io.read(path := saved(tmp_path_factory.getbasetemp() / "x.jsonl", text)))
    copy = filled(path, ['n"ew'] * sum(row.count(None) for row in before))
    assert cells(io.read(copy)) == [['n"ew' if cell is None else cell for cell in row] for row in before]


@pytest.mark.parametrize("shape", [(5,), (4, 6), (2, 4, 5), (2, 3, 4, 5), (2, 4, 5, 3), (2, 1, 4, 5), (4, 4, 2)])
@pytest.mark.parametrize("suffix", ["npy", "npy.gz", "npz", "mat", "h5"])
def test_arrays_keep_their_shape_and_type(tmp_path, suffix, shape):
    whole = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    io.write(tmp_path / f"whole.{suffix}", whole)
    io.write(path := tmp_path / f"x.{suffix}", np.where(whole > 0.3, np.nan, whole))
    rows = io.read(tmp_path / f"whole.{suffix}").values
    copy = filled(path, rows[rows > 0.3])
    np.testing.assert_array_equal(io.read_array(copy)[0], io.read_array(tmp_path / f"whole.{suffix}")[0], strict=True)


def test_records_keep_their_types(tmp_path):
    np.save(path := tmp_path / "x.npy", np.array([(b"a", np.nan), (b"b", 2)], types := [("k", "S1"), ("x", ">f4")]))
    np.testing.assert_array_equal(np.load(filled(path, [1])), np.array([(b"a", 1), (b"b", 2)], types), strict=True)


def test_column_major_images_stay_so(tmp_path):
    np.save(path := tmp_path / "x.npy", [[0, 1, np.nan, 3, 4, 5], [0, np.nan, 2, 3, 4, 5]])
    assert np.load(filled(path, [2, 1], order="F", image_shape=(2, 3))).tolist() == [list(range(6))] * 2


def test_npz_keeps_its_other_members(tmp_path):
    np.savez_compressed(path := tmp_path / "x.npz", notes=np.array([{"a": 1}]), train=GAPPY, test=GAPPY)
    with zipfile.ZipFile(path) as before, zipfile.ZipFile(copy := filled(path, [7, 8])) as after:
        assert [(item.filename, item.compress_type) for item in after.infolist()] == [
            (f"{name}.npy", zipfile.ZIP_DEFLATED) for name in ("notes", "train", "test")
        ]
        assert all(before.read(name) == after.read(name) for name in ("notes.npy", "test.npy"))
    np.testing.assert_array_equal(io.read(copy).values, FILLED)


@pytest.mark.parametrize("layout", ["csr", "csc", "coo"])
def test_sparse_npz_keeps_its_layout(tmp_path, layout):
    sparse.save_npz(path := tmp_path / "x.npz", sparse.csr_array(GAPPY).asformat(layout))
    back = sparse.load_npz(filled(path, [7, 8]))
    assert (back.format, back.toarray().tolist()) == (layout, FILLED.tolist())


@pytest.mark.parametrize("stored", [GAPPY, sparse.csc_array(GAPPY)], ids=["dense", "sparse"])
@pytest.mark.parametrize("options", [{}, {"do_compression": True}, {"format": "4"}], ids=str)
def test_mat_keeps_its_other_variables(tmp_path, stored, options):
    others = {"about": "birds"} | ({} if "format" in options else {"study": {"year": 2024, "sites": [["a"], ["b"]]}})
    scipy.io.savemat(path := tmp_path / "x.mat", {"test": GAPPY, "train": stored, **others}, **options)
    copy = filled(path, [7, 8])
    assert scipy.io.whosmat(copy) == scipy.io.whosmat(path)
    before, after = (scipy.io.loadmat(each, simplify_cells=True, spmatrix=False) for each in (path, copy))
    np.testing.assert_equal(after | {"train": 0}, before | {"train": 0})
    assert cells(io.read(copy)) == FILLED.tolist()


def test_hdf5_keeps_its_other_content(tmp_path):
    with h5py.File(path := tmp_path / "x.h5", "w") as file:
        file.create_dataset("run/x", data=GAPPY, dtype=">f4", compression="gzip").attrs["unit"] = "mm"
        file["y"], file.attrs["study"] = GAPPY, "birds"
    with h5py.File(filled(path, [7, 8], key="run/x")) as file:
        own = file["run/x"]
        assert (own.dtype, own.compression, own.attrs["unit"], file.attrs["study"]) == (">f4", "gzip", "mm", "birds")
        np.testing.assert_equal([own[()], file["y"][()]], [FILLED, GAPPY])


@pytest.mark.parametrize("key", ["dense", "sparse"])
def test_matlab_7_3(tmp_path, key):
    counts = sparse.csc_array(GAPPY)
    with h5py.File(path := tmp_path / "x.mat", "w", userblock_size=512) as file:
        file.update({"dense": GAPPY.T, "sparse/data": counts.data, "sparse/ir": counts.indices})
        file["sparse/jc"], file["sparse"].attrs["MATLAB_sparse"] = counts.indptr, 2
        file[key].attrs["MATLAB_class"] = np.bytes_(b"double")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    assert cells(io.read(filled(path, [7, 8], key=key), key=key)) == FILLED.tolist()


def test_a_virtual_data_set_does_not_change_its_sources(tmp_path):
    io.write(part := tmp_path / "part.h5", GAPPY)
    layout = h5py.VirtualLayout(GAPPY.shape, float)
    layout[:] = h5py.VirtualSource(part, "data", GAPPY.shape)
    with h5py.File(path := tmp_path / "x.h5", "w") as file:
        file.create_virtual_dataset("x", layout)
    with pytest.raises(ValueError, match="lie in other files"):
        filled(path, [7, 8])
    np.testing.assert_array_equal(io.read(part).values, GAPPY)


@pytest.mark.parametrize("name", ["records.a3m", "counts.mtx", "table.jsonl"])
def test_no_fills_give_the_same_bytes(tmp_path, name):
    nothing = np.empty(0, int)
    io.read(saved(tmp_path / name, SAMPLES[name])).write_back(tmp_path / "draft", Fills(nothing, nothing, nothing))
    assert (tmp_path / "draft").read_text() == SAMPLES[name]
