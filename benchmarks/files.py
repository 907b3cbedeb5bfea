"""Reading beside pandas, and sequence weights beside SciPy. The files are made up, so the data folder is unused."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from benchmarks.harness import header, row, start, timed
from boltzkit import io

MEASURE = """
import re, sys, time, pandas, boltzkit.io
def peak(): return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024 / 1e6
before, began = peak(), time.perf_counter()
(pandas.read_csv if sys.argv[1] == "pandas" else boltzkit.io.read)(sys.argv[2])
print(time.perf_counter() - began, peak() - before)
"""


def table(random, n_rows, n_columns, kind):
    shape = (n_rows, n_columns)
    values = random.integers(2, size=shape) if "0/1" in kind else random.normal(size=shape).round(4)
    if "labels" in kind:
        values = random.choice(["AA", "AG", "GG"], shape)
    if "gaps" in kind:
        values = np.where(random.random(shape) < 0.05, np.nan, values)
    frame = pd.DataFrame(values).add_prefix("c")
    if "mixed" in kind:
        for name in frame.columns[::3]:
            frame[name] = random.choice(["red", "green", "blue", "?"], n_rows)
        for name in frame.columns[1::3]:
            frame[name] = random.integers(1000, size=n_rows)
    return frame


def measure(reader, path):
    """Seconds, and the megabytes that a fresh process gained at its peak (Linux). Parsers allocate outside Python."""
    output = subprocess.run([sys.executable, "-c", MEASURE, reader, path], capture_output=True, check=True).stdout
    return [float(word) for word in output.split()]


def compare(*cases):
    header("Table", "File, MB", "boltzkit, s", "boltzkit, MB", "pandas, s", "pandas, MB")
    for n_rows, n_columns, kind in cases:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "table.csv")
            io.write(path, table(np.random.default_rng(0), n_rows, n_columns, kind))
            figures = measure("boltzkit", path) + measure("pandas", path)
            row(f"{n_rows:,} x {n_columns:,}, {kind}", path.stat().st_size / 1e6, *figures)


def wide(_):
    compare((200, 40_000, "0/1"), (100, 40_000, "real with gaps"), (50, 40_000, "labels"))


def long(_):
    compare((1_000_000, 16, "0/1"), (1_000_000, 6, "mixed"))


def weights(_):
    header("Sequences x sites", "boltzkit, s", "SciPy cdist, s (from 200 rows)")
    random = np.random.default_rng(0)
    for n, sites in ((17_000, 31), (100_000, 300)):
        founders = random.integers(21, size=(50, sites), dtype=np.uint8)[random.integers(50, size=n)]
        codes = np.where(
            random.random((n, sites)) < 0.12, random.integers(21, size=(n, sites), dtype=np.uint8), founders
        )
        io.sequence_weights(codes[:9])
        ours = timed(lambda codes=codes: io.sequence_weights(codes))[0]
        every = codes.astype(float)
        theirs = timed(lambda every=every: cdist(every[:200], every, "hamming"))[0] * n / 200 / 2
        row(f"{n:,} x {sites}", ours, theirs)


if __name__ == "__main__":
    start(__doc__, [wide, long, weights])
