"""Data with known factors, and the divergence written out from its definition."""

import numpy as np
from scipy import sparse, special

from boltzkit import NMF


def planted(rows=60, columns=40, rank=3, seed=0, noise=0.1):
    """Positive data with multiplicative noise, and its factors."""
    random = np.random.default_rng(seed)
    W, H = random.gamma(0.5, size=(rows, rank)) + 0.01, random.gamma(0.5, size=(rank, columns)) + 0.01
    return W @ H * np.exp(noise * random.normal(size=(rows, columns))), W, H


def start(X, rank, seed=1):
    random = np.random.default_rng(seed)
    return {
        "W": random.uniform(0.2, 1, (X.shape[0], rank)).astype(X.dtype),
        "H": random.uniform(0.2, 1, (rank, X.shape[1])).astype(X.dtype),
    }


def true_loss(X, W, H, beta, floor=0.0):
    """In float64, over the known cells, with no clamps but the data's floor."""
    X = np.maximum((X.toarray() if sparse.issparse(X) else X).astype(float), floor)
    known = ~np.isnan(X)
    x, y = X[known], (W.astype(float) @ H.astype(float))[known]
    if beta == 0:
        return np.sum(x / y - np.log(x / y) - 1)
    if beta == 1:
        return special.kl_div(x, y).sum()
    return np.sum(x**beta + (beta - 1) * y**beta - beta * x * y ** (beta - 1)) / (beta * (beta - 1))


def fitted(X, rank=3, beta=0, W=None, H=None, **parameters):
    """The model, and the activations that it found."""
    model = NMF(rank, beta_loss=beta, **{"random_state": 0, **parameters})
    return model, model.fit_transform(X, W=W, H=H)


def distance(found, wanted):
    found, wanted = np.asarray(found, float), np.asarray(wanted, float)
    return np.linalg.norm(found - wanted) / np.linalg.norm(wanted)


def with_gaps(X, share=0.2, seed=2):
    return np.where(np.random.default_rng(seed).random(X.shape) < share, np.nan, X).astype(X.dtype)


def counts(rows=60, columns=40, dtype=np.float64):
    return sparse.csr_array(np.random.default_rng(3).poisson(planted(rows, columns)[0]).astype(dtype))
