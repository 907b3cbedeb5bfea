"""Each RBM method on shapes that nothing was tuned on, beside scikit-learn or the bare matrix products."""

import subprocess
import sys
import tempfile
from functools import partial
from os import environ
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
from sklearn.neural_network import BernoulliRBM as SklearnRBM

from benchmarks.harness import header, peak_megabytes, race, row, start, timed
from boltzkit import RBM, BernoulliRBM, RBMClassifier

RANDOM = np.random.default_rng(0)
PLAIN_PCD = {"method": "pcd", "k": 1, "learning_rate": 0.003, "batch_size": 100, "n_iter": 1, "random_state": 0}


def bits(n_rows, n_columns, density):
    return (RANDOM.random((n_rows, n_columns), np.float32) < density).astype(np.float32)


def compare(case, method, ours, other):
    """Quick calls are repeated, or they would measure only how cold the caches had grown."""
    calls = 1 + int(0.05 / max(min(timed(work)[0] for _ in range(2)) for work in (ours, other)))

    def repeated(work):
        return lambda: [work() for _ in range(calls)]

    seconds = race({"ours": repeated(ours), "other": repeated(other)}, 3)
    milliseconds = [1e3 * value / calls for value in seconds.values()]
    memory = (peak_megabytes(work) for work in (ours, other))
    row(case, f"`{method}`", *milliseconds, f"{seconds['other'] / seconds['ours']:.1f}×", *memory)


def binary(data):
    cases = {
        "16 × 8, a million rows": (partial(bits, 1_000_000, 16, 0.3), 8),
        "64 × 64": (partial(bits, 2000, 64, 0.3), 64),
        "784 × 500, half ones": (partial(bits, 10_000, 784, 0.5), 500),
        "784 × 4000": (lambda: np.load(data / "mnist_binarized.npz")["valid"][:3000].astype(np.float32), 4000),
        "40,000 sparse × 200": (lambda: sparse.csr_matrix(bits(1500, 40_000, 0.002)), 200),
    }
    header("Case", "Method", "boltzkit, ms", "scikit-learn, ms", "Ratio", "MB", "Its MB")
    for case, (make, n_hidden) in cases.items():
        rows, theirs = make(), SklearnRBM(n_hidden, learning_rate=0.003, batch_size=100, n_iter=1, random_state=0)
        ours = BernoulliRBM(n_hidden, **PLAIN_PCD)
        for method in ("fit", "transform", "gibbs"):
            compare(case, method, *(partial(getattr(model, method), rows) for model in (ours, theirs)))
        compare(case, "free_energy", partial(ours.free_energy, rows), partial(theirs._free_energy, rows))
        cheap = partial(ours.pseudo_log_likelihood, rows, exact=False)
        compare(case, "pseudo_log_likelihood", cheap, partial(theirs.score_samples, rows))


def small_calls(data):
    rows = np.load(data / "mnist_binarized.npz")["valid"][:100].astype(np.float32)
    header("Case", "Method", "boltzkit, ms", "scikit-learn, ms", "Ratio", "MB", "Its MB")
    for case, chunk, n_hidden in (("784 × 500", rows, 500), ("64 × 64", rows[:, 400:464].copy(), 64)):
        models = BernoulliRBM(n_hidden, **PLAIN_PCD), SklearnRBM(n_hidden, learning_rate=0.003, batch_size=100)
        compare(f"{case}, 100 rows", "partial_fit", *(partial(model.partial_fit, chunk) for model in models))
        for method in ("transform", "gibbs"):
            compare(f"{case}, one row", method, *(partial(getattr(each, method), chunk[:1]) for each in models))


def mixed_table(n_rows):
    group = RANDOM.integers(5, size=(n_rows, 1))
    labels = np.array(list("abcdef"))[(group + RANDOM.integers(3, size=(n_rows, 30))) % 6]
    parts = group + RANDOM.normal(size=(n_rows, 40)), labels, RANDOM.random((n_rows, 30)) < group / 5
    return pd.concat(map(pd.DataFrame, parts), axis=1, ignore_index=True).rename(columns=str)


UNIT_TYPES = {
    "Gaussian 256 × 256": (lambda n: RANDOM.standard_normal((n, 256), np.float32), {"visible": "gaussian"}),
    "Spin 256 × 256": (lambda n: 2 * bits(n, 256, 0.5) - 1, {"visible": "spin", "hidden": "spin"}),
    "Rectified 256 × 256": (lambda n: bits(n, 256, 0.3), {"hidden": "relu"}),
    "50 × 20 labels × 256": (lambda n: RANDOM.integers(20, size=(n, 50)), {"visible": "categorical"}),
    "100 mixed columns × 256": (mixed_table, {}),
}


def unit_types(data):
    """No peer has these, so each is set beside the float32 products that the plain algorithm needs."""
    header("Case", "Method", "boltzkit, ms", "Products, ms", "Ratio", "MB", "Their MB")
    for case, (make, parameters) in UNIT_TYPES.items():
        rows = make(20_000)
        rbm = RBM(256, **PLAIN_PCD, **parameters).fit(rows)
        weights, features = np.ascontiguousarray(rbm.components_.T, np.float32), rbm.transform(rows)

        def products(count, batch, weights=weights):
            units = np.ones((batch, len(weights)), np.float32)
            for _ in range(count * 20_000 // batch):
                units @ weights

        for method, count in {"fit": 5, "transform": 1, "free_energy": 1, "gibbs": 2, "reconstruct": 2}.items():
            bare = partial(products, count, 100 if method == "fit" else 20_000)
            compare(case, method, partial(getattr(rbm, method), rows), bare)
        compare(case, "inverse_transform", partial(rbm.inverse_transform, features), partial(products, 1, 20_000))


def growth(data):
    """Every method on 30, 300 and 3000 rows. With gaps, a tenth of the cells are missing."""
    header("Case", "Method", "30 rows, ms", "300", "3000", "Growth", "MB at 300", "At 3000", "Growth")
    cases = {"Bits 256 × 256": (lambda n: bits(n, 256, 0.3), {}), **UNIT_TYPES}
    for case, (make, parameters) in cases.items():
        whole = pd.DataFrame(make(3000))
        for name, work in methods_of(whole, parameters).items():
            seconds = [fastest(partial(work, n)) for n in (30, 300, 3000)]
            small, large = (peak_megabytes(partial(work, n)) for n in (300, 3000))
            times = *(1e3 * each for each in seconds), f"{seconds[2] / seconds[1]:.1f}×"
            row(case, name, *times, small, large, f"{large / small:.1f}×")


def fastest(work):
    first = timed(work)[0]
    return min([first, *(timed(work)[0] for _ in range(min(4, int(1 / first))))])


def methods_of(whole, parameters):
    """Functions of a number of rows."""
    rbm, labels = RBM(256, **PLAIN_PCD, **parameters).fit(whole), RANDOM.integers(10, size=len(whole))
    classifier = RBMClassifier(256, **PLAIN_PCD, **parameters).fit(whole, labels)
    holed, features = whole.mask(RANDOM.random(whole.shape) < 0.1), rbm.transform(whole)
    names = ["transform", "reconstruct", "gibbs", "free_energy", "score_samples", "baseline_score_samples"]
    names += ["pseudo_log_likelihood"] * ("gaussian" not in rbm.visible_.values())
    on_rows = {
        "`fit`": (clone(rbm).fit, whole),
        "`partial_fit`": (clone(rbm).partial_fit(whole).partial_fit, whole),
        **{f"`{name}`": (getattr(rbm, name), whole) for name in names},
        "`inverse_transform`": (rbm.inverse_transform, features),
        "`predict`": (classifier.predict, whole),
        "`fit`, gaps": (clone(rbm).fit, holed),
        "`impute`, gaps": (rbm.impute, holed),
        "`score_samples`, gaps": (rbm.score_samples, holed),
    }
    works = {name: lambda n, work=work, rows=rows: work(rows[:n]) for name, (work, rows) in on_rows.items()}
    return {**works, "`sample`": rbm.sample}


def commands(data):
    """Whole processes, in this order, starting with an empty cache of kernels."""
    data, table = data.resolve(), data.resolve() / "penguins.csv"
    lines = [
        ["--help"],
        ["train", table, "-o", "model"],
        ["info", "model"],
        ["evaluate", "model", table],
        ["sample", "model", "-n", "100", "-o", "new.csv"],
        ["impute", "model", table, "-o", "filled.csv"],
        ["transform", "model", table, "-o", "features.csv"],
        ["report", "model", table, "-o", "report.html"],
        ["nmf", "counts.npy", "--loss", "kl", "-o", "factors"],
        ["phase", "patterns.npy", "magnitudes.npy", "-o", "estimates.npz"],
        ["demo", "-o", "demo"],
        ["export", "demo/digits.safetensors", "-o", "ising.json"],
        ["separate", data / "music_trumpet.wav", "--components", "4", "-o", "parts"],
    ]
    header("Command", "First run, s", "Later run, s")
    with tempfile.TemporaryDirectory() as folder:
        patterns = RANDOM.standard_normal((512, 128)).view(complex)
        arrays = {"patterns": patterns, "magnitudes": abs(patterns @ RANDOM.standard_normal((64, 200)).view(complex))}
        for name, array in {**arrays, "counts": RANDOM.poisson(3, (1000, 200))}.items():
            np.save(Path(folder, name), array)
        for line in lines:
            command = [sys.executable, "-m", "boltzkit", *line, *["--force"] * ("-o" in line)]
            settings = environ | {"NUMBA_CACHE_DIR": str(Path(folder, "cache"))}
            run = partial(subprocess.run, command, cwd=folder, env=settings, check=True, capture_output=True)
            row(f"`{line[0]}`", timed(run)[0], timed(run)[0])


if __name__ == "__main__":
    start(__doc__, [binary, small_calls, unit_types, growth, commands])
