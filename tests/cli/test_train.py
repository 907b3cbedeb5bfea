from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import boltzkit
from boltzkit import datasets, io

QUICK = "--hidden 4 --epochs 3"


def test_says_what_it_read_and_ends_with_the_score(shell):
    outcome = shell(f"train trees.csv -o m {QUICK}")
    said = " ".join(outcome.err.split())
    assert "Read trees.csv: 300 rows, 4 columns" in said
    assert "tag ignore kind categorical ('ash', 'birch', 'cedar') height gaussian felled bernoulli" in said
    assert "30 held-out rows" in outcome.out and "independent columns" in outcome.out.splitlines()[3]


def test_options_reach_the_model(shell):
    options = "--method cd -k 2 --batch-size 20 --learning-rate 0.02 --visible felled=categorical --hidden-type spin"
    shell(f"train trees.csv -o m {QUICK} {options}")
    model = boltzkit.load("m")
    assert (model.method_, model.k_, model.batch_size_, model.learning_rate_) == ("cd", 2, 20, 0.02)
    assert (model.n_iter_, model.n_components_, model.hidden, model.visible_["felled"]) == (3, 4, "spin", "categorical")


def test_masks_shapes_and_temperatures_are_offered(shell):
    Path("mask.csv").write_text("0,1,1,0\n0,0,1,1\n")
    shell("train trees.csv -o m --epochs 30 --mask mask.csv --no-intercept --hidden-type drelu --l1-squared 0.001")
    model = boltzkit.load("m")
    assert (model.components_ != 0).tolist() == [[1, 1, 1, 1, 0], [0, 0, 0, 1, 1]]
    assert (model.hidden_, model.l1_squared_, model.intercept_hidden_.any()) == ("drelu", 0.001, False)
    for name, temperature in (("cold", 0.25), ("plain", 1)):
        shell(f"sample bits.model -o {name}.npy --temperature {temperature}")
    cold, plain = (boltzkit.load("bits.model").score(np.load(f"{name}.npy")) for name in ("cold", "plain"))
    assert cold > plain + 2


def test_resuming_a_finished_run_on_other_rows_does_nothing(shell, trees):
    trees[:100].to_csv("part.csv", index=False)
    before = boltzkit.load("trees.model").components_
    assert "was complete" in shell("train part.csv -o trees.model --resume").err
    assert np.array_equal(boltzkit.load("trees.model").components_, before)


def test_the_seed_decides_the_model(shell):
    for name, options in {"a": "--threads 1", "b": "--threads 2", "c": "--seed 1"}.items():
        shell(f"train bits.npz -o {name} {QUICK} {options}")
    a, b, c = (boltzkit.load(name).components_ for name in "abc")
    assert np.array_equal(a, b) and not np.array_equal(a, c)


def test_the_held_out_score_is_of_rows_that_fit_never_got(shell, trees, fitted_rows):
    facts = shell.facts(f"train trees.csv -o m {QUICK}")
    unseen = trees[~trees.tag.isin(fitted_rows[0].tag)]
    assert (facts["scored_on"], facts["n_scored"], len(unseen)) == ("held-out", 30, 30)
    assert facts["log_likelihood"] == pytest.approx(boltzkit.load("m").score(unseen))


@pytest.mark.parametrize("prefix", ["", "x_"])
def test_a_files_own_validation_split_is_used(shell, bits, prefix):
    np.savez("d.npz", **{f"{prefix}train": bits[:400], f"{prefix}val": bits[400:450], f"{prefix}test": bits[450:]})
    facts = shell.facts(f"train d.npz -o m {QUICK}")
    assert (facts["key"], facts["n_rows"], facts["scored_on"]) == (f"{prefix}train", 400, "validation")
    assert facts["log_likelihood"] == pytest.approx(boltzkit.load("m").score(bits[400:450]))


def test_training_rows_in_the_validation_file_are_left_out(shell, trees):
    trees[:200].to_csv("first.csv", index=False)
    facts = shell.facts(f"train first.csv --validation trees.csv -o m {QUICK}")
    assert 90 < facts["n_scored"] <= 100
    assert "are training rows" in shell.refusal("train first.csv --validation first.csv -o n")


def test_a_score_of_training_rows_is_called_that(shell):
    assert "flatters" in shell(f"train trees.csv -o m --holdout 0 {QUICK}").out


def test_rare_labels_stay_in_training(shell, trees):
    trees.assign(kind=[*(f"rare{at}" for at in range(20)), *trees.kind[20:]]).to_csv("rare.csv", index=False)
    shell(f"train rare.csv -o m --holdout 0.5 {QUICK}")
    assert len(boltzkit.load("m").labels_["kind"]) == 23


@pytest.mark.parametrize("replaces_a_model", [False, True])
def test_an_interrupted_run_resumes_to_the_same_model(shell, monkeypatch, replaces_a_model):
    command, fit = "train trees.csv --hidden 4 --epochs 6", boltzkit.RBM.fit
    shell(f"{command} -o whole")
    output, earlier = "bits.model" if replaces_a_model else "m", Path("bits.model").read_bytes()

    def interrupt(model):
        if model.n_iter_ == 3:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(boltzkit.RBM, "fit", lambda *given, **options: fit(*given, **options, callback=interrupt))
        stopped = shell.attempt(f"{command} -o {output} --force")
    assert stopped.status == 130 and "--resume" in stopped.err
    assert Path("bits.model").read_bytes() == earlier
    shell(f"{command} -o {output} --resume")
    assert np.array_equal(boltzkit.load(output).components_, boltzkit.load("whole").components_)
    assert not list(Path().glob("*.checkpoint"))


def test_resuming_on_a_shuffled_copy_holds_out_the_same_rows(shell, trees, fitted_rows):
    trees.dropna().to_csv("a.csv", index=False)
    trees.dropna().sample(frac=1, random_state=0).to_csv("b.tsv", sep="\t", index=False)
    shell(f"train a.csv -o m {QUICK}")
    assert shell.facts("train b.tsv -o m --resume --epochs 5")["epochs"] == 5
    assert sorted(fitted_rows[0].height) == sorted(fitted_rows[1].height)


def test_rows_of_an_earlier_run_never_count_as_held_out(shell, trees):
    trees[:100].to_csv("part.csv", index=False)
    assert shell.facts("train part.csv -o trees.model --resume --epochs 101")["scored_on"] == "training"
    assert "has not seen" in shell.refusal("report trees.model trees.csv")


def test_grey_images_come_back_in_their_own_scale(shell):
    np.save("grey.npy", (datasets.digits().train[:200] * 250).reshape(-1, 8, 8))
    assert "divided by 255" in shell(f"train grey.npy -o m {QUICK}").err
    shell("sample m -n 16 -o new.npy")
    shell("sample m -n 16 -o new.png")
    assert set(np.load("new.npy").flat) == {0, 255}
    assert Image.open("new.png").width == Image.open("new.png").height


def test_a_table_of_pixels_is_read_as_images(shell):
    table = pd.DataFrame(datasets.digits().train[:200] * 250.0).add_prefix("pixel").assign(digit="some")
    table.loc[0, "pixel20"] = np.nan
    table.to_csv("pixels.csv", index=False)
    assert "divided by 255" in shell(f"train pixels.csv -o m --visible digit=ignore {QUICK}").err
    assert boltzkit.load("m").notes_["image_shape"] == [8, 8]
    shell("sample m -o new.png")
    assert "left out" in shell("report m pixels.csv --samples 20").out
    shell("impute m pixels.csv -o filled.csv")
    filled = pd.read_csv("filled.csv")
    assert filled.pixel20[0] in (0, 255) and (filled[1:] == table[1:]).all().all()


def test_an_alignment_gives_sequences(shell, bits):
    rows = ["".join(row) for row in np.where(bits[:150, :8], list("ACDEFGHI"), list("KLMNPQR-"))]
    Path("family.fasta").write_text("".join(f">s{at}\n{row}\n" for at, row in enumerate(rows)))
    assert "Weighed by similarity" in shell(f"train family.fasta -o m --weigh-similar 0.8 {QUICK}").err
    shell("sample m -n 5 -o new.fasta --given site1=A")
    new = io.read("new.fasta").values
    assert new.shape == (5, 8) and set(new.site1) == {"A"}


def test_the_demo_writes_what_it_says(shell, monkeypatch):
    fit = boltzkit.RBM.fit
    monkeypatch.setattr(boltzkit.RBM, "fit", lambda self, X: fit(self.set_params(n_components=8, n_iter=20), X))
    facts = shell.facts("demo")
    assert facts["log_likelihood"] > facts["baseline"] + 2
    assert all(Path(file).stat().st_size for file in facts["files"])
    assert shell.facts("evaluate boltzkit-demo/digits.safetensors boltzkit-demo/digits.npz")["key"] == "test"
    assert "--force" in shell.refusal("demo")
