"""A model file whose checksum is right but whose description is not loads, or raises `ModelFileError`."""

import contextlib
import functools
import operator

import numpy as np
import pandas as pd
import pytest

from boltzkit import NMF, RBM, ModelFileError, load, storage

VALUES = [None, True, -1, 0, 10**30, 1.5, "", "text", [], [1], {}, np.zeros(0), np.ones((2, 3), np.float32)]
TABLE = pd.DataFrame({"kind": list("abc") * 8, "size": np.linspace(0, 1, 24), "flag": [0, 1] * 12})


def places(content):
    """The path to each value, leaving out all but the first of a list."""
    items = (
        content.items() if isinstance(content, dict) else enumerate(content[:1]) if isinstance(content, list) else ()
    )
    for key, value in items:
        yield (key,)
        yield from ((key, *rest) for rest in places(value))


@pytest.mark.parametrize(("model", "X"), [(RBM(2, n_iter=1), TABLE), (NMF(2), 1 + np.eye(5))], ids=["RBM", "NMF"])
def test_any_value_in_any_place(tmp_path, monkeypatch, model, X):
    monkeypatch.setattr("os.fsync", lambda _: None)
    model.set_params(random_state=0).fit(X).save(path := tmp_path / "model.safetensors")
    (kind, content), random = storage.read(path), np.random.default_rng(0)
    for *above, key in list(places(content)):
        holder = functools.reduce(operator.getitem, above, content)
        original = holder[key]
        for at in random.choice(len(VALUES), 3, replace=False):
            holder[key] = VALUES[at]
            storage.write(path, kind, content)
            with contextlib.suppress(ModelFileError):
                assert type(load(path)) is type(model)
        holder[key] = original
