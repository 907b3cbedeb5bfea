"""The public function: checks the input, shares chunks of right-hand sides among threads, and gathers the result."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from boltzkit.compute.device import find_device, host
from boltzkit.compute.progress import progress_bar
from boltzkit.compute.random import root_key
from boltzkit.compute.threads import count_threads, serial_blas
from boltzkit.phase import inputs, vamp, variational
from boltzkit.phase.problem import Estimate, Problem, Settings, map_in_threads
from boltzkit.phase.quality import assess
from boltzkit.phase.result import PhaseRetrieval
from boltzkit.phase.rivals import distorted_error, has_signal
from boltzkit.phase.search import Found, search
from boltzkit.phase.verdict import RECOVERED, Evidence, is_ambiguous, judge

_DEFAULT_TOL = {"float32": 1e-5, "float64": 1e-8}
_CHUNK_CELLS, _GPU_CHUNK_CELLS = (2**16, 2**18), 2**24
_FEWEST_IN_CHUNK = 32  # below this, reading A costs more than multiplying by it


def retrieve_phase(
    A: ArrayLike,
    y: ArrayLike,
    method: str = "vamp",
    *,
    intensities: bool = False,
    tol: float | None = None,
    max_iter: int = 10_000,
    restarts: int = 10,
    random_state: Any = 0,
    device: str = "cpu",
    n_jobs: int | None = None,
    verbose: bool = False,
) -> PhaseRetrieval:
    """Recover complex x from magnitudes y = |Ax + noise| by variational Bayes EM (Drémeau & Krzakala 2015).

    The result is in single precision if A and y both fit in it, and in double otherwise.

    Parameters
    ----------
    A : array of shape (M, N)
        One pattern a row, real or complex, with rank N.
    y : array of shape (M,) or (M, R)
        Magnitudes. Each column is a problem of its own.
    method : {"vamp", "block-vbem", "vbem"}
        "vbem" is the paper's sequential algorithm, and "block-vbem" its full-covariance form. "vamp" passes
        messages first, which is faster and needs fewer measurements, and ends with "block-vbem".
    intensities : bool
        Whether y holds squared magnitudes, as a camera's counts are.
    tol : float, optional
        Noise this weak, relative to y, counts as none; the error of x is then of about that size, and
        larger with real or few patterns. 1e-5 in single precision and 1e-8 in double by default.
    max_iter : int
        The most iterations of any one run.
    restarts : int
        The most further starts for a right-hand side that the first leaves in doubt.
    random_state : int, Generator, RandomState or None
    device : {"cpu", "cuda", "cuda:N", "torch:cpu"}
    n_jobs : int, optional
        Threads; every core by default. The result does not depend on it.
    verbose : bool
        Show a progress bar.

    Returns
    -------
    PhaseRetrieval
    """
    patterns, measured = inputs.as_numbers(A, "A"), inputs.as_numbers(y, "y")
    inputs.check_options(method, tol, max_iter, restarts)
    inputs.check_shapes(patterns, measured)
    columns = measured.reshape(len(measured), -1)
    lit = np.flatnonzero(inputs.column_peaks(columns, intensities))
    dtype: Any = np.dtype(
        np.float32 if np.result_type(patterns, measured, np.complex64) == np.complex64 else np.float64
    )
    tol = _DEFAULT_TOL[dtype.name] if tol is None else max(tol, 30 * float(np.finfo(dtype).eps))
    settings = Settings(method, tol, max_iter, restarts, root_key(random_state), find_device(device), dtype)
    threads = count_threads(n_jobs)
    with serial_blas(), progress_bar(verbose) as report:
        report(0, "Decomposing the patterns")
        batch = _Batch(patterns, columns, intensities, settings, threads)
        fields = batch.solve(lit, threads if settings.device.is_numpy else 1, report)
    if measured.ndim == 1:
        fields = {name: values[..., 0][()] for name, values in fields.items()}
    return PhaseRetrieval(**fields)


class _Batch:
    """The result as it fills. It begins as that of columns of zeros, which x = 0 explains exactly."""

    def __init__(
        self, patterns: np.ndarray, y: np.ndarray, intensities: bool, settings: Settings, threads: int
    ) -> None:
        scaled, self.pattern_scale = inputs.scaled_patterns(patterns)
        self.problem, self.y, self.intensities = Problem(scaled, settings, threads), y, intensities
        count, shape = y.shape[1], (patterns.shape[1], y.shape[1])
        self.evidence = Evidence(*(np.full(count, value) for value in (True, 0.0, True, True, True, 0, 0.0)))
        self.fields = {
            "x": np.zeros(shape, np.result_type(settings.dtype, np.complex64)),
            "variance": np.zeros(shape),  # in double, since squares of single-precision data can leave its range
            **{name: np.zeros(count) for name in ("noise_variance", "prior_variance", "residual", "held_out_residual")},
        }

    def solve(self, lit: np.ndarray, threads: int, report: Callable[[float, str], None]) -> dict[str, Any]:
        chunks, finished = _chunks(self.problem, lit), []

        def work(chunk: np.ndarray | None) -> Any:
            if chunk is None:
                return is_ambiguous(self.problem)
            energy = self._solve_chunk(chunk)
            finished.append(len(chunk))
            report(sum(finished) / len(lit), "Retrieving phases")
            return energy

        ambiguous, *energies = map_in_threads(work, [None, *chunks], threads)
        free_energy = np.zeros((max(map(len, energies), default=1), self.y.shape[1]))
        for chunk, energy in zip(chunks, energies, strict=True):
            free_energy[: len(energy), chunk], free_energy[len(energy) :, chunk] = energy, energy[-1]
        verdict = np.where(self.evidence.starts == 0, RECOVERED, judge(self.problem, self.evidence, ambiguous))
        shown = {name: getattr(self.evidence, name) for name in ("converged", "starts")}
        return {
            **self.fields,
            **shown,
            "error": self.evidence.whole_error,
            "free_energy": free_energy,
            "verdict": verdict,
        }

    def _solve_chunk(self, chunk: np.ndarray) -> np.ndarray:
        """Fill in these columns, and return their free energies."""
        problem = self.problem
        y, scale = inputs.scaled_rows(self.y[:, chunk], self.intensities, problem.settings.dtype)
        found = search(problem, y)
        estimate = _finish(problem, y, found)
        error, clear = assess(problem, problem.final, estimate)
        error = np.where(has_signal(problem, y, estimate), error, 1)
        distorted = distorted_error(problem, y, estimate, error)
        known = Evidence(estimate.converged, error, clear, found.confirmed, found.predicts, found.starts, distorted)
        for everyone, these in zip(self.evidence, known, strict=True):
            everyone[chunk] = these
        size = scale / self.pattern_scale
        with np.errstate(over="ignore"):  # a variance overflows if the data are beyond 1e154
            for name, values in {
                "x": estimate.x.T * size,
                "variance": _variance_of_x(problem, estimate).T * size**2,
                "noise_variance": estimate.noise * scale**2,
                "prior_variance": size**2,
                "residual": np.sqrt(estimate.misfit / problem.measurements),
                "held_out_residual": found.held_out_residual,
            }.items():
                self.fields[name][..., chunk] = values
        return estimate.energy + 2 * problem.measurements * np.log(scale)


def _chunks(problem: Problem, columns: np.ndarray) -> list[np.ndarray]:
    """Chunks depend on the shapes alone, so that the number of threads cannot change the rounding."""
    cells = len(columns) * problem.measurements
    # A small job is still cut in four, for the threads, if the pieces are worth Python's overhead.
    cells = np.clip(cells // 4, *_CHUNK_CELLS) if problem.settings.device.is_numpy else _GPU_CHUNK_CELLS
    length = max(cells // problem.measurements, _FEWEST_IN_CHUNK)
    return np.array_split(columns, -(-len(columns) // length)) if len(columns) else []


def _finish(problem: Problem, y: np.ndarray, found: Found) -> Estimate:
    """The final run, on all measurements and in the result's precision."""
    settings, frame = problem.settings, problem.final
    measured, floor = settings.device.put(y), settings.tol**2
    weights = frame.weights(found.x)
    if settings.method == "vamp" and floor < settings.search_floor and found.exact.any():
        exact = settings.device.put(found.exact)
        weights[exact] = vamp.run(frame.orthogonal, measured[exact], weights[exact], floor, settings.max_iter)
    return problem.descend(frame, measured, weights, floor)


def _variance_of_x(problem: Problem, estimate: Estimate) -> np.ndarray:
    frame, noise = problem.final, problem.settings.device.put(estimate.noise)
    if frame.original is None:
        return host(variational.variances(frame.orthogonal, noise) @ frame.shares)
    return host(variational.variances(frame.original, noise))
