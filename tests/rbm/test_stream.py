"""Data larger than memory, with memory made very small."""

import numpy as np
import pandas as pd
import pytest

from boltzkit import RBM, BernoulliRBM, io, load
from boltzkit.rbm.train import stream
from tests.rbm.support import same_parameters


@pytest.fixture(autouse=True)
def little_memory(monkeypatch):
    monkeypatch.setattr(stream, "LOAD_BYTES", 20_000)
    monkeypatch.setattr(stream, "_BLOCKS_A_LOAD", 100)


@pytest.fixture
def sorted_rows(digits):
    return digits.train[np.argsort(digits.train_labels)]


def source_of(rows, path):
    if path.suffix == ".npy":
        np.save(path, rows)
        return np.load(path, mmap_mode="r")
    if path.suffix == ".h5":
        with pytest.importorskip("h5py").File(path, "w") as file:
            file["rows"] = rows
    else:
        pd.DataFrame(rows).rename(columns=str).to_parquet(path, row_group_size=300)
    return io.open_rows(path)


def model(**parameters):
    return BernoulliRBM(**{"n_components": 12, "n_iter": 40, "random_state": 0, **parameters})


@pytest.mark.parametrize("suffix", ["npy", "h5", "parquet"])
def test_a_file_sorted_by_class_trains_as_well_as_rows_in_memory(digits, sorted_rows, tmp_path, suffix):
    source = source_of(sorted_rows, tmp_path / f"rows.{suffix}")
    assert stream.is_large(source)
    assert model().fit(source).score(digits.test) == pytest.approx(
        model().fit(digits.train).score(digits.test), abs=0.3
    )


@pytest.mark.parametrize(("n_rows", "batch"), [(5000, 100), (5003, 7), (9001, 4000)])
def test_an_epoch_meets_each_row_once(tmp_path, n_rows, batch):
    rows = np.c_[np.arange(n_rows), np.zeros((n_rows, 2))]
    encoding = RBM(1, visible="gaussian", n_iter=1).fit(rows)._fitted.encoding
    feed = stream.Stream(source_of(rows, tmp_path / "rows.npy"), encoding, "RBM")
    runs = list(feed.runs(0, 0, 1, batch, 0, 5))
    assert sorted(np.concatenate([run.rows.values[run.order, 0] for run in runs])) == list(range(n_rows))
    assert sum(run.size for run in runs) == -(-n_rows // batch)


def test_a_rare_label_and_gaps_late_in_a_table(table, tmp_path):
    rows = pd.concat([table] * 10, ignore_index=True)
    rows.loc[3990, "kind"], rows.loc[3000:3500, "height"] = "yew", np.nan
    rows.to_parquet(path := tmp_path / "rows.parquet", row_group_size=500)
    source = io.open_rows(path)
    assert stream.is_large(source)
    rbm = RBM(8, n_iter=10, random_state=0).fit(source)
    assert "yew" in rbm.labels_["kind"]
    assert rbm.score(table) > rbm.baseline_score_samples(table).mean() + 1


def test_a_bad_value_is_refused_before_training(sorted_rows, tmp_path):
    sorted_rows[-1, 3] = 200
    with pytest.raises(ValueError, match="0 to 200"):
        model().fit(source_of(sorted_rows, tmp_path / "rows.npy"), callback=pytest.fail)


def test_a_stream_resumes_exactly(sorted_rows, tmp_path):
    source = source_of(sorted_rows, tmp_path / "rows.npy")
    model(n_iter=4).fit(source, callback=lambda rbm: rbm.n_iter_ == 2).save(tmp_path / "model")
    assert same_parameters(
        load(tmp_path / "model").set_params(warm_start=True).fit(source), model(n_iter=4).fit(source)
    )
