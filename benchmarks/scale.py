"""A file of 4 GB, and a job of two processes. Linux only; it needs 8 GB of disk and 5 GB of memory."""

import subprocess
import sys
import tempfile
import threading
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.harness import header, row, start, timed
from boltzkit import BernoulliRBM, io

TWO_RANKS = """
import os, sys, numpy, boltzkit
rows = numpy.load(sys.argv[1])["train"]
for k, batch in (1, 100), (10, 100), (10, 1000), (10, 2500):
    sizes = {"k": k, "batch_size": batch, "n_chains": batch, "n_iter": 2}
    rbm = boltzkit.BernoulliRBM(500, method="pcd", learning_rate=0.01, n_jobs=1, distributed=True, **sizes)
    seconds = numpy.diff(rbm.fit(rows).history_["seconds"])[0]
    os.write(1, f"{k}/{batch} {1000 * seconds * batch / len(rows)}\\n".encode())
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
    """Float32 MNIST, sorted by digit, each digit's rows repeated until the file has 4 GB."""
    import h5py

    mnist, repeats = np.load(data / "mnist.npz"), 22
    digits = [mnist["train"][mnist["train_labels"] == digit] > 127 for digit in range(10)]
    header("Source", "`fit`, s", "Its epoch, s", "Peak private MB", "Test score")
    with tempfile.TemporaryDirectory() as folder:
        npy, hdf5, shape = Path(folder, "rows.npy"), Path(folder, "rows.h5"), (len(mnist["train"]) * repeats, 784)
        with h5py.File(hdf5, "w") as file:
            for target in np.lib.format.open_memmap(npy, "w+", "f4", shape), file.create_dataset("rows", shape, "f4"):
                at = 0
                for rows in (rows for rows in digits for _ in range(repeats)):
                    target[at : (at := at + len(rows))] = rows.astype(np.float32)
        subprocess.run(["sync"], check=True)
        sources = {
            ".npy": partial(io.open_rows, npy),
            "HDF5": partial(io.open_rows, hdf5),
            "memory": partial(np.load, npy),
        }
        for name, source in sources.items():
            seconds, rbm, peak = watched(partial(BernoulliRBM(500, n_iter=1, random_state=0).fit, source()))
            score = -rbm.free_energy(mnist["test"] > 127).mean() - rbm.log_partition(64, 2000).value
            row(name, seconds, rbm.history_["seconds"][-1], peak, f"{score:.1f}")


def ranks(data):
    """The second epoch at 784 × 500, with one thread a process, over loopback."""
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
    header("k", "Batch and chains", "One process, ms an update", "Two", "Ratio")
    for k in seconds[0]:
        one, two = (float(each[k]) for each in seconds)
        row(*k.split("/"), one, two, f"{one / two:.2f}×")


if __name__ == "__main__":
    start(__doc__, [stream, ranks])
