"""The estimator as scikit-learn's users meet it: its checks, transform, refusals, files and memory."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import decomposition
from sklearn.datasets import load_digits
from sklearn.utils.estimator_checks import parametrize_with_checks

from boltzkit import NMF, ModelFileError, load, storage
from tests.nmf.support import counts, distance, fitted, planted, start, true_loss, with_gaps

pytestmark = pytest.mark.filterwarnings("ignore:The data has zeros")
X, _, TRUE_H = planted()
BETAS = pytest.mark.parametrize("beta", [0, 1, 2])


@parametrize_with_checks([NMF(), NMF(beta_loss="itakura-saito"), NMF(beta_loss="kullback-leibler"), NMF(solver="cd")])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("beta", [0, 0.5, 1, 2])
@pytest.mark.parametrize("data", [X, np.float32(X), with_gaps(X), counts()], ids=["64", "32", "gaps", "sparse"])
@pytest.mark.parametrize("alpha", [0, 0.01])
def test_fit_transform_agrees_with_transform(beta, data, alpha):
    model, W = fitted(data, 3, beta, alpha_W=alpha, l1_ratio=0.5)
    assert distance(model.transform(data), W) < 0.01
    assert model.loss_ == pytest.approx(true_loss(data, W, model.components_, beta, model.floor_), rel=1e-3)
    assert model.loss_ < 1.01 * model.loss_curve_[-1]


def test_transform_keeps_the_fit_of_data_with_many_zeros():
    with pytest.warns(UserWarning, match="has zeros"):
        model, _ = fitted(load_digits().data[:300], 30)
    assert model.loss_ < 1.01 * model.loss_curve_[-1]


@BETAS
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_predictions_stay_near_the_data_where_no_known_cell_bounds_them(beta, container):
    digits = load_digits().data[:200]
    model, _ = fitted(container(with_gaps(digits, 0.3)), 10, beta, tol=1e-3)
    assert model.impute(container(with_gaps(digits, 0.3))).max() <= 2 * digits.max()
    np.testing.assert_array_equal(model.impute(container(digits)), digits)


@pytest.mark.parametrize("beta", [0, 1, 1.5, 2])
def test_a_row_transforms_alike_alone_in_a_batch_and_at_any_scale(beta):
    model, W = fitted(X, 3, beta)
    for row in 0, 17, 59:
        assert distance(model.transform(X[row : row + 1]), W[row]) < 1e-5
        assert distance(model.transform(X[row : row + 1] * 1e-15) * 1e15, W[row]) < 1e-2


@BETAS
def test_transform_survives_a_column_that_training_never_saw(beta):
    model, _ = fitted(X * (np.arange(40) > 0), 3, beta)
    assert np.isfinite(model.transform(X)).all()


@pytest.mark.parametrize(("dtype", "result"), [(np.float32, np.float32), (np.int64, np.float64)])
def test_masked_cells_are_missing_whatever_lies_under_the_mask(dtype, result):
    gapped = with_gaps(counts(dtype=result).toarray())
    masked = np.ma.masked_equal(np.nan_to_num(gapped, nan=-999).astype(dtype), -999)
    (model, W), (wanted, wanted_W) = fitted(masked, 3, "auto"), fitted(gapped, 3, "auto")
    np.testing.assert_array_equal(W, wanted_W, strict=True)
    np.testing.assert_array_equal(model.impute(masked), wanted.impute(gapped))
    np.testing.assert_array_equal(
        model.partial_fit(masked).transform(masked), wanted.partial_fit(gapped).transform(gapped)
    )
    assert masked.data.min() == -999


@pytest.mark.parametrize("options", [{}, {"shuffle": True, "init": "nndsvd"}, {"alpha_W": 0.01}, {"n_components": 45}])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_scikit_learns_own_parameters_fit_as_well_as_there(options):
    peer = decomposition.NMF(**{"n_components": 3, "random_state": 0, **options}).fit(X)
    model = NMF(**peer.get_params()).fit(X)
    assert model.reconstruction_err_ < 1.01 * peer.reconstruction_err_


def changed(value):
    data = X.copy()
    data[3, 4] = value
    return data


@pytest.mark.parametrize(
    ("data", "parameters", "given", "words"),
    [
        (changed(-2.5), {}, {}, "Negative values.*-2.5"),
        (sparse.csr_array(changed(-1)), {}, {}, "Negative values"),
        (changed(np.inf), {}, {}, "infinite"),
        (changed(-np.inf), {}, {}, "infinite"),
        (X * np.nan, {}, {}, "Every cell"),
        (X * 1e100, {}, {}, "Rescale"),
        (X, {"n_components": 41, "init": "nndsvda"}, {}, "n_components=41 is impossible.*at most 40"),
        (X, {"n_components": 0}, {}, "n_components must be"),
        (X, {"n_components": 2.5}, {}, "n_components must be"),
        (X, {"beta_loss": "itakura"}, {}, "itakura-saito"),
        (X, {"beta_loss": np.nan}, {}, "beta_loss must be"),
        (X, {"solver": "newton"}, {}, "'accelerated', 'mu', 'cd'"),
        (X, {"solver": "cd", "beta_loss": 0}, {}, "only the Frobenius loss"),
        (X, {"shuffle": "yes"}, {}, "shuffle must be"),
        (X, {"fixed_components": np.ma.masked_greater(TRUE_H, 1)}, {}, "fixed_components contains NaN"),
        (X, {"l1_ratio": 2}, {}, "l1_ratio"),
        (X, {"device": "gpu"}, {}, "cuda"),
        (X * 1e-40, {"beta_loss": 1, "alpha_W": 1e200}, {}, "penalties swamp"),
        (X, {"n_components": 2, "fixed_components": TRUE_H}, {}, "fewer than the 3 fixed"),
        (X, {"fixed_components": TRUE_H.T}, {}, "fixed_components must have shape"),
        (X, {"init": "custom"}, {}, "both W and H"),
        (X, {"n_components": 4}, start(X, 3), "H must have shape"),
        (X, {}, {**start(X, 3), "H": -TRUE_H}, "H must be non-negative"),
        (X, {"solver": "mu"}, {**start(X, 3), "W": np.eye(60, 3)}, "zero"),
        (counts(), {"solver": "mu", "beta_loss": 1}, {**start(X, 3), "H": np.eye(3, 40)}, "zero"),
    ],
)
def test_bad_input_is_refused_by_name(data, parameters, given, words):
    with pytest.raises(ValueError, match=words):
        NMF(**parameters).fit(data, **given)


def test_the_progress_bar_is_shown_only_on_request(capsys):
    fitted(X)
    assert "objective" not in capsys.readouterr().err
    model, _ = fitted(X, verbose=True)
    assert f"{model.n_iter_} iterations" in capsys.readouterr().err


@pytest.mark.parametrize("seed", [7, np.random.default_rng(0)])
def test_a_loaded_model_transforms_and_learns_on_exactly(tmp_path, seed):
    table = pd.DataFrame(np.float32(X)).add_prefix("band ")
    model, W = fitted(table, np.int64(3), "itakura-saito", fixed_components=TRUE_H[:1].tolist(), random_state=seed)
    model.save(tmp_path / "model.safetensors")
    loaded = load(tmp_path / "model.safetensors")
    assert (loaded.loss_, loaded.n_iter_, loaded.floor_) == (model.loss_, model.n_iter_, model.floor_)
    assert loaded.feature_names_in_.tolist() == table.columns.tolist()
    np.testing.assert_array_equal(loaded.transform(table), W)
    np.testing.assert_array_equal(loaded.partial_fit(table).components_, model.partial_fit(table).components_)


@pytest.mark.parametrize(
    ("part", "name", "value"),
    [
        ("parameters", "beta_loss", "other"),
        ("fitted", "beta_loss_", "auto"),
        ("fitted", "components_", -TRUE_H),
        ("fitted", "components_", "none"),
        ("fitted", "_counts", TRUE_H.T),
        ("fitted", "floor_", "low"),
    ],
)
def test_a_model_file_that_makes_no_sense_is_refused(tmp_path, part, name, value):
    fitted(X)[0].save(path := tmp_path / "model.safetensors")
    kind, content = storage.read(path)
    content[part][name] = value
    storage.write(path, kind, content)
    with pytest.raises(ModelFileError):
        load(path)


@BETAS
@pytest.mark.parametrize("blank", [0 * X, sparse.csr_array(X.shape)])
def test_a_model_of_blank_data_can_be_saved(tmp_path, beta, blank):
    model, W = fitted(blank, 3, beta, tol=1e-8)
    assert model.inverse_transform(W).max() < 1e-8
    model.save(tmp_path / "model.safetensors")
    np.testing.assert_array_equal(load(tmp_path / "model.safetensors").transform(blank), model.transform(blank))


def peak_bytes(work):
    work()  # compiling takes memory too
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("beta", "order"), [(0, "C"), (1, "F"), (2, "C"), ("auto", "F")])
def test_dense_data_is_never_copied_whole(beta, order):
    data = np.asarray(np.random.default_rng(0).random((4000, 2000), np.float32), order=order)
    assert peak_bytes(lambda: fitted(data, 2, beta, max_iter=2, tol=0, n_jobs=2)[0].transform(data)) < data.nbytes / 3


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("beta", "gaps"), [(1, 0), (1, 100), (2, 0)])
def test_sparse_data_costs_only_its_non_zeros(dtype, beta, gaps):
    """Visiting all ten billion cells would not end."""
    data = sparse.random_array((100_000, 100_000), density=2e-6, rng=0, dtype=dtype, format="csr")
    data.data[:gaps] = np.nan
    assert peak_bytes(lambda: fitted(data, 2, beta, max_iter=2, tol=0)[0].transform(data)) < 50e6


def test_sparse_input_with_repeated_entries_is_summed_and_not_changed():
    data = sparse.csr_array((np.ones(5), [1, 0, 1, 2, 0], [0, 3, 5]), shape=(2, 3))
    model, W = fitted(data, 1, 1)
    assert data.nnz == 5
    assert model.loss_ == pytest.approx(true_loss(data, W, model.components_, 1), rel=1e-4)
