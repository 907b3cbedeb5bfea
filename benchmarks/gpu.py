"""Runs the CUDA tests, then times the PyTorch path beside rbms on the same device: python -m benchmarks.gpu"""

import argparse
import subprocess
import sys
from functools import partial

import numpy as np
import torch

from benchmarks import peers
from benchmarks.speed import compare, table
from boltzkit import BernoulliRBM


def finished(work):
    def run():
        work()
        if torch.cuda.is_available():
            torch.cuda.synchronize()

    return run


def measure(n_visible, n_hidden, device, shrink):
    on_device = device.removeprefix("torch:")
    rows = np.random.default_rng(0).random((max(100, 50_000 // shrink), n_visible), np.float32) < 0.15
    there, size = peers.tensor(rows).to(on_device), f"{n_visible} × {n_hidden}"
    for batch, k, updates in ((100, 1, 500), (max(10, 2000 // shrink), 100, 25)):
        updates = max(1, updates // shrink)
        part = slice(batch * updates)
        settings = {"method": "pcd", "k": k, "batch_size": batch, "n_chains": batch, "learning_rate": 0.01}
        ours = BernoulliRBM(n_hidden, n_iter=2, device=device, **settings)
        theirs = partial(peers.rbms_fit, there[part], n_hidden, batch, 2, k)
        contenders = {"boltzkit": partial(ours.fit, rows[part]), "rbms": finished(theirs)}
        compare(f"PCD-{k} update, {batch} chains, {size}", contenders, 2 * updates)
    model = peers.rbms_model(ours.components_.T, ours.intercept_visible_, ours.intercept_hidden_, on_device)
    chains, steps = max(10, 1000 // shrink), max(10, 2000 // shrink)
    annealing = {  # ours goes both ways
        "boltzkit": partial(ours.log_partition, chains, steps // 2),
        "rbms": finished(partial(peers.rbms_anneal, model, chains, steps)),
    }
    compare(f"Annealing step, {chains} chains, {size}", annealing, steps)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rehearse", action="store_true", help="run tiny sizes on CPU tensors, to check this script")
    if parser.parse_args().rehearse:
        table()
        measure(30, 20, "torch:cpu", shrink=100)
    elif not torch.cuda.is_available():
        sys.exit("PyTorch sees no CUDA GPU.")
    else:
        subprocess.run([sys.executable, "-m", "pytest", "-q", "-k", "cuda"], check=True)
        print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}\n")
        table()
        for sizes in (784, 500), (10_000, 2000):
            measure(*sizes, "cuda", shrink=1)
