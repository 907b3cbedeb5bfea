"""Numbers that no Gaussian suits, modelled as a categorical choice of interval and a place inside it."""

from dataclasses import dataclass

import numpy as np

_MOST_BINS = 32


@dataclass(frozen=True)
class Bins:
    """Bin i is [edges[i], edges[i + 1]). A frequent value has a bin to itself, and counts as a point."""

    edges: np.ndarray
    means: np.ndarray
    is_point: np.ndarray
    tail_share: float
    """The part of each outer bin's probability that lies beyond the range seen in training."""

    @classmethod
    def fit(cls, values: np.ndarray, whole: bool) -> Bins:
        distinct, counts = np.unique(values, return_counts=True)
        wanted = int(np.clip(2 * len(values) ** (1 / 3), 4, _MOST_BINS))
        frequent = (counts * wanted >= len(values)) & (counts > 1)
        starts, stops = (distinct - 0.5, distinct + 0.5) if whole else (distinct, np.nextafter(distinct, np.inf))
        rest = np.repeat(np.flatnonzero(~frequent), counts[~frequent])
        pieces = int(np.clip(len(rest) ** (1 / 3), 1, wanted // 2))
        # The outer pieces are halved twice more, since a long tail is far from uniform.
        shares = np.r_[
            np.linspace(0, 1, pieces + 1), np.array([0.25, 0.5]) / pieces, 1 - np.array([0.25, 0.5]) / pieces
        ]
        cuts = rest[(shares * (len(rest) - 1)).astype(int)] if len(rest) else rest
        cuts = cuts if whole else cuts[cuts < len(distinct) - 1]
        edges = np.unique(np.r_[starts[0], starts[cuts], starts[frequent], stops[frequent], stops[-1]])
        place = np.searchsorted(edges, values, side="right") - 1
        members, totals = (np.bincount(place, weights, len(edges) - 1) for weights in (None, values))
        is_point = np.diff(edges) == 1 if whole else np.isin(edges[:-1], starts[frequent])
        means = np.where(members > 0, totals / np.maximum(members, 1), (edges[:-1] + edges[1:]) / 2)
        return cls(edges, np.where(is_point, edges[:-1] + whole / 2, means), is_point, 1 / (len(values) + 2))

    def place(self, values: np.ndarray) -> np.ndarray:
        return np.clip(np.searchsorted(self.edges, values, side="right") - 1, 0, len(self.means) - 1)

    def log_density(self, values: np.ndarray) -> np.ndarray:
        """Of each value, given its bin."""
        place, last = self.place(values), len(self.means) - 1
        widths = np.where(self.is_point, 1, np.diff(self.edges))
        inside = np.log1p(-self.tail_share * ((place == 0).astype(int) + (place == last))) - np.log(widths[place])
        reach = max(self.edges[-1] - self.edges[0], widths.min())
        beyond = np.maximum(self.edges[0] - values, values - self.edges[-1])
        outside = (values < self.edges[0]) | (values >= self.edges[-1])
        return np.asarray(np.where(outside, np.log(self.tail_share / reach) - beyond / reach, inside))

    def draw(self, place: np.ndarray, random: np.random.Generator) -> np.ndarray:
        spread = self.edges[place] + random.random(len(place)) * np.diff(self.edges)[place]
        return np.asarray(np.where(self.is_point[place], self.means[place], spread))
