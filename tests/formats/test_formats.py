"""Files of each released format must load, whole, for ever. Never write them again: add a migration.

Those of `expected.json` were fitted to `rows`, the RBMs for three epochs, and those of `described.json` as `samples.py`
says. Each JSON file has what they gave then.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from boltzkit import load
from tests.formats.samples import BITS, CASES, described

FOLDER = Path(__file__).parent
EXPECTED = json.loads((FOLDER / "expected.json").read_text())
DESCRIBED = json.loads((FOLDER / "described.json").read_text())


def rows(name):
    numbers = np.arange(40)
    table = pd.DataFrame({"bit": numbers % 2, "size": np.sqrt(numbers + 1), "fee": (numbers % 4 == 0) * numbers})
    return table + 1.0 if "nmf" in name else table.assign(kind=np.array(list("abc"))[numbers % 3])


def outcome(model, name):
    if "nmf" in name:
        return model.components_
    return model.predict_log_proba(rows(name)[:3]) if "classifier" in name else model.score_samples(rows(name)[:3])


@pytest.mark.parametrize("name", EXPECTED)
def test_a_released_file_gives_what_it_gave(name):
    model = load(FOLDER / name)
    np.testing.assert_allclose(outcome(model, name), EXPECTED[name], rtol=1e-5)
    if "nmf" in name:
        assert model.partial_fit(rows(name)).transform(rows(name)).shape == (40, 2)
    else:
        assert model.set_params(warm_start=True, n_iter=6).fit(rows(name), np.arange(40) % 2).n_iter_ == 6


def assert_alike(found, expected):
    assert found.keys() == expected.keys()
    for name, value in expected.items():
        if isinstance(value, list) and np.asarray(value).dtype.kind == "f":
            np.testing.assert_allclose(found[name], value, rtol=1e-5, atol=1e-6, err_msg=name)
        else:
            assert found[name] == value, name


@pytest.mark.parametrize("name", CASES)
def test_each_kind_of_format_1_model_opens_whole_and_trains_on(name, tmp_path):
    (kind, data, parameters), model = CASES[name], load(FOLDER / f"1-{name}.safetensors")
    assert type(model).__name__ == kind and parameters.items() <= model.get_params().items()
    model.save(tmp_path / "again")
    assert b"private 1" not in (tmp_path / "again").read_bytes()
    for each in (model, load(tmp_path / "again")):
        assert_alike(described(each, data), DESCRIBED[name])
        epochs = each.n_iter_
        if name == "stream":
            assert each.partial_fit(data).n_iter_ == epochs + 1
        else:
            each.set_params(warm_start=True, n_iter=6 if name == "unfinished" else epochs + 3)
            assert each.fit(data, np.array(["no", "yes"])[BITS[:, 0]]).n_iter_ == epochs + 3


def test_a_format_1_model_keeps_its_far_apart_modes():
    samples = load(FOLDER / "1-modes.safetensors").sample(2000)
    np.testing.assert_allclose(samples.mean(0), CASES["modes"][1].mean(0), atol=0.06)
