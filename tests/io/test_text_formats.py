"""Matrix Market, LIBSVM, ARFF and JSON Lines, and what holds for every format of text that is not delimited."""

import contextlib
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

from boltzkit import io
from boltzkit.io import limits
from tests.io.samples import SAMPLES, cells, saved

MTX = "%%MatrixMarket matrix coordinate real general\n% a comment\n"
ARFF = "@relation toy\n@attribute size numeric\n@attribute agrees {y,n}\n@data\n"
RESAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "marked": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "blank lines": lambda text: f"\n{text}\n\n",
    "no last line feed": str.rstrip,
    "trailing blanks": lambda text: text.replace("\n", " \n"),
}


@pytest.fixture
def parse(tmp_path):
    return lambda name, text, **options: io.read(saved(tmp_path / name, text), **options)


@pytest.mark.parametrize("name", SAMPLES)
def test_a_file_reads_the_same_however_it_is_saved_or_named(parse, name):
    expected = cells(parse(name, SAMPLES[name]))
    neutral = [] if name == "plain.aln" else ["x.txt", "x", "x.out.gz"]  # so short, it may be labels
    for other in (name.upper(), f"{name}.gz", f"{name}.bgz", *neutral):
        for way, resave in RESAVED.items():
            assert cells(parse(other, resave(SAMPLES[name]))) == expected, (other, way)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1 12:30 13:45\n2 12:50 14:10\n", [[1, "12:30", "13:45"], [2, "12:50", "14:10"]]),
        ("MUSCLE mass\n1 2\n", [[1, 2]]),
        ("[cm],[g]\n[a],2\n", [["[a]", 2]]),
        ("kind\ntern\ngull\n", [["tern"], ["gull"]]),
        (">50K,age\nno,3\n", [["no", 3]]),
    ],
)
def test_tables_that_resemble_another_format_stay_tables(parse, text, expected):
    assert cells(parse("x.txt", text)) == expected


@pytest.mark.parametrize(
    ("line", "n_rows", "n_columns"),
    [
        ("MKVLAW-PEWK", 3, 11),
        ("MKVLAW-PEWK" * 100, 300, 1100),
        ("[1, 0.5]", 3, 2),
        (json.dumps({f"{at:0100}": 1 for at in range(3000)}), 2, 3000),
    ],
    ids=["sequences", "sequences past the head", "lists", "a record past the head"],
)
def test_formats_without_a_signature_are_recognised(parse, line, n_rows, n_columns):
    assert parse("x.txt", f"{line}\n" * n_rows).values.shape == (n_rows, n_columns)


def test_a_table_is_decoded_once(parse, monkeypatch):
    monkeypatch.setattr("boltzkit.io.reading.read_text", None)
    assert cells(parse("x.txt", "1 2\n3 4\n")) == [[1, 2], [3, 4]]


def test_matrix_market(parse, tmp_path):
    values = parse("x.mtx", SAMPLES["counts.mtx"]).values
    assert (values.format, values.toarray().tolist()) == ("csr", [[1, 0, 0, 4], [0, 2, 0, 0], [3, 0, 5, 0]])
    assert cells(parse("x.mtx", "%%MatrixMarket matrix array real symmetric\n2 2\n1\n+2e0\nNaN\n")) == [
        [1, 2],
        [2, None],
    ]
    assert cells(parse("x.mtx", "%%MatrixMarket matrix coordinate pattern general\n1 2 1\n1 2\n")) == [[0, 1]]
    io.write(tmp_path / "x.mtx", np.array([[1j, 2]]))
    assert io.read_array(tmp_path / "x.mtx")[0].tolist() == [[1j, 2]]


def test_libsvm(parse):
    data = parse("x.libsvm", SAMPLES["rows.libsvm"])
    assert (data.values.format, cells(data)) == ("csr", [[0.5, 0, 1], [0, 0.25, 0], [1, 1, 0.5]])
    assert data.row_names == ["1", "-1", "1"]
    assert parse("x.svm", "# ranks\n1,3 qid:7 2:1 # first\n").row_names == ["1,3"]
    assert cells(parse("x.svm", "1 2:5\n", like=dict.fromkeys(range(3)))) == [[0, 5, 0]]
    assert cells(parse("x.svm", "1 2:5\n", zero_based=True)) == [[0, 0, 5]]
    with pytest.raises(io.FileError, match=r"Line 2 .*index 0"):
        parse("x.svm", "1 2:5\n1 0:5\n", zero_based=False)


@pytest.mark.parametrize("zero_based", [True, False])
def test_what_scikit_learn_dumps_comes_back(tmp_path, zero_based):
    values = np.random.default_rng(0).poisson(0.7, (20, 6))
    dump_svmlight_file(sparse.csr_matrix(values), np.arange(20), str(tmp_path / "dump"), zero_based=zero_based)
    assert cells(io.read(tmp_path / "dump")) == values.tolist()


def test_arff(parse):
    data = parse("x.arff", SAMPLES["table.arff"])
    assert (list(data.values), cells(data)) == (["size", "agrees"], [[1.5, "y"], [None, "n"], [2.5, None]])
    data = parse(
        "x.arff",
        "@RELATION\t'a toy'\n@ATTRIBUTE\t'the size'\tINTEGER [0, 9] % cm\n"
        "@attribute town{ Köln, 'St. Gallen', Bern } % c\n"
        "@attribute note string\n@attribute day date 'yyyy-MM-dd'\n@DATA\n"
        "1.5, Köln, 'a, b', 2024-01-31\n% a comment\n{1 'St. Gallen', 2 c, 3 ?}\n",
    )
    assert cells(data) == [[1.5, "Köln", "a, b", "2024-01-31"], [0, "St. Gallen", "c", None]]
    assert data.values["town"].cat.categories.tolist() == ["Köln", "St. Gallen", "Bern"]


def test_json_lines(parse):
    expected = pd.DataFrame({"size": [1.5, 2, None], "kind": ["tern", None, "gull"], "n": pd.array([1, None, 3])})
    for name in ("x.jsonl", "x.json"):
        pd.testing.assert_frame_equal(parse(name, SAMPLES["table.jsonl"]).values, expected)
    data = parse("x.ndjson", '{"id": 9007199254740993, "tags": ["a"], "zip": "007"}\n{}\n')
    assert cells(data) == [["9007199254740993", '["a"]', "007"], [None] * 3]
    assert "nested values as labels in 'tags'" in data.description
    assert cells(parse("x.jsonl", '{"doors": 2}\n{"doors": "5more"}\n', labels=["doors"])) == [["2"], ["5more"]]
    np.testing.assert_array_equal(
        parse("x.jsonl", "[1, null]\n[2, 0.5]\n").values, [[1, np.nan], [2, 0.5]], strict=True
    )


def test_quoted_numbers_are_numbers(parse):
    text = '{"x": "1.5", "n": 2, "code": "1E5"}\n{"x": "", "n": "3", "code": "2"}\n'
    assert cells(parse("x.jsonl", text)) == [[1.5, 2, "1E5"], [None, 3, "2"]]
    assert parse("x.jsonl", text, labels=["n"]).values["n"].tolist() == ["2", "3"]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("x.mtx", MTX + "2 2 2\n1 1 1\n2 2 1,5\n", "Line 5 .*'2 2 1,5'"),
        ("x.mtx", MTX.replace("real", "integer") + "2 2 1\n1 1 1.5\n", "Line 4 .*'1 1 1.5'"),
        ("x.mtx", MTX + "2 2 1\n3 1 1\n", "Line 4: Row index out of bounds"),
        ("x.mtx", MTX + "2 2 2\n1 1 1\n", "Line 3 declares 2 entries, but 1 follow"),
        ("x.mtx", MTX + "2 x 1\n1 1 1\n", "Line 3 .*size"),
        ("x.mtx", "%%MatrixMarket matrix array real symmetric\n1 2\n1\n", "Line 2 .*cannot be 1 x 2"),
        ("x.mtx", "1 1 1\n", "Line 1 .*must start with"),
        ("x.mtx", MTX + "1 3000000 1\n1 1 1\n", "3,000,000 columns"),
        ("x.mtx", MTX + f"9 9 {10**13}\n1 1 1\n", "GiB of memory"),
        ("x.svm", "1 1:1\n\n1 2:x\n1 1:1\n", "Line 3 is damaged or not LIBSVM"),
        ("x.svm", "1 3000000:1\n", "3,000,000 columns"),
        ("x.arff", ARFF + "1,y\n2,maybe\n3,n\n", "Line 6 .*maybe"),
        ("x.arff", ARFF + "1,y,3\n", "Line 5 is damaged or not ARFF"),
        ("x.arff", ARFF + "1,y\nbig,n\n", "Line 6 .*numerical"),
        ("x.arff", ARFF, "no rows"),
        ("x.jsonl", '{"a": 1}\n\n{"a": \n', "Line 3 is damaged or not JSON Lines"),
        ("x.jsonl", '{"a": 1}\n{"a": "n/a"}\n', "Line 2, column 'a' has 'n/a' among numbers"),
        ("x.jsonl", "[1, 2]\n[3]\n", "Line 2 has a list of 1 value, and the first has a list of 2"),
        ("x.jsonl", "[" * 100_000, "Line 1 is damaged"),
        ("x.jsonl", '[{"a": 1}, {"a": 2}]', "only as JSON Lines"),
        ("x.json", '{"a": [1, 2], "b": [3, 4]}', "only as JSON Lines"),
    ],
    ids=lambda value: value[-20:],
)
def test_faults_are_named(parse, name, text, message):
    with pytest.raises(io.FileError, match=message):
        parse(name, text)


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.parametrize(("limit", "message"), [("MOST_COLUMNS", "columns; the limit"), ("MOST_TEXT_BYTES", "larger")])
def test_limits_hold(parse, monkeypatch, name, limit, message):
    monkeypatch.setattr(limits, limit, 1)
    with pytest.raises(io.FileError, match=message):
        parse(name, SAMPLES[name])


EDITS = st.tuples(st.integers(0, 400), st.integers(0, 8), st.text("\n\t 019.,:|/-{}[]\"'%#?eAé", max_size=3))


@pytest.mark.parametrize("name", SAMPLES)
@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(EDITS, min_size=1, max_size=3))
def test_any_damage_is_read_or_refused(tmp_path_factory, name, edits):
    text = SAMPLES[name]
    for start, length, new in edits:
        text = text[: start % len(text)] + new + text[start % len(text) + length :]
    with contextlib.suppress(io.FileError):
        assert min(io.read(saved(tmp_path_factory.getbasetemp() / name, text)).values.shape) > 0
