"""The commands that take a model."""

import html
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import boltzkit
from boltzkit import io


def test_evaluate_prefers_the_test_key_and_names_it(shell, bits):
    assert "key 'test'" in shell("evaluate bits.model bits.npz").out
    facts = shell.facts("evaluate bits.model bits.npz")
    assert facts["log_likelihood"] == pytest.approx(boltzkit.load("bits.model").score(bits[450:]))
    assert "flatters" in shell("evaluate bits.model bits.npz --key train").out


def test_evaluate_finds_an_anomaly_whatever_the_order_of_columns(shell, trees):
    odd = trees[20:60].reset_index(drop=True)
    odd.loc[7, "height"] = 60
    odd.iloc[:, ::-1].to_csv("odd.csv", index=False)
    assert shell.facts("evaluate trees.model odd.csv -o scores.csv")["least_likely_rows"][0] == 8
    scores = pd.read_csv("scores.csv")
    assert scores.tag.tolist() == odd.tag.tolist()
    assert scores.log_likelihood.to_numpy() == pytest.approx(boltzkit.load("trees.model").score_samples(odd))


def test_unseen_labels_are_refused_or_skipped(shell, trees):
    trees[20:30].assign(kind="oak").to_csv("oak.csv", index=False)
    assert "Column 'kind' has 'oak'" in shell.refusal("evaluate trees.model oak.csv")
    expected = boltzkit.load("trees.model").score(trees[20:30].assign(kind=None))
    assert shell.facts("evaluate trees.model oak.csv --skip-unseen")["log_likelihood"] == pytest.approx(expected)


def test_samples_follow_the_given_column_and_the_seed(shell):
    for name, options in {
        "ash": "kind=ash",
        "cedar": "kind=cedar",
        "same": "kind=ash",
        "new": "kind=ash --seed 1",
    }.items():
        shell(f"sample trees.model -n 200 -o {name}.csv --given {options}")
    ash, cedar, same, new = (pd.read_csv(f"{name}.csv") for name in ("ash", "cedar", "same", "new"))
    assert list(ash) == ["kind", "height", "felled"] and set(ash.kind) == {"ash"}
    assert cedar.height.mean() > ash.height.mean() + 3
    assert ash.equals(same) and not ash.equals(new)


def test_impute_changes_only_the_gaps(shell, trees):
    assert shell.facts("impute trees.model trees.csv -o filled.csv")["n_filled"] == 10
    filled = pd.read_csv("filled.csv")
    assert filled.notna().all().all()
    pd.testing.assert_frame_equal(filled.mask(trees.isna()), trees)
    shell("impute trees.model trees.csv -o drawn.csv --draws 2")
    assert not pd.read_csv("drawn-1.csv").equals(pd.read_csv("drawn-2.csv"))


def test_transform_writes_the_hidden_means(shell, bits):
    shell("transform bits.model bits.npz --key test -o features.npy")
    assert np.load("features.npy") == pytest.approx(boltzkit.load("bits.model").transform(bits[450:]))


def test_transform_and_info_take_other_kinds_of_model(shell, bits):
    np.save("x.npy", bits[:100])
    boltzkit.NMF(2, beta_loss="frobenius", random_state=0).fit(bits + 0.1).save("nmf")
    boltzkit.RBMClassifier(4, n_iter=2, random_state=0).fit(bits, np.where(bits[:, 0], "yes", "no")).save("classes")
    for name, kind, columns in (
        ("nmf", "NMF", ["component0", "component1"]),
        ("classes", "RBMClassifier", ["p(no)", "p(yes)"]),
    ):
        shell(f"transform {name} x.npy -o {name}.csv")
        assert list(pd.read_csv(f"{name}.csv")) == columns
        assert shell.facts(f"info {name}")["kind"] == kind
        assert "needs an RBM" in shell.refusal(f"sample {name} -o new.csv")


def test_info_recalls_the_columns_and_the_score(shell):
    facts = shell.facts("info trees.model")
    assert facts["labels"] == {"kind": ["ash", "birch", "cedar"]} and facts["finished"]
    assert f"{facts['notes']['last_score']['log_likelihood']:.2f}" in shell("info trees.model").out


def test_export_gives_dimod_the_models_energy(shell):
    dimod = pytest.importorskip("dimod")
    shell("export bits.model -o ising.json")
    shell("export bits.model -o ising.npz")
    loaded, model = dimod.BQM.from_serializable(json.loads(Path("ising.json").read_text())), boltzkit.load("bits.model")
    v, h = np.split(states := np.random.default_rng(0).integers(2, size=(50, 34)), [30], axis=1)
    energies = -(v @ model.intercept_visible_ + np.sum((v @ model.components_.T + model.intercept_hidden_) * h, 1))
    names = [f"v{at}" for at in range(30)] + [f"h{at}" for at in range(4)]
    assert loaded.energies((2 * states - 1, names)) == pytest.approx(energies)
    assert np.load("ising.npz")["couplings"][3, 2] == loaded.quadratic["v3", "h2"]


def test_a_report_finds_both_splits(shell):
    facts = shell.facts("report bits.model bits.npz --samples 100")
    assert facts["key"] == "test" and "skipped" not in [finding["verdict"] for finding in facts["findings"]]
    assert facts["verdict"] in html.unescape(Path("report.html").read_text())


@pytest.mark.parametrize("name", ["trees.csv", "copy.tsv", "copy.parquet", "copy.xlsx"])
def test_a_report_on_the_training_rows_scores_only_those_held_out(shell, trees, no_drawing, name):
    if name != "trees.csv":
        io.write(name, trees.sample(frac=1, random_state=0).iloc[:, :0:-1])
    scored = shell.facts(f"report trees.model {name} --samples 20")["findings"][0]["numbers"]
    noted = boltzkit.load("trees.model").notes_["last_score"]
    assert (scored["n_rows"], scored["log_likelihood"]) == (30, pytest.approx(noted["log_likelihood"]))


def test_a_report_refuses_rows_that_were_all_trained_on(shell, bits):
    np.save("part.npy", bits[:100])
    assert "has not seen" in shell.refusal("report bits.model bits.npz --key train")
    assert "are training rows" in shell.refusal("report bits.model part.npy --train bits.npz")


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_formulas_stay_text_in_every_sheet(shell, trees, suffix):
    openpyxl = pytest.importorskip("openpyxl")
    labels = {"ash": "=cmd|' /c calc'!A1", "birch": "<script>", "cedar": "@SUM(1)"}
    hostile = trees.assign(tag="=" + trees.tag, kind=trees.kind.map(labels)).rename(columns={"kind": "=kind"})
    io.write("hostile.csv", hostile)
    shell("train hostile.csv -o m --hidden 4 --epochs 2")
    for command in (
        "sample m --given '=kind=@SUM(1)'",
        *(f"{c} m hostile.csv" for c in ("impute", "evaluate", "transform")),
    ):
        shell(f"{command} -o {(name := f'{command.split()[0]}.{suffix}')}")
        if suffix == "csv":
            assert not pd.read_csv(name, header=None, dtype=str).stack().str.match("[=@]").any()
        else:
            assert "f" not in {cell.data_type for row in openpyxl.load_workbook(name).active for cell in row}
    assert set(io.read(f"sample.{suffix}").values["=kind"]) == {"@SUM(1)"}
    assert set(io.read(f"impute.{suffix}").values["=kind"]) == set(labels.values())
