"""A mixture over a model's visible units, fitted by expectation-maximisation: the simple rival of an RBM.

Within a class, bits and labels are independent and the Gaussian units are jointly normal. Gaps are summed out.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from sklearn.cluster import kmeans_plusplus

from boltzkit.compute.arrays import logsumexp, softmax
from boltzkit.rbm.analysis.diagnostics.evidence import known_means
from boltzkit.rbm.inference.mode_map import nearest
from boltzkit.rbm.units import Layer

_SIZES = (1, 2, 4, 8, 16, 32, 64, 128)
_MOST_STEPS, _SETTLED_NATS = 20, 0.005
_MOST_WORK_A_STEP = 2e8
_MOST_VALIDATION_ROWS, _LEAST_ROWS_A_CLASS = 1000, 4
_CANDIDATES_A_SEED, _PATIENCE = 16, 2


@dataclass(frozen=True)
class Cells:
    """Rows of units, with the Gaussian ones apart from the others."""

    units: np.ndarray
    is_real: np.ndarray
    """For each unit."""
    weights: np.ndarray

    def __len__(self) -> int:
        return len(self.units)

    def __getitem__(self, rows: slice | np.ndarray) -> Cells:
        return Cells(self.units[rows], self.is_real, self.weights[rows])

    @cached_property
    def others(self) -> tuple[np.ndarray, np.ndarray]:
        """The values, with zero in the gaps, and 1 for each cell that is known."""
        return _known(self.units[:, ~self.is_real], np.float32)

    @cached_property
    def reals(self) -> tuple[np.ndarray, np.ndarray]:
        return _known(self.units[:, self.is_real], np.float64)

    @cached_property
    def patterns(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each set of known Gaussian units, and the rows that have it."""
        known = self.reals[1] > 0
        group = np.unique(np.packbits(known, 1), axis=0, return_inverse=True)[1].ravel()
        members = np.split(np.argsort(group, kind="stable"), np.cumsum(np.bincount(group))[:-1])
        return [(np.flatnonzero(known[rows[0]]), rows) for rows in members]


def _known(units: np.ndarray, dtype: type) -> tuple[np.ndarray, np.ndarray]:
    return np.nan_to_num(units).astype(dtype, copy=False), (~np.isnan(units)).astype(dtype)


@dataclass(frozen=True)
class Family:
    """A kind of mixture, of any size."""

    others: Layer
    """The units that are not Gaussian."""
    least_variance: np.ndarray
    """Of each Gaussian unit. Without it, a class on one repeated value would score as high as it liked."""
    is_full: bool
    """Whether a class has a full covariance. Such a mixture learns from rows without gaps in the Gaussian units."""

    def fit(self, cells: Cells, shares: np.ndarray) -> Mixture:
        """From a first guess of each row's shares in the classes."""
        best = -math.inf
        for _ in range(_MOST_STEPS if shares.shape[1] > 1 else 1):
            mixture = self._maximise(cells, shares * cells.weights[:, None])
            joint = mixture.log_joint(cells)
            last, best, shares = best, np.average(logsumexp(joint), weights=cells.weights), softmax(joint)
            if best - last < _SETTLED_NATS:
                break
        return mixture

    def _maximise(self, cells: Cells, shares: np.ndarray) -> Mixture:
        """Each class also gets one typical row, which keeps a small class from ruling anything out."""
        shares = np.where(shares > 1e-12, shares, 0)  # subnormal numbers are slow
        sizes, fields = shares.sum(0), _class_means(shares, *cells.others, 1)
        fields = self.others.field_for_mean(fields, sizes.sum()) if self.others.size else fields
        values, known = cells.reals
        means = _class_means(shares, values, known, 1e-9)
        counts = shares.T @ known
        squares = np.maximum(shares.T @ values**2 - counts * means**2, 0)
        typical = squares.sum(0) / np.maximum(counts.sum(0), 1)
        if self.is_full:
            centred = ((values - mean) * np.sqrt(share)[:, None] for mean, share in zip(means, shares.T, strict=True))
            spreads = (np.array([each.T @ each for each in centred]) + np.diag(typical)) / (sizes + 1)[:, None, None]
            spreads += np.diag(self.least_variance)
        else:
            spreads = np.maximum((squares + typical) / (counts + 1), self.least_variance)
        return Mixture(self, np.log((sizes + 0.5) / np.sum(sizes + 0.5)), fields, means, spreads)


def _class_means(shares: np.ndarray, values: np.ndarray, known: np.ndarray, prior_rows: float) -> np.ndarray:
    totals, counts = (shares.T.astype(each.dtype) @ each for each in (values, known))
    overall = totals.sum(0) / np.maximum(counts.sum(0), 1e-9)
    return np.asarray((totals + prior_rows * overall) / (counts + prior_rows))


@dataclass(frozen=True)
class Mixture:
    """Each array has a row for each class."""

    family: Family
    log_shares: np.ndarray
    fields: np.ndarray
    """Of the units that are not Gaussian."""
    means: np.ndarray
    spreads: np.ndarray
    """Variances, or covariance matrices."""

    def log_joint(self, cells: Cells) -> np.ndarray:
        """Of each row and class, less the log base, which all classes share."""
        joint = self.log_shares + (self._full(cells) if self.family.is_full else self._diagonal(cells))
        if (layer := self.family.others).size:
            values, known = cells.others
            fields, log_z = self.fields.astype(np.float32), layer.log_partition(self.fields).astype(np.float32)
            joint += values @ fields.T - known @ log_z.T
        return np.asarray(joint)

    def score_samples(self, cells: Cells) -> np.ndarray:
        layer, (values, known) = self.family.others, cells.others
        return np.asarray(
            logsumexp(self.log_joint(cells)) + (np.sum(layer.log_base(values) * known, 1) if layer.size else 0)
        )

    def _diagonal(self, cells: Cells) -> np.ndarray:
        (values, known), slopes = cells.reals, self.means / self.spreads
        constants = self.means * slopes + np.log(2 * np.pi * self.spreads)
        return np.asarray(values @ slopes.T - (values**2 @ (1 / self.spreads).T + known @ constants.T) / 2)

    def _full(self, cells: Cells) -> np.ndarray:
        found = np.zeros((len(cells), len(self.means)))
        for known, rows in cells.patterns:
            roots = np.linalg.cholesky(self.spreads[:, known[:, None], known])
            centred = cells.reals[0][np.ix_(rows, known)].T - self.means[:, known, None]
            white = np.linalg.inv(roots) @ centred
            log_scales = np.log(np.sqrt(2 * np.pi) * np.diagonal(roots, axis1=1, axis2=2)).sum(1)
            found[rows] = -np.einsum("kur,kur->rk", white, white) / 2 - log_scales
        return found


def best_mixture(cells: Cells, families: list[Family], random: np.random.Generator) -> Mixture:
    """The kind and size that do best on a fifth of the rows, which then joins the rest for a last fit."""
    cells = cells[random.permutation(len(cells))]
    validation = cells[: min(len(cells) // 5, _MOST_VALIDATION_ROWS)]
    if not len(validation):
        return families[0].fit(cells, np.ones((len(cells), 1)))
    rest = cells[len(validation) :]
    tried = (each for family in families for each in _grown(family, _usable(family, rest), validation, random))
    best = max(tried, key=lambda each: each[0])[1]
    cells = _usable(best.family, cells)
    return best.family.fit(cells, softmax(best.log_joint(cells)))


def _usable(family: Family, cells: Cells) -> Cells:
    return cells[cells.reals[1].all(1)] if family.is_full else cells


def _grown(
    family: Family, cells: Cells, validation: Cells, random: np.random.Generator
) -> Iterator[tuple[float, Mixture]]:
    """Ever larger mixtures and their scores, until they stop improving or cost too much."""
    n_reals, scores = len(family.least_variance), []
    work = len(cells) * (cells.units.shape[1] + family.is_full * (n_reals + 20) * n_reals)
    most = min(len(cells) / _LEAST_ROWS_A_CLASS, _MOST_WORK_A_STEP / max(work, 1))
    points = np.nan_to_num(cells.units - known_means(cells.units))
    for size in (size for size in _SIZES if size <= max(most, min(len(cells), 1))):
        candidates = points[: _CANDIDATES_A_SEED * size].astype(float)
        seeds = kmeans_plusplus(candidates, size, random_state=random.integers(2**32))[0].astype(np.float32)
        mixture = family.fit(cells, np.eye(size)[nearest(points, seeds)])
        scores.append(float(np.average(mixture.score_samples(validation), weights=validation.weights)))
        yield scores[-1], mixture
        if np.argmax(scores) < len(scores) - _PATIENCE:
            return
