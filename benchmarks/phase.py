"""Phase retrieval: speed beside a plain NumPy loop, recovery rates, verdicts and the pictures in docs/phase.md.

Everything is simulated, so the data folder is not read.
"""

import functools
import itertools
import re
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy import special

from benchmarks.harness import header, peak_megabytes, race, row, start, timed
from boltzkit import retrieve_phase
from boltzkit.compute.device import Device
from boltzkit.compute.threads import serial_blas
from boltzkit.phase import inputs, phases, vamp, variational
from boltzkit.phase.basis import Frame, decompose, gram_matrix
from tests.phase.simulate import FAULTS, complex_normal, errors, in_single
from tests.phase.simulate import patterns as draw_patterns

DOCS = Path(__file__).parents[1] / "docs"
TARGET = 1e-3
RIGHT, WRONG = 0.2, 0.35  # on either side of the verdict's limit of 0.25, which it holds an estimated error to


def simulate(kind, unknowns, measurements, count, snr=np.inf, seed=0, imaginary=1.0):
    """A and y in single precision, and x."""
    rng = np.random.default_rng(seed)

    def normal(*shape):
        return rng.standard_normal((*shape, 2), np.float32).view(np.complex64)[..., 0] / 2**0.5

    bits = rng.integers(0, 2, (measurements, unknowns), np.uint8).astype(np.float32)
    A = normal(measurements, unknowns) if kind == "complex" else bits if kind == "0/1" else 2 * bits - 1
    x = normal(unknowns, count)
    x.imag *= imaginary
    fields = A @ x
    return A, abs(fields + normal(*fields.shape) * np.sqrt(np.mean(abs(fields) ** 2) * 10 ** (-snr / 10))), x


def plain_prvbem(A, adjoint, gram, y, is_done, max_iter=3000):
    """The sequential algorithm for one right-hand side, from ten power iterations. An oracle stops it."""
    gains, power = gram.diagonal().real, float(np.mean(y**2))
    prior, weights = power * len(y) / gains.sum(), (y**2 - power) / (y**2 + power) + 1
    mean = np.random.default_rng(0).standard_normal((len(gains), 2), np.float32).view(np.complex64)[:, 0]
    for _ in range(10):
        mean = adjoint @ (weights * (A @ mean))
        mean *= np.sqrt(prior * len(gains)) / np.linalg.norm(mean)
    noise, fields = power / 4, A @ mean
    for _ in range(max_iter):
        kappa = 2 * y * abs(fields) / noise
        rho = special.i1e(kappa) / special.i0e(kappa)
        restored = y * rho * fields / abs(fields)
        projection, damped = adjoint @ restored, gains + noise / prior
        for i in range(len(mean)):
            mean[i] = (projection[i] - gram[i] @ mean + gains[i] * mean[i]) / damped[i]
        fields = A @ mean
        noise = (np.sum(abs(restored - fields) ** 2 + y**2 * (1 - rho**2)) + np.sum(gains * noise / damped)) / len(y)
        if is_done(mean):
            break
    return mean


def plain_seconds(A, y, x, targets, sample):
    """The loop's time for all right-hand sides, from the median of a sample."""
    setup, (stored, adjoint) = timed(lambda: (A.astype(np.complex64), np.array(A.conj().T, np.complex64, order="C")))
    product, gram = timed(lambda: adjoint @ stored)

    def solve(column):
        def is_done(mean):
            return errors(mean, x[:, column], A) <= targets[column]

        return plain_prvbem(stored, adjoint, gram, y[:, column].copy(), is_done)

    each = [timed(functools.partial(solve, column))[0] for column in range(min(sample, y.shape[1]))]
    return setup + product + np.median(each) * y.shape[1]


def compare(cases, repeats):
    header("Patterns", "N", "M", "R", "Noise", "Seconds", "Plain loop", "Ratio", "Largest error", "Peak MB")
    for kind, unknowns, measurements, count, snr, sample in cases:
        A, y, x = simulate(kind, unknowns, measurements, count, snr)
        solve = functools.partial(retrieve_phase, A, y, tol=TARGET if kind == "complex" else TARGET / 10)
        error = errors(solve().x, x, A)
        seconds = np.median([timed(solve)[0] for _ in range(repeats)])
        plain = plain_seconds(A, y, x, np.maximum(TARGET, 1.05 * error), sample) if sample else None
        noise = "none" if snr == np.inf else f"{snr} dB"
        against = (
            (plain, f"{plain / seconds:.2g}×" if plain < 10 * seconds else f"{plain / seconds:.0f}×") if plain else "––"
        )
        row(kind, unknowns, measurements, count, noise, seconds, *against, f"{error.max():.1e}", peak_megabytes(solve))


def speed(_):
    """Time to an error of 1e-3, or with noise to within 5% of our error."""
    compare([("complex", 256, 2048, 1024, snr, 9) for snr in (np.inf, 25)], repeats=3)


def binary(_):
    """The plain loop stalls on 0/1 patterns, so it is left out."""
    compare([("0/1", 256, 2048, 1024, snr, 0) for snr in (np.inf, 25)], repeats=1)


def small(_):
    cases = [(16, 96, 1), (64, 256, 1), (256, 2048, 1), (1024, 6144, 1), (16, 96, 20_000), (64, 256, 1000)]
    compare([("complex", *shape, np.inf, 9) for shape in cases], repeats=3)


def large(_):
    compare([("complex", *shape, np.inf, 3) for shape in [(256, 2048, 10_240), (1024, 6144, 512)]], repeats=1)


def iteration(_):
    """One iteration of 128 right-hand sides on one thread, beside its two products as plain NumPy calls."""
    header("Patterns", "Precision", "Products, ms", "VAMP", "block-vbem", "vbem")
    for kind in ("complex", "0/1"):
        for dtype in (np.float32, np.float64):
            with serial_blas():
                products, *steps = race(_iterations(kind, dtype), repeats=5).values()
            row(kind, dtype.__name__, 1e3 * products, *(f"{seconds / products:.2f}×" for seconds in steps))


def _iterations(kind, dtype):
    A, y, _ = simulate(kind, 256, 2048, 128, snr=25)
    A, y = inputs.scaled_patterns(A)[0], inputs.scaled_rows(y, False, dtype)[0]
    frame = Frame(A, decompose(gram_matrix(A, 1)), Device(), dtype, sequential=True)
    mean = np.random.default_rng(0).standard_normal((128, 2, 256)).astype(dtype) / 2**0.5
    fields, state = frame.orthogonal.columns.forward(mean), variational.evaluate(frame.orthogonal, y, mean, None, 0)
    matrix = A.astype(np.result_type(dtype, np.complex64) if kind == "complex" else dtype)
    rows = np.ones((128 if kind == "complex" else 256, 2048), matrix.dtype)
    return {
        "products": lambda: rows @ matrix @ matrix.T,
        "vamp": lambda: vamp.step(frame.orthogonal, y, fields, 2 * phases.misfit(y, fields) / 2048),
        "block-vbem": lambda: variational.step(frame.orthogonal, y, state, 0),
        "vbem": lambda: variational.step(frame.original, y, state, 0),
    }


def recovery(_):
    """Noiseless recoveries out of 100 at N = 64: two matrices, and runs cut at 2000 iterations."""
    ratios = [2, 2.25, 2.5, 3, 4, 6]
    figure = Figure(figsize=(8, 3), layout="constrained")
    header("Patterns", "Method", *ratios)
    for kind, ax in zip(("complex", "0/1"), figure.subplots(1, 2, sharey=True), strict=True):
        for method, marker in zip(inputs.METHODS, "os^", strict=True):
            counts = [sum(_recovered(kind, ratio, method, seed) for seed in range(2)) for ratio in ratios]
            row(kind, method, *counts)
            ax.plot(ratios, counts, marker=marker, markersize=4, label=method)
        ax.set(title=f"{kind} patterns", xlabel="M/N")
    figure.axes[0].set(ylabel="Recovered of 100")
    figure.axes[0].legend()
    figure.savefig(DOCS / "images/phase-recovery.png", dpi=90)


def _recovered(kind, ratio, method, seed):
    A, y, x = simulate(kind, 64, round(64 * ratio), 50, seed=seed)
    return int(np.sum(errors(retrieve_phase(A, y, method, max_iter=2000).x, x, A) < TARGET))


def verdicts(_):
    _noiseless_verdicts()
    print()
    kinds = "complex", "phases", "0/1", "±1", "grey", "a fifth on", "half on", "one always on"
    faulty_verdicts(kinds, [(16, 8), (16, 32), (48, 5), (48, 16)], seed=0)


def fresh_verdicts(_):
    """Sizes and seeds, and three kinds of pattern, that had no part in choosing the verdict's limits."""
    kinds = "normal", "a third on", "eighth turns", "0/1"
    faulty_verdicts(kinds, [(14, 12), (22, 30), (32, 6), (44, 10), (64, 9), (80, 12)], seed=2027)


def faulty_problems(kinds, shapes, seed, count=4):
    """For each matrix: A, x, and for each fault the intensities that a camera would record of them."""
    rng = np.random.default_rng(seed)
    for kind, (unknowns, ratio) in itertools.product(kinds, shapes):
        A = draw_patterns(kind, ratio * unknowns, unknowns, rng)
        recorded = {}
        for name, (fault, strengths) in FAULTS.items():
            x = complex_normal(rng, unknowns, count * len(strengths))
            size = np.sqrt(np.mean(abs(A @ x) ** 2, axis=0))
            recorded[name] = x / size, fault(A @ x / size, np.repeat(strengths, count), rng)
        if kind in ("half on", "one always on"):  # another x then gives the very same y
            del recorded["Unmodulated light"]
        yield kind, A, recorded


def faulty_verdicts(kinds, shapes, seed):
    """A recovery is false if its error passes WRONG, and missed if an error under RIGHT gets another verdict."""
    outcomes = {name: [] for name in FAULTS}
    for _, A, recorded in faulty_problems(kinds, shapes, seed):
        for name, (x, y) in recorded.items():
            result = retrieve_phase(in_single(A), in_single(y), intensities=True)
            outcomes[name].append([errors(result.x, x, A), result.recovered])
    header("Fault", "Problems", "Wrong", "Of those, called recovered", "Right", "Of those, missed", "Worst recovered")
    for name, parts in {**outcomes, "All": [*itertools.chain(*outcomes.values())]}.items():
        error, claimed = np.concatenate(parts, axis=1)
        wrong, right, claimed = error > WRONG, error < RIGHT, claimed == 1
        counts = (np.sum(chosen) for chosen in (wrong, wrong & claimed, right, right & ~claimed))
        row(name, len(error), *counts, error[claimed].max(initial=0))


def _noiseless_verdicts():
    """Problems chosen to be hard: small, short of measurements, and for half of them nearly real."""
    header("Method", "Restarts", "Problems", "Error above 1e-3", "Of those, called recovered", "Their worst error")
    shapes = [(unknowns, ratio) for unknowns in (6, 20, 48) for ratio in (2.3, 3, 4, 5.5)]
    cases = [(kind, *shape, part) for kind in ("complex", "0/1", "±1") for shape in shapes for part in (1, 0.3)]
    for method, restarts in (("vamp", 10), ("vamp", 0)):
        outcomes = []
        for seed, (kind, unknowns, ratio, imaginary) in enumerate(cases, 1000):
            A, y, x = simulate(kind, unknowns, round(ratio * unknowns), 25, seed=seed, imaginary=imaginary)
            result = retrieve_phase(A, y, method, restarts=restarts)
            outcomes.append([errors(result.x, x, A), result.recovered])
        error, claimed = np.concatenate(outcomes, axis=1)
        false = error[(error > TARGET) & (claimed == 1)]
        row(method, restarts, len(error), np.sum(error > TARGET), len(false), false.max(initial=0))


def calibration(_):
    """Runs the manual's own example, and draws what the camera sees."""
    names = {}
    for block in re.findall(r"^```python\n(.*?)^```", (DOCS / "phase.md").read_text(), re.MULTILINE | re.DOTALL)[:2]:
        exec(block, names)
    figure = Figure(figsize=(7, 2.9), layout="constrained")
    pictures = {"All mirrors on": names["speckle"], "Mirrors chosen from the estimate": names["focus"]}
    for ax, (title, picture) in zip(figure.subplots(1, 2), pictures.items(), strict=True):
        shown = ax.imshow(picture.reshape(16, 16), cmap="magma", vmin=0, vmax=names["focus"].max())
        ax.set(title=title, xticks=[], yticks=[])
    figure.colorbar(shown, label="Intensity")
    figure.savefig(DOCS / "images/phase-focus.png", dpi=80)


if __name__ == "__main__":
    start(__doc__, [speed, binary, small, large, iteration, recovery, verdicts, fresh_verdicts, calibration])
