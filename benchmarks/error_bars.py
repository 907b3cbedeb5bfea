"""Whether the standard error of an annealed log Z holds, on models whose log Z is known."""

import itertools
import time
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag
from scipy.special import logsumexp
from sklearn.datasets import load_breast_cancer, make_blobs

from benchmarks.harness import header, row, start
from boltzkit import RBM, BernoulliRBM, GaussianRBM, datasets
from boltzkit.io import read

IDLE = 32  # hidden units without weights, which rule out an exact sum
MOST_COPIED_UNITS = 200  # copies of the wider models take minutes each
CRITICAL_COUPLING = np.arcsinh(1) / 2


class Case(NamedTuple):
    family: str
    name: str
    rbm: RBM
    log_z: float


def enlarged(small, seed, copies=1):
    """Independent copies of a small model beside idle units, as a model that came without data, and its log Z."""
    weights = block_diag(*[small.components_] * copies)
    kinds, labels = list(small.visible_.values()), [small.labels_.get(name) for name in small.visible_]
    large = RBM.from_parameters(
        np.vstack([weights, np.zeros((IDLE, weights.shape[1]))]),
        np.tile(small.intercept_visible_, copies),
        np.r_[np.tile(small.intercept_hidden_, copies), np.zeros(IDLE)],
        sigma=np.tile(small.sigma_, copies),
        labels=dict(enumerate(labels * copies)),
        visible=dict(enumerate(kinds * copies)),
        hidden=small.hidden_,
        random_state=seed,
    )
    return large, copies * small.log_partition().value + IDLE * np.log(2)


def training_sets(data, random):
    prototypes = random.random((6, 80)) < 0.5
    clusters = prototypes[random.choice(6, 2000, p=[0.4, 0.3, 0.15, 0.1, 0.04, 0.01])]
    yield "digits", BernoulliRBM, datasets.digits().train
    yield "MNIST", BernoulliRBM, np.load(data / "mnist_binarized.npz")["train"][:5000]
    for name in ("caltech_silhouettes", "genomes_805", "density/plants", "density/dna", "density/mushrooms"):
        yield name.removeprefix("density/"), BernoulliRBM, np.load(data / f"{name}.npz")["train"][:4000]
    yield "clusters of bits", BernoulliRBM, clusters ^ (random.random(clusters.shape) < 0.05)
    yield "blobs", GaussianRBM, make_blobs(1500, 5, centers=6, random_state=random.integers(2**31))[0]
    yield "breast cancer", GaussianRBM, load_breast_cancer().data
    yield "WW domain", RBM, read(data / "ww_domain.fasta").values[:3000]


def trained(data, seed):
    """Each fit is annealed with its anchors, and again without them."""
    for name, estimator, rows in training_sets(data, np.random.default_rng(seed)):
        for n_hidden in (10, 16):
            small = estimator(n_hidden, n_iter=100_000 // len(rows), hidden="bernoulli", random_state=seed).fit(rows)
            label = f"{name}, {n_hidden} hidden"
            yield Case("Trained", label, small, small.log_partition().value)
            yield Case("Trained, without its data", label, *enlarged(small, seed))
            if n_hidden == 10 and len(small.intercept_visible_) <= MOST_COPIED_UNITS:
                for copies in (2, 3):
                    yield Case("Copies of a trained model", f"{copies} × {label}", *enlarged(small, seed, copies))


def drawn(random, kind, n_columns, n_hidden, scale):
    n_units = n_columns * (4 if kind == "categorical" else 1)
    weights = scale * random.normal(size=(n_hidden, n_units))
    visible_bias = random.normal(size=n_units) - (kind != "spin") * weights.sum(0) / 2
    centres = {"bernoulli": 0.5, "categorical": 0.25, "spin": 0, "gaussian": visible_bias + weights.sum(0) / 2}
    hidden_bias = random.normal(size=n_hidden) - (weights * centres[kind]).sum(1)
    labels = list("ACGT") if kind == "categorical" else None
    return RBM.from_parameters(weights, visible_bias, hidden_bias, visible=kind, labels=labels)


def random_weights(seed):
    random = np.random.default_rng(seed)
    for kind, unit in {"bernoulli": 1, "spin": 0.5, "gaussian": 0.4, "categorical": 1}.items():
        for n_columns, copies, scale in ((30, 1, 0.5), (30, 1, 1.5), (30, 8, 0.7), (200, 1, 0.3), (200, 1, 0.7)):
            name = f"{kind}, {copies} × {n_columns} columns, weights of {unit * scale:.2g}"
            small = drawn(random, kind, n_columns, 12, unit * scale)
            yield Case("Random weights", name, *enlarged(small, seed, copies))


def far_modes(seed):
    """Each hidden unit switches some columns between a wide and a narrow mode, and no chain crosses between them."""
    random = np.random.default_rng(seed)
    for kind, n_columns, n_switches in itertools.product(("bernoulli", "gaussian"), (20, 50), (1, 3, 5)):
        off, on = random.choice([-1, 1], (2, n_switches, n_columns)) * np.reshape([1.5, 4], (2, 1, 1))
        masses = [(np.logaddexp(0, fields) if kind == "bernoulli" else fields**2 / 2).sum(1) for fields in (off, on)]
        hidden_bias = masses[0] - masses[1] + 1.5 * random.normal(size=n_switches)
        small = RBM.from_parameters(block_diag(*on - off), off.ravel(), hidden_bias, visible=kind)
        yield Case("Far-apart modes", f"{kind}, {n_switches} × {n_columns} columns", *enlarged(small, seed))


def lattice_log_z(side, coupling):
    """Of the square Ising lattice on a torus (Kaufman, 1949): four products over the transfer matrix's modes."""
    angles = np.pi * np.arange(2 * side) / side
    gaps = np.arccosh(np.maximum(np.cosh(2 * coupling) / np.tanh(2 * coupling) - np.cos(angles), 1))
    gaps[0] = 2 * coupling + np.log(np.tanh(coupling))  # the only one with a sign
    halves = side * gaps.reshape(side, 2).T / 2
    log_products = np.logaddexp(halves, -halves).sum(1)
    total = logsumexp(log_products, b=1 + np.tanh(halves).prod(1))
    return total + side**2 / 2 * np.log(2 * np.sinh(2 * coupling)) - np.log(2)


def lattice(side, coupling, seed):
    """The black squares of the board are the visible spins, and the white ones the hidden."""
    ring = np.roll(np.eye(side), 1, 0) + np.roll(np.eye(side), -1, 0)
    bonds = np.kron(ring, np.eye(side)) + np.kron(np.eye(side), ring)
    is_black = np.indices((side, side)).sum(0).ravel() % 2 == 0
    weights, zeros = coupling * bonds[~is_black][:, is_black], np.zeros(side**2 // 2)
    return RBM.from_parameters(weights, zeros, zeros, visible="spin", hidden="spin", random_state=seed)


def lattices(seed):
    assert np.isclose(lattice(4, 0.3, seed).log_partition().value, lattice_log_z(4, 0.3))
    for side in (8, 12, 16, 24):
        for coupling in CRITICAL_COUPLING * np.array([0.7, 1, 1.15, 1.6]):
            name = f"{side} × {side}, coupling {coupling:.2f}"
            yield Case("Ising lattices", name, lattice(side, coupling, seed), lattice_log_z(side, coupling))


def cases(data, seed):
    return [*trained(data, seed), *random_weights(seed), *far_modes(seed), *lattices(seed)]


def annealed(case):
    """As the first `score` of a model too large for an exact sum."""
    began = time.process_time()
    found = case.rbm.log_partition(n_chains=128)
    return found.settled, found.value - case.log_z, found.standard_error, time.process_time() - began


def summarise(name, results):
    settled, misses, errors, seconds = np.transpose(results)
    deviations, errors = (misses / errors)[settled == 1], errors[settled == 1]
    shares = (f"{np.mean(share):.0%}" for share in (settled, np.abs(deviations) <= 1, np.abs(deviations) <= 2))
    worst = np.abs(deviations).max(initial=0)
    row(name, len(results), *shares, worst, f"{deviations.mean():+.2f}", np.median(errors), seconds.sum())


def report(models):
    results = np.array([annealed(case) for case in models])
    within = "Within one standard error", "Within two", "Worst, in standard errors", "Mean"
    header("Models", "Count", "Settled", *within, "Median standard error", "CPU seconds")
    families = np.array([case.family for case in models])
    for family in dict.fromkeys(families):
        summarise(family, results[families == family])
    summarise("All", results)
    print()
    header("Unsettled, or off by three standard errors", "Model", "Settled", "Off by", "Standard error")
    for case, (settled, miss, error, _) in zip(models, results, strict=True):
        if not settled or abs(miss) > 3 * error:
            row(case.family, case.name, bool(settled), miss, error)


def coverage(data):
    report(cases(data, 0))


def other_seeds(data):
    """The same families, drawn and trained anew."""
    report(cases(data, 1))


if __name__ == "__main__":
    start(__doc__, [coverage, other_seeds])
