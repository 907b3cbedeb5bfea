import numpy as np
import pandas as pd
import pytest

from boltzkit import datasets


@pytest.fixture(scope="session")
def digits():
    return datasets.digits()


@pytest.fixture
def table():
    """Columns of every type, which all depend on one hidden group."""
    random, n = np.random.default_rng(0), 400
    group = random.integers(3, size=n)
    columns = {
        "kind": np.array(["ash", "birch", "cedar"])[group],
        "height": 10.0 * group + random.normal(size=n),
        "rings": 40 + 15 * group + random.integers(-6, 7, size=n),
        "felled": (group == 0) ^ (random.random(n) < 0.05),
        "grant": np.where(random.random(n) < 0.8, 0, np.rint(random.lognormal(7, 1, n))).astype(int),
        "soil": pd.Categorical.from_codes((group + (random.random(n) < 0.1)) % 3, ["sand", "loam", "clay"]),
    }
    return pd.DataFrame(columns, index=np.arange(n) * 2)
