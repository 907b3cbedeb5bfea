"""How often `diagnose` fails a perfect model, what it says of default fits, and what it costs."""

import time
from collections import Counter
from functools import partial

import numpy as np
import pandas as pd

from benchmarks.harness import header, peak_megabytes, row, start
from boltzkit import RBM, diagnose
from tests.rbm.truths import TRUTHS, bits, splits_of

SIZES = [(40, 200), (100, 900), (300, 300), (500, 2000), (1000, 3000)]


def perfect(_):
    """Each model is diagnosed on rows that it drew itself, with four seeds at each size."""
    header("Truth", "Passed", "Of", "Checks that failed")
    for name in TRUTHS:
        failed = [diagnose(*splits_of(name, seed, *SIZES[seed % 5]), random_state=seed).problems for seed in range(20)]
        row(name, failed.count([]), len(failed), dict(Counter(check for each in failed for check in each)) or "")


def fitted(data):
    random, lattice = np.random.default_rng(0), np.load(data / "ising_16_critical.npz")
    clusters = random.normal(0, 5, (40, 3))[random.integers(40, size=5000)] + random.normal(0, 0.2, (5000, 3))
    taxis = pd.read_csv(data / "tables" / "taxis.csv").sample(frac=1, random_state=0)
    zones = ["pickup_zone", "dropoff_zone"]
    is_known = taxis[zones][:600].isin({zone: taxis[zone][600:].tolist() for zone in zones}).all(axis=1)
    sets = {
        "40 narrow clusters": (clusters[:1000], clusters[1000:]),
        "taxis": (taxis[:600][is_known], taxis[600:]),
        "critical Ising lattice": (lattice["test"], lattice["train"]),
    }
    header("Data", "Lead over the mixture", "Variance ratio", "AUC", "Adversarial halves", "Fails", "Columns named")
    for name, (test, train) in sets.items():
        found = diagnose(RBM(random_state=0).fit(train), test, train)
        figures = {"rival": "lead", "energy": "variance_ratio", "classifier": "auc"}
        halves = "{truth:.2f}, {synthetic:.2f}".format_map(found["adversarial"].numbers)
        words = (", ".join(map(str, each)) for each in (found.problems, found["classifier"].columns))
        row(name, *(found[check].numbers[key] for check, key in figures.items()), halves, *words)


def cost(_):
    header("Rows", "Columns", "Processor seconds", "Peak MB")
    for n_rows, n_columns in [(5000, 100), (500_000, 100), (2000, 2000), (2000, 20_000)]:
        model = bits(0, n_columns)
        work = partial(diagnose, model, *np.split(model.sample(n_rows), [n_rows // 5]))
        began = time.process_time()
        work()
        row(n_rows, n_columns, time.process_time() - began, peak_megabytes(work))


if __name__ == "__main__":
    start(__doc__, [perfect, fitted, cost])
