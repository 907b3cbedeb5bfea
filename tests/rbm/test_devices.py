"""The PyTorch path through the public interface, and what a CUDA graph demands of it."""

import sys

import numpy as np
import pytest

from boltzkit import RBM, BernoulliRBM, RBMClassifier, load
from boltzkit.compute import replay
from boltzkit.rbm import array_updater, chains
from tests.rbm.support import TORCH_DEVICES, needs_torch, same_parameters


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


def repeat_like_a_graph(step, count, random):
    """Record one step's operations and run them again on the same tensors, with no Python between them."""
    import torch
    from torch.utils._python_dispatch import TorchDispatchMode
    from torch.utils._pytree import tree_leaves

    aten, tape = torch.ops.aten, []
    needs_the_host = {aten._local_scalar_dense.default, aten.nonzero.default, aten.is_nonzero.default}

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, arguments=(), options=None):
            assert operation not in needs_the_host
            assert operation is not aten.lift_fresh.default or arguments[0].ndim == 0, "an array came from the host"
            result = operation(*arguments, **options or {})
            if torch.Tag.inplace_view not in operation.tags:
                tape.append((operation, arguments, options or {}, result))
            return result

    if count < 2:
        return replay.repeat(step, count, random)
    step()
    with Recorder():
        step()
    for _ in range(count - 2):
        for operation, arguments, options, result in tape:
            for old, new in zip(tree_leaves(result), tree_leaves(operation(*arguments, **options)), strict=True):
                if old.data_ptr() != new.data_ptr():
                    old.copy_(new.reshape(old.shape))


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
def test_steps_can_be_replayed_as_graphs(table, monkeypatch, parameters):
    def results():
        model = RBMClassifier(4, n_iter=2, k=2, batch_size=60, device="torch:cpu", random_state=0, **parameters)
        rbm = model.fit(table.drop(columns="kind"), table.kind).rbm_
        return rbm, rbm.log_partition(8, 64).value

    expected, expected_log_z = results()
    for module in (array_updater, chains):
        monkeypatch.setattr(module, "repeat", repeat_like_a_graph)
    found, log_z = results()
    assert same_parameters(found, expected)
    assert log_z == expected_log_z
