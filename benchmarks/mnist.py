"""Likelihood for time spent, on binarised MNIST with 500 hidden units."""

import time
from functools import partial

import numpy as np
from matplotlib import pyplot as plt

from benchmarks import peers
from benchmarks.harness import header, row, start, timed
from benchmarks.quality import IMAGES
from boltzkit import BernoulliRBM, RBMClassifier
from boltzkit.io import tile


def splits(data):
    arrays = np.load(data / "mnist_binarized.npz")
    BernoulliRBM(2, n_iter=1).fit(arrays["valid"])  # compiles
    return arrays["train"], arrays["test"]


def scores(rbm, test):
    log_z, mass = rbm.log_partition(), -rbm.free_energy(test).mean()
    return [f"{mass - value:.2f}" for value in (log_z.value, log_z.forward, log_z.reverse)]


def nearest_distance(rows, train):
    rows, train = rows.astype(np.float32), train.astype(np.float32)
    return np.median((rows.sum(1)[:, None] + train.sum(1) - 2 * rows @ train.T).min(1))


def defaults(data):
    """Digits are model-labelled, by a classifier trained on thresholded MNIST."""
    (train, test), grey = splits(data), np.load(data / "mnist.npz")
    reader = RBMClassifier(200, n_iter=5, random_state=0).fit(grey["train"] > 127, grey["train_labels"])
    header(
        "Seed", "Seconds", "Test score", "Forward", "Reverse", "Digits' shares", "Pixels to the nearest training row"
    )
    for seed in range(5):
        seconds, rbm = timed(partial(BernoulliRBM(500, random_state=seed).fit, train))
        samples = rbm.sample(1000)
        shares = np.bincount(reader.predict(samples), minlength=10) / 1000
        distances = f"{nearest_distance(samples, train):g} (test rows: {nearest_distance(test[:1000], train):g})"
        row(seed, seconds, *scores(rbm, test), f"{shares.min():.1%} to {shares.max():.1%}", distances)
    picture = tile(samples[:80].astype(float), (28, 28), columns=20, fill=0)
    plt.imsave(IMAGES / "mnist-samples.png", np.kron(picture, np.ones((2, 2))), cmap="gray_r")


def ten_minutes(data):
    train, test = splits(data)
    seconds, rbm = timed(partial(BernoulliRBM(500, max_time=600, random_state=0).fit, train))
    header("Seconds", "Trials", "Epochs", "Test score", "Forward", "Reverse")
    row(seconds, len(rbm.trials_), rbm.n_iter_, *scores(rbm, test))


def curve(data):
    """Every model is rebuilt from its bare parameters and scored by the same annealing."""
    (train, test), points = splits(data), {"boltzkit": [], "scikit-learn": [], "rbms": []}
    for epochs in (1, 3, 10, "auto"):
        seconds, rbm = timed(partial(BernoulliRBM(500, n_iter=epochs, random_state=0).fit, train))
        points["boltzkit"].append((seconds, rbm.components_, rbm.intercept_visible_, rbm.intercept_hidden_))
    floats = train.astype(np.float32)
    for epochs in (1, 4, 20):
        seconds, rbm = timed(partial(peers.sklearn_fit, floats, 500, 100, epochs))
        points["scikit-learn"].append((seconds, rbm.components_, rbm.intercept_visible_, rbm.intercept_hidden_))
    began, epochs = time.perf_counter(), iter(range(1, 99))

    def keep(model):
        if next(epochs) in (1, 4, 14):
            arrays = model.weight_matrix.T, model.vbias, model.hbias
            points["rbms"].append((time.perf_counter() - began, *(array.numpy().copy() for array in arrays)))

    peers.rbms_fit(peers.tensor(floats), 500, 100, 14, rate=0.03, after_epoch=keep)
    header("Library", "Seconds", "Test score")
    lines = {library: [] for library in points}
    for library, models in points.items():
        for seconds, *parameters in models:
            rbm = BernoulliRBM.from_parameters(*parameters, random_state=0)
            score = -rbm.free_energy(test).mean() - rbm.log_partition(64, 3000).value
            lines[library].append((seconds, score))
            row(library, seconds, f"{score:.1f}")
    draw_curve(lines)


def draw_curve(lines):
    figure, axes = plt.subplots(figsize=(6.4, 3.6), layout="constrained")
    for library, line in lines.items():
        axes.plot(*zip(*line, strict=True), "o-", label=library)
    axes.axhline(-86.34, color="grey", linestyle=":", label="Published CD-25 model")
    axes.set(xlim=(0, None), xlabel="Seconds of training", ylabel="Test log-likelihood, nats")
    axes.legend()
    figure.savefig(IMAGES / "likelihood-against-seconds.png", dpi=110)


def published(data):
    arrays, test = np.load(data / "mnist_rbm_cd25_500.npz"), splits(data)[1]
    rbm = BernoulliRBM.from_parameters(
        arrays["weights"].T, arrays["visible_bias"], arrays["hidden_bias"], random_state=0
    )
    seconds, log_z = timed(rbm.log_partition)
    header("log Z", "Standard error", "Test score", "Seconds")
    row(f"{log_z.value:.2f}", log_z.standard_error, f"{rbm.score(test):.2f}", seconds)


if __name__ == "__main__":
    start(__doc__, [defaults, published, curve, ten_minutes])
