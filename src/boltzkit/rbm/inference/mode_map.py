"""Where to anneal from, so that no mode is missed.

Annealing from one base model can pass a far-off mode by, and then log Z and samples are wrong with no
sign of it. So anchors, chains known to sit in the modes, are clustered into regions. Regions between which
chains move form a mode, annealed from a base of its own.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.cluster.vq import kmeans2

from boltzkit.compute.random import derive, generator
from boltzkit.compute.threads import serial_blas
from boltzkit.rbm.backend.chains import Chains, SweepPlan
from boltzkit.rbm.backend.engine import Engine
from boltzkit.rbm.inference.annealing import Annealed, Path, anneal, draw_base, joined, matching_base
from boltzkit.rbm.model import Base, Model

N_ANCHORS = 256
_REGIONS, MOST_REGIONS = 32, 96
_OUTLYING = 8  # times the median squared distance
_NEGLIGIBLE = 40  # nats of free energy above every anchor
_EXPLORERS, _SCOUTS_A_REGION, _SCOUTING_STEPS = 64, 4, 48
_LEAST_TRAFFIC = 0.1  # the share of its scouts that a mode may lose and stay one of its own
_LOST_BY_CHANCE = 2  # a rare mode has few scouts, and would be lost for good with them
NEGLIGIBLE_SHARE = 1e-5
_TRUST = 20  # an anchor's means are worth this many rows
MAPPING_SWEEPS = (2 * _EXPLORERS + N_ANCHORS + _REGIONS * _SCOUTS_A_REGION) * _SCOUTING_STEPS


@dataclass(frozen=True)
class ModeMap:
    anchors: Chains
    base: Base
    """The one with the overall means."""
    centres: np.ndarray
    owners: np.ndarray
    """Each region's mode."""
    bases: Base
    """A row for each mode."""
    has_rest: bool = False
    """Whether the last mode is `with_rest`'s."""

    @property
    def n_modes(self) -> int:
        return len(self.bases.visible)

    def region_of(self, visible: np.ndarray) -> np.ndarray:
        return nearest(visible, self.centres)

    def mode_of(self, visible: np.ndarray) -> np.ndarray:
        return np.asarray(self.owners[self.region_of(visible)])

    def with_rest(self) -> ModeMap:
        """One more mode, for what no anchor marked: the states that suit the overall base better than their own."""
        if self.n_modes == 1:
            return self
        return replace(self, bases=Base._make(map(np.vstack, zip(self.bases, self.base, strict=True))), has_rest=True)

    def home_of(self, model: Model, chains: Chains) -> np.ndarray:
        """The mode whose base answers for each chain's state."""
        homes = self.mode_of(chains.visible)
        if not self.has_rest:
            return homes
        fits = chains.hidden @ self.bases.hidden.T - model.hidden.log_partition(self.bases.hidden).sum(1)
        return np.where(fits[np.arange(len(homes)), homes] < fits[:, -1], self.n_modes - 1, homes)

    def base_of(self, homes: np.ndarray) -> Base:
        """For chains of these modes."""
        return _rows_of(self.bases, homes[0] if (homes == homes[0]).all() else homes)

    def anneal(
        self, engine: Engine, model: Model, homes: np.ndarray, path: Path, key: int, cull: bool = False
    ) -> Annealed:
        """A chain for each entry of `homes`. Its weight estimates that mode's part of Z."""
        base = self.base_of(homes)
        if path.is_bent and base.visible.ndim > 1:
            groups = np.split(homes, np.flatnonzero(np.diff(homes)) + 1)
            parts = [self.anneal(engine, model, group, path, derive(key, at), cull) for at, group in enumerate(groups)]
            return joined(parts)
        start = draw_base(model, base, len(homes), key)
        arrived = anneal(engine, model, base, start, path, key, cull=cull and base.visible.ndim == 1)
        at_home = self.home_of(model, arrived.chains) == homes
        log_weights = np.where(at_home, arrived.log_weights + model.log_partition_of(base), -np.inf)
        return arrived._replace(log_weights=log_weights)


def map_modes(engine: Engine, model: Model, hidden_anchors: np.ndarray, key: int = 0) -> ModeMap:
    """Chains annealed from the overall means join the anchors, to find modes that the data does not have."""
    own = _means(engine, model, hidden_anchors, key)
    base = _rows_of(bases_of(model, own, np.zeros(len(hidden_anchors), int)), 0)
    found = annealed_from(engine, model, base, _EXPLORERS, 2 * _SCOUTING_STEPS, derive(key, "explore")).hidden
    if not model.visible.is_discrete:
        found = np.concatenate([found, _dropped_from_afar(engine, model, own[0], derive(key, "afar"))])
        energies = engine.scorer(model).free_energy(np.concatenate([own[0], engine.visible_means(model, found)]))
        of_anchors, of_found = np.split(energies, [len(hidden_anchors)])
        found = found[of_found <= max(of_anchors.max() + _NEGLIGIBLE, of_found.min())]  # traps would use up the regions
    means = [np.concatenate(pair) for pair in zip(own, _means(engine, model, found, key), strict=True)]
    anchors = _completed(engine, model, np.concatenate([hidden_anchors, found]), key)
    centres = _cluster(means[0], key)
    region = nearest(means[0], centres)
    used, region = np.unique(region, return_inverse=True)
    centres = centres[used]
    owners = np.arange(len(centres))
    if len(centres) > 1:
        sizes = np.bincount(region)
        homes = np.repeat(np.arange(len(centres)), sizes * N_ANCHORS // len(region) + _SCOUTS_A_REGION)
        starts = _rows_of(bases_of(model, means, region), homes)
        scouts = annealed_from(engine, model, starts, len(homes), _SCOUTING_STEPS, key)
        owners = _unite(owners, homes, nearest(scouts.visible, centres), (sizes / np.bincount(homes))[homes])
    return ModeMap(anchors, base, centres, owners, bases_of(model, means, owners[region]))


def one_mode(engine: Engine, model: Model, hidden_anchors: np.ndarray, key: int) -> ModeMap:
    means, anchors = _means(engine, model, hidden_anchors, key), _completed(engine, model, hidden_anchors, key)
    bases = bases_of(model, means, np.zeros(len(hidden_anchors), int))
    return ModeMap(anchors, _rows_of(bases, 0), means[0][:1], np.zeros(1, int), bases)


def far_apart(points: np.ndarray, first: list[int], count: int, most: int = 0) -> list[int]:
    """Add to the numbers of some points, each time, the point farthest from all so far.

    Past `count`, it goes on towards `most` while that point is an outlier.
    """
    picks, squares = list(first), np.einsum("pu,pu->p", points, points)
    distances = squares + (squares[picks] - 2 * points @ points[picks].T).min(1)
    while len(picks) < count or (len(picks) < most and distances.max() > _OUTLYING * (1 + np.median(distances))):
        picks.append(pick := int(distances.argmax()))
        distances = np.minimum(distances, squares + squares[pick] - 2 * (points @ points[pick]))
    return picks


def bases_of(model: Model, means: Sequence[np.ndarray], groups: np.ndarray) -> Base:
    """A row for each numbered group of chains, from their layers' means."""
    members = groups == np.arange(groups.max() + 1)[:, None]
    sizes = members.sum(1, keepdims=True)
    visible, hidden = (members.astype(layer.dtype) @ layer / sizes for layer in means)
    return matching_base(model, visible, hidden, _TRUST * sizes)


def _rows_of(bases: Base, rows: np.ndarray | int) -> Base:
    return Base(bases.visible[rows], bases.hidden[rows])


def annealed_from(engine: Engine, model: Model, base: Base, n_chains: int, n_steps: int, key: int) -> Chains:
    plan = SweepPlan(np.linspace(0, 1, n_steps + 1), key, base)
    return engine.run_chains(model, draw_base(model, base, n_chains, key), plan).chains


def _dropped_from_afar(engine: Engine, model: Model, visible_means: np.ndarray, key: int) -> np.ndarray:
    """Gaussian units can have heavy modes outside the data, which chains from the middle never reach."""
    random, span = generator(key), model.visible.continuous
    one, other, third = random.choice(visible_means, (3, _EXPLORERS))
    one[:, span] += (other - third)[:, span] * random.uniform(0.5, 2, (_EXPLORERS, 1))
    one[::2, span] += 2 * visible_means[:, span].std(0) * random.standard_normal(one[::2, span].shape)
    return np.asarray(
        engine.run_chains(model, Chains(one), SweepPlan(np.ones(_SCOUTING_STEPS // 2), key)).chains.hidden
    )


def _completed(engine: Engine, model: Model, hidden: np.ndarray, key: int) -> Chains:
    unused = np.zeros((len(hidden), model.visible.size), np.float32)
    return engine.run_chains(model, Chains(unused, hidden), SweepPlan(np.ones(2), derive(key, "anchors"))).chains


def _means(engine: Engine, model: Model, hidden: np.ndarray, key: int) -> tuple[np.ndarray, np.ndarray]:
    visible = _completed(engine, model, hidden, key).visible
    return engine.visible_means(model, hidden), engine.hidden_means(model, visible)


def nearest(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return np.asarray((points @ centres.T - np.sum(centres**2, axis=1) / 2).argmax(1))


def _cluster(points: np.ndarray, key: int) -> np.ndarray:
    """k-means, seeded mostly by the farthest points so that small, distant modes get centres."""
    seeds = generator(key, "clusters").integers(len(points), size=_REGIONS // 4).tolist()
    return k_means(points, far_apart(points, seeds, _REGIONS, MOST_REGIONS))


def k_means(points: np.ndarray, seeds: list[int]) -> np.ndarray:
    """The centres that have points, from the numbered ones. scikit-learn's would depend on the threads."""
    with serial_blas(), warnings.catch_warnings(action="ignore", category=UserWarning):  # of empty clusters
        centres, region = kmeans2(points, points[seeds], iter=4, minit="matrix", check_finite=False)
    return np.asarray(centres[np.unique(region)])


def _unite(owners: np.ndarray, homes: np.ndarray, ends: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Merge each group of regions that loses many scouts into the group that gets most of them.

    A scout counts for the anchors that it stands for, lest a few states between two modes join them.
    """
    while True:
        traffic = np.zeros((len(owners), len(owners)))
        np.add.at(traffic, (owners[homes], owners[ends]), weights)
        sent = np.maximum(traffic.sum(1), 1e-9)
        np.fill_diagonal(traffic, 0)
        n_lost = np.bincount(owners[homes], owners[homes] != owners[ends], len(owners))
        leaks = traffic.sum(1) / sent * (n_lost > _LOST_BY_CHANCE)
        if leaks[leakiest := np.argmax(leaks)] <= _LEAST_TRAFFIC:
            return np.unique(owners, return_inverse=True)[1]
        owners[owners == leakiest] = traffic[leakiest].argmax()
