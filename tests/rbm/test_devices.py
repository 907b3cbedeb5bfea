"""The PyTorch path through the public interface, and what a CUDA graph demands of it."""

import contextlib
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone

from boltzkit import RBM, BernoulliRBM, RBMClassifier, load
from boltzkit.compute import replay
from boltzkit.compute.arrays import fused
from boltzkit.compute.device import find_device
from boltzkit.rbm.backend import cuda
from tests.rbm.support import CUDA, TORCH_DEVICES, needs_cuda, needs_torch, same_parameters


@pytest.mark.parametrize("device", TORCH_DEVICES)
def test_a_table_trains_on_a_device_and_loads_without_it(table, tmp_path, device):
    holed = table.mask(np.random.default_rng(0).random(table.shape) < 0.1)
    rbm = RBM(14, n_iter=40, k=2, device=device, random_state=0).fit(holed)
    rbm.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert loaded.device == "cpu"
    assert loaded.score(table) > loaded.baseline_score_samples(table).mean() + 1
    assert rbm.log_partition(100, 100).value == pytest.approx(loaded.log_partition().value, abs=0.3)
    np.testing.assert_allclose(rbm.transform(table), loaded.transform(table), atol=1e-4)
    assert rbm.impute(holed[:20]).notna().all(axis=None)
    assert set(rbm.sample(50, method="annealing", n_steps=30).kind) == set(table.kind)


@needs_torch
def test_a_missing_gpu_is_named(digits):
    with pytest.raises(ValueError, match=r"is not there.*CUDA build"):
        BernoulliRBM(device="cuda:99").fit(digits.train)


def test_a_missing_extra_is_named(digits, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ImportError, match=r"pip install.*gpu"):
        BernoulliRBM(device="cuda").fit(digits.train)


@pytest.fixture
def strictly(monkeypatch):
    """Call it for a context in which steps are recorded as on a GPU, and tensors obey a GPU's rules."""
    from tests.rbm.strict_torch import AsOnAGpu, TapeRecorder

    @contextlib.contextmanager
    def context():
        monkeypatch.setattr(replay, "recorder_of", lambda device: None if device.is_numpy else recorder)
        with AsOnAGpu():
            yield recorder

    recorder = TapeRecorder()
    return context


@needs_torch
@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"method": "cd", "hidden": "relu", "momentum": 0.5},
        {"method": "tempering", "hidden": "spin", "n_temperatures": 3},
        {"method": "gibbs", "hidden": "gaussian"},
        {"sparsity_target": 0.1, "learning_rate": 0.01},
    ],
    ids=str,
)
def test_steps_can_be_replayed_as_graphs(table, strictly, parameters):
    def results():
        model = RBMClassifier(4, n_iter=2, k=2, batch_size=60, device="torch:cpu", random_state=0, **parameters)
        rbm = model.set_params(n_jobs=1).fit(table.drop(columns="kind"), table.kind).rbm_
        return rbm, rbm.log_partition(8, 64).value

    expected, expected_log_z = results()
    with strictly():
        found, log_z = results()
    assert same_parameters(found, expected)
    assert log_z == expected_log_z


@needs_torch
@pytest.mark.parametrize("form", ["dense", "sparse", "gaps"])
def test_one_graph_serves_all_runs_of_updates(digits, strictly, form, monkeypatch):
    monkeypatch.setattr("boltzkit.rbm.data.rows._CELLS_A_PIECE", 3200)  # sparse rows then come two batches at a time
    rows = digits.train[:1000].astype(np.float32)
    rows[::7, 20] = np.nan if form == "gaps" else 0
    rows = sparse.csr_array(rows) if form == "sparse" else rows
    rbm = BernoulliRBM(8, n_iter=4, k=1, device="torch:cpu", n_jobs=1, random_state=0)
    expected = clone(rbm).fit(rows)
    with strictly() as recorder:
        assert same_parameters(rbm.fit(rows), expected)
        for method in (rbm.score_samples, rbm.impute, rbm.reconstruct):
            method(rows[:20])
        rbm.sample(5, method="annealing", n_steps=20)
    assert sum("Updater" in step for step in recorder.steps) == 1


@pytest.mark.parametrize("device", TORCH_DEVICES)
def test_a_refilled_array_is_read_afresh(digits, device):
    chunks, room = np.split(digits.train[:600], 6), np.empty_like(digits.train[:100])
    fresh, refilled = (BernoulliRBM(8, device=device, random_state=0) for _ in range(2))
    for chunk in chunks:
        room[:] = chunk
        fresh.partial_fit(chunk)
        refilled.partial_fit(room)
    assert same_parameters(fresh, refilled)


@needs_torch
def test_a_bare_cuda_is_pinned_to_one_gpu(monkeypatch):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 4)
    for current, local_rank, expected in ((0, "0", 0), (2, "0", 2), (0, "3", 3)):
        monkeypatch.setattr("torch.cuda.current_device", lambda current=current: current)
        monkeypatch.setenv("LOCAL_RANK", local_rank)
        assert find_device("cuda").torch_name == f"cuda:{expected}"


@needs_torch
def test_a_compiler_that_fails_is_done_without(monkeypatch):
    def fail(*_, **__):
        raise RuntimeError("Failed to find C compiler")

    class OnAGpu(np.ndarray):
        is_cuda, numel = True, lambda self: 2**30

    monkeypatch.setattr("torch.compile", lambda *_, **__: fail)
    monkeypatch.setattr("importlib.import_module", fail)
    double = fused(lambda x: 2 * x)
    with pytest.warns(UserWarning, match="slower code runs") as caught:
        assert [double(np.ones(1).view(OnAGpu))[0] for _ in range(2)] == [2, 2]
        assert cuda.kernels_for.__wrapped__(CUDA) is None
    assert len(caught) == 2


@needs_cuda
def test_cuda_repeats_resumes_and_serves_threads(digits):
    def fit(seed, **options):
        return BernoulliRBM(32, n_iter=6, device="cuda", random_state=seed).fit(digits.train, **options)

    alone = list(map(fit, range(3)))
    with ThreadPoolExecutor(3) as pool:
        assert all(map(same_parameters, pool.map(fit, range(3)), alone, strict=True))
    stopped = fit(0, callback=lambda rbm: rbm.n_iter_ == 3)
    assert same_parameters(pickle.loads(pickle.dumps(stopped)).set_params(warm_start=True).fit(digits.train), alone[0])
