"""Files read in pieces, PyTorch devices, and several processes."""

import json
import socket
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import boltzkit
from boltzkit import io
from boltzkit.cli.work.holdout import WithoutRows
from boltzkit.rbm.train import stream


@pytest.fixture
def little_memory(monkeypatch):
    monkeypatch.setattr(stream, "LOAD_BYTES", 2000)


@pytest.mark.parametrize("suffix", ["npy", "h5", "parquet"])
def test_a_large_file_is_streamed_by_every_command(shell, bits, little_memory, no_drawing, monkeypatch, suffix):
    io.write(name := f"large.{suffix}", bits)
    monkeypatch.setattr(io, "read", None)
    trained = shell.facts(f"train {name} -o m --hidden 4 --epochs 20")
    assert trained["n_rows"] == 540 and trained["log_likelihood"] > trained["baseline"] + 1
    shell(f"evaluate m {name} -o scores.npy")
    shell(f"transform m {name} -o features.npy")
    assert np.load("features.npy").shape == (600, 4) and np.load("scores.npy").shape == (600, 1)
    scored = shell.facts(f"report m {name} --samples 20")["findings"][0]["numbers"]
    assert scored["log_likelihood"] == pytest.approx(trained["log_likelihood"])


def test_a_large_table_keeps_its_types(shell, trees, little_memory, no_drawing):
    io.write("large.parquet", trees)
    said = shell("train large.parquet -o m --hidden 4 --epochs 2").err
    assert "in pieces" in said and "identifier" in said
    assert boltzkit.load("m").visible_ == boltzkit.load("trees.model").visible_
    assert shell.facts("train large.parquet -o m --resume --epochs 3")["scored_on"] == "held-out"


@settings(derandomize=True, max_examples=50, deadline=None)
@given(hidden=st.sets(st.integers(0, 19), min_size=1, max_size=15), size=st.integers(1, 20))
def test_a_source_hides_exactly_the_held_out_rows(hidden, size):
    rows, hidden = np.arange(20)[:, None], np.array(sorted(hidden))
    rest = WithoutRows(io.RowSource(None, rows.shape, rows.nbytes, lambda a, b: rows[a:b]), hidden, np.asarray)
    shown = np.concatenate([rest[start : start + size] for start in range(0, rest.shape[0], size)])
    assert np.array_equal(shown, np.delete(rows, hidden, 0))
    assert np.array_equal(rest.hidden_rows(), rows[hidden])


def test_commands_run_on_a_torch_device(shell):
    pytest.importorskip("torch")
    trained = shell.facts("train bits.npz -o m --hidden 4 --epochs 20 --device torch:cpu")
    assert trained["log_likelihood"] > trained["baseline"] + 1
    scores = [shell.facts(f"evaluate m bits.npz --device {name}")["log_likelihood"] for name in ("cpu", "torch:cpu")]
    assert scores[0] == pytest.approx(scores[1], abs=1e-3)
    assert "is not there" in shell.refusal("sample m -o new.csv --device cuda:99")


def test_under_torchrun_one_process_speaks(shell):
    pytest.importorskip("torch")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = f"-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}"
    command = "-m boltzkit train bits.npz -o m --hidden 4 --epochs 20 --json"
    done = subprocess.run(
        [sys.executable, *launch.split(), *command.split()], capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    facts = json.loads(done.stdout)
    assert done.stderr.count("Columns:") == 1 and facts["log_likelihood"] > facts["baseline"] + 1
    assert boltzkit.load("m").notes_["last_score"]["log_likelihood"] == facts["log_likelihood"]
