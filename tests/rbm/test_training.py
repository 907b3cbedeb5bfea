"""What `fit` and `partial_fit` promise, on binary data."""

import pickle
import signal
import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from boltzkit import RBM, BernoulliRBM, load
from tests.rbm.support import all_bits, clusters, nearest_shares, same_parameters

INDEPENDENT = -25.0


def quick(**parameters):
    return BernoulliRBM(**{"n_components": 12, "n_iter": 30, "random_state": 0, **parameters})


@pytest.mark.parametrize("seed", [0, 1])
def test_defaults_on_digits(digits, seed):
    rbm = BernoulliRBM(random_state=seed).fit(digits.train)
    assert rbm.score(digits.test) > -19.5
    assert rbm.baseline_score_samples(digits.test).mean() == pytest.approx(-25.2, abs=0.5)
    assert len(rbm.trials_) > 1


@pytest.mark.parametrize(
    "parameters",
    [
        {"method": "cd"},
        {"method": "pcd", "n_chains": 7},
        {"method": "gibbs", "k": 20},
        {"method": "tempering"},
        {"learning_rate": 0.1, "momentum": [0.5] * 5 + [0.9]},
        {"learning_rate": lambda epoch: 0.5 / (1 + epoch / 10), "averaging": 0.3, "centering": False},
        {"optimizer": "adam", "momentum": 0.9, "weight_decay": 1e-4},
    ],
    ids=lambda parameters: "+".join(map(str, parameters)),
)
def test_every_recipe_learns(digits, parameters):
    assert quick(**parameters).fit(digits.train).score(digits.test) > -23


def test_given_values_are_obeyed(digits):
    rbm = BernoulliRBM(9, n_iter=5, k=1, batch_size=64, learning_rate=0.3, learning_rate_decay="none").fit(digits.train)
    assert (rbm.n_iter_, rbm.k_, rbm.trials_, rbm._training.clock.updates) == (5, 1, [], 5 * 23)
    assert rbm.history_["epoch"] == [1, 2, 3, 4, 5]
    assert rbm.history_["learning_rate"] == pytest.approx([0.3] * 5)
    assert {"score", "reconstruction_error", "hidden_activity", "seconds"} < set(rbm.history_)


def test_no_rows_are_held_out_on_request(digits):
    rbm = BernoulliRBM(12, early_stopping=False, random_state=0).fit(digits.train)
    assert rbm.trials_ == []
    assert rbm.score(digits.test) > -21


def test_max_time_ends_the_run(digits):
    rbm = BernoulliRBM(12, n_iter=10**9, max_time=0.3).fit(digits.train)
    assert 0 < rbm.n_iter_ < 10**9


@pytest.mark.parametrize("penalty", ["weight_decay", "l1"])
def test_penalties_shrink_the_weights(digits, penalty):
    free, held = (quick(**{"l1": 0, penalty: size}).fit(digits.train) for size in (0, 0.02))
    assert np.abs(held.components_).mean() < 0.6 * np.abs(free.components_).mean()


def test_the_last_short_batch_and_the_order_of_rows_do_not_matter(digits):
    rows, by_class = digits.train[:1001], np.argsort(digits.train_labels[:1001])
    scores = [quick(n_iter=80).fit(part).score(digits.test) for part in (rows[:1000], rows, rows[by_class])]
    assert np.ptp(scores) < 0.4
    assert np.isfinite(quick(batch_size=10).fit(rows[:13]).score(rows))


@pytest.mark.parametrize("chunk", [1, 10, 100])
def test_partial_fit(digits, chunk):
    rbm = BernoulliRBM(12, random_state=0)
    for start in list(range(0, 1400, chunk)) * (1 if chunk == 1 else 4):
        assert rbm.partial_fit(digits.train[start : start + chunk]) is rbm
    assert rbm.score(digits.test) > rbm.baseline_score_samples(digits.test).mean() + 0.5


def test_sparse_clusters_without_a_dense_copy():
    random, which = np.random.default_rng(0), np.arange(300) % 3
    rows = sparse.csr_array(
        random.random((300, 3000)) < np.where(np.arange(3000) // 200 == which[:, None], 0.06, 0.001)
    )
    rows.toarray = rows.todense = None
    features = BernoulliRBM(16, random_state=0).fit(rows).transform(rows)
    assert adjusted_rand_score(which, KMeans(3, n_init=5, random_state=0).fit_predict(features)) > 0.9


def test_bytes_are_not_copied_to_floats():
    rows = (np.random.default_rng(0).integers(8, size=(120_000, 200), dtype=np.uint8) == 0).view(np.uint8)
    quick(n_iter=1).fit(rows[:10])
    tracemalloc.start()
    quick(n_iter=1, k=1).fit(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows.nbytes


@pytest.mark.parametrize(
    "form",
    [
        bool,
        np.int64,
        np.float16,
        np.float32,
        np.float64,
        ">f8",
        np.asfortranarray,
        sparse.csc_matrix,
        np.ndarray.tolist,
    ],
)
def test_the_container_does_not_change_the_model(digits, form):
    rows = digits.train[:300]
    other = rows.astype(form) if isinstance(form, str) or form in (bool, *np.sctypeDict.values()) else form(rows)
    assert same_parameters(quick(n_iter=3).fit(rows), quick(n_iter=3).fit(other))


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ([0, 255], "0 to 255.*Divide by 255"),
        ([0, 16], "Divide by 16"),
        ([-1, 1], "-1 to 1.*spin"),
        ([0, np.inf], "infinity"),
    ],
)
def test_values_outside_the_unit_range(values, words):
    with pytest.raises(ValueError, match=words):
        BernoulliRBM().fit(np.array([values, values[::-1]]))


def test_duplicates_count():
    rows = np.zeros((2000, 6), np.uint8)
    rows[:100] = 1
    assert BernoulliRBM(4, random_state=0).fit(rows).sample(20_000).mean() == pytest.approx(0.05, abs=0.012)


def test_row_weights():
    rows = all_bits(4)[[1, 14, 3, 9]]
    weighted = quick(batch_size=2).fit(rows, sample_weight=[0, 0, 1, 1])
    assert same_parameters(weighted, quick(batch_size=2).fit(rows[2:]))
    tilted = quick(n_iter=300).fit(np.tile([[0, 0], [1, 1]], (200, 1)), sample_weight=np.tile([1, 4], 200))
    assert tilted.sample(5000).mean() == pytest.approx(0.8, abs=0.04)


@pytest.mark.parametrize(
    ("rows", "n_hidden"),
    [([[1, 0, 1]], 4), ([[0], [1], [1]], 4), (np.tile([0, 1], (30, 2)), 4), (all_bits(8), 1), (all_bits(8)[:40], 1000)],
)
def test_degenerate_shapes(rows, n_hidden):
    rbm = BernoulliRBM(n_hidden, random_state=0).fit(rows)
    assert np.isfinite(rbm.components_).all()
    assert np.isfinite(rbm.score_samples(rows)).all()


@pytest.mark.parametrize("estimator", [BernoulliRBM, RBM])
def test_a_huge_learning_rate_is_named(digits, estimator):
    with pytest.raises(ValueError, match="learning_rate=1000"):
        estimator(learning_rate=1000).fit(digits.train)


@pytest.mark.parametrize(
    "parameters",
    [{"k": 0}, {"n_components": 2.5}, {"method": "mcmc"}, {"momentum": 1}, {"device": "tpu"}, {"learning_rate": []}],
    ids=lambda parameters: next(iter(parameters)),
)
def test_bad_parameters_are_named(digits, parameters):
    with pytest.raises(ValueError, match=f"{next(iter(parameters))} must be"):
        BernoulliRBM(**parameters).fit(digits.train)


def test_threads_do_not_change_the_result(digits):
    rows = np.tile(digits.train, 3)
    models = [quick(n_components=100, n_iter=15, n_jobs=n).fit(rows) for n in (1, 2, 5)]
    assert same_parameters(*models[:2])
    assert same_parameters(*models[1:])
    assert len({(rbm.log_partition(16, 50).value, rbm.sample(9, n_steps=20).tobytes()) for rbm in models}) == 1


@pytest.fixture
def interruptible():
    """A shell's background jobs ignore Ctrl-C."""
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, inherited)


@pytest.mark.usefixtures("interruptible")
@pytest.mark.parametrize("stop_at", [2, 9, 100])
def test_ctrl_c_leaves_a_model_that_resumes_exactly(digits, tmp_path, monkeypatch, stop_at):
    """The first two stops fall in the trials, and the third in the final run."""
    from boltzkit.rbm.train import trainer

    unbroken, original, calls = BernoulliRBM(12, random_state=0).fit(digits.train[:400]), trainer.step, []

    def step(*arguments):
        calls.append(True)
        if len(calls) == stop_at:
            signal.raise_signal(signal.SIGINT)
        return original(*arguments)

    monkeypatch.setattr(trainer, "step", step)
    rbm = BernoulliRBM(12, random_state=0)
    with pytest.raises(KeyboardInterrupt):
        rbm.fit(digits.train[:400], checkpoint=tmp_path / "model")
    assert np.isfinite(rbm.score(digits.test))
    assert same_parameters(unbroken, load(tmp_path / "model").set_params(warm_start=True).fit(digits.train[:400]))


def test_checkpoints_are_written_on_the_way(digits, tmp_path, monkeypatch):
    monkeypatch.setattr("boltzkit.rbm.train.supervisor.SECONDS_BETWEEN_CHECKPOINTS", 0)
    path, epochs = tmp_path / "model", []
    rbm = quick(n_iter=3).fit(digits.train, checkpoint=path, callback=lambda _: epochs.append(load(path).n_iter_))
    assert epochs == [1, 2, 3]
    assert same_parameters(rbm, quick(n_iter=3).fit(digits.train))


@pytest.mark.parametrize(("n_columns", "shares"), [(40, [0.7, 0.3]), (60, [0.4, 0.3, 0.2, 0.1])])
def test_far_apart_modes_get_their_shares(n_columns, shares):
    rows, prototypes, _ = clusters(1500, n_columns, shares)
    samples = BernoulliRBM(random_state=0).fit(rows).sample(1000)
    np.testing.assert_allclose(nearest_shares(samples, prototypes), nearest_shares(rows, prototypes), atol=0.05)


@pytest.mark.parametrize("chunk", [100, 3000])
def test_a_stream_gives_far_apart_modes_their_shares(chunk):
    rows, prototypes, _ = clusters(3000, 60, shares := [0.4, 0.3, 0.2, 0.1])
    rbm = BernoulliRBM(random_state=0)
    for start in list(range(0, 3000, chunk)) * 13:
        rbm.partial_fit(rows[start : start + chunk])
    np.testing.assert_allclose(nearest_shares(rbm.sample(1000), prototypes), shares, atol=0.08)


def test_a_stream_s_rows_are_not_saved(tmp_path):
    rows = np.float32(np.random.default_rng(0).random((50, 30)))
    (rbm := quick().partial_fit(rows)).save(tmp_path / "model")
    for content in (pickle.dumps(rbm), (tmp_path / "model").read_bytes()):
        assert not any(row.tobytes() in content for row in rows)


def test_an_ising_lattice_below_its_critical_temperature():
    random, spins, colour = np.random.default_rng(0), np.ones((1000, 8, 8)), np.indices((8, 8)).sum(0) % 2
    for sweep in range(60):
        field = sum(np.roll(spins, shift, axis) for shift in (1, -1) for axis in (1, 2))
        spins = np.where(colour == sweep % 2, np.sign(np.tanh(field / 2) - random.uniform(-1, 1, spins.shape)), spins)
    spins = spins.reshape(1000, 64) * np.resize([1, -1], (1000, 1))
    magnetisation = RBM(random_state=0).fit(spins).sample(1000).mean(1)
    assert np.mean(magnetisation > 0) == pytest.approx(0.5, abs=0.05)
    assert np.abs(magnetisation).mean() == pytest.approx(np.abs(spins.mean(1)).mean(), abs=0.04)


def test_bars_and_stripes():
    bars = np.repeat(all_bits(4)[:, None], 4, axis=1)
    rows = np.concatenate([bars, bars.swapaxes(1, 2)]).reshape(32, 16)
    samples = BernoulliRBM(random_state=0).fit(rows).sample(1000).reshape(-1, 4, 4)
    vertical, horizontal = ((np.ptp(samples, axis=axis) == 0).all(1) for axis in (1, 2))
    assert np.mean(vertical | horizontal) > 0.75
    assert min(np.mean(vertical & ~horizontal), np.mean(horizontal & ~vertical)) > 0.25
