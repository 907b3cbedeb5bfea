"""Default models of real data on which chains mix slowly. SEEDS in the environment says how many seeds to run."""

import os
import time
import warnings

import numpy as np
from sklearn.cluster import KMeans

from benchmarks.distributions import ising_energy
from benchmarks.error_bars import lattice_log_z
from benchmarks.harness import header, row, start
from boltzkit import RBM

TEMPERATURE, N_SAMPLES = 2.269, 2000


def report(path, names=(), measure=lambda rbm, train, test: ()):
    train, test = (np.load(path)[split] for split in ("train", "test"))
    header("Seed", "CPU seconds", "Test score", "Settled", *names)
    for seed in range(int(os.environ.get("SEEDS", "3"))):
        began = time.process_time()
        rbm = RBM(random_state=seed).fit(train)
        seconds = time.process_time() - began
        with warnings.catch_warnings(action="ignore"):
            row(seed, seconds, f"{rbm.score(test):.2f}", rbm.log_partition().settled, *measure(rbm, train, test))


def silhouettes(data):
    report(data / "caltech_silhouettes.npz")


def ising(data):
    def measure(rbm, train, test):
        truth = -ising_energy(test).mean() / TEMPERATURE - lattice_log_z(16, 1 / TEMPERATURE)
        ours, real = ising_energy(rbm.sample(N_SAMPLES)), ising_energy(train)
        return f"{truth:.2f}", f"{ours.mean() / real.mean() - 1:+.1%}", f"{ours.var() / real.var() - 1:+.0%}"

    report(data / "ising_16_critical.npz", ("Truth", "Energy", "Specific heat"), measure)


def genomes(data):
    def measure(rbm, train, _):
        populations = KMeans(4, n_init=10, random_state=0).fit(train * 1.0)
        ours, real = (
            np.bincount(populations.predict(rows * 1.0), minlength=4) / len(rows)
            for rows in (rbm.sample(N_SAMPLES), train)
        )
        return (100 * np.abs(ours - real).max(),)

    report(data / "genomes_805.npz", ("Worst population's share, points off",), measure)


if __name__ == "__main__":
    start(__doc__, [silhouettes, ising, genomes])
