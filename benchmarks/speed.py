"""The RBM's speed beside scikit-learn, rbms and learnergy, through each library's public interface."""

import contextlib
import io
import logging
import subprocess
import sys
from functools import partial
from os import environ

import joblib
import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import peers
from benchmarks.harness import header, race, row, start, timed
from boltzkit import RBM, BernoulliRBM

PLAIN_PCD = {"method": "pcd", "k": 1, "optimizer": "sgd", "learning_rate": 0.01, "random_state": 0}


def compare(work, contenders, units=1, repeats=3):
    """A row of milliseconds for each of `units`, and the ratio to the fastest peer."""
    seconds = race(contenders, repeats)
    ours = seconds.pop("boltzkit")
    others = ", ".join(f"{name} {1e3 * value / units:.3g}" for name, value in seconds.items())
    row(work, 1e3 * ours / units, others, f"{min(seconds.values()) / ours:.1f}×")


def table():
    header("Work", "boltzkit, ms", "Peers, ms", "Ratio")


def published(data):
    arrays = np.load(data / "mnist_rbm_cd25_500.npz")
    return arrays["weights"], arrays["visible_bias"], arrays["hidden_bias"]


def compare_epochs(work, rows, n_hidden, batch, epochs=1, repeats=3):
    floats = np.asarray(rows, np.float32)
    ours = BernoulliRBM(n_hidden, batch_size=batch, n_chains=batch, n_iter=epochs, **PLAIN_PCD)
    contenders = {
        "boltzkit": partial(ours.fit, rows),
        "scikit-learn": partial(peers.sklearn_fit, floats, n_hidden, batch, epochs),
        "rbms": partial(peers.rbms_fit, peers.tensor(floats), n_hidden, batch, epochs),
    }
    compare(work, contenders, epochs * len(rows) / batch, repeats)


def updates(data):
    """One epoch of `fit`, set-up included, divided by its updates."""
    rows = np.load(data / "mnist_binarized.npz")["train"]
    table()
    for batch, n_rows in ((100, 30_000), (10, 6000), (1000, 50_000)):
        compare_epochs(f"PCD-1 update, 784 × 500, batch {batch}", rows[:n_rows], 500, batch, repeats=9)


def one_update(data):
    """To run under the variables that hold each library to an older processor; see `older_processors`."""
    table()
    compare_epochs("PCD-1 update, 784 × 500, batch 100", np.load(data / "mnist_binarized.npz")["valid"], 500, 100)


def older_processors(data):
    """On x86-64. Numba, OpenBLAS, NumPy, PyTorch and MKL are all held to the same instructions."""
    names = "NUMBA_CPU_NAME NUMBA_CPU_FEATURES OPENBLAS_CORETYPE NPY_ENABLE_CPU_FEATURES ATEN_CPU_CAPABILITY"
    for values in (
        ("haswell", "+avx2,+fma,+bmi,+bmi2,+popcnt", "Haswell", "X86_V3", "avx2", "AVX2"),
        ("generic", "", "Nehalem", "X86_V2", "default", "SSE4_2"),
    ):
        settings = dict(zip([*names.split(), "MKL_ENABLE_INSTRUCTIONS"], values, strict=True))
        command = [sys.executable, "-m", "benchmarks.speed", data, "one_update"]
        subprocess.run(command, env=environ | settings, check=True)


def floor(data):
    """The cache lines that the sparse sums of a batch-100 update or a sweep must read, at the L2 cache's best rate."""
    rows, vector = np.load(data / "mnist_binarized.npz")["train"][:30_000], np.ones(50_000, np.float32)
    other, cores = vector.copy(), joblib.cpu_count()
    with threadpool_limits(1):
        seconds = min(timed(lambda: [vector @ other for _ in range(500)])[0] for _ in range(20))
    a_line = seconds / 500 / (2 * vector.nbytes / 64)
    trained = BernoulliRBM(500, n_iter=1, batch_size=100, **PLAIN_PCD).fit(rows)
    parameters = published(data)
    header("Work", "Cache lines", "ns a line", "Floor, ms")
    fixed = BernoulliRBM.from_parameters(parameters[0].T, *parameters[1:], random_state=0)
    ones, ends = rows.sum(1).mean(), fixed.gibbs(rows[:100], 100)
    changed = np.minimum((fixed.gibbs(ends) != ends).sum(1), ends.sum(1)).mean()
    hidden = fixed.transform(ends)
    lines = {  # an update sums weights for the batch and for the chains, and then both in the gradient
        "Update": 100 * (4 * ones * 500 + trained.transform(rows[:1000]).sum(1).mean() * 784) / 16,
        "Sweep": 100 * (changed * 500 + np.sum(2 * hidden * (1 - hidden), axis=1).mean() * 784) / 16,
    }
    for work, count in lines.items():
        row(work, f"{count:,.0f}", 1e9 * a_line, 1e3 * count * a_line / cores)


def other_updates(data):
    table()
    grey = np.load(data / "mnist.npz")["train"][:20_000].astype(np.float32) / 255
    compare_epochs("PCD-1 update, grey MNIST", grey, 500, 100)
    random = np.random.default_rng(0)
    compare_epochs("PCD-1 update, 784 × 500, no zeros", random.random((20_000, 784), np.float32), 500, 100)
    compare_epochs("PCD-1 update, 64 × 64", random.random((2000, 64)) < 0.3, 64, 100, epochs=50)


def fixed_model(data):
    parameters, rows = published(data), np.load(data / "mnist_binarized.npz")["test"].astype(np.float32)
    ours = BernoulliRBM.from_parameters(parameters[0].T, *parameters[1:], random_state=0)
    sklearn, rbms = peers.sklearn_model(*parameters), peers.rbms_model(*parameters)
    table()
    sweeps = {
        "boltzkit": partial(ours.gibbs, rows[:100], 200),
        "scikit-learn": partial(peers.sklearn_sweeps, sklearn, rows[:100], 200),
        "rbms": partial(peers.rbms_sweeps, rbms, peers.tensor(rows[:100]), 200),
    }
    compare("Gibbs sweep, 100 chains, published model", sweeps, 200)
    # Ours anneals in both directions, so it makes the same number of steps in half the length.
    annealing = {"boltzkit": partial(ours.log_partition, 100, 200), "rbms": partial(peers.rbms_anneal, rbms, 100, 400)}
    compare("Annealing step, 100 chains", annealing, 400)
    features = {
        "boltzkit": partial(ours.transform, rows),
        "scikit-learn": partial(sklearn.transform, rows),
        "rbms": lambda: rbms.sample_hiddens({"visible": peers.tensor(rows)}),
    }
    compare("`transform`, 10,000 rows", features, repeats=7)


def unit_types(data):
    from boltzkit.io import read

    table()
    faces = next(iter(np.load(data / "frey_faces.npz").values())).reshape(1965, -1).astype(np.float32)
    faces = (faces - faces.mean(0)) / faces.std(0)
    ours = RBM(256, visible="gaussian", method="cd", k=1, learning_rate=1e-3, batch_size=100, n_iter=10)
    logging.disable(logging.INFO)
    with contextlib.redirect_stderr(io.StringIO()):
        learnergy = partial(peers.learnergy_fit, peers.tensor(faces), 256, 100, 10)
        compare(
            "Gaussian CD-1 epoch, Frey faces, 560 × 256",
            {"boltzkit": partial(ours.fit, faces), "learnergy": learnergy},
            10,
        )

    sequences = read(data / "ww_domain.fasta").values
    codes = peers.tensor(np.stack([column.cat.codes for _, column in sequences.items()], axis=1))
    ours = RBM(100, batch_size=100, n_chains=100, n_iter=2, **PLAIN_PCD)
    potts = partial(peers.rbms_fit, codes, 100, 100, 2, n_labels=21)
    compare(
        "Categorical PCD-1 epoch, WW domain, 31 sites × 100",
        {"boltzkit": partial(ours.fit, sequences), "rbms": potts},
        2,
    )
    sweeps = {
        "boltzkit": partial(ours.gibbs, sequences[:1000], 50),
        "rbms": partial(peers.rbms_sweeps, potts(), codes[:1000], 50),
    }
    compare("Categorical sweep, 1000 chains", sweeps, 50)


def busy_core(data):
    rows = np.load(data / "mnist_binarized.npz")["train"]
    fit = {jobs: partial(BernoulliRBM(500, n_iter=1, n_jobs=jobs, **PLAIN_PCD).fit, rows) for jobs in (1, -1)}
    alone = race(fit, 3)
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as hog:
        try:
            beside = race({-1: fit[-1]}, 3)
        finally:
            hog.kill()
    header("An epoch, seconds", "One thread", "All threads", "All threads, one core taken")
    row("784 × 500", alone[1], alone[-1], beside[-1])


if __name__ == "__main__":
    start(__doc__, [updates, one_update, older_processors, floor, other_updates, fixed_model, unit_types, busy_core])
