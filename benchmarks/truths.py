"""Default fits of data whose true likelihood is known: python -m benchmarks.truths [--seeds 0 1 2] [WORD ...]

Each seed draws its own distribution, rows and fit. Words choose the cases whose names hold one of them.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from typing import NamedTuple

import joblib
import numpy as np

from benchmarks import distributions as known
from benchmarks.harness import describe_machine, header, row
from boltzkit import RBM, GaussianRBM

N_TEST, N_SAMPLES, N_FOR_QUANTILE = 2000, 1000, 50_000
NOISE = np.array([0.1, 0.2, 0.4, 0.8, 0.05, 0.3, 0.15, 0.5])


class Case(NamedTuple):
    make: Callable
    n_rows: int
    gaps: float = 0.0


def _pair(_):
    return known.normal([[1e6, 1000], [1000, 1.09]], [5000, 0])


def _chain(random):
    return known.MarkovChain(random.dirichlet(np.full(4, 0.7), 4) * 0.96 + 0.01, 12)


def _rare(random):
    return known.prototypes(random, 60, [0.5, 0.3, 0.19, 0.01], 0.1)


CASES = {
    "Normal pair": Case(_pair, 2000),
    "Normal pair, gaps": Case(_pair, 600, 0.1),
    "Normal, 8 columns": Case(lambda random: known.factors(random, 8, 2), 200),
    "Normal, 30 columns": Case(lambda random: known.factors(random, 30, 5), 2000),
    "5 wide clusters, 4 columns, gaps": Case(lambda random: known.blobs(random, 5, 4, 2.5), 1000, 0.2),
    "8 narrow clusters, 2 columns": Case(lambda random: known.blobs(random, 8, 2, 0.3), 2000),
    "6 narrow clusters, 30 columns": Case(lambda random: known.blobs(random, 6, 30, 0.3), 2000),
    "40 narrow clusters, 3 columns": Case(lambda random: known.blobs(random, 40, 3, 0.2), 4000),
    "Sums of parts, unequal noise": Case(lambda random: known.sums_of_parts(random, 3, NOISE), 3000),
    "Ring": Case(lambda _: known.Ring(0.1), 2000),
    "Bits with a rare mode": Case(_rare, 1500),
    "Bits with a rare mode, gaps": Case(_rare, 1500, 0.2),
    "Markov chain of labels": Case(_chain, 2000),
    "Planted RBM, few rows": Case(lambda random: known.planted_rbm(random, 30, 8, 1.0), 200),
    "Planted RBM": Case(lambda random: known.planted_rbm(random, 30, 8, 1.0), 20_000),
    "Ising, cold": Case(lambda _: known.Lattice(8, 2.0), 1000),
    "Ising, critical": Case(lambda _: known.Lattice(8, 2.269), 5000),
}


class Outcome(NamedTuple):
    shortfall: float
    """Nats a row under the truth."""
    independent_shortfall: float
    lead: float
    """Over independent columns, in standard errors."""
    implausible: float
    """The share of samples below the truth's 0.01% quantile of log-density."""
    seconds: float


def fitted(case, seed, **settings):
    """The truth, and a model of its rows."""
    truth = case.make(random := np.random.default_rng(seed))
    rows = truth.draw(random, case.n_rows)
    rows[random.random(rows.shape) < case.gaps] = np.nan
    settings = {"random_state": seed, "n_jobs": 1, **settings}
    rbm = GaussianRBM(**settings) if truth.visible == "gaussian" else RBM(visible=truth.visible, **settings)
    return truth, rbm.fit(rows)


def judged(truth, rbm, seconds=0.0):
    random = np.random.default_rng(2**40)
    test, quantile = (
        truth.draw(random, N_TEST),
        np.quantile(truth.log_density(truth.draw(random, N_FOR_QUANTILE)), 1e-4),
    )
    with warnings.catch_warnings(action="ignore"):
        best, ours, baseline = truth.log_density(test), rbm.score_samples(test), rbm.baseline_score_samples(test)
    lead = np.mean(ours - baseline) / np.std(ours - baseline) * np.sqrt(N_TEST)
    implausible = np.mean(truth.log_density(np.asarray(rbm.sample(N_SAMPLES), float)) < quantile)
    return Outcome(np.mean(best - ours), np.mean(best - baseline), lead, implausible, seconds)


def measure(case, seed, **settings):
    began = time.process_time()
    truth, rbm = fitted(case, seed, **settings)
    return judged(truth, rbm, time.process_time() - began)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", default=[""])
    parser.add_argument("--seeds", nargs="+", type=int, default=range(10))
    parser.add_argument("--method", default="auto")
    arguments = parser.parse_args()
    print(describe_machine(), end="\n\n")
    header("Truth", "Rows", "Worst", "Median", "Independent columns", "Least lead", "Implausible", "Seconds")
    with joblib.Parallel(-1) as parallel:
        for name, case in CASES.items():
            if any(word in name for word in arguments.words):
                jobs = (joblib.delayed(measure)(case, seed, method=arguments.method) for seed in arguments.seeds)
                found = Outcome(*np.transpose(parallel(jobs)))
                nats = found.shortfall.max(), np.median(found.shortfall), np.median(found.independent_shortfall)
                others = f"{found.lead.min():.0f}", f"{found.implausible.max():.1%}", found.seconds.mean()
                row(name, case.n_rows, *(f"{each:.2f}" for each in nats), *others)
