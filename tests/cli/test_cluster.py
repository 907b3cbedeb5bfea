"""Signals, rival jobs and a damaged cache."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import boltzkit

TRAIN = "train trees.csv --hidden 4 --epochs 6"
SIGNALLED = """
import os, signal, sys, boltzkit
from boltzkit.cli import main

def send():
    os.kill(os.getpid(), signal.SIGTERM)
    os.kill(os.getpid(), signal.SIGTERM)

fit, sync = boltzkit.RBM.fit, os.fsync
boltzkit.RBM.fit = lambda *given, **options: fit(*given, **options, callback=lambda m: m.n_iter_ == 3 and send())
os.fsync = lambda file: send() or sync(file)
"""


def python(code, *arguments, **variables):
    command = [sys.executable, "-c", code, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=200, env=os.environ | variables)


def test_sigterm_saves_the_run_and_leaves_no_draft(shell):
    shell(f"{TRAIN} -o whole")
    before = set(Path().iterdir())
    stopped = python(SIGNALLED + "main()", *TRAIN.split(), "-o", "m")
    assert stopped.returncode == 143 and "--resume" in stopped.stderr
    assert python(SIGNALLED + "main()", "sample", "whole", "-o", "new.csv").returncode == 143
    assert set(Path().iterdir()) - before == {Path("m")} and boltzkit.load("m").n_iter_ < 6
    shell(f"{TRAIN} -o m --resume")
    assert np.array_equal(boltzkit.load("m").components_, boltzkit.load("whole").components_)


def test_sigterm_ends_a_program_once_its_checkpoint_is_saved(shell):
    program = "boltzkit.RBM(4, n_iter=50).fit([[0, 1], [1, 0]], checkpoint='m'); print('went on')"
    stopped = python(SIGNALLED + program)
    assert (stopped.returncode, stopped.stdout) == (-signal.SIGTERM, "") and 3 <= boltzkit.load("m").n_iter_ < 50


@pytest.mark.parametrize(("options", "is_refused"), [("", True), ("--resume", True), ("--force", False)])
def test_the_second_job_to_finish_overwrites_nothing_unless_forced(shell, monkeypatch, options, is_refused):
    if options == "--resume":
        shell("train trees.csv --hidden 4 --epochs 2 -o m.model")
    fit = boltzkit.RBM.fit

    def fit_beside_a_quicker_job(*given, **options):
        fit(*given, **options)
        shutil.copy("bits.model", "m.model")

    monkeypatch.setattr(boltzkit.RBM, "fit", fit_beside_a_quicker_job)
    outcome = shell.attempt(f"{TRAIN} -o m.model {options}")
    assert outcome.status == is_refused == (Path("m.model").read_bytes() == Path("bits.model").read_bytes())
    (own,) = Path().glob("m-*.model" if is_refused else "m.model")
    assert boltzkit.load(own).n_iter_ == 6 and str(own) in outcome.err + outcome.out
    assert not list(Path().glob("*.checkpoint*"))


def test_a_killed_run_resumes_from_its_checkpoint(shell):
    shell("train trees.csv --hidden 4 --epochs 2 -o m")
    Path("m").rename("m.checkpoint-0123abcd")
    (own := Path("m.checkpoints of mine")).write_text("notes")
    assert "--force" in shell.refusal(f"{TRAIN} -o m")
    assert "Resuming m.checkpoint-0123abcd" in shell(f"{TRAIN} -o m --resume").err
    assert list(Path().glob("*.checkpoint*")) == [own]


def test_the_kernel_cache_mends_itself_and_sees_every_source(tmp_path):
    shutil.copytree(Path(boltzkit.__file__).parent, tmp_path / "boltzkit", ignore=shutil.ignore_patterns("__pycache__"))
    (tmp_path / "boltzkit/toy").mkdir()
    (constants := tmp_path / "boltzkit/toy/constants.py").write_text("NUMBER = 1")
    (tmp_path / "boltzkit/toy/kernels.py").write_text(
        "from boltzkit.compute.jit import kernel\nfrom boltzkit.toy.constants import NUMBER\n"
        "@kernel\ndef number():\n    return NUMBER\nprint(number())"
    )

    def run():
        done = python("import boltzkit.toy.kernels", PYTHONPATH=str(tmp_path), NUMBA_CACHE_DIR=str(tmp_path / "cache"))
        return done.stdout.strip(), "compiling" in done.stderr

    assert run() == ("1", True)
    for suffix in ("nbc", "nbi"):
        (file,) = tmp_path.rglob(f"*.{suffix}")
        file.write_bytes(file.read_bytes()[:40])
        assert run() == ("1", True)
    assert run() == ("1", False)
    constants.write_text("NUMBER = 22")
    assert run() == ("22", True)
