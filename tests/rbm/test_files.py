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
from tests.rbm.support import binary_rbm, same_parameters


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
        (lambda data: data.replace(b'"boltzkit_format":"1"', b'"boltzkit_format":"9"'), "Upgrade boltzkit"),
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
