import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from boltzkit import io
from tests.io.samples import SAMPLES, cells, saved, vcf


@pytest.fixture
def parse(tmp_path):
    return lambda text, **options: io.read(saved(tmp_path / "x.vcf", text), **options)


def test_phased_calls_are_haplotypes(parse):
    data = parse(SAMPLES["calls.vcf"])
    assert cells(data) == [[0, 0, 1], [1, 0, 0], [1, None, 0], [1, None, 1]]
    assert data.row_names == ["P1_1", "P1_2", "P2_1", "P2_2"]
    assert list(data.values) == ["1:10:A:G", "1:20:C:T", "1:30:G:A"]


def test_unphased_calls_are_genotypes(parse, tmp_path):
    data = parse(vcf("A G 0/1:7 1/1:9 ./.", "C T 0/0 1/0:3 0/.:2", layout="GT:DP"))
    assert (cells(data), data.row_names) == ([[1, 0], [2, 1], [None, None]], ["P1", "P2", "P3"])
    assert data.values["1:20:C:T"].cat.categories.tolist() == [0, 1, 2]
    assert io.read_array(tmp_path / "x.vcf")[0][:2].tolist() == [[1, 0], [2, 1]]


@pytest.mark.parametrize(
    ("sites", "expected"),
    [
        (["A G,TT 0|2 1|."], [["A"], ["TT"], ["G"], [None]]),
        (["A G,TT 2/0 0/2 1/1 ."], [["A/TT"], ["A/TT"], ["G/G"], [None]]),
        (["A G 0|1", "A G 1/1", "A G ./."], [[0, 1, None], [1, 1, None]]),
        (["A G 0|1", "A G 0/1"], [[1, 1]]),
        (["A G 1 0", "A . 0 ."], [[1, 0], [0, None]]),
        (["A G 0|1 1", "A G 1 0"], [[0, 1], [1, None], [1, 0]]),
        (["A G 0/1/1/1"], [[3]]),
    ],
    ids=["alleles", "unphased alleles", "no phase to lose", "partly phased", "haploid", "sex chromosome", "tetraploid"],
)
def test_kinds_of_call(parse, sites, expected):
    assert cells(parse(vcf(*sites))) == expected


def test_a_repeated_site_keeps_both_columns(parse):
    text = vcf("A G 0|1", "A G 1|1").replace("\t20\t", "\t10\t")
    assert list(parse(text).values) == ["1:10:A:G", "1:10:A:G (2)"]


def test_a_second_file_is_read_as_the_model_needs(parse):
    assert cells(parse(SAMPLES["calls.vcf"], like={"1:30:G:A": [0, 1, 2], "1:10:A:G": [0, 1, 2]})) == [[1, 1], [1, 2]]
    assert cells(parse(vcf("A G 0/1 1/1"), like={"1:10:A:G": None})) == [[1], [2]]


def test_the_kind_of_row_can_be_chosen(parse):
    assert cells(parse(vcf("A G 1|1"), haplotypes=False)) == [[2]]
    assert cells(parse(vcf("A G 1/1"), haplotypes=True)) == [[1], [1]]
    with pytest.raises(io.FileError, match="line 3 has a call that is not phased"):
        parse(vcf("A G 0/1"), haplotypes=True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (vcf("A G 0|1 0|0", "A G 0|1"), "Line 4 .*10 fields, not 11"),
        (vcf("A G 0|1", "A G 0|1 0|0"), "Line 4 .*11 fields, not 10"),
        (vcf("A G,T 0|2", "A G 0|2"), r"Line 4 .*'0\|2' is not a call of its 2 alleles"),
        (vcf("A G 0|1", "A G 0|"), r"Line 4 .*'0\|' is not a call"),
        (vcf("A G 7", layout="DP"), "Line 3 has no genotypes"),
        (vcf("A G"), "no samples"),
        (vcf("A G 0|1").replace("\t", " "), "Line 2 .*between tabs"),
    ],
)
def test_faults_are_named(parse, text, message):
    with pytest.raises(io.FileError, match=message):
        parse(text)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.lists(st.sampled_from([0, 1, None]), min_size=4, max_size=4), min_size=1, max_size=5))
def test_any_haplotypes_come_back(tmp_path_factory, sites):
    lines = ("A G {}|{} {}|{}".format(*site).replace("None", ".") for site in sites)
    data = io.read(saved(tmp_path_factory.getbasetemp() / "x.vcf.gz", vcf(*lines)))
    assert cells(data) == list(map(list, zip(*sites, strict=True)))
