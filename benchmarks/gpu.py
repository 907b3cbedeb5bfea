"""Times the CUDA path beside rbms on the same GPU: python -m benchmarks.gpu [--rehearse]

rbms runs twice: as a library, in float32, and with the TF32 products that its own training script turns on.
"""

import argparse
import sys
from functools import partial

import numpy as np
import torch

from benchmarks import peers
from benchmarks.harness import header, race, row
from boltzkit import RBM, BernoulliRBM


def finished(work, precision):
    def run():
        torch.set_float32_matmul_precision(precision)
        work()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        torch.set_float32_matmul_precision("highest")

    return run


def compare(work, ours, theirs, units):
    contenders = {"ours": ours, "float32": finished(theirs, "highest"), "TF32": finished(theirs, "high")}
    own, *others = (1e3 * seconds / units for seconds in race(contenders, 3).values())
    row(work, own, *others, *(f"{other / own:.1f}×" for other in others))


def compare_fits(work, ours, rows, there, batch, k, n_labels=None):
    """Whole calls of two epochs. Ours begins with the data on the host, and rbms with it on the device."""
    ours.set_params(method="pcd", k=k, batch_size=batch, n_chains=batch, learning_rate=0.01, n_iter=2)
    theirs = partial(peers.rbms_fit, there, ours.n_components, batch, 2, k, n_labels=n_labels)
    compare(work, partial(ours.fit, rows), theirs, 2 * len(rows) / batch)


def bits(n_visible, n_hidden, device, shrink):
    on_device, size = device.removeprefix("torch:"), f"{n_visible} × {n_hidden}"
    rows = np.random.default_rng(0).integers(20, size=(50_000 // shrink, n_visible), dtype=np.uint8) < 3
    there, ours = torch.as_tensor(rows).to(on_device).float(), BernoulliRBM(n_hidden, device=device)
    for batch, k in ((100, 1), (2000 // shrink, 100)):
        compare_fits(f"PCD-{k} update, {batch} chains, {size}", ours, rows, there, batch, k)
    model = peers.rbms_model(ours.components_.T, ours.intercept_visible_, ours.intercept_hidden_, on_device)
    chains, steps = 1000 // shrink, 2000 // shrink
    both_ways, theirs = (
        partial(ours.log_partition, chains, steps // 2),
        partial(peers.rbms_anneal, model, chains, steps),
    )
    compare(f"Annealing step, {chains} chains, {size}", both_ways, theirs, steps)


def labels(device, shrink):
    codes, batch = (
        np.random.default_rng(0).integers(21, size=(20_000 // shrink, 250 // min(shrink, 50))),
        2000 // shrink,
    )
    ours, there = RBM(200, visible="categorical", device=device), peers.tensor(codes).to(device.removeprefix("torch:"))
    compare_fits(
        f"PCD-20 update, {batch} chains, {codes.shape[1]} sites of 21 × 200", ours, codes, there, batch, 20, 21
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rehearse", action="store_true", help="run tiny sizes on CPU tensors, to check this script")
    is_rehearsal = parser.parse_args().rehearse
    if not (is_rehearsal or torch.cuda.is_available()):
        sys.exit("PyTorch sees no CUDA GPU.")
    print("CPU" if is_rehearsal else torch.cuda.get_device_name(), f"PyTorch {torch.__version__}\n", sep=", ")
    header("Work", "boltzkit, ms", "rbms, ms", "With TF32, ms", "Ratio", "To TF32")
    device, shrink = ("torch:cpu", 100) if is_rehearsal else ("cuda", 1)
    for sizes in [(30, 20)] if is_rehearsal else [(784, 500), (10_000, 2000)]:
        bits(*sizes, device, shrink)
    labels(device, shrink)
