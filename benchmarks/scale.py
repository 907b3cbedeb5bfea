"""A file of 4 GB, and a job of two processes. Linux only; it needs 8 GB of disk and 5 GB of memory."""

import subprocess
import sys
import tempfile
import threading
import time
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.harness import header, row, start, timed
from boltzkit import BernoulliRBM, io

TWO_RANKS = """
import os, sys, numpy, boltzkit
rows = numpy.load(sys.argv[1])["train"]
for k in (1, 10, 30):
    rbm = boltzkit.BernoulliRBM(500, method="pcd", k=k, learning_rate=0.01, n_iter=1, n_jobs=1, distributed=True)
    seconds = rbm.fit(rows).history_["seconds"][-1]
    os.write(1, f"{k} {seconds}\\n".encode())
"""


def private_megabytes():
    line = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("RssAnon"))
    return int(line.split()[1]) / 1000


def watched(work):
    """Seconds, result, and the peak of the process's private memory."""
    peaks, done = [private_megabytes()], threading.Event()

    def watch():
        while not done.wait(0.05):
            peaks.append(private_megabytes())

    threading.Thread(target=watch).start()
    try:
        return *timed(work), max(peaks)
    finally:
        done.set()


def stream(data):
    """Float32 MNIST, sorted by digit, each row repeated until the file has 4 GB."""
    import h5py

    mnist, repeats = np.load(data / "mnist.npz"), 22
    rows = (mnist["train"] > 127)[np.argsort(mnist["train_labels"])]
    header("Source", "Seconds", "Rows a second", "Peak private MB", "Test score")
    with tempfile.TemporaryDirectory() as folder:
        npy, hdf5, shape = Path(folder, "rows.npy"), Path(folder, "rows.h5"), (len(rows) * repeats, 784)
        with h5py.File(hdf5, "w") as file:
            for target in np.lib.format.open_memmap(npy, "w+", "f4", shape), file.create_dataset("rows", shape, "f4"):
                for at in range(0, len(rows), 1000):
                    target[at * repeats : (at + 1000) * repeats] = np.repeat(rows[at : at + 1000], repeats, axis=0)
        subprocess.run(["sync"], check=True)
        time.sleep(1)
        sources = {
            ".npy": partial(io.open_rows, npy),
            "HDF5": partial(io.open_rows, hdf5),
            "memory": partial(np.load, npy),
        }
        for name, source in sources.items():
            seconds, rbm, peak = watched(partial(BernoulliRBM(500, n_iter=1, random_state=0).fit, source()))
            score = -rbm.free_energy(mnist["test"] > 127).mean() - rbm.log_partition(64, 2000).value
            row(name, seconds, round(shape[0] / seconds, -2), peak, f"{score:.1f}")


def ranks(data):
    """An epoch at 784 × 500, with one thread a process, over loopback."""
    seconds = []
    with tempfile.NamedTemporaryFile("w", suffix=".py") as script:
        print(TWO_RANKS, file=script, flush=True)
        for count in "12":
            launcher = [
                sys.executable,
                "-m",
                "torch.distributed.run",
                "--master-addr",
                "127.0.0.1",
                "--nproc-per-node",
                count,
            ]
            printed = subprocess.check_output([*launcher, script.name, data / "mnist_binarized.npz"], text=True)
            seconds.append(dict(np.reshape(printed.split(), (-1, 2))))
    header("k", "One process, s", "Two, s", "Ratio")
    for k in seconds[0]:
        one, two = (float(each[k]) for each in seconds)
        row(k, one, two, f"{one / two:.2f}×")


if __name__ == "__main__":
    start(__doc__, [stream, ranks])
