"""The model file, and resuming from it."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy

from boltzkit import RBM, BernoulliRBM, ModelFileError, load, storage
from tests.rbm.support import binary_rbm, clusters, nearest_shares, same_parameters


@pytest.fixture
def saved(tmp_path):
    binary_rbm(5, 3).save(path := tmp_path / "model.safetensors")
    return path


def test_a_loaded_model_is_the_same_model(table, tmp_path):
    rbm = RBM(20, n_iter=5, visible={"rings": "binned"}, momentum=[0.5, 0.9], random_state=0).fit(table)
    rbm.notes_["source"] = "survey"
    rbm.save(tmp_path / "model")
    for twin in (load(tmp_path / "model"), pickle.loads(pickle.dumps(rbm))):
        assert same_parameters(rbm, twin)
        assert (twin.get_params(), twin.history_, twin.notes_) == (rbm.get_params(), rbm.history_, rbm.notes_)
        np.testing.assert_array_equal(twin.free_energy(table), rbm.free_energy(table))
    pd.testing.assert_frame_equal(load(tmp_path / "model").sample(5, n_steps=9), rbm.sample(5, n_steps=9))


def test_fortran_order_survives(tmp_path):
    weights = np.asfortranarray(np.arange(12.0).reshape(3, 4))
    BernoulliRBM.from_parameters(weights, np.zeros(4), np.zeros(3)).save(tmp_path / "model")
    np.testing.assert_array_equal(load(tmp_path / "model").components_, weights)


def test_five_epochs_then_five_more_in_a_new_process(digits, tmp_path):
    def model():
        return BernoulliRBM(12, n_iter=10, momentum=0.5, averaging=0.7, sparsity_target=0.2, random_state=0)

    model().fit(digits.train, callback=lambda rbm: rbm.n_iter_ == 5).save(path := tmp_path / "model")
    code = (
        "import sys, boltzkit, boltzkit.datasets as d; m = boltzkit.load(sys.argv[1]); assert m.n_iter_ == 5;"
        "m.set_params(warm_start=True).fit(d.digits().train).save(sys.argv[1]); assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, path], check=True)
    assert same_parameters(load(path), model().fit(digits.train))


def test_a_table_with_gaps_resumes_exactly(table, tmp_path):
    holed = table.mask(np.random.default_rng(0).random(table.shape) < 0.1)
    RBM(8, n_iter=80, random_state=0).fit(holed, callback=lambda rbm: rbm.n_iter_ == 50).save(tmp_path / "model")
    resumed = load(tmp_path / "model").set_params(warm_start=True).fit(holed)
    assert same_parameters(resumed, RBM(8, n_iter=80, random_state=0).fit(holed))


def test_a_plan_that_ran_out_of_time_is_finished(digits):
    rbm = BernoulliRBM(8, n_iter=10**9, max_time=0.1, warm_start=True).fit(digits.train)
    epochs = rbm.n_iter_
    assert rbm.fit(digits.train).n_iter_ == epochs


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda data: data[:-7], "truncated"),
        (lambda data: b"", "truncated"),
        (lambda data: data[:-1] + bytes([data[-1] ^ 1]), "checksum"),
        (lambda data: data.replace(b"bernoulli", b"bernouLLi"), "checksum"),
        (lambda data: pickle.dumps(print), "not a boltzkit model"),
        (lambda data: safetensors.numpy.save({"weights": np.ones(3)}), "not a boltzkit model"),
        (lambda data: data.replace(b'"boltzkit_format":"2"', b'"boltzkit_format":"9"'), "Upgrade boltzkit"),
    ],
)
def test_a_bad_file_is_named(saved, damage, words):
    saved.write_bytes(damage(saved.read_bytes()))
    with pytest.raises(ModelFileError, match=words):
        load(saved)


def test_a_full_disk_leaves_the_earlier_file(saved, monkeypatch):
    def fail(_):
        raise OSError(28, "No space left on device")

    before = saved.read_bytes()
    monkeypatch.setattr(storage.os, "fsync", fail)
    with pytest.raises(OSError, match="No space"):
        binary_rbm(6, 2).save(saved)
    assert [path.read_bytes() for path in Path(saved.parent).iterdir()] == [before]


def test_bad_parameters_are_refused_before_a_file_is_touched_and_pruned_ones_are_saved(digits, saved):
    rbm, before = BernoulliRBM(8, n_iter=4, random_state=0).partial_fit(digits.train), saved.read_bytes()
    rbm.components_[7, 0] = np.nan
    with pytest.raises(ValueError, match="components_ contains NaN"):
        rbm.save(saved)
    rbm.components_ = rbm.components_[:5]
    with pytest.raises(ValueError, match=r"intercept_hidden_ must have shape \(5,\)"):
        rbm.save(saved)
    assert saved.read_bytes() == before
    rbm.intercept_hidden_ = rbm.intercept_hidden_[:5]
    rbm.save(saved)
    assert same_parameters(pruned := load(saved), rbm) and pruned.score(digits.test) == rbm.score(digits.test)
    assert pruned.set_params(n_components=5).partial_fit(digits.train).transform(digits.test).shape[1] == 5


def test_labels_of_any_usual_type_are_saved(saved):
    numbers, days = np.arange(60), pd.date_range("2020-03-28", periods=3, tz="Europe/Prague")
    kinds = [days, days.tz_localize(None), days.date, days.tz_localize(None).to_period("D"), days - days[0]]
    table = pd.DataFrame({("when", at): pd.Categorical.from_codes(numbers % 3, kind) for at, kind in enumerate(kinds)})
    table["age", 0], table["age", 1] = (
        pd.cut(numbers, [-np.inf, 18, 40, np.inf]),
        pd.cut(numbers, [0, 30, 60], right=False),
    )
    (rbm := RBM(2, n_iter=1, random_state=0).fit(table)).save(saved)
    assert load(saved).labels_ == rbm.labels_ and load(saved).score(table) == rbm.score(table)
    pd.testing.assert_frame_equal(load(saved).sample(9), rbm.sample(9))


def test_labels_are_not_kept_in_the_limited_header_and_ignored_ones_not_at_all(saved):
    table = pd.DataFrame(
        {"name": pd.Categorical([f"secret {at}" for at in range(40)]), "kind": ["x" * 10**5, "y"] * 20}
    )
    RBM(2, n_iter=1, visible={"name": "ignore"}).fit(table).save(saved)
    assert b"secret" not in saved.read_bytes() and int.from_bytes(saved.read_bytes()[:8], "little") < 5000
    assert np.isfinite(load(saved).score(table))


def test_a_finished_models_file_holds_no_training_row(saved):
    """Each row is a trap of slight mass: a chain that begins there stays, and yet samples are not copies."""
    rows = (np.random.default_rng(0).random((40, 150)) < 0.5).astype(np.uint8)
    rbm = BernoulliRBM(64, method="pcd", optimizer="adam", learning_rate=0.01, n_iter=1500, l1=0, random_state=0).fit(
        rows
    )
    rbm.save(saved)

    def copied(found):
        return np.sum(np.abs(found[:, None] - rows).mean(2).min(0) < 0.02)

    content, in_memory = storage.read(saved)[1], copied(rbm.inverse_transform(rbm._current().data_anchors))
    assert content["checkpoint"] is None and not content["anchors_began_at_rows"]
    of_samples = copied(rbm.inverse_transform(rbm.transform(rbm.sample(2000))))
    assert copied(rbm.inverse_transform(content["anchors"])) <= of_samples + 4 < in_memory


def test_a_finished_model_scores_and_samples_alike_after_loading(saved):
    rows, prototypes, _ = clusters(1500, 60, [0.5, 0.3, 0.2])
    (rbm := BernoulliRBM(32, n_iter=100, random_state=0).fit(rows)).save(saved)
    holed = np.where(np.arange(60) < 30, np.nan, rows[:9])
    for part in (rows[:9], holed):
        np.testing.assert_array_equal(load(saved).score_samples(part), rbm.score_samples(part))
    np.testing.assert_allclose(nearest_shares(load(saved).sample(2000), prototypes), [0.5, 0.3, 0.2], atol=0.05)
    assert load(saved).set_params(warm_start=True, n_iter=120).fit(rows).score(rows) > rbm.score(rows) - 0.5


@pytest.mark.parametrize("seed", [0, 1])
def test_a_loaded_model_anneals_into_each_of_its_modes(saved, seed):
    """With 12 hidden units, the default sampler is exact."""
    rows, prototypes, _ = clusters(1500, 60, [0.5, 0.3, 0.19, 0.01])
    BernoulliRBM(12, n_iter=100, random_state=seed).fit(rows).save(saved)
    found, exact = (
        nearest_shares(load(saved).sample(n, method=way), prototypes)
        for n, way in ((4000, "annealing"), (40_000, "auto"))
    )
    assert (np.abs(found - exact) < 4.6 * np.sqrt(exact / 4000)).all() and exact.min() > 0.001


def test_the_manual_names_every_field(table, saved):
    def names(content):
        for key, value in content.items() if isinstance(content, dict) else ():
            if "." not in key and key not in ("settings", "history", "notes"):
                yield key
                yield from names(value[0] if isinstance(value, list) and value else value)

    rbm = RBM(40, momentum=0.5, random_state=0).partial_fit(table)
    rbm.log_partition()
    rbm.save(saved)
    page = (Path(__file__).parents[2] / "docs" / "model-file.md").read_text("utf-8")
    assert [name for name in names(storage.read(saved)[1]) if f"`{name}`" not in page] == []
