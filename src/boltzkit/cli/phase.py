"""`boltzkit phase`"""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from boltzkit.cli.common import AsJson, DeviceName, Force, Seed, Threads, finish, require_free


def run(
    patterns: Annotated[Path, Argument(help="A, one pattern a row: .npy, .npz, .mat, HDF5 or text.")],
    measurements: Annotated[Path, Argument(help="Magnitudes: a row for each pattern, a column for each pixel.")],
    output: Annotated[Path, Option("--output", "-o", help="The estimates: .npz, .mat or .h5.")],
    method: Annotated[str, Option(help="vamp, block-vbem or vbem.")] = "vamp",
    intensities: Annotated[bool, Option("--intensities", help="The measurements are squared magnitudes.")] = False,
    patterns_key: Annotated[str | None, Option(help="The name of A, where its file has several arrays.")] = None,
    measurements_key: Annotated[str | None, Option(help="The same for the measurements.")] = None,
    plot: Annotated[Path | None, Option(help="A .png, .svg or .pdf; by default the output's name with .png.")] = None,
    tol: Annotated[float | None, Option(help="Noise this weak, relative to the data, counts as none.")] = None,
    max_iter: Annotated[int, Option(min=1, help="The most iterations of one run.")] = 10_000,
    restarts: Annotated[int, Option(min=0, help="The most further starts for a pixel in doubt.")] = 10,
    seed: Seed = 0,
    threads: Threads = None,
    device: DeviceName = "cpu",
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Recover complex x from magnitudes |Ax + noise|, and say for each pixel whether that worked."""
    import numpy as np

    from boltzkit import io, retrieve_phase

    require_free(output, force)
    io.require_writable(output, several=True)
    plot = plot or output.with_suffix(".png")
    require_free(plot, force)
    if plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise ValueError(f"Cannot draw to {plot}: end the name in .png, .svg or .pdf.")
    A, y = io.read_array(patterns, key=patterns_key)[0], io.read_array(measurements, key=measurements_key)[0]
    if y.shape[:1] == (1,) and y.shape[1:] == A.shape[:1]:  # MATLAB and text files have no vectors
        y = y[0]
    options: dict[str, Any] = {"intensities": intensities, "tol": tol, "max_iter": max_iter, "restarts": restarts}
    result = retrieve_phase(A, y, method, **options, random_state=seed, device=device, n_jobs=threads, verbose=True)
    io.write_arrays(output, result.as_arrays())
    _draw(result, plot)
    error = float(np.median(result.error))
    facts = {"output": output, "plot": plot, "verdicts": result.counts(), "median_error": error}
    finish(as_json, facts, result.summary(), f"Median estimated error: {error:.2g}", f"Wrote {output} and {plot}.")


def _draw(result: Any, path: Path) -> None:
    from boltzkit.report.figures import drawing
    from boltzkit.report.recovery import plot_errors, plot_free_energy

    with drawing(path, 10, 3.8) as figure:
        left, right = figure.subplots(1, 2)
        plot_free_energy(result, left)
        plot_errors(result, right)
