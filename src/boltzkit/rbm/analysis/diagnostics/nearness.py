"""Checks for copying: samples should lie no nearer to the training rows than held-out rows do."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import stats

from boltzkit.rbm.analysis.diagnostics.evidence import Evidence, some_of
from boltzkit.rbm.analysis.diagnostics.findings import Finding, needs_training_rows
from boltzkit.rbm.analysis.diagnostics.noise import SURE, rank_error
from boltzkit.rbm.data.rows import binarised

_QUERIES, _MOST_CELLS = 500, 60_000_000
_NEARER, _MORE_COPIES = 0.62, 0.1


@dataclass(frozen=True)
class Distances:
    """From each row to its nearest training row: the columns that differ, or for numbers the squared distance."""

    samples: np.ndarray
    test: np.ndarray
    n_train: int

    @classmethod
    def of(cls, evidence: Evidence) -> Distances | None:
        if evidence.train is None:
            return None
        layer, test = evidence.encoding.layer, evidence.units(some_of(evidence.test, _QUERIES, evidence.key))
        samples = evidence.samples_with_gaps_of(test)[:_QUERIES]
        train = evidence.rows(evidence.train).sample(max(1, _MOST_CELLS // layer.size), evidence.key)
        queries = evidence.placed(np.concatenate([samples, test]))
        nearest = np.full(len(queries), np.inf)
        for piece in train.pieces():
            rows = evidence.placed(binarised(layer, train.take(piece)))
            for part in np.array_split(rows, -(-len(rows) // 2000)):
                best = part[np.argmin(np.sum(part**2, 1) / 2 - queries @ part.T, 1)]
                nearest = np.minimum(nearest, np.sum((queries - best) ** 2, 1, np.float64))
        nearest = nearest.round(3) if layer.is_discrete else nearest  # so that equal distances tie
        return cls(nearest[: len(samples)], nearest[len(samples) :], len(train))


def check_nearness(found: Distances | None) -> Finding:
    if found is None:
        return needs_training_rows("nearness")
    n, m = len(found.samples), len(found.test)
    # Mann and Whitney's statistic: the chance that a sample is the nearer of a random pair.
    nearer = float(stats.rankdata(np.r_[found.test, found.samples])[:m].mean() - (m + 1) / 2) / n
    copies, pooled = (
        [float(np.mean(each == 0)) for each in (found.samples, found.test)],
        np.r_[found.samples, found.test] == 0,
    )
    numbers = {
        "sample_distance": float(np.median(found.samples)),
        "test_distance": float(np.median(found.test)),
        "nearer": nearer,
        "sample_copies": copies[0],
        "test_copies": copies[1],
        "n_train": found.n_train,
    }
    summary = (
        f"The median distance to the nearest training row is {numbers['sample_distance']:.3g} for samples and "
        f"{numbers['test_distance']:.3g} for held-out rows; {copies[0]:.0%} and {copies[1]:.0%} are exact copies."
    )
    is_near = nearer - SURE * rank_error(n, m) > _NEARER
    if is_near or copies[0] - copies[1] - SURE * pooled.std() * math.sqrt(1 / n + 1 / m) > _MORE_COPIES:
        advice = (
            "Samples copy the training rows, or keep to the commonest: do not share them as synthetic data. "
            "Train for fewer epochs, or use fewer hidden units or a larger l1."
        )
        return Finding("nearness", "problem", summary, advice, numbers)
    return Finding("nearness", "ok", summary, "Samples are about as new as real rows are, or newer.", numbers)
