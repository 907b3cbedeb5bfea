import os
import subprocess
import sys
from pathlib import Path

import pytest

WRITERS = {
    "train trees.csv --hidden 2 --epochs 1": "out",
    "evaluate bits.model bits.npz": "out.csv",
    "sample bits.model": "out.csv",
    "impute trees.model trees.csv": "out.csv",
    "transform bits.model bits.npz": "out.csv",
    "report bits.model bits.npz": "out.html",
    "export bits.model": "out.json",
}
MISTAKES = {
    "trian": "No such command",
    "train trees.csv": "--output",
    "train trees.csv -o m --hidden 0": "--hidden",
    "train trees.csv -o m --hiden 5": "--hiden",
    "train nothing.csv -o m": "nothing.csv: No such file",
    "train trees.csv -o trees.csv --force": "is the data",
    "train trees.csv -o .": "is a folder",
    "train trees.csv -o m --resume": "no m to resume",
    "train trees.csv -o trees.model --resume --holdout 0.5": "--holdout cannot change",
    "train trees.csv -o trees.model --resume --hidden 9": "--hidden cannot change",
    "train trees.csv -o m --method best": "'pcd'",
    "train trees.csv -o m --device gpu": "cuda",
    "train trees.csv -o m --visible width=gaussian": "'width'",
    "train trees.csv -o m --visible normal": "'normal'",
    "train trees.csv -o m --visible kind=gaussian": "'kind' must hold numbers",
    "train trees.csv -o m --visible height=bernoulli": "[0, 1]",
    "train bits.npz -o m --key other": "'train', 'valid', 'test'",
    "train bits.npz -o m --image-shape 5x5": "25 values",
    "train bits.npz -o m --hidden 100000000": "limit",
    "evaluate trees.csv trees.model": "not a boltzkit model",
    "evaluate trees.model bits.npz": "30 columns",
    "evaluate bits.model trees.csv": "4 columns",
    "evaluate bits.model bits.npz -o scores.png": ".csv",
    "sample trees.model -o new.doc": "end the name in",
    "sample trees.model -o new.npy": "'kind' holds labels",
    "sample trees.model -o new.csv --seed -1": "--seed",
    "sample trees.model -o new.csv -n 100000000000000": "limit",
    "sample trees.model -o new.csv --given kind": "COLUMN=VALUE",
    "sample trees.model -o new.csv --given kind=oak": "no label 'oak'",
    "sample trees.model -o new.csv --given height=tall": "'tall'",
    "sample trees.model -o new.csv --given height=inf": "infinity",
    "sample bits.model -o new.csv --given 0=7": "[0, 1]",
    "report trees.model trees.csv -o report.pdf": ".html",
    "export trees.model -o ising.json": "'kind' has 3 labels",
}


@pytest.mark.parametrize("line", MISTAKES)
def test_a_mistake_gets_one_line_and_writes_nothing(shell, line):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert MISTAKES[line] in shell.refusal(line)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("command", WRITERS)
def test_a_bad_output_is_refused_before_any_work(shell, command):
    (output := Path(WRITERS[command])).write_text("precious")
    for name, cause in {
        output: "--force",
        f"nowhere/{output}": "does not exist",
        "x" * 240 + output.name: "too long",
    }.items():
        outcome = shell.attempt(f"{command} -o {name}")
        assert outcome.status == 1 and cause in outcome.err and outcome.err.count("\n") == 1
    assert output.read_text() == "precious"


@pytest.mark.skipif(not hasattr(os, "geteuid") or os.geteuid() == 0, reason="needs permissions that bind")
def test_a_read_only_folder_is_refused_before_training(shell):
    Path("locked").mkdir(0o555)
    assert "Permission denied" in shell.refusal("train trees.csv -o locked/m")


def test_force_overwrites(shell):
    Path("new.csv").write_text("old")
    shell("sample bits.model -n 3 -o new.csv --force")
    assert len(Path("new.csv").read_text().splitlines()) == 3


def test_help_imports_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "boltzkit", "--help"], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0 and "evaluate" in done.stdout and "typer" in imported
    assert not imported & {"matplotlib", "numba", "numpy", "pandas", "rich", "scipy", "sklearn", "torch"}


def test_a_crash_has_a_failing_status_and_keeps_the_earlier_file(tmp_path):
    (tmp_path / "demo").mkdir()
    (model := tmp_path / "demo" / "digits.safetensors").write_bytes(b"earlier")
    code = "import boltzkit, boltzkit.cli; boltzkit.RBM.fit = lambda *_: 1 / 0; boltzkit.cli.main()"
    command = [sys.executable, "-c", code, "demo", "-o", "demo", "--force"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, model.read_bytes()) == (1, b"earlier")
    assert "ZeroDivisionError" in done.stderr
