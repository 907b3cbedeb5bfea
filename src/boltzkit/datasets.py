"""Data sets to try models on."""

from dataclasses import dataclass

import numpy as np
import sklearn.datasets

from boltzkit.storage import PathLike

_MNIST_TRAINING_ROWS = 60_000


@dataclass(frozen=True)
class Splits:
    """Images as rows of uint8, with the digit that each shows."""

    train: np.ndarray
    test: np.ndarray
    train_labels: np.ndarray
    test_labels: np.ndarray
    image_shape: tuple[int, int]


def _split(images: np.ndarray, labels: np.ndarray, n_train: int, image_shape: tuple[int, int]) -> Splits:
    images, labels = np.ascontiguousarray(images, np.uint8), labels.astype(np.int64)
    return Splits(images[:n_train], images[n_train:], labels[:n_train], labels[n_train:], image_shape)


def digits(*, random_state: int | None = 0) -> Splits:
    """scikit-learn's 8 x 8 digits as zeros and ones (grey above 7), shuffled and split 80 to 20.

    Nothing is downloaded. There are 1437 training and 360 test images.

    Parameters
    ----------
    random_state : int or None
        The seed of the shuffle.

    Returns
    -------
    Splits
    """
    images, labels = sklearn.datasets.load_digits(return_X_y=True)
    order = np.random.default_rng(random_state).permutation(len(images))
    return _split(images[order] > 7, labels[order], len(images) * 4 // 5, (8, 8))


def fetch_mnist(*, binarize: bool = False, random_state: int | None = 0, data_home: PathLike | None = None) -> Splits:
    """MNIST (LeCun, Cortes and Burges) in its usual split of 60,000 and 10,000 images.

    scikit-learn downloads it from OpenML once, and keeps it.

    Parameters
    ----------
    binarize : bool
        Give zeros and ones, each pixel drawn with probability grey / 255, in place of grey from 0 to 255.
    random_state : int or None
        The seed of that draw.
    data_home : path, optional
        The folder for the download; scikit-learn's own by default.

    Returns
    -------
    Splits
    """
    try:
        images, labels = sklearn.datasets.fetch_openml(
            "mnist_784", version=1, return_X_y=True, as_frame=False, parser="pandas", data_home=data_home
        )
    except OSError as error:
        raise OSError(f"MNIST could not be fetched from OpenML ({error}). Check the connection.") from error
    if binarize:
        images = np.random.default_rng(random_state).integers(255, size=images.shape, dtype=np.uint8) < images
    return _split(images, labels, _MNIST_TRAINING_ROWS, (28, 28))
