"""Files of each released format must load, whole, for ever. Never write them again: add a migration.

Each was fitted to `rows`, the RBMs for three epochs. `expected.json` has what it gave then.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from boltzkit import load

FOLDER = Path(__file__).parent
EXPECTED = json.loads((FOLDER / "expected.json").read_text())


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
