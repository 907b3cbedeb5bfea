"""Threads, forks, and two real processes that share a job over loopback."""

import multiprocessing
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from boltzkit import BernoulliRBM, datasets, load
from tests.rbm.support import needs_torch, same_parameters

JOB = """
import os, signal, sys
from boltzkit import RBM, BernoulliRBM, datasets, load
from boltzkit.rbm.train import supervisor

supervisor.SECONDS_BETWEEN_CHECKPOINTS = 0
rank, task, rows = os.environ["RANK"], sys.argv[1], datasets.digits().train

def model(**parameters):
    return BernoulliRBM(**{"n_components": 24, "n_iter": 20, "random_state": 0, "distributed": True, **parameters})

if task == "first":
    for name, rbm in {
        "kernels": model(),
        "arrays": model(device="torch:cpu", k=1),
        "cd": model(method="cd", batch_size=99),
        "tempering": model(method="tempering", n_chains=9),
        "timed": model(n_iter="auto", max_time=1, random_state=None),
    }.items():
        rbm.fit(rows)
        rbm.notes_["log Z"] = rbm.log_partition(50, 200).value
        rbm.save(f"{name}{rank}")
    die = lambda rbm: rank == "1" and rbm.n_iter_ == 8 and os.kill(os.getpid(), signal.SIGKILL)
    model().fit(rows, checkpoint="checkpoint", callback=die)
else:
    load("checkpoint").set_params(warm_start=True, distributed=True).fit(rows).save(f"resumed{rank}")
"""


def weights_of(seed):
    rows = np.tile(datasets.digits().train, 6)
    return BernoulliRBM(200, n_iter=2, n_jobs=2, random_state=seed).fit(rows).components_


def test_concurrent_threads():
    with ThreadPoolExecutor(3) as pool:
        np.testing.assert_array_equal(list(pool.map(weights_of, range(3))), list(map(weights_of, range(3))))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="This system cannot fork")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_worker_forked_after_training():
    expected = weights_of(0)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply_async(weights_of, [0]).get(120), expected)


def run_pair(folder, task):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    shared = {**os.environ, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "WORLD_SIZE": "2"}
    shared |= {"LOCAL_WORLD_SIZE": "2", "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-c", JOB, task]
    ranks = [
        subprocess.Popen(command, cwd=folder, env={**shared, "RANK": rank}, stderr=subprocess.PIPE) for rank in "01"
    ]
    try:
        return [(rank.communicate(timeout=240)[1].decode(), rank.returncode) for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()


@needs_torch
def test_two_ranks_agree_survive_a_kill_and_resume(digits, tmp_path):
    (complaint, status), (_, killed) = run_pair(tmp_path, "first")
    assert "Another process of the job has stopped" in complaint
    assert status != 0 > killed
    assert [status for _, status in run_pair(tmp_path, "second")] == [0, 0]
    assert same_parameters(load(tmp_path / "resumed0"), load(tmp_path / "kernels0"))
    for name in ("kernels", "arrays", "cd", "tempering", "timed"):
        first, second = (load(tmp_path / f"{name}{rank}") for rank in "01")
        assert same_parameters(first, second)
        assert first.notes_["log Z"] == pytest.approx(first.log_partition().value, abs=0.2)
        if name != "timed":
            alone = BernoulliRBM(**first.get_params() | {"device": "cpu"}).fit(digits.train)
            assert first.score(digits.test) == pytest.approx(alone.score(digits.test), abs=0.3)
