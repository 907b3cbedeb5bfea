"""Models that are small enough to sample exactly, and so are perfect for the rows that they draw."""

import numpy as np

from boltzkit import RBM, BernoulliRBM, GaussianRBM


def bits(seed=0, n_visible=24):
    weights = np.random.default_rng(seed).normal(0, 1.5, (4, n_visible))
    return BernoulliRBM.from_parameters(weights, -weights.sum(0) / 2, -weights.sum(1) / 2, random_state=seed)


def normal(seed):
    weights = np.random.default_rng(seed).normal(size=(2, 5))
    weights *= 0.95 / np.linalg.norm(weights, 2)
    return GaussianRBM.from_parameters(weights, np.zeros(5), [0, 0], hidden="gaussian", random_state=seed)


def table(seed):
    """Three numbers, two bits and two labels."""
    weights = np.random.default_rng(seed).normal(0, 1.5, (3, 13))
    visible = dict.fromkeys("abc", "gaussian") | dict.fromkeys("de", "bernoulli") | dict.fromkeys("fg", "categorical")
    biases = -weights.sum(0) / 2, -weights[:, 3:].sum(1) / 3
    return RBM.from_parameters(weights, *biases, visible=visible, labels=list("wxyz"), random_state=seed)


def lattice(seed=0, temperature=2.269):
    """Ising's, on 4 × 4 sites that wrap round. Each hidden spin sums out to one bond."""
    sites, eye = np.arange(16).reshape(4, 4), np.eye(16)
    bonds = np.concatenate([eye + eye[np.roll(sites, 1, axis).ravel()] for axis in (0, 1)])
    weights = bonds * np.arccosh(np.exp(2 / temperature)) / 2
    return RBM.from_parameters(weights, np.zeros(16), np.zeros(32), visible="spin", hidden="spin", random_state=seed)


TRUTHS = {
    "bits": bits,
    "four bits": lambda seed: bits(seed, 4),
    "normal": normal,
    "table": table,
    "table with gaps": table,
    "lattice": lattice,
}


def splits_of(name, seed, n_test, n_train):
    """The model, test rows and training rows."""
    model = TRUTHS[name](seed)
    rows = model.sample(n_test + n_train)
    if name == "table with gaps":
        rows = rows.mask(np.random.default_rng(seed).random(rows.shape) < 0.15)
    return model, rows[:n_test], rows[n_test:]
