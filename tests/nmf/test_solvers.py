"""What both solvers promise: the right updates, a falling objective, and the true loss at any scale."""

import numpy as np
import pytest
from scipy import linalg, sparse
from sklearn import decomposition
from sklearn.exceptions import ConvergenceWarning

from boltzkit import NMF
from tests.nmf.support import counts, distance, fitted, planted, start, true_loss, with_gaps

pytestmark = pytest.mark.filterwarnings("ignore:The data has zeros")
X, TRUE_W, TRUE_H = planted()
SOLVERS = pytest.mark.parametrize("solver", ["accelerated", "mu"])
DTYPES = pytest.mark.parametrize("dtype", [np.float32, np.float64])
BETAS = pytest.mark.parametrize("beta", [0, 1, 2])
PENALTIES = {"alpha_W": 0.02, "alpha_H": 0.01, "l1_ratio": 0.3}


@pytest.mark.parametrize("penalties", [{}, PENALTIES])
@pytest.mark.parametrize("beta", [-1, 0, 0.5, 1, 1.5, 2, 3])
def test_plain_updates_are_those_of_scikit_learn(beta, penalties):
    options = {"solver": "mu", "init": "custom", "max_iter": 20, "tol": 0, **penalties}
    peer = decomposition.NMF(3, beta_loss=beta, **options)
    wanted = peer.fit_transform(X, **start(X, 3))
    model, found = fitted(X, 3, beta, **start(X, 3), **options)
    np.testing.assert_allclose(found, wanted, rtol=1e-6, atol=1e-12)
    np.testing.assert_allclose(model.components_, peer.components_, rtol=1e-6, atol=1e-12)
    assert model.reconstruction_err_ == pytest.approx(peer.reconstruction_err_)


def test_the_nmf_isdiv_snippet_is_kullback_leibler():
    W, H = start(X, 3).values()
    options = {"W": H.T, "H": W.T, "solver": "mu", "max_iter": 25, "tol": 0}
    for _ in range(25):
        H = H * (W.T @ (X / (W @ H))) / (W.T @ np.ones_like(X))
        W = W * ((X / (W @ H)) @ H.T) / (np.ones_like(X) @ H.T)
    model, found = fitted(X.T, 3, "kullback-leibler", **options)
    np.testing.assert_allclose(found.T, H, rtol=1e-9)
    np.testing.assert_allclose(model.components_.T, W, rtol=1e-9)
    assert distance(fitted(X.T, 3, "itakura-saito", **options)[1].T, H) > 0.1


@SOLVERS
@pytest.mark.parametrize("penalties", [{}, PENALTIES])
@pytest.mark.parametrize("beta", [0, 0.5, 1, 2, 3])
def test_the_curve_is_the_objective_of_the_factors_and_never_rises(solver, penalties, beta):
    def objective(model, W):
        total = true_loss(X, W, model.components_, beta)
        for factor, alpha in (W, model.alpha_W * X.shape[1]), (model.components_, model.alpha_H * X.shape[0]):
            total += alpha * (model.l1_ratio * factor.sum() + (1 - model.l1_ratio) * (factor**2).sum() / 2)
        return total

    options = {"solver": solver, "tol": 0, "alpha_H": 0, **penalties}
    curve = fitted(X, 3, beta, max_iter=60, **options)[0].loss_curve_
    assert (np.diff(curve) <= 0).all()
    for stop in 1, 7, 23, 60:
        model, W = fitted(X, 3, beta, max_iter=stop, **options)
        assert model.n_iter_ == stop
        assert objective(model, W) == pytest.approx(curve[stop - 1])
        assert model.loss_ == pytest.approx(true_loss(X, W, model.components_, beta))


@BETAS
def test_acceleration_needs_under_a_third_of_the_iterations(beta):
    data = np.float32(planted(120, 90, 8, noise=0.3)[0])
    plain, quick = (
        fitted(data, 8, beta, solver=solver, max_iter=count, tol=0)[0].loss_
        for solver, count in (("mu", 200), ("accelerated", 65))
    )
    assert quick < plain


@SOLVERS
@DTYPES
@pytest.mark.parametrize("scale", [1e-20, 1e-12, 1e20])
def test_itakura_saito_is_blind_to_scale(solver, dtype, scale):
    data = np.where(X < 0.02, 0, X).astype(dtype) if scale == 1e-12 else X.astype(dtype)
    options = {"solver": solver, "max_iter": 40, "tol": 0}
    (model, W), (scaled, scaled_W) = fitted(data, **options), fitted(data * dtype(scale), **options)
    assert scaled_W.dtype == scaled.components_.dtype == dtype
    assert scaled.loss_ == pytest.approx(model.loss_, rel=1e-3)
    assert distance(scaled_W / scale**0.5, W) < 5e-3
    assert distance(scaled.components_ / scale**0.5, model.components_) < 5e-3
    wanted = true_loss(data * dtype(scale), scaled_W, scaled.components_, 0, scaled.floor_)
    assert scaled.loss_ == pytest.approx(wanted, rel=1e-4)


@DTYPES
@BETAS
@pytest.mark.parametrize("scale", [1e-20, 1e20])
def test_defaults_converge_alike_at_any_scale(dtype, beta, scale):
    (model, W), (scaled, scaled_W) = (fitted((X * size).astype(dtype), 3, beta) for size in (1, scale))
    assert scaled.loss_ / scale**beta == pytest.approx(model.loss_, rel=5e-3)
    assert distance(scaled.inverse_transform(scaled_W) / scale, model.inverse_transform(W)) < 0.01


@DTYPES
def test_rows_of_very_different_loudness_are_fitted_equally_well(dtype):
    data = (X * np.geomspace(1e-20, 1, len(X))[:, None]).astype(dtype)
    model, W = fitted(data)
    assert model.loss_ == pytest.approx(true_loss(data, W, model.components_, 0), rel=1e-3)
    assert model.loss_ == pytest.approx(fitted(X)[0].loss_, rel=0.02)


@SOLVERS
@DTYPES
@pytest.mark.parametrize("beta", [0, 1])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.filterwarnings("ignore", category=ConvergenceWarning)
def test_silence_gives_the_true_loss_against_the_floored_data(solver, dtype, beta, container):
    data = X.astype(dtype)
    data[:7] = data[:, 5] = data[20, 9] = 0
    model, W = fitted(container(data), 3, beta, solver=solver, max_iter=300)
    assert model.floor_ == pytest.approx(0 if beta else 1e-10 * data.mean(), rel=1e-5, abs=0)
    assert np.isfinite(model.loss_)
    assert model.loss_ == pytest.approx(true_loss(data, W, model.components_, beta, model.floor_), rel=1e-3)


@BETAS
@pytest.mark.parametrize("data", [np.zeros((5, 4)), np.ones((5, 4)), X[:1], X[:, :1], X[:1, :1]])
def test_degenerate_data_is_fitted_exactly(beta, data):
    model, W = fitted(data, 1, beta)
    np.testing.assert_allclose(model.inverse_transform(W), data, rtol=0.01, atol=1e-8)
    assert model.loss_ < 1e-4


@DTYPES
@pytest.mark.parametrize("beta", [0, 1, 1.5, 2])
def test_missing_cells_are_left_out_and_predicted(dtype, beta):
    data = with_gaps(X.astype(dtype))
    gaps = np.isnan(data)
    model, W = fitted(data, 3, beta)
    assert model.loss_ == pytest.approx(true_loss(data, W, model.components_, beta), rel=1e-3)
    filled = model.impute(data)
    np.testing.assert_array_equal(filled[~gaps], data[~gaps])
    assert distance(filled[gaps], (TRUE_W @ TRUE_H)[gaps]) < 0.12


@BETAS
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_lines_with_no_known_cell_are_predicted_as_the_average(beta, container):
    data = X.copy()
    data[4] = data[:, 7] = np.nan
    filled = fitted(container(data), 3, beta)[0].impute(container(data))
    assert distance(filled[4], np.delete(filled, 4, axis=0).mean(axis=0)) < 0.05
    assert distance(filled[:, 7], np.delete(filled, 7, axis=1).mean(axis=1)) < 0.05


@pytest.mark.parametrize("beta", [0, 0.5, 1, 2])
@pytest.mark.parametrize("gaps", [0, 0.1])
def test_sparse_and_dense_data_give_the_same_fit(beta, gaps):
    data = with_gaps(counts().toarray(), gaps)
    (dense, W), (model, found) = (fitted(form, 3, beta, max_iter=15, tol=0) for form in (data, sparse.coo_matrix(data)))
    assert distance(found, W) < 1e-6
    assert model.loss_ == pytest.approx(dense.loss_)


@BETAS
@pytest.mark.parametrize("init", ["random", "nndsvd", "nndsvda", "nndsvdar"])
def test_every_start_finds_the_planted_factors(beta, init):
    model, _ = fitted(X, 3, beta, init=init)
    assert model.loss_ < true_loss(X, TRUE_W, TRUE_H, beta)
    assert np.corrcoef(TRUE_H, model.components_)[:3, 3:].max(axis=1).min() > 0.98


def test_a_given_start_is_not_changed():
    given = start(X, 3)
    assert NMF().fit(X, **given).n_components_ == 3
    np.testing.assert_equal(given, start(X, 3))


def test_restarts_keep_the_best():
    losses = [fitted(X, n_init=count, max_iter=8, tol=0, random_state=1)[0].loss_ for count in (1, 3, 10)]
    assert losses[0] >= losses[1] >= losses[2] and losses[0] > losses[2]


@BETAS
def test_l1_makes_activations_sparse(beta):
    free, penalised = (fitted(X, 6, beta, alpha_W=alpha, l1_ratio=1)[1] for alpha in (0, 0.05))
    assert np.mean(penalised < 1e-3 * penalised.max()) > np.mean(free < 1e-3 * free.max())


@SOLVERS
@BETAS
@pytest.mark.parametrize("n_fixed", [2, 3])
def test_fixed_components_stay_and_the_rest_is_learned(solver, beta, n_fixed):
    model, _ = fitted(X, 3, beta, solver=solver, fixed_components=TRUE_H[:n_fixed])
    np.testing.assert_array_equal(model.components_[:n_fixed], TRUE_H[:n_fixed])
    assert np.corrcoef(model.components_[2], TRUE_H[2])[0, 1] > 0.95
    assert model.loss_ < true_loss(X, TRUE_W, TRUE_H, beta)


def test_the_stopping_rule_is_relative():
    loose, tight = (fitted(X, tol=tol)[0] for tol in (1e-2, 1e-5))
    assert len(loose.loss_curve_) == loose.n_iter_ < tight.n_iter_ < tight.max_iter
    assert tight.loss_curve_[-11] - tight.loss_curve_[-1] < 10 * 1e-5 * 1.01 * tight.loss_
    with pytest.warns(ConvergenceWarning, match="max_iter=12"):
        fitted(X, max_iter=12)


@BETAS
@pytest.mark.parametrize("chunk", [1, 10, 100])
def test_partial_fit_comes_close_to_fit(beta, chunk):
    data = np.float32(planted(300)[0])
    model = NMF(3, beta_loss=beta, random_state=0)
    for first in [*range(0, 300, chunk)] * (1 if chunk == 1 else 3):
        assert model.partial_fit(data[first : first + chunk]) is model
    loss = true_loss(data, model.transform(data), model.components_, beta)
    assert loss < 1.5 * fitted(data, 3, beta)[0].loss_


def test_partial_fit_remembers_early_rows_and_survives_silence():
    data, W, H = planted(400)
    W[:200, 2] = W[200:, 0] = 0
    data = np.concatenate([np.zeros((50, 40)), W @ H * (data / (planted(400)[1] @ H))])
    model = NMF(3, random_state=0)
    for chunk in [*np.split(data, 9)] * 2:
        model.partial_fit(chunk)
    assert model.n_samples_seen_ == 900
    assert distance(model.inverse_transform(model.transform(data[50:250])), W[:200] @ H) < 0.2


@BETAS
def test_partial_fit_learns_columns_that_early_chunks_lack(beta):
    data = np.float32(planted(300)[0])
    model = NMF(3, beta_loss=beta, random_state=0).partial_fit(np.where(np.arange(40) < 5, np.nan, data[:100]))
    assert model.components_[:, :5].min() > 0.1 * model.components_.mean(axis=1).min()
    model.partial_fit(data[100:200]).partial_fit(data[200:])
    assert distance(model.inverse_transform(model.transform(data))[:, :5], data[:, :5]) < 0.2


@pytest.mark.parametrize("beta", [0, 1])
def test_nndsvd_covers_blocks_that_its_singular_vectors_miss(beta):
    data = linalg.block_diag(X, X / 2, X / 3)
    model, W = fitted(data, 2, beta, init="nndsvd", solver="mu", max_iter=20, tol=0)
    assert model.loss_ == pytest.approx(true_loss(data, W, model.components_, beta, model.floor_))
