"""The loss that `beta_loss="auto"` chooses, and what zeros do under Itakura-Saito."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import sparse
from sklearn import decomposition

from boltzkit import NMF, load
from boltzkit.nmf.losses import count_stray_zeros
from tests.nmf.support import counts, distance, fitted, planted, true_loss, with_gaps

IS, KL = "itakura-saito", "kullback-leibler"
X = planted()[0]
ONE_ZERO = X * (np.arange(X.size) != 289).reshape(X.shape)
SILENT_LINES = X * (np.arange(60) > 4)[:, None] * (np.arange(40) != 7)
CASES = {
    "positive": (X, IS),
    "with gaps": (with_gaps(X), IS),
    "silent lines": (SILENT_LINES, IS),
    "silent lines with gaps": (with_gaps(SILENT_LINES), IS),
    "too loud to have fractions": (np.float32(X * 1e20), IS),
    "one zero": (ONE_ZERO, KL),
    "scaled counts": (counts().toarray() / 7, KL),
    "positive counts": (counts(dtype=np.int64).toarray() + 1, KL),
    "counts with gaps": (with_gaps(counts().toarray() + 1), KL),
}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("container", [np.asarray, sparse.csc_matrix])
@pytest.mark.filterwarnings("error")
def test_the_default_is_the_fit_under_the_loss_that_suits(name, container):
    data, loss = CASES[name]
    model, (wanted, _) = NMF(3, random_state=0).fit(container(data)), fitted(container(data), 3, loss)
    assert (model.beta_loss, model.beta_loss_) == ("auto", loss)
    np.testing.assert_array_equal(model.components_, wanted.components_)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(arrays(float, array_shapes(min_dims=2, max_dims=2), elements=st.sampled_from([0, 0.5, np.nan])), st.booleans())
def test_stray_zeros_are_counted_by_their_definition(values, is_chunk):
    zeros = np.argwhere(values == 0)
    wanted = sum((values[row] > 0).any() and (is_chunk or (values[:, column] > 0).any()) for row, column in zeros)
    stored = sparse.csr_array(values + 1)
    stored.data -= 1
    for form in values, sparse.csr_array(values), stored:
        assert count_stray_zeros(form, is_chunk) == wanted


@pytest.mark.parametrize("seed", range(3))
def test_the_default_fits_sparse_counts_as_well_as_scikit_learn(seed):
    data = np.random.default_rng(seed).poisson(0.05 + np.kron(np.eye(3), np.full((20, 15), 0.6)))
    model, peer = NMF(3, random_state=seed), decomposition.NMF(3, solver="mu", beta_loss=KL, random_state=seed)
    ours, theirs = (true_loss(data, each.fit_transform(data), each.components_, 1) for each in (model, peer))
    assert ours < 1.05 * theirs


@pytest.mark.parametrize(
    ("parameters", "loss"), [({"solver": "cd"}, "frobenius"), ({"beta_loss": 1.0}, KL), ({"beta_loss": 0.5}, 0.5)]
)
def test_a_loss_that_was_asked_for_is_named(parameters, loss):
    assert NMF(3, random_state=0, **parameters).fit(counts()).beta_loss_ == loss


@pytest.mark.parametrize("method", ["fit", "fit_transform", "partial_fit"])
def test_itakura_saito_names_the_zeros_that_harm_it(method):
    with pytest.warns(UserWarning, match="zeros in 1 of its cells.*Kullback-Leibler"):
        getattr(NMF(3, beta_loss=IS, random_state=0), method)(ONE_ZERO)


def test_the_choice_holds_for_new_rows_and_in_a_file_until_the_next_fit(tmp_path):
    model, wanted = (fitted(counts(), 3, loss)[0] for loss in ("auto", KL))
    model.save(tmp_path / "model.safetensors")
    loaded = load(tmp_path / "model.safetensors")
    np.testing.assert_array_equal(loaded.transform(X), wanted.transform(X))
    assert loaded.partial_fit(X).beta_loss_ == KL
    assert loaded.fit(X).beta_loss_ == IS


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_a_column_that_was_silent_in_training_does_not_spoil_new_rows(container, tmp_path):
    seen = X * (np.arange(40) != 7)
    NMF(3, random_state=0).fit(container(seen)).save(tmp_path / "model.safetensors")
    model = load(tmp_path / "model.safetensors")
    assert distance(model.inverse_transform(model.transform(container(X))), seen) < 0.15
    np.testing.assert_array_equal(model.impute(container(X)), X)
    assert model.partial_fit(container(X)).beta_loss_ == KL
    assert distance(model.inverse_transform(model.transform(X)), X) < 0.3


def test_a_file_from_before_auto_keeps_its_loss():
    model = load(Path(__file__).parents[1] / "formats" / "1-nmf.safetensors")
    assert model.beta_loss == model.beta_loss_ == IS


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_a_stream_turns_to_kullback_leibler_at_its_first_zero_and_remembers_earlier_rows(scale):
    _, W, H = planted(400)
    W[200:, 0] = 0
    data = scale * W @ H
    data[200:][data[200:] < 0.03 * scale] = 0
    model = NMF(3, random_state=0)
    assert [model.partial_fit(chunk).beta_loss_ for chunk in np.split(data, 4)] == [IS, IS, KL, KL]
    assert model.floor_ == 0
    assert distance(model.inverse_transform(model.transform(data[:200])), data[:200]) < 0.1
