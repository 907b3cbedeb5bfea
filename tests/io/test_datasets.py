from urllib.error import URLError

import numpy as np
import pytest
import sklearn.datasets

from boltzkit import datasets


def test_digits():
    splits = datasets.digits()
    assert (splits.train.shape, splits.test.shape) == ((1437, 64), (360, 64))
    images, labels = sklearn.datasets.load_digits(return_X_y=True)
    ours = np.c_[np.r_[splits.train, splits.test], np.r_[splits.train_labels, splits.test_labels]]
    assert sorted(ours.tolist()) == sorted(np.c_[images > 7, labels].tolist())
    np.testing.assert_array_equal(datasets.digits().test, splits.test)
    assert (datasets.digits(random_state=1).test != splits.test).any()


def test_mnist(monkeypatch):
    def fetch_openml(name, *, version, **_):
        assert (name, version) == ("mnist_784", 1)
        return np.tile([0, 51, 255], (70_000, 1)), (np.arange(70_000) % 7).astype(str).astype(object)

    monkeypatch.setattr(sklearn.datasets, "fetch_openml", fetch_openml)
    grey, binary = datasets.fetch_mnist(), datasets.fetch_mnist(binarize=True)
    assert (len(grey.train), len(grey.test), grey.test[0].tolist()) == (60_000, 10_000, [0, 51, 255])
    assert grey.test_labels[0] == 60_000 % 7
    assert binary.train.mean(0).tolist() == [0, pytest.approx(0.2, abs=0.01), 1]
    np.testing.assert_array_equal(datasets.fetch_mnist(binarize=True).test, binary.test)


def test_mnist_without_a_network(monkeypatch):
    def fetch_openml(*_, **__):
        raise URLError("no route")

    monkeypatch.setattr(sklearn.datasets, "fetch_openml", fetch_openml)
    with pytest.raises(OSError, match="could not be fetched from OpenML"):
        datasets.fetch_mnist()
