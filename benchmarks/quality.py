"""How good the default models are. Each test split is scored once, and no setting is chosen on it."""

import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib import pyplot as plt
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import RandomForestRegressor
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.feature_extraction.image import extract_patches_2d
from sklearn.impute import IterativeImputer, KNNImputer
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import train_test_split

from benchmarks.harness import header, row, start, timed
from boltzkit import RBM, BernoulliRBM, GaussianRBM, RBMClassifier, datasets
from boltzkit.io import tile

IMAGES = Path(__file__).parents[1] / "docs" / "images"


def density(data):
    header("Data", "Test score", "Independent columns", "Seconds")
    digits = datasets.digits()
    sets = {"8 × 8 digits": {"train": digits.train, "test": digits.test}}
    for name in ("nltcs", "plants", "baudio", "dna", "mushrooms", "adult", "nips"):
        sets[name] = np.load(data / "density" / f"{name}.npz")
    BernoulliRBM(2, n_iter=1).fit(digits.train)
    for name, splits in sets.items():
        seconds, rbm = timed(partial(BernoulliRBM(random_state=0).fit, splits["train"]))
        test = splits["test"]
        row(name, f"{rbm.score(test):.2f}", f"{rbm.baseline_score_samples(test).mean():.2f}", seconds)


def gaussian(data):
    random = np.random.default_rng(0)
    faces = next(iter(np.load(data / "frey_faces.npz").values())).reshape(1965, -1)
    photos = (photo.mean(2) if photo.ndim == 3 else photo for photo in np.load(data / "natural_images.npz").values())
    patches = np.concatenate([extract_patches_2d(photo, (8, 8), max_patches=8000, random_state=0) for photo in photos])
    sets = {
        "Frey faces": faces + random.random(faces.shape),
        "Breast cancer": load_breast_cancer().data,
        "8 × 8 patches, `whiten=True`": (patches + random.random(patches.shape)).reshape(-1, 64),
    }
    header("Data", "boltzkit", "10 diagonal Gaussians", "Full Gaussian", "Seconds")
    for name, rows in sets.items():
        train, test = train_test_split(rows, test_size=0.2, random_state=0)
        seconds, rbm = timed(partial(GaussianRBM(whiten="whiten" in name, random_state=0).fit, train))
        models = rbm, GaussianMixture(10, covariance_type="diag", random_state=0), GaussianMixture(1)
        scores = [rbm.score(test), *(model.fit(train).score(test) for model in models[1:])]
        row(name, *(f"{score:.1f}" for score in scores), seconds)
    filters = rbm.components_[np.argsort(-np.linalg.norm(rbm.components_, axis=1))]
    picture = tile(filters / np.abs(filters).max(1, keepdims=True), (8, 8), columns=16)
    plt.imsave(IMAGES / "edge-filters.png", np.kron(picture, np.ones((5, 5))), cmap="gray", vmin=-1, vmax=1)


def _through_numbers(imputer, holed):
    """Fill a table by an imputer of one-hot, standardised columns."""
    numbers, texts = holed.select_dtypes("number"), holed.select_dtypes(exclude="number")
    one_hot = {name: pd.get_dummies(text, dtype=float).mask(text.isna(), axis=0) for name, text in texts.items()}
    blocks = [(numbers - numbers.mean()) / numbers.std(), *one_hot.values()]
    parts = np.split(imputer.fit_transform(np.hstack(blocks)), np.cumsum([block.shape[1] for block in blocks]), axis=1)
    labels = {
        name: block.columns[part.argmax(1)] for (name, block), part in zip(one_hot.items(), parts[1:], strict=False)
    }
    return (pd.DataFrame(parts[0], columns=numbers.columns) * numbers.std() + numbers.mean()).assign(**labels)


def imputation(data):
    """A fifth of the known cells are hidden. The error is the root mean square, in each column's deviations."""
    tables = {
        "penguins": pd.read_csv(data / "penguins.csv"),
        "adult, first 5000 rows": pd.read_csv(data / "adult_train.csv", na_values="?", nrows=5000),
    }
    forest = RandomForestRegressor(30, max_features=0.3, min_samples_leaf=3, n_jobs=-1, random_state=0)
    imputers = {
        "boltzkit": lambda holed: RBM(random_state=0).fit(holed).impute(holed),
        "`KNNImputer(10)`": partial(_through_numbers, KNNImputer(n_neighbors=10)),
        "Random forest, 2 rounds": partial(_through_numbers, IterativeImputer(forest, max_iter=2, random_state=0)),
    }
    warnings.filterwarnings("ignore", ".IterativeImputer")
    header("Data", "Imputer", "Error in deviations", "Wrong labels", "Seconds")
    for name, table in tables.items():
        numbers, texts = table.select_dtypes("number"), table.select_dtypes(exclude="number")
        for imputer, fill in imputers.items():
            results = []
            for seed in range(5 if len(table) < 1000 else 1):
                hidden = table.notna() & (np.random.default_rng(seed).random(table.shape) < 0.2)
                seconds, filled = timed(partial(fill, table.mask(hidden)))
                errors = ((filled[numbers.columns] - numbers) / numbers.std()).to_numpy()[hidden[numbers.columns]]
                wrong = (filled[texts.columns].astype(object) != texts).to_numpy()[hidden[texts.columns]]
                results.append((np.sqrt(np.mean(errors**2)), wrong.mean(), seconds))
            error, wrong, seconds = np.mean(results, axis=0)
            row(name, imputer, f"{error:.3f}", f"{wrong:.1%}", seconds)


def classifier(data):
    mnist = np.load(data / "mnist.npz")
    train, test = (mnist[split].astype(np.float32) / 255 for split in ("train", "test"))
    seconds, model = timed(partial(RBMClassifier(random_state=0).fit, train, mnist["train_labels"]))
    header("Data", "Test error", "Seconds")
    row("MNIST, grey", f"{1 - model.score(test, mnist['test_labels']):.2%}", seconds)


if __name__ == "__main__":
    start(__doc__, [density, gaussian, imputation, classifier])
