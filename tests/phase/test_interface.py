"""Shapes, types, refusals, threads, memory and the command."""

import contextlib
import json
import tracemalloc
from io import StringIO

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import io, sparse

from boltzkit import retrieve_phase
from boltzkit.cli import main
from boltzkit.report.recovery import plot_errors, plot_free_energy
from tests.phase.simulate import errors, in_single, problem

A, Y, X, _ = problem("0/1", ratio=8)


def changed(array, index, value):
    array = array.copy()
    array[index] = value
    return array


@pytest.mark.parametrize(
    ("patterns", "y", "options", "words"),
    [
        (A[0], Y, {}, "A must have shape"),
        (A, Y[..., None], {}, "y must have shape"),
        (A, Y[:, :0], {}, "y must have shape"),
        (A, Y.T, {}, "Transpose y"),
        (A.T, Y, {}, "Transpose A"),
        (A, Y[1:], {}, "one row for each measurement"),
        (A, changed(Y, 0, -1), {}, "Magnitudes cannot be negative"),
        (A, changed(Y, 0, -1), {"intensities": True}, "Intensities cannot be negative"),
        (A, changed(Y, (3, 2), np.nan), {}, "row 3, column 2 is nan"),
        (A, changed(Y, 5, np.inf), {}, "y must be finite"),
        (A, np.ma.masked_greater(Y, 1), {}, "masked"),
        (A, Y + 1j, {}, "y is complex"),
        (A.astype(str), Y, {}, "must hold numbers"),
        (changed(A, 0, np.nan), Y, {}, "A must be finite"),
        (A[:, [0, 1, 2, 1]], Y, {}, "4 columns have rank 3"),
        (changed(A, (..., 0), 0), Y, {}, "rank-deficient"),
        (in_single(changed(A, (..., 0), A[:, 1:].sum(1) / 3)), Y, {}, "rank-deficient"),
        (0 * A, Y, {}, "all zeros"),
        (A[:10], Y[:10], {}, "10 patterns cannot determine 16"),
        (np.broadcast_to(1.0, (10**6, 10**5)), np.broadcast_to(1.0, 10**6), {}, "the limit is 32,768"),
        (A, Y, {"method": "gs"}, "method must be one of"),
        (A, Y, {"tol": 1}, "tol must be"),
        (A, Y, {"max_iter": 0}, "max_iter must be"),
        (A, Y, {"restarts": 1.5}, "restarts must be"),
        (A, Y, {"device": "tpu"}, "device must be"),
    ],
)
def test_bad_input_is_refused(patterns, y, options, words):
    with pytest.raises(ValueError, match=words):
        retrieve_phase(patterns, y, **options)


def test_a_vector_gives_a_result_without_the_last_axis():
    one, several = retrieve_phase(A, Y[:, 1]), retrieve_phase(A, Y)
    assert one.x.shape == one.variance.shape == (16,)
    assert one.free_energy.ndim == 1
    assert np.isscalar(one.noise_variance)
    assert one.verdict == "recovered"
    assert one.converged
    assert one.recovered
    assert errors(one.x, several.x[:, 1], A) < 1e-6
    assert retrieve_phase(A, 0 * Y[:, 0]).free_energy.tolist() == [0]


@pytest.mark.parametrize("convert", [np.ndarray.tolist, np.asfortranarray, sparse.csr_array, np.bool, np.complex128])
def test_patterns_in_any_container_give_the_same_result(convert):
    np.testing.assert_array_equal(retrieve_phase(convert(A), Y).x, retrieve_phase(A, Y).x)


def test_camera_counts_are_solved_in_single_precision_and_left_as_they_were():
    gain = 60_000 / np.max(Y**2)
    counts = np.rint(gain * Y**2).astype(np.uint16)
    counts.flags.writeable = False
    result = retrieve_phase(A.astype(np.uint8), counts, intensities=True)
    assert result.x.dtype == np.complex64
    assert errors(result.x / np.sqrt(gain), X, A).max() < 0.005


def test_threads_do_not_change_the_result():
    A, y, *_ = problem(unknowns=130, ratio=8, count=140, snr=30)
    one, three = (retrieve_phase(A, y, n_jobs=n_jobs).as_arrays() for n_jobs in (1, 3))
    for name, values in one.items():
        np.testing.assert_array_equal(values, three[name])
    energy = one["free_energy"]
    assert (energy[-1] == energy[-2]).any()  # those that finished early repeat their last value
    assert (np.diff(energy, axis=0) <= 0).all()


def test_memory_grows_only_with_the_result():
    def peak(count):
        A, y = map(in_single, problem(unknowns=4, ratio=256, count=count)[:2])
        tracemalloc.start()
        retrieve_phase(A, y, tol=1e-3, n_jobs=1)
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    peak(1)
    assert peak(4096) - peak(1024) < 3072 * 400  # a column of y alone is 4096 bytes


@pytest.mark.parametrize("y", [Y, Y[:, 0], 0 * Y])
def test_plots_name_the_verdicts(y):
    result = retrieve_phase(A, y)
    for plot in (plot_free_energy, plot_errors):
        ax = Figure().subplots()
        assert plot(result, ax) is ax
        assert ax.get_legend().get_texts()[0].get_text().startswith("recovered")


def command(line):
    """0, or the message of a refusal."""
    with pytest.raises(SystemExit) as stopped, contextlib.redirect_stderr(StringIO()) as messages:
        main(["phase", *line.split()])
    return stopped.value.code and messages.getvalue()


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("A.npy", A)
    np.savez("y.npz", changed(Y, (..., 3), np.random.default_rng(0).rayleigh(size=len(Y))))
    return tmp_path


def test_command_writes_estimates_and_a_plot(folder, capsys):
    assert command("A.npy y.npz -o x.npz --json") == 0
    assert json.loads(capsys.readouterr().out)["verdicts"] == {"recovered": 3, "noise": 1}
    with np.load("x.npz") as saved:
        assert errors(saved["x"], X, A)[:3].max() < 1e-6
        assert saved["verdict"].tolist() == [0, 0, 0, 1]
    assert (folder / "x.png").read_bytes().startswith(b"\x89PNG")


def test_command_reads_and_writes_matlab_files(folder):
    io.savemat("both.mat", {"P": A, "I": Y[:, 0] ** 2})
    assert "several arrays" in command("both.mat both.mat -o x.mat")
    assert command("both.mat both.mat -o x.mat --patterns-key P --measurements-key I --intensities") == 0
    assert errors(io.loadmat("x.mat")["x"], X[:, :1], A) < 1e-6


@pytest.mark.parametrize("existing", ["x.npz", "x.png"])
def test_command_overwrites_only_when_forced(folder, existing):
    (folder / existing).write_text("mine")
    assert "--force" in command("A.npy y.npz -o x.npz")
    assert (folder / existing).read_text() == "mine"
    assert command("A.npy y.npz -o x.npz --force") == 0


@pytest.mark.parametrize(("options", "words"), [("-o x.csv", ".npz"), ("-o x.npz --plot x.npz", "Cannot draw")])
def test_command_refuses_a_bad_output_before_reading(folder, options, words):
    assert words in command(f"missing.npy y.npz {options}")
