"""An RBM that equals a given mixture of far-apart clusters.

Each hidden unit is a cut between the clusters, so each cluster has a hidden state of its own. The parameters that
give those states their fields and shares form an affine set. On it the mass of any other state is convex, and is
driven down while a search keeps adding the heaviest to a pool. Where that is not enough, cuts are added.
"""

from itertools import combinations

import numpy as np
from scipy.linalg import null_space
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from boltzkit.compute.arrays import logsumexp, softplus
from boltzkit.compute.random import generator
from boltzkit.rbm.model import Model
from boltzkit.rbm.train.starts.clusters import Clusters
from boltzkit.rbm.units import Bernoulli, Layer

_DIRECTIONS, _SEARCHERS, _SEARCHES_TO_PASS = 1000, 200, 6
_MOST_STAGES, _MOST_ROUNDS = 14, 30
_WORK_A_PRODUCT = 0.07  # a multiply-add, in the units of `sweep_cost`
_SOLVER = {"maxiter": 40}
_NEGLIGIBLE = -4.0  # the log of the mass that other states may keep
_IDLE, _OVERLAPPING = 1, 3  # norms of a unit that moves a cluster by nothing, and by less than its width
_EVENINGS = 10


def embed(layer: Layer, clusters: Clusters, most_hidden: int, most_work: float, key: int) -> Model:
    """The model whose other states weigh least. `most_hidden` is at least the number of clusters less one."""
    places, random = _Frame(layer, clusters).places, generator(key)
    directions = random.standard_normal((_DIRECTIONS, places.shape[1]))
    spare = _widest_cuts(places, directions / np.linalg.norm(directions, axis=1, keepdims=True))
    codes, stages = _independent(spare), list[_Stage]()
    while len(stages) < _MOST_STAGES and sum(stage.work for stage in stages) * _WORK_A_PRODUCT < most_work:
        stages.append(stage := _Stage(layer, clusters, codes))
        stage.solve(random)
        if stage.spurious_mass < _NEGLIGIBLE:
            break
        codes = stage.better_codes(most_hidden, random.permutation(spare, axis=1))
    best = min(stages, key=lambda stage: stage.spurious_mass)
    best.even_out()
    return best.model()


def _signs(codes: np.ndarray) -> np.ndarray:
    """Centred, with a column for the constant."""
    return np.column_stack([codes - 0.5, np.ones(len(codes))])


def _rank(codes: np.ndarray) -> int:
    return int(np.linalg.matrix_rank(_signs(codes)))


def _firsts(states: np.ndarray) -> np.ndarray:
    """The numbers of the rows that repeat no earlier one."""
    packed = np.ascontiguousarray(np.packbits(states, axis=1))
    return np.sort(np.unique(packed.view(f"V{packed.shape[1]}"), return_index=True)[1])


def _distinct(cuts: np.ndarray) -> np.ndarray:
    """A cut and its complement are the same."""
    return cuts[:, _firsts((cuts ^ cuts[0]).T)]


def _widest_cuts(places: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """A column for each gap along each direction, the widest first."""
    ordered = np.sort(heights := places @ directions.T, axis=0)
    below, along = np.divmod(np.argsort(-np.diff(ordered, axis=0), axis=None), len(directions))
    return _distinct(heights[:, along] > ordered[below, along])


def _independent(cuts: np.ndarray) -> np.ndarray:
    chosen: list[int] = []
    for at in range(cuts.shape[1]):
        if len(chosen) < len(cuts) - 1 and _rank(cuts[:, [*chosen, at]]) > len(chosen) + 1:
            chosen.append(at)
    return cuts[:, chosen]


class _Frame:
    """Coordinates in the span of the clusters' fields."""

    def __init__(self, layer: Layer, clusters: Clusters) -> None:
        self.layer, self.centre = layer, clusters.fields.mean(0)
        left, sizes, self.axes = np.linalg.svd(clusters.fields - self.centre, full_matrices=False)
        self.places, self.slope = left * sizes, self.axes @ layer.mean(self.centre)

    def log_partition(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of the visible units, less its linear part, and its gradient."""
        fields = self.centre + places @ self.axes
        value = self.layer.log_partition(fields).sum(1) - places @ self.slope
        return value, self.layer.mean(fields) @ self.axes.T - self.slope


class _Stage(_Frame):
    """One set of codes. `table` has a row for each unit and the constant: its place, and then its log-weight."""

    def __init__(self, layer: Layer, clusters: Clusters, codes: np.ndarray) -> None:
        super().__init__(layer, clusters)
        self.log_shares = np.log(clusters.shares)
        heights = self.log_shares - self.log_partition(self.places)[0]
        self.table = np.linalg.pinv(_signs(codes)) @ np.column_stack([self.places, heights])
        self.codes, self.pool, self.free = codes, codes[:0], null_space(_signs(codes))
        reach = np.linalg.norm(self.places) / np.sqrt(len(codes))
        self.scales = np.append(np.full(len(self.axes), reach), reach**2 / 2) / np.sqrt(codes.shape[1])
        self.margin, self.work = 10 + reach**2 / 500, 0.0

    @property
    def spurious_mass(self) -> float:
        return float(logsumexp(self._log_masses(self.pool))) if len(self.pool) else -np.inf

    def solve(self, random: np.random.Generator) -> None:
        """Stop when several searches find nothing heavy, or when even the pool cannot be made light."""
        own, passed = self.codes, 0
        neighbours = (own[:, None] ^ np.eye(own.shape[1], dtype=bool)).reshape(-1, own.shape[1])
        for turn in range(_MOST_ROUNDS):
            found = np.concatenate([neighbours, self._search(random)])
            found = np.concatenate([own, self.pool, found[self._log_masses(found) > -2 * self.margin]])
            self.pool = found[_firsts(found)[len(own) :]]
            passed = passed + 1 if self.spurious_mass < _NEGLIGIBLE else 0
            if not passed and self.free.size:
                self._lower()
            if passed == _SEARCHES_TO_PASS or (turn > 1 and self.spurious_mass > _NEGLIGIBLE):
                return

    def better_codes(self, most: int, spare: np.ndarray) -> np.ndarray:
        """Less the weakest units, and with new cuts: most where the heaviest states are, and some spare ones."""
        codes, norms = self.codes, self._norms()
        kept, more = list(range(len(norms))), max(2, len(norms) // 3)
        for unit in np.argsort(norms):
            rest = [other for other in kept if other != unit]
            if (norms[unit] < _IDLE or len(kept) + more > most) and _rank(codes[:, rest]) == len(codes):
                kept = rest
        aimed = _distinct(np.column_stack([codes, self._aimed_cuts()]))[:, : len(norms) + more * 3 // 4]
        new = _distinct(np.column_stack([aimed, spare[:, : 4 * more]]))[:, len(norms) :]
        return np.column_stack([codes[:, kept], new[:, : min(more, most - len(kept))]])

    def even_out(self) -> None:
        """Take off each cluster's weight what the states that overlap it add."""
        inverse, added = np.linalg.pinv(_signs(self.codes)), np.zeros(len(self.codes))
        for _ in range(_EVENINGS):
            gains = self._gains(self.model(), self.codes)[:, self._norms() < _OVERLAPPING]
            step = 0.7 * (softplus(gains).sum(1) - added)
            self.table[:, -1] -= inverse @ step
            added += step

    def model(self) -> Model:
        steps, hidden = self.table[:-1, :-1], Layer(Bernoulli(len(self.table) - 1))
        visible_bias = self.centre + (self.table[-1, :-1] - steps.sum(0) / 2) @ self.axes
        return Model(self.layer, hidden, (steps @ self.axes).T, visible_bias, self.table[:-1, -1] - steps @ self.slope)

    def _norms(self) -> np.ndarray:
        return np.asarray(np.linalg.norm(self.table[:-1, :-1], axis=1))

    def _aimed_cuts(self) -> np.ndarray:
        """For each heavy state: the widest gaps on the way to it, and the bisectors of the clusters around it."""
        heaviest = _signs(self.pool[np.argsort(-self._log_masses(self.pool))[:_SEARCHERS]]) @ self.table[:, :-1]
        ordered = np.sort(heights := self.places @ heaviest.T, axis=0)
        widest = np.argsort(-np.diff(ordered, axis=0) * (ordered[1:] > 0), axis=0)[:2]
        kinds = [heights > ordered[below, np.arange(len(heaviest))] for below in widest]
        near, distances = np.argsort(cdist(heaviest, self.places))[:, :3].T, cdist(self.places, self.places)
        kinds += [distances[:, one] < distances[:, other] for one, other in combinations(near, 2)]
        cuts = np.stack(kinds, axis=2).reshape(len(self.places), -1)
        return cuts[:, cuts.any(0) & ~cuts.all(0)]

    def _allowance(self, sums: np.ndarray) -> np.ndarray:
        """A state that overlaps a cluster is harmless while it is no heavier than the cluster's own."""
        distances = cdist(sums[:, :-1], self.places, "sqeuclidean")
        return np.maximum(self.margin + self.log_shares - distances, 0).max(1)

    def _log_masses(self, states: np.ndarray) -> np.ndarray:
        """Less their allowances."""
        sums = _signs(states) @ self.table
        return self.log_partition(sums[:, :-1])[0] + sums[:, -1] - self._allowance(sums)

    def _gains(self, model: Model, states: np.ndarray) -> np.ndarray:
        """In log-mass, by each single flip; for discrete visible units, to first order."""
        bonus = np.sum(model.weights[self.layer.continuous] ** 2, axis=0) / 2
        self.work += states.size * (self.layer.size + 30)
        return model.hidden_field(model.visible_means(states * 1.0)) * (1 - 2 * states) + bonus

    def _lower(self) -> None:
        """Minimise the squares of what the pool's log-masses exceed the margin by."""
        signs, unit, shape = _signs(self.pool), self.scales[-1], (self.free.shape[1], len(self.scales))
        fixed, moving = signs @ self.table, signs @ self.free
        fixed[:, -1] -= self._allowance(fixed)

        def excess(step: np.ndarray) -> tuple[float, np.ndarray]:
            sums = fixed + moving @ step.reshape(shape) * self.scales
            masses, slopes = self.log_partition(sums[:, :-1])
            over = np.maximum(masses + sums[:, -1] + self.margin, 0) / unit
            slope = moving.T @ np.column_stack([slopes * over[:, None], over]) * self.scales / unit
            return over @ over / 2, slope.ravel()

        best = minimize(excess, np.zeros(shape).ravel(), jac=True, method="L-BFGS-B", options=_SOLVER)
        self.table += self.free @ best.x.reshape(shape) * self.scales
        self.work += best.nfev * len(signs) * (shape[0] + self.layer.size) * (shape[1] + 30)

    def _search(self, random: np.random.Generator) -> np.ndarray:
        """Climb by single flips, from points around the clusters and from states near the pool's."""
        model, (one, other, third) = self.model(), random.choice(self.places, (3, _SEARCHERS))
        stretch, blur, change = random.random((3, _SEARCHERS, 1))
        places = one + (other - third) * stretch + 2.5 * blur * self.places.std(0) * random.standard_normal(one.shape)
        states = model.hidden_field(self.layer.mean(self.centre + places @ self.axes)) > 0
        flips = random.random(states.shape) < 0.3 * change
        states = np.concatenate([states, random.choice(np.concatenate([self.codes, self.pool]), _SEARCHERS) ^ flips])
        rows = np.arange(len(states))
        for _ in range(model.hidden.size):
            gains = self._gains(model, states[rows])
            rows, units = rows[rising := gains.max(1) > 0], gains.argmax(1)[rising]
            if not len(rows):
                break
            states[rows, units] ^= True
        return states
