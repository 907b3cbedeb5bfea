"""NMF beside scikit-learn and torchnmf: time to the loss of 200 of scikit-learn's iterations, from one start."""

import copy
import statistics
import time
import timeit
import warnings
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from scipy import signal, sparse, special
from sklearn import decomposition
from sklearn.exceptions import ConvergenceWarning

from benchmarks.harness import header, peak_megabytes, race, row, start, timed
from boltzkit import NMF
from boltzkit.cli.separate import draw
from boltzkit.io.audio import read_audio
from boltzkit.nmf.separation import separate
from boltzkit.nmf.spectra import filtered, power_spectrogram, usual_window

ITERATIONS = 200
DIVERGENCES = {0: lambda x, y: x / y - np.log(x / y) - 1, 1: special.kl_div, 2: lambda x, y: (x - y) ** 2 / 2}
COLUMNS = "Iterations", "boltzkit, s", "scikit-learn, s", "torchnmf, s", "× scikit-learn", "× torchnmf"


def spectrogram(data, name="music_vibe_ace", window=2048):
    """In the units of 16-bit samples, where the peers' fixed epsilons do no harm."""
    return power_spectrogram(read_audio(data / f"{name}.wav").samples, window) * np.float32(2**30)


def long_spectrogram(data):
    """Ten times the rows: the recording at ten speeds."""
    recording = read_audio(data / "music_vibe_ace.wav")
    versions = [recording.at_rate(recording.rate * speed // 42).samples for speed in (*range(37, 42), *range(43, 48))]
    return power_spectrogram(np.concatenate(versions), 2048) * np.float32(2**30) + 1


def counts(data):
    return sparse.csr_array(sparse.load_npz(data / "reuters21578_counts.npz"), dtype=np.float32)


def true_loss(X, W, H, beta):
    """In float64, with no clamps."""
    W, H = W.astype(float), H.astype(float)
    if sparse.issparse(X):
        entries = X.tocoo()
        cells, model = entries.data.astype(float), np.einsum("ij,ij->i", W[entries.row], H.T[entries.col])
        as_zeros = W.sum(0) @ H.sum(1) if beta == 1 else np.sum((W.T @ W) * (H @ H.T)) / 2
        return as_zeros + np.sum(DIVERGENCES[beta](cells, model) - DIVERGENCES[beta](0, model))
    bands = (slice(first, first + 256) for first in range(0, len(X), 256))
    return sum(DIVERGENCES[beta](X[rows].astype(float), W[rows] @ H).sum() for rows in bands)


def rested(work):
    """Quick work is repeated, or it would measure only how cold the caches had grown."""
    time.sleep(0.15)  # the last contender's thread pool spins for a while
    seconds, result = timed(work)
    return statistics.median([seconds, *(timed(work)[0] for _ in range(min(8, int(0.3 / seconds))))]), result


def torchnmf_seconds(X, W, H, beta):
    """It updates its W first, so on the transposed problem its 200 iterations are scikit-learn's."""
    with mock.patch.object(torch.jit, "script", lambda function: function, create=True):  # PyTorch has dropped it
        import torchnmf
    cells = torch.tensor(X.T.copy())

    def fit():
        model = torchnmf.nmf.NMF(W=torch.tensor(W), H=torch.tensor(H.T.copy()))
        model.fit(cells, beta, tol=-np.inf, max_iter=ITERATIONS)

    torch.set_flush_denormal(True)
    seconds, _ = rested(fit)
    torch.set_flush_denormal(False)
    return seconds


def one_race(X, rank, beta, seed):
    random, size = np.random.default_rng(seed), np.sqrt(X.mean() / rank)
    W, H = (np.float32(size * abs(random.standard_normal(shape))) for shape in ((X.shape[0], rank), (rank, X.shape[1])))
    options = {"init": "custom", "beta_loss": beta, "tol": 0}
    peer = decomposition.NMF(rank, solver="cd" if beta == 2 else "mu", max_iter=ITERATIONS, **options)
    theirs, found = rested(lambda: peer.fit_transform(X, W=W.copy(), H=H.copy()))
    # Where both reach the same minimum, float32 cannot tell which is lower.
    target = true_loss(X, found, peer.components_, beta) * (1 + 1e-5)
    for most in (ITERATIONS // 2, 3 * ITERATIONS):
        reached = NMF(rank, max_iter=most, **options).fit(X, W=W, H=H).loss_curve_ <= target
        if reached.any():
            break
    model = NMF(rank, max_iter=int(reached.argmax()) + 1 if reached.any() else most, **options)
    ours, found = rested(lambda: model.fit_transform(X, W=W, H=H))
    if true_loss(X, found, model.components_, beta) > target * (1 + 1e-4):
        ours = np.inf
    others = np.nan if beta == 2 or sparse.issparse(X) else torchnmf_seconds(X, W, H, beta)
    return model.max_iter, ours, theirs, others, theirs / ours, others / ours


def table(cases, seeds):
    """Medians over seeds. A start that ends in a worse local minimum than the peer's counts as infinite time."""
    header("Input", "Rank", *COLUMNS, "Seeds that got there")
    for name, X, rank, beta in cases:
        races = [one_race(X, rank, beta, seed) for seed in range(seeds)]
        medians = ["–" if np.isnan(value) else value for value in map(statistics.median, zip(*races, strict=True))]
        there = sum(race[1] < np.inf for race in races)
        row(f"{name}, {X.shape[0]} × {X.shape[1]}", rank, *medians, f"{there} of {seeds}")


def itakura_saito(data):
    table([("IS, music", spectrogram(data), 20, 0)], 5)


def dense_kl(data):
    table([("KL, music", spectrogram(data), 20, 1)], 5)


def sparse_kl(data):
    table([("KL, Reuters", counts(data), 20, 1)], 5)


def frobenius(data):
    digits = np.float32(np.load(data / "mnist.npz")["test"][:2000])
    cases = [("music", np.sqrt(spectrogram(data))), ("MNIST", digits), ("Reuters", counts(data))]
    table([(f"Frobenius, {name}", X, 20, 2) for name, X in cases], 3)


def small(data):
    X = np.ascontiguousarray(spectrogram(data, "speech_female", 128)[1000:1200])
    table([("IS, speech", X, 5, 0), ("KL, speech", X, 5, 1), ("Frobenius, speech", np.sqrt(X), 5, 2)], 5)


def at_rank(data, rank, seeds):
    X = spectrogram(data)
    table([("IS, music", X, rank, 0), ("KL, music", X, rank, 1), ("Frobenius, music", np.sqrt(X), rank, 2)], seeds)


def rank_5(data):
    at_rank(data, 5, 3)


def rank_200(data):
    at_rank(data, 200, 1)


def large(data):
    table([("IS, music", long_spectrogram(data), 20, 0)], 1)


def large_kl(data):
    table([("KL, music", long_spectrogram(data), 20, 1)], 1)


def floor(data):
    """An Itakura-Saito iteration at rank 20 is six products. Here they run at BLAS's rate on large square matrices."""
    X, square = spectrogram(data), np.ones((2000, 2000), np.float32)
    fits = {n: partial(NMF(20, beta_loss=0, max_iter=n, tol=0, random_state=0).fit, X) for n in (10, 110)}
    seconds = race({**fits, "product": lambda: square @ square})
    header("An iteration, ms", "Its multiply-adds at BLAS's best, ms")
    row(10 * (seconds[110] - seconds[10]), 1e3 * seconds["product"] * 6 * 20 * X.size / 2000**3)


def chunks(data):
    """One pass of `partial_fit` over 200 rows at a time, beside scikit-learn's MiniBatchNMF."""
    X = spectrogram(data)
    header("Loss", "boltzkit, s", "At its loss, s", "scikit-learn, s", "boltzkit's loss over `fit`'s", "scikit-learn's")
    for name, beta in ("IS", 0), ("KL", 1):

        def learn(kind, beta=beta, **options):
            model = kind(20, beta_loss=beta, init="random", random_state=0, **options)
            for first in range(0, len(X), 200):
                model.partial_fit(X[first : first + 200])
            return model.components_

        def loss(components, beta=beta):
            return NMF(beta_loss=beta, fixed_components=components, random_state=0).fit(X).loss_

        ours, theirs = partial(learn, NMF), partial(learn, decomposition.MiniBatchNMF)
        whole, target = NMF(20, beta_loss=beta, random_state=0).fit(X).loss_, loss(theirs())
        short = next(work for n in (1, 2, 3, 5, 10, 30) if loss((work := partial(ours, max_iter=n))()) <= target)
        seconds = race({"ours": ours, "short": short, "theirs": theirs}, 3)
        row(name, *seconds.values(), loss(ours()) / whole, target / whole)


def gaps(data):
    """No peer takes missing cells, so the yardstick is the same iterations on complete data."""
    header("Input", "Complete, s", "A fifth missing, s", "Ratio")
    for name, X, beta in [
        ("IS, music", spectrogram(data), 0),
        ("KL, music", spectrogram(data), 1),
        ("KL, Reuters", counts(data), 1),
    ]:
        gapped = X.copy()
        cells = gapped.data if sparse.issparse(X) else gapped.ravel()
        cells[np.random.default_rng(0).random(len(cells)) < 0.2] = np.nan
        model = NMF(20, beta_loss=beta, max_iter=30, tol=0, random_state=0)
        seconds = race({key: lambda m=model, v=values: m.fit(v) for key, values in enumerate((X, gapped))}, 3)
        row(name, *seconds.values(), seconds[1] / seconds[0])


def transform(data):
    """On the same components: each with its default stopping rule, and ours cut short at scikit-learn's loss."""
    X = spectrogram(data)
    ours = NMF(20, beta_loss=0, random_state=0).fit(X)
    peer = decomposition.NMF(20, solver="mu", beta_loss=0, init="random", max_iter=1).fit(X)
    peer.set_params(max_iter=ITERATIONS).components_ = ours.components_
    header("Rows", "boltzkit, ms", "At equal loss, ms", "scikit-learn, ms", "scikit-learn's loss over ours")
    for batches in [X[at : at + 1] for at in range(100, 1100, 50)], [X]:

        def loss(model, batches=batches):
            return sum(true_loss(batch, model.transform(batch), ours.components_, 0) for batch in batches)

        short, target = copy.copy(ours).set_params(max_iter=1), loss(peer)
        while loss(short) > target and short.max_iter < ITERATIONS:
            short.max_iter += 1 + short.max_iter // 8
        models = ours, short, peer
        seconds = race({model: lambda m=model, b=batches: [*map(m.transform, b)] for model in models}, 3)
        row(len(batches[0]), *(1000 * value / len(batches) for value in seconds.values()), f"{target / loss(ours):.4f}")


def memory(data):
    """The peak beyond the input, over a few iterations."""
    header("Input", "Rank", "Input, MB", "Factors, MB", "boltzkit, MB", "scikit-learn, MB")
    music, words = spectrogram(data), counts(data)
    cases = [("IS, music", music, rank, 0) for rank in (5, 20, 200)]
    for name, X, rank, beta in [
        *cases,
        ("IS, ten times", long_spectrogram(data), 20, 0),
        ("KL, Reuters", words, 20, 1),
    ]:
        options = {"beta_loss": beta, "init": "random", "tol": 0, "random_state": 0}
        models = NMF(rank, max_iter=20, **options), decomposition.NMF(rank, solver="mu", max_iter=2, **options)
        models[0].fit(X[:300])
        size = X.data.nbytes + X.indices.nbytes if sparse.issparse(X) else X.nbytes
        peaks = [peak_megabytes(lambda model=model, X=X: model.fit(X)) for model in models]
        row(name, rank, size / 1e6, 4 * rank * sum(X.shape) / 1e6, *peaks)


def stft(data):
    """A default separation transforms there and back once a source. In CPU time, beside SciPy's ShortTimeFFT."""
    samples, rate = read_audio(data / "music_vibe_ace.wav")
    window = usual_window(rate)
    peer = signal.ShortTimeFFT.from_window("hann", rate, window, window * 3 // 4)

    def cpu_seconds(work):
        return statistics.median(timeit.repeat(work, timer=time.process_time, repeat=3, number=1))

    fit = cpu_seconds(lambda: separate(samples, rate, random_state=0, n_jobs=1))
    ours = cpu_seconds(lambda: filtered(samples, window, lambda _: np.ones((1, 1), np.float32)))
    theirs = cpu_seconds(lambda: peer.istft(peer.stft(samples.T), k1=len(samples)))
    header("Factorising, s", "Transforms of 8 sources, s", "With SciPy, s")
    row(fit, 8 * ours, 8 * theirs)


def separation(data):
    """The signal-to-distortion ratio, on an equally loud mixture of stretches that the examples do not include."""
    music, rate = read_audio(data / "music_vibe_ace.wav")
    speech = read_audio(data / "speech_female.wav").at_rate(rate).samples
    examples, sources = [speech[: 9 * rate], music[: 20 * rate]], [speech[9 * rate :], music[22 * rate :]]
    sources[1] = sources[1][: len(sources[0])]
    sources[1] = sources[1] * sources[0].std() / sources[1].std()
    mixture = sum(sources)
    header("Examples of", "Gain in SDR, dB: median of 5 seeds", "Least", "Most")
    # The two estimates sum to the mixture, so they gain alike.
    for name, given in ("Speech only", [0]), ("Music only", [1]), ("Both", [0, 1]):
        known, source = [examples[index] for index in given], sources[given[0]]
        results = [separate(mixture, rate, examples=known, random_state=seed) for seed in range(5)]
        before = np.linalg.norm(mixture - source)
        gains = [float(20 * np.log10(before / np.linalg.norm(result.source(0) - source))) for result in results]
        row(name, statistics.median(gains), min(gains), max(gains))
    draw(results[0], rate, ["speech", "music"], Path(__file__).parents[1] / "docs/images/nmf-separation.png")


if __name__ == "__main__":
    warnings.simplefilter("ignore", ConvergenceWarning)
    races = itakura_saito, dense_kl, sparse_kl, frobenius, small, rank_5, rank_200, large, large_kl
    start(__doc__, (*races, floor, chunks, gaps, transform, memory, stft, separation))
