"""The nearest-neighbour adversarial accuracy (Yale and others, 2020).

Among equally many real rows and samples, it is the share whose nearest neighbour is of their own kind. The two
halves are judged apart, since samples that are too scattered raise one and lower the other.
"""

import math
from dataclasses import dataclass

import numpy as np
from sklearn.metrics.pairwise import euclidean_distances

from boltzkit.compute.random import generator
from boltzkit.rbm.analysis.diagnostics.evidence import LEAST_TO_TELL_APART, Evidence, some_of
from boltzkit.rbm.analysis.diagnostics.findings import Finding, needs_more_rows
from boltzkit.rbm.analysis.diagnostics.noise import SURE

_MOST_ROWS, _SHUFFLES = 1000, 100
_TIE = 1e-5  # distances within this share of each other differ only by rounding
_OFF_NOTE, _OFF_PROBLEM, _LOSS_PROBLEM = 0.05, 0.15, 0.1


@dataclass(frozen=True)
class Halves:
    """The accuracy among real rows, and then among samples."""

    accuracies: np.ndarray
    shuffled: np.ndarray
    """The same when the rows are dealt out at random, a column for each shuffle."""

    @classmethod
    def of(cls, real: np.ndarray, samples: np.ndarray, random: np.random.Generator) -> Halves:
        points, size = np.concatenate([real, samples], dtype=float), len(real)
        distances = euclidean_distances(points, squared=True)
        np.fill_diagonal(distances, np.inf)
        nearest = (distances <= distances.min(1, keepdims=True) * (1 + _TIE) + _TIE**2).astype(np.float32)
        is_real = np.arange(2 * size) < size
        deals = np.column_stack([is_real, *(random.permutation(is_real) for _ in range(_SHUFFLES))])
        # Discrete rows often have nearest neighbours of both kinds. That counts as a half.
        reals = nearest @ deals.astype(np.float32)
        seems_real = (reals > 0) / 2 + (reals == nearest.sum(1, keepdims=True)) / 2
        both = np.array([np.sum(seems_real * deals, 0), np.sum((1 - seems_real) * ~deals, 0)], float) / size
        return cls(both[:, 0], both[:, 1:])


@dataclass(frozen=True)
class Adversary:
    test: Halves
    train: Halves | None

    @classmethod
    def of(cls, evidence: Evidence) -> Adversary | None:
        if evidence.is_too_few_to_tell_apart:
            return None
        size = min(len(evidence.held_out_units), len(evidence.sample_units), _MOST_ROWS)
        random = generator(evidence.key, "adversary")

        def against(units: np.ndarray) -> Halves:
            real, samples = (evidence.placed(each[: min(size, len(units))]) for each in (units, evidence.sample_units))
            return Halves.of(real, samples, random)

        test = against(evidence.held_out_units)
        if evidence.train is None or evidence.train.n_rows < LEAST_TO_TELL_APART:
            return cls(test, None)
        return cls(test, against(evidence.completed(some_of(evidence.train, size, evidence.key))))


def check_adversarial(found: Adversary | None) -> Finding:
    if found is None:
        return needs_more_rows("adversarial")
    test, train = found.test, found.train
    (truth, synthetic), errors = test.accuracies.tolist(), test.shuffled.std(1)
    numbers = {"accuracy": (truth + synthetic) / 2, "truth": truth, "synthetic": synthetic}
    numbers |= {"truth_error": float(errors[0]), "synthetic_error": float(errors[1])}
    summary = (
        f"The nearest neighbour is of the same kind for {truth:.0%} of held-out rows and {synthetic:.0%} of samples, "
        f"where a perfect model gives 50% ± {errors.max():.0%}."
    )
    if train:
        numbers |= dict(zip(("train_truth", "train_synthetic"), train.accuracies.tolist(), strict=True))
        numbers["privacy_loss"] = loss = float(np.mean(test.accuracies - train.accuracies))
        summary += f" With training rows it is {numbers['train_truth']:.0%} and {numbers['train_synthetic']:.0%}."
        if loss - SURE * math.hypot(*(each.shuffled.mean(0).std() for each in (test, train))) > _LOSS_PROBLEM:
            advice = "Samples keep close to the training rows: do not share them. Train for fewer epochs."
            return Finding("adversarial", "problem", summary, advice, numbers)
    offs = np.abs(test.accuracies - 0.5)
    off = float(np.max(offs * (offs > SURE * errors)))
    if off <= _OFF_NOTE:
        return Finding("adversarial", "ok", summary, "That is not clearly off.", numbers)
    if synthetic < 0.5 < truth:
        advice = "Samples are more scattered than real rows. Train for longer, or use more hidden units."
    elif truth < 0.5:
        advice = "Samples crowd among the commonest rows, and lack the data's variety. Train for longer."
    else:
        advice = "Samples and real rows lie apart. Train for longer, or use more hidden units."
    return Finding("adversarial", "problem" if off > _OFF_PROBLEM else "note", summary, advice, numbers)
