import numpy as np
import pytest
from scipy.spatial.distance import cdist

from boltzkit import io
from tests.io.samples import saved, strings


@pytest.fixture
def parse(tmp_path):
    return lambda text, name="family.fasta", **options: io.read(saved(tmp_path / name, text), **options)


@pytest.mark.parametrize("name", ["family.fasta", "family.FA.gz", "family.txt"])
def test_wrapped_lower_case_and_gaps(parse, name):
    data = parse(">one a>b\r\nlpg\r\nE.W \r\n\r\n>two\r\n--FPXI*", name)
    assert (data.kind, data.row_names, strings(data)) == ("sequences", ["one a>b", "two"], ["LPGE-W", "--FP?I"])
    assert {len(dtype.categories) for dtype in data.values.dtypes} == {21}
    assert "read X as missing (1 letter)" in data.description


def test_alphabets(parse):
    assert parse(">a\nACGT\n>b\nAN-T\n").values["site1"].cat.categories.tolist() == list("ACGT-")
    assert parse(">a\nACGU\n").values["site1"].cat.categories.tolist() == list("ACGU-")
    assert strings(parse(">a\nACNT\n", like=dict.fromkeys("wxyz", tuple("ANW")))) == ["ACNT"]
    with pytest.raises(ValueError, match="fitted to nucleotides"):
        parse(">a\nLPEW\n", like=dict.fromkeys("wxyz", tuple("ACGT")))


def test_a3m_insertions_are_dropped(parse):
    assert strings(parse(">a\nLPggW\n>b\nL-W\n", "family.a3m")) == ["LPW", "L-W"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (">a\nLPW\n>b\nLP\n>c\nLPW\n", "'b' has 2 sites, and most have 3"),
        (">a\n>b\n", "'a' has 0 sites"),
        (">a\nL7W\n", "'7' at site 2"),
        ("LPW\n", "not FASTA"),
    ],
)
def test_faults_are_named(parse, text, message):
    with pytest.raises(ValueError, match=message):
        parse(text)


def test_round_trip(parse, tmp_path):
    data = parse(text := ">one\nLP-W\n>two\nLXGW\n")
    io.write(tmp_path / "out.fasta", data.values, row_names=data.row_names)
    assert (tmp_path / "out.fasta").read_text() == text
    io.write(tmp_path / "out.csv", data.values, row_names=data.row_names)
    back = io.read(tmp_path / "out.csv")
    assert (strings(back), back.row_names) == (strings(data), data.row_names)


@pytest.mark.parametrize(("n", "sites", "letters"), [(1, 1, 2), (600, 10, 21), (600, 130, 5), (300, 70, 2000)])
@pytest.mark.parametrize("identity", [0, 0.8, 1])
def test_weights_agree_with_all_pairs(n, sites, letters, identity):
    random = np.random.default_rng(0)
    founders = random.integers(letters, size=(4, sites))[random.integers(4, size=n)]
    codes = np.where(random.random((n, sites)) < 0.15, random.integers(letters, size=(n, sites)), founders)
    expected = 1 / (1 - cdist(codes, codes, "hamming") >= identity - 1e-9).sum(1)
    for n_jobs in (1, 3):
        np.testing.assert_array_equal(io.sequence_weights(codes, identity, n_jobs=n_jobs), expected)


def test_weights_of_an_alignment(parse):
    values = parse(">a\nLPGEW\n>b\nLPGE-\n>c\nLPXXW\n").values
    assert io.sequence_weights(values).tolist() == [0.5, 0.5, 1]
    with pytest.raises(ValueError, match="from 0 to 1"):
        io.sequence_weights(values, 80)
