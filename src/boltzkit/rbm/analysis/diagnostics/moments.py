"""Checks that samples have the data's means and pair correlations.

The noise to expect is measured: samples and data are pooled, dealt out at random, and compared again.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from boltzkit.compute.random import generator
from boltzkit.rbm.analysis.diagnostics.evidence import Evidence, known_means, known_spreads
from boltzkit.rbm.analysis.diagnostics.findings import Finding, needs_more_rows
from boltzkit.rbm.analysis.diagnostics.noise import SURE

_SHUFFLES = 24
_MOST_PAIRED_UNITS = 150
_LEAST_ROWS = 10
_MEANS_NOTE, _MEANS_PROBLEM, _ONE_MEAN_PROBLEM = 0.07, 0.15, 0.4  # standard deviations
_MISSED_NOTE, _MISSED_PROBLEM, _NEGLIGIBLE_CORRELATION = 0.3, 0.6, 0.015


@dataclass(frozen=True)
class Comparison:
    """Some statistics of the data and of the samples."""

    data: np.ndarray
    samples: np.ndarray
    scale: np.ndarray | float
    """What each difference is measured in."""
    shuffled: np.ndarray
    """The differences that chance gave, a row for each shuffle."""

    @classmethod
    def of(
        cls,
        statistic: Callable[[np.ndarray], np.ndarray],
        data: np.ndarray,
        samples: np.ndarray,
        scale: np.ndarray | float,
        key: int,
    ) -> Comparison:
        pool, random = np.concatenate([data, samples]), generator(key, "shuffles")
        deals = (np.split(random.permutation(pool), [len(data)]) for _ in range(_SHUFFLES))
        shuffled = np.array([statistic(one) - statistic(other) for one, other in deals]) / scale
        return cls(statistic(data), statistic(samples), scale, shuffled)

    @cached_property
    def errors(self) -> np.ndarray:
        return np.abs(self.samples - self.data) / self.scale

    def numbers(self, allowance: float) -> dict[str, float]:
        """`allowance` widens the noise. The excesses are what chance cannot explain."""
        squares, largest = np.mean(self.shuffled**2, 1) * allowance**2, np.abs(self.shuffled).max(1) * allowance
        beyond = np.mean(self.errors**2) - squares.mean() - SURE * squares.std()
        return {
            "error": float(np.sqrt(np.mean(self.errors**2))),
            "noise": float(np.sqrt(squares.mean())),
            "excess": float(np.sqrt(max(beyond, 0))),
            "largest_error": float(self.errors.max()),
            "largest_excess": float(max(self.errors.max() - largest.mean() - SURE * largest.std(), 0)),
        }


def compare_means(evidence: Evidence) -> Comparison:
    """Each unit's mean, and then each Gaussian unit's standard deviation."""
    data, span = evidence.data_units, evidence.encoding.layer.continuous
    samples = evidence.samples_with_gaps_of(data)

    def statistic(units: np.ndarray) -> np.ndarray:
        return np.r_[known_means(units), known_spreads(units[:, span])]

    spreads = known_spreads(np.concatenate([data, samples]))
    spreads[spreads == 0] = 1
    spreads[span] = np.maximum(spreads[span], 1)  # a constant column is no finer than its σ
    return Comparison.of(statistic, data, samples, np.r_[spreads, spreads[span]], evidence.key)


def compare_pairs(evidence: Evidence) -> Comparison | None:
    """The correlations between units of different columns, among the units that vary most."""
    data = evidence.data_units
    samples, spreads = evidence.samples_with_gaps_of(data), known_spreads(data)
    chosen = np.argsort(-spreads, kind="stable")[: min(_MOST_PAIRED_UNITS, np.count_nonzero(spreads))]
    columns = evidence.encoding.column_of_unit[chosen]
    if not (pairs := columns[:, None] < columns).any():
        return None
    return Comparison.of(
        lambda units: _correlations(units)[pairs], data[:, chosen], samples[:, chosen], 1, evidence.key
    )


def _correlations(units: np.ndarray) -> np.ndarray:
    """Each over the rows that have both cells; zero where a unit does not vary."""
    centred, known = np.nan_to_num(units - known_means(units)), ~np.isnan(units)
    squares = np.sum(centred**2, 0)[:, None] if known.all() else (centred**2).T @ known.astype(np.float32)
    return centred.T @ centred / np.maximum(np.sqrt(squares * squares.T), 1e-6)


def _allowance(evidence: Evidence) -> float:
    """A model has the noise of its own training rows, which test rows do not share."""
    record, noise = evidence.model._record, 1 / len(evidence.data_units) + 1 / len(evidence.sample_units)
    return 1 if evidence.train or not record else float(np.sqrt(1 + 1 / record.seen.n_rows / noise))


def _is_too_few(evidence: Evidence) -> bool:
    return min(len(evidence.data_units), len(evidence.sample_units)) < _LEAST_ROWS


def check_means(evidence: Evidence, means: Comparison) -> Finding:
    if _is_too_few(evidence):
        return needs_more_rows("means")
    numbers, layer = means.numbers(_allowance(evidence)), evidence.encoding.layer
    worst = np.r_[: layer.size, layer.continuous][means.errors.argmax()]
    summary = (
        f"Samples miss the data's means{'' if layer.is_discrete else ' and spreads'} by {numbers['error']:.3f} "
        f"standard deviations, where chance gives {numbers['noise']:.3f}; most in column "
        f"{evidence.unit_name(worst)!r}, by {numbers['largest_error']:.2f}."
    )
    if numbers["excess"] > _MEANS_PROBLEM or numbers["largest_excess"] > _ONE_MEAN_PROBLEM:
        advice = (
            "Some kinds of row have the wrong share, or are missing. Train for longer with the automatic settings, "
            "or with more sweeps an update (k) or tempering."
        )
        return Finding("means", "problem", summary, advice, numbers)
    if numbers["excess"] > _MEANS_NOTE:
        return Finding("means", "note", summary, "They are a little off; longer training should close that.", numbers)
    return Finding("means", "ok", summary, "They agree.", numbers)


def check_pairs(evidence: Evidence, pairs: Comparison | None) -> Finding:
    if pairs is None or _is_too_few(evidence):
        return Finding("correlations", "skipped", "This check needs two columns that vary.", "Give more rows.", {})
    numbers = pairs.numbers(_allowance(evidence)) | {"size": float(np.sqrt(np.mean(pairs.data**2)))}
    summary = (
        f"The data's pair correlations have a typical size of {numbers['size']:.3f}. Samples miss them by "
        f"{numbers['error']:.3f}, where chance gives {numbers['noise']:.3f}."
    )
    if numbers["excess"] > max(_MISSED_PROBLEM * numbers["size"], _NEGLIGIBLE_CORRELATION):
        advice = "The samples lack the data's structure. Train for longer, or use more hidden units or a smaller l1."
        return Finding("correlations", "problem", summary, advice, numbers)
    if numbers["excess"] > max(_MISSED_NOTE * numbers["size"], _NEGLIGIBLE_CORRELATION):
        advice = "The model has only part of the structure; more hidden units or longer training may find the rest."
        return Finding("correlations", "note", summary, advice, numbers)
    return Finding("correlations", "ok", summary, "They agree.", numbers)
