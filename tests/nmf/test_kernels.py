"""Compiled code against the array code in float64, and the array code on PyTorch against NumPy."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy import sparse

from boltzkit import NMF
from boltzkit.compute.device import Device
from boltzkit.nmf import steps, sweeps
from boltzkit.nmf.cells import survey
from boltzkit.nmf.descent import Descent
from boltzkit.nmf.kernels import steps as compiled_steps
from boltzkit.nmf.kernels.dense import DenseKernel
from boltzkit.nmf.kernels.sparse import SparseKernel
from boltzkit.nmf.sweeps import NonZeroSweep, Place, TileSweep
from boltzkit.nmf.terms import Terms
from tests.nmf.support import counts, distance, fitted, planted, true_loss, with_gaps

SEEDED = settings(max_examples=60, derandomize=True, deadline=None, database=None)
# On both sides of every vector's and tile's length.
SIDES = st.sampled_from([1, 2, 5, 15, 16, 17, 31, 32, 33, 63, 64, 65, 79, 80, 81, 129, 161])
RANKS = st.sampled_from([1, 2, 4, 5, 6, 7, 8, 9, 16, 17, 33, 200])
BETAS, DTYPES = st.sampled_from([0, 1, 2]), st.sampled_from([np.float32, np.float64])
REFERENCE = Place(Device(), np.float64, 1)


def positive(*shape):
    return np.random.default_rng(shape).uniform(0.05, 2, shape).astype(np.float32)


def assert_sweeps_agree(sweep, cells, rank, beta, dtype=np.float32):
    own, other = positive(cells.values.shape[0], rank) / rank, positive(cells.values.shape[1], rank)[::-1].copy()
    wanted = TileSweep(cells.values, cells, beta, REFERENCE)(np.float64(own), np.float64(other), True)
    found = sweep(own.astype(dtype), other.astype(dtype), True)
    for ours, theirs in zip(found[:3], wanted[:3], strict=True):
        np.testing.assert_allclose(np.broadcast_to(ours, theirs.shape), theirs, rtol=2e-4, atol=1e-5)


@SEEDED
@given(SIDES, SIDES, RANKS, BETAS, DTYPES, st.sampled_from("CF"), st.booleans())
@example(3, 65_537, 3, 0, np.float32, "C", False)
@example(65_537, 3, 3, 1, np.float32, "F", True)
def test_dense_sweep_matches_the_array_code(rows, columns, rank, beta, dtype, order, has_gaps):
    values = planted(rows, columns)[0]
    values[values < 0.03] = 0
    values[1:] = with_gaps(values[1:], 0.2 * has_gaps)
    cells = survey(np.asarray(values, dtype, order), beta)
    assert_sweeps_agree(DenseKernel(cells, beta, 2, splits=True), cells, rank, beta)


@SEEDED
@given(SIDES, SIDES, RANKS, DTYPES, st.booleans())
@example(3, 65_537, 3, np.float32, False)
def test_sparse_sweeps_match_the_array_code(rows, columns, rank, dtype, has_gaps):
    values = counts(rows, columns, dtype)
    values.data[1::5] *= np.nan if has_gaps else 1
    for cells in survey(values, 1), survey(values, 1).transposed():
        if not has_gaps:
            assert_sweeps_agree(SparseKernel(cells, 2), cells, rank, 1)
        assert_sweeps_agree(NonZeroSweep(cells, rank, REFERENCE), cells, rank, 1, np.float64)


@SEEDED
@given(SIDES, RANKS | st.just(513), st.booleans(), st.sampled_from([(0.5, 0.0, 0.0), (1.4, 0.9, 1.0)]))
def test_compiled_steps_match_the_array_code(rows, rank, is_shared, pace):
    factor, memory, numerator, denominator = positive(4, rows, rank)
    factor[0, 0] = 0
    other = positive(2 * rank, rank)
    terms = Terms(numerator, denominator[:1] if is_shared else denominator, None, other.T @ other / rank)
    penalty = steps.Penalty(np.float32([[0.1]]), np.float32([[0.2]])) if is_shared else steps.Penalty()
    results = np.empty((2, 4, rows, rank), np.float32)
    for module, out in zip((compiled_steps, steps), results, strict=True):
        module.multiply(factor, memory - 1, terms, pace, tuple(out[:2]))
        module.solve_columns(factor, memory, terms, pace, penalty, rank // 3, tuple(out[2:]))
    np.testing.assert_allclose(*results, rtol=1e-4, atol=2e-4)


LAYOUTS = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "strided": lambda values: np.repeat(values, 2, axis=1)[:, ::2],
    "reversed": lambda values: values[::-1].copy()[::-1],
    "read-only": lambda values: np.broadcast_to(values, values.shape),
    "swapped": lambda values: values.astype(values.dtype.newbyteorder()),
    "csr": sparse.csr_array,
    "csc": sparse.csc_matrix,
}


@SEEDED
@given(SIDES, SIDES, RANKS, BETAS, DTYPES | st.just(np.uint16), st.sampled_from(list(LAYOUTS)))
@example(2, 65_537, 2, 0, np.float32, "C")
@example(2, 65_537, 2, 1, np.float32, "csc")
def test_any_shape_type_and_order_gives_the_true_loss(rows, columns, rank, beta, dtype, layout):
    values = (planted(rows, columns, noise=0.5)[0] * 20 + 1).astype(dtype)
    data = LAYOUTS[layout](values)
    model, W = fitted(data, rank, beta, init="random", max_iter=12, tol=0)
    rounding = 1e-6 * np.sum(np.float64(values) ** beta)
    assert model.loss_ == pytest.approx(true_loss(values, W, model.components_, beta), rel=1e-3, abs=rounding)
    assert (np.diff(model.loss_curve_) <= 0).all()
    model.set_params(max_iter=3, tol=1e-4)
    found = model.transform(data)
    wanted = model.set_params(tol=0).transform(np.float64(values))
    losses = (true_loss(values, activations, model.components_, beta) for activations in (found, wanted))
    assert next(losses) == pytest.approx(next(losses), rel=0.02, abs=rounding)


@pytest.mark.parametrize(("beta", "is_sparse"), [(0, False), (1, True), (1.5, False), (2, False)])
def test_the_number_of_threads_changes_nothing(beta, is_sparse):
    data = counts(700, 500, np.float32) if is_sparse else np.float32(planted(700, 500)[0])
    alone, shared = (fitted(data, 20, beta, max_iter=7, tol=0, n_jobs=count) for count in (1, 3))
    np.testing.assert_array_equal(alone[1], shared[1])
    np.testing.assert_array_equal(alone[0].transform(data), shared[0].transform(data))


@pytest.fixture(params=["torch:cpu", "cuda"])
def device(request):
    torch = pytest.importorskip("torch")
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # on tensors this small, more only spin
    yield request.param
    torch.set_num_threads(threads)


X, _, TRUE_H = planted()
FORMS = {"dense": X, "F": np.asfortranarray(X), "gaps": with_gaps(X), "sparse": counts()}
FORMS["sparse gaps"] = sparse.csr_array(with_gaps(counts().toarray()))


@pytest.mark.parametrize("beta", [0, 1, 1.5, 2])
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "options", [{}, {"solver": "mu"}, {"alpha_W": 0.01, "l1_ratio": 0.5, "fixed_components": TRUE_H[:1]}], ids=len
)
def test_pytorch_takes_the_same_steps(device, beta, form, options):
    data, options = FORMS[form], {"max_iter": 12, "tol": 0, **options}
    (model, W), (moved, found) = (fitted(data, 3, beta, device=name, **options) for name in ("cpu", device))
    assert isinstance(found, np.ndarray) and distance(found, W) < 1e-5
    np.testing.assert_allclose(moved.loss_curve_, model.loss_curve_, rtol=1e-5)
    assert distance(moved.transform(data), model.transform(data)) < 1e-4


@pytest.mark.parametrize("beta", [0, 1, 2])
@pytest.mark.parametrize("scale", [1e-20, 1e20])
def test_pytorch_converges_in_float32_at_any_scale(device, beta, scale):
    data = np.float32(X * scale)
    model, W = fitted(data, 3, beta, device=device)
    assert model.loss_ / scale**beta == pytest.approx(true_loss(data, W, model.components_, beta) / scale**beta, 1e-3)
    assert model.loss_ / scale**beta == pytest.approx(fitted(X, 3, beta)[0].loss_, rel=0.01)


@pytest.mark.parametrize("beta", [0.0, 1.0, 1.5])
def test_the_fused_terms_trace_as_one_graph(beta):
    torch = pytest.importorskip("torch")
    arguments = torch.tensor(with_gaps(X)), torch.tensor(X + 1), beta, True, True
    traced = torch.compile(sweeps._weigh, backend="eager", fullgraph=True, dynamic=True)
    torch.testing.assert_close(traced(*arguments), sweeps._weigh(*arguments))


def test_pytorch_learns_in_chunks(device):
    models = [NMF(3, tol=0, max_iter=8, random_state=0, device=name) for name in ("cpu", device)]
    found, wanted = (model.partial_fit(X[:30]).partial_fit(X[30:]).components_ for model in models)
    assert distance(found, wanted) < 1e-5


@pytest.mark.parametrize("beta", [0, 1, 2])
@pytest.mark.parametrize("form", ["dense", "gaps", "sparse"])
def test_an_iteration_reads_nothing_back_from_the_device(device, monkeypatch, beta, form):
    from torch.utils._python_dispatch import TorchDispatchMode

    seen, advance = set(), Descent.advance

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            seen.add(function.overloadpacket.__name__)
            return function(*args, **kwargs or {})

    def recorded(*args):
        with Recorder():
            advance(*args)

    monkeypatch.setattr(Descent, "advance", recorded)
    fitted(FORMS[form], 3, beta, device=device, max_iter=7, tol=0)[0].transform(FORMS[form])
    assert "mm" in seen
    assert not seen & {"_local_scalar_dense", "item", "nonzero", "is_nonzero", "lift_fresh"}
