"""Finds well-separated clusters: a mixture of independent units whose Gaussian ones share their σ."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist, pdist

from boltzkit.rbm.inference.mode_map import far_apart, k_means, nearest
from boltzkit.rbm.units import Layer

_FIRST_CLUSTERS, _REFINEMENTS = 96, 4
_LEAST_DISTANCE = 3  # in σ; the halves of one Gaussian are 2.6 apart


@dataclass(frozen=True)
class Clusters:
    shares: np.ndarray
    fields: np.ndarray
    """Of the visible units, a row for each cluster."""
    sigma: np.ndarray
    score: float
    """The mean log-likelihood of rows that each belong to one cluster, less Akaike's allowance for overfitting."""


class Clusterer:
    """`units` are not divided by σ. Splitting one Gaussian lowers the score, so only clusters that lie apart count."""

    def __init__(self, layer: Layer, units: np.ndarray, weights: np.ndarray, least_sigma: np.ndarray) -> None:
        self.layer, self.units, self.least_sigma = layer, units, least_sigma
        self.weights = weights / weights.sum()
        self.squares, self.n_rows = self.weights @ units**2, 1 / np.sum(self.weights**2)

    def best(self, most: int) -> Clusters | None:
        """None if one cluster is best, or ever more are, as where data is a continuum."""
        count, sigma = min(_FIRST_CLUSTERS, len(self.units) // 4), np.ones(self.layer.size)
        for _ in range(2):  # the first time only tells which columns are the narrow ones
            points = self.units / sigma
            shares, means = self._regrouped(k_means(points, far_apart(points, [0], count)) * sigma, sigma)
            sigma = self._sigma(shares, means)
        levels = list(self._merged(shares, means))[::-1]
        scores = [found.score if self._are_apart(found := self._describe(*level)) else -np.inf for level in levels]
        if not 0 < np.argmax(scores) < count / 2:
            return None
        shares, means = levels[int(np.argmax(scores[:most]))]
        for _ in range(_REFINEMENTS):
            shares, means = self._regrouped(means, self._sigma(shares, means))
        return self._describe(shares, means) if len(shares) > 1 else None

    def _are_apart(self, clusters: Clusters) -> bool:
        return bool(pdist(clusters.fields[:, self.layer.continuous]).min(initial=np.inf) > _LEAST_DISTANCE)

    def _regrouped(self, means: np.ndarray, sigma: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        homes = nearest(self.units / sigma, means / sigma)
        members = (homes == np.unique(homes)[:, None]) * self.weights
        return members.sum(1), members @ self.units / members.sum(1, keepdims=True)

    def _merged(self, shares: np.ndarray, means: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Ward's method, down to one cluster."""
        yield shares, means
        while len(shares) > 1:
            scaled = means / self._sigma(shares, means)
            costs = cdist(scaled, scaled, "sqeuclidean") / (1 / shares + 1 / shares[:, None])
            np.fill_diagonal(costs, np.inf)
            pair = list(divmod(int(costs.argmin()), len(shares)))
            means = np.vstack([np.delete(means, pair, 0), np.average(means[pair], 0, shares[pair])])
            shares = np.append(np.delete(shares, pair), shares[pair].sum())
            yield shares, means

    def _sigma(self, shares: np.ndarray, means: np.ndarray) -> np.ndarray:
        sigma, span = np.ones(self.layer.size), self.layer.continuous
        sigma[span] = np.sqrt(np.maximum(self.squares - shares @ means**2, self.least_sigma**2))[span]
        return sigma

    def _describe(self, shares: np.ndarray, means: np.ndarray) -> Clusters:
        layer, sigma = self.layer, self._sigma(shares, means)
        fields = layer.field_for_mean(means / sigma, self.n_rows / len(shares))
        score = shares @ (np.log(shares) + np.sum(fields * means / sigma - layer.log_partition(fields), axis=1))
        score -= np.sum((self.squares / sigma**2)[layer.continuous]) / 2 + np.log(sigma).sum()
        return Clusters(shares, fields, sigma, float(score - means.size / self.n_rows))
