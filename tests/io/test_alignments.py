"""Stockholm, Clustal, plain alignments and A3M."""

import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from boltzkit import io
from tests.io.samples import SAMPLES, saved, strings

FAMILY = ["MKVLAW", "MKILAW", "M-VLGW"]


@pytest.mark.parametrize("name", ["family.sto", "clustal.aln", "plain.aln", "records.a3m"])
def test_one_family_in_every_form(tmp_path, name):
    data = io.read(saved(tmp_path / name, SAMPLES[name]))
    assert (data.kind, strings(data)) == ("sequences", FAMILY)
    assert data.row_names == (None if name == "plain.aln" else ["first/1-6", "second.2", "third"])


def stockholm(*lines):
    return "\n".join(["# STOCKHOLM 1.0", *lines, "//\n"])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (stockholm("a MKGW", "b MK.W", "#=GC RF xx.x"), ["MKW", "MKW"]),
        (stockholm("a MK..W", "b M-g.W"), ["MKW", "M-W"]),
        (stockholm("a MK..W", "b M-..W"), ["MKW", "M-W"]),
        (stockholm("a MK..W", "b MKG.W"), ["MK--W", "MKG-W"]),
        (stockholm("a mk-w", "b mkgw"), ["MK-W", "MKGW"]),
        (stockholm("#=GF CC", "a\tMK", "#=GR a SS H", "b\tML", "", "a\tW", "b\tF"), ["MKW", "MLF"]),
        ("CLUSTAL W\n\na MK--W 3\nb MKggW 5\n  **\n\na F 4\nb F 6\n\n", ["MKWF", "MKWF"]),
        (">a\nMKgW\n>b\nMK-W\n", ["MKGW", "MK-W"]),
    ],
    ids=["reference", "case", "only dots", "dots as gaps", "all small", "blocks", "counts", "fasta"],
)
def test_match_columns(tmp_path, text, expected):
    assert strings(io.read(saved(tmp_path / "x.aln", text))) == expected


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("x.sto", stockholm("a MKW", "b MK", "c MKW"), "Line 3: sequence 'b' has 2 sites there, and most have 3"),
        ("x.sto", stockholm("a MKW", "MKW"), "Line 3 is damaged or not Stockholm"),
        ("x.sto", stockholm("a MKW", "b.1 M7W"), "Line 3: sequence 'b.1' has '7' at site 2"),
        ("x.sto", stockholm("a MKW")[:-3], "ends on line 2 without //"),
        ("x.sto", stockholm("a MKW") * 2, "Another alignment starts on line 4"),
        ("x.sto", stockholm(), "no sequences"),
        ("x.aln", "CLUSTAL W\n\na MKW\nb MK\nc MKW\n", "Line 4: sequence 'b' has 2 sites"),
        ("x.aln", "CLUSTAL W\n\na MK\nb MK\n\na W\nc W\n", "Line 7 is damaged or not Clustal"),
        ("x.aln", "MKW\n\nMK\nMKW\n", "Line 3: the sequence has 2 sites"),
        ("x.a3m", "#3\n>a\nMKW\n>b\nMkW\n>c\nMKW\n", "Line 4: sequence 'b' has 2 sites"),
        ("x.a3m", ">ss_pred\nCHH\n", "no sequence"),
    ],
)
def test_faults_are_named(tmp_path, name, text, message):
    with pytest.raises(io.FileError, match=message):
        io.read(saved(tmp_path / name, text))


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.text("LMPEW-", min_size=70, max_size=70), min_size=1, max_size=4), st.booleans())
def test_what_biopython_writes_comes_back(tmp_path_factory, sequences, is_clustal):
    from Bio import Align, Seq, SeqRecord

    sequences = ["W" + sequence for sequence in sequences]
    records = [SeqRecord.SeqRecord(Seq.Seq(sequence), f"s.{at}") for at, sequence in enumerate(sequences)]
    text = format(Align.MultipleSeqAlignment(records), "clustal" if is_clustal else "stockholm")
    assert strings(io.read(saved(tmp_path_factory.getbasetemp() / "alignment", text))) == sequences


def test_without_biopython_the_install_command_is_given(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "Bio.AlignIO", None)
    with pytest.raises(ImportError, match=r'needs biopython.*pip install "\.\[formats\]"'):
        io.read(saved(tmp_path / "x.sto", SAMPLES["family.sto"]))
