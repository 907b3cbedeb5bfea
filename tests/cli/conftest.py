import json
import shlex
import shutil
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

from boltzkit.cli import main


@dataclass
class Outcome:
    status: int
    out: str
    err: str


def status_of(line):
    with pytest.raises(SystemExit) as stopped:
        main(shlex.split(line))
    return stopped.value.code


class Shell:
    """Runs commands in this process."""

    def __init__(self, capsys):
        self.capsys = capsys

    def attempt(self, line):
        return Outcome(status_of(line), *self.capsys.readouterr())

    def __call__(self, line):
        outcome = self.attempt(line)
        assert outcome.status == 0, outcome.err
        return outcome

    def facts(self, line):
        return json.loads(self(f"{line} --json").out)

    def refusal(self, line):
        """The one line that names the mistake."""
        outcome = self.attempt(line)
        *progress, last = outcome.err.splitlines()
        assert outcome.status in (1, 2) and not outcome.out and last.startswith("Error: ")
        assert not any("epoch" in line or "Error" in line for line in progress)
        return last


@pytest.fixture(scope="session")
def trees():
    """Linked columns of labels and numbers, some gaps, and an identifier."""
    random, n = np.random.default_rng(0), 300
    group = random.integers(3, size=n)
    table = pd.DataFrame(
        {
            "tag": [f"tree-{at}" for at in range(n)],
            "kind": np.array(["ash", "birch", "cedar"])[group],
            "height": np.round(10.0 + 4 * group + random.normal(size=n), 3),
            "felled": ((group == 0) ^ (random.random(n) < 0.05)).astype(int),
        }
    )
    table.loc[:4, "height"] = table.loc[5:9, "kind"] = np.nan
    return table


@pytest.fixture(scope="session")
def bits():
    """Noisy copies of three patterns."""
    random = np.random.default_rng(0)
    return ((random.random((3, 30)) < 0.5)[random.integers(3, size=600)] ^ (random.random((600, 30)) < 0.15)).astype(
        "u1"
    )


@pytest.fixture(scope="session")
def prepared_folder(tmp_path_factory, trees, bits):
    folder = tmp_path_factory.mktemp("prepared")
    trees.to_csv(folder / "trees.csv", index=False)
    np.savez(folder / "bits.npz", train=bits[:400], valid=bits[400:450], test=bits[450:])
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        assert status_of("train trees.csv -o trees.model --hidden 6 --epochs 100") == 0
        assert status_of("train bits.npz -o bits.model --hidden 4 --epochs 30") == 0
    return folder


@pytest.fixture
def shell(prepared_folder, tmp_path, monkeypatch, capsys):
    """In a folder with trees.csv and bits.npz, and a model of each."""
    monkeypatch.chdir(shutil.copytree(prepared_folder, tmp_path / "work"))
    return Shell(capsys)


@pytest.fixture
def no_drawing(monkeypatch):
    """For tests of which rows a report is about."""
    monkeypatch.setattr("boltzkit.report.page.write_report", lambda *_, **__: None)


@pytest.fixture
def fitted_rows(monkeypatch):
    """Collects what `fit` is given."""
    from boltzkit import RBM

    given, fit = [], RBM.fit
    monkeypatch.setattr(RBM, "fit", lambda self, X, **options: given.append(X) or fit(self, X, **options))
    return given
