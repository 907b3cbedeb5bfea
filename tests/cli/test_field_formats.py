"""The commands on Stockholm, VCF, LIBSVM and MATLAB's flattened images."""

from pathlib import Path

import numpy as np
import scipy.io

import boltzkit
from boltzkit import io
from tests.io.samples import cells, strings, vcf

QUICK = "--hidden 3 --epochs 3"


def test_stockholm(shell, bits, no_drawing):
    sequences = ["".join(row) for row in np.array([list("LPEW" * 4), list("MKF-" * 4)])[bits[:200, :16], np.arange(16)]]
    lines = [f"s{at} {sequence[:3]}{'g.'[at > 0]}{sequence[3:]}\n" for at, sequence in enumerate(sequences)]
    Path("x.sto").write_text(f"# STOCKHOLM 1.0\n{''.join(lines)}gappy X{sequences[0][1:3]}.{sequences[0][3:]}\n//\n")
    shell(f"train x.sto -o m {QUICK}")
    assert shell.facts("impute m x.sto -o filled.a2m")["n_filled"] == 1
    assert strings(io.read("filled.a2m"))[:-1] == sequences
    shell("report m x.sto --samples 50")
    for command in ("impute m x.sto", "sample m"):
        assert "only read. End the name in .fasta" in shell.refusal(f"{command} -o out.sto")


def test_vcf(shell, bits, no_drawing):
    sites = ["A G " + " ".join(f"{a}|{b}" for a, b in site.reshape(-1, 2)) for site in bits[:200, :8].T]
    Path("x.vcf").write_text(vcf(*sites, "A C,T .|." + " 0|2 1|0 0|0" * 33))
    shell(f"train x.vcf -o m {QUICK}")
    assert shell.facts("impute m x.vcf -o filled.csv")["n_filled"] == 2
    filled = io.read("filled.csv")
    assert (filled.row_names[:2], cells(filled)[2:]) == (["P1_1", "P1_2"], cells(io.read("x.vcf"))[2:])
    shell("sample m -n 5 -o new.jsonl")
    assert list(io.read("new.jsonl").values) == list(filled.values)
    shell("report m x.vcf --samples 50")
    assert "only read" in shell.refusal("impute m x.vcf -o out.vcf.gz")
    Path("unphased.vcf").write_text(Path("x.vcf").read_text().replace("|", "/"))
    assert "Haplotypes are needed" in shell.refusal("evaluate m unphased.vcf")


def test_libsvm_labels_come_out_beside_the_results(shell):
    Path("x.svm").write_text("+1 1:1 3:1\n-1 2:1\n" * 10)
    Path("narrow.svm").write_text("7 2:1\n8 1:1\n")
    shell(f"train x.svm -o m {QUICK}")
    shell("transform m narrow.svm -o out.csv")
    assert io.read("out.csv").row_names == ["7", "8"]


def test_libsvm_keeps_the_first_index_of_training(shell):
    Path("x.svm").write_text("+1 0:1 2:1\n-1 1:1\n" * 10)
    Path("later.svm").write_text("7 1:1\n8 1:1 2:1\n")
    assert (
        "later.svm: 2 rows, 3 columns; sparse; indices start at 0"
        in shell(f"train x.svm -o m --validation later.svm {QUICK}").err
    )
    shell("transform m later.svm -o out.npy")
    np.testing.assert_allclose(np.load("out.npy"), boltzkit.load("m").transform([[0, 1, 0], [0, 1, 1]]), rtol=1e-5)


def test_images_that_matlab_flattened(shell, fitted_rows):
    letter = np.zeros((6, 4), np.uint8)
    letter[:, 0] = letter[-1] = 1
    scipy.io.savemat("x.mat", {"fea": np.tile(letter.ravel("F"), (20, 1))})
    assert "pass --order F" in shell(f"train x.mat -o plain --image-shape 6x4 {QUICK}").err
    shell(f"train x.mat -o m --image-shape 6x4 --order F {QUICK}")
    assert [rows[0].tolist() for rows in fitted_rows] == [letter.ravel(order).tolist() for order in "FC"]
    shell("transform m x.mat -o out.npy")
    np.testing.assert_array_equal(np.load("out.npy"), boltzkit.load("m").transform(fitted_rows[1]))
    for name in ("new.mat", "new.npy"):
        shell(f"sample m -n 5 -o {name}")
    np.testing.assert_array_equal(io.read("new.mat", order="F", image_shape=(6, 4)).values, np.load("new.npy"))
    io.write("upright.npy", fitted_rows[1])
    assert "--order" not in shell(f"train upright.npy -o upright --image-shape 6x4 {QUICK}").err
    assert "'C' (row by row) or 'F'" in shell.refusal("transform m x.mat --order Z -o other.npy")
