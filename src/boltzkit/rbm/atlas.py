"""Where to anneal from, so that no mode is missed.

Annealing from one base model can pass a far-off mode by, and then log Z and samples are wrong with no
sign of it. So anchors, chains known to sit in the modes, are clustered into regions. The base with
their overall means answers for the regions that its chains reach; the rest get bases of their own.
"""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from boltzkit.compute.random import derive, generator
from boltzkit.rbm.annealing import Annealed, Path, anneal, draw_base, matching_base, select
from boltzkit.rbm.chains import Chains, Walk
from boltzkit.rbm.engine import Engine
from boltzkit.rbm.model import Base, Model

N_ANCHORS = 256
_REGIONS = 16
_SCOUTS, _SCOUT_STEPS = 256, 64
_LEAST_ARRIVALS = 0.2  # as a share of what a region's anchors lead one to expect


class Territory(NamedTuple):
    base: Base
    regions: np.ndarray
    """Whether it answers for each region."""


@dataclass(frozen=True)
class Atlas:
    SCOUTING_SWEEPS: ClassVar[int] = _SCOUTS * _SCOUT_STEPS
    anchors: Chains
    centres: np.ndarray
    base: Base
    """The one with the overall means."""
    territories: list[Territory]

    def region_of(self, visible: np.ndarray) -> np.ndarray:
        return _nearest(visible, self.centres)

    def anneal(
        self,
        engine: Engine,
        model: Model,
        territory: Territory,
        n_chains: int,
        path: Path,
        key: int,
        cull: bool = False,
    ) -> Annealed:
        """Each chain's weight estimates the territory's part of Z, and is zero if it ends elsewhere."""
        arrived = anneal(
            engine, model, territory.base, draw_base(model, territory.base, n_chains, key), path, key, cull=cull
        )
        inside = territory.regions[self.region_of(arrived.chains.visible)]
        log_weights = np.where(inside, arrived.log_weights + model.log_partition_of(territory.base), -np.inf)
        return arrived._replace(log_weights=log_weights)

    def population(
        self, engine: Engine, model: Model, n_chains: int, path: Path, key: int, cull: bool = False
    ) -> Annealed:
        """Weighted samples of the whole model, from `n_chains` in each territory."""
        parts = [
            self.anneal(engine, model, each, n_chains, path, derive(key, at), cull)
            for at, each in enumerate(self.territories)
        ]
        chains = Chains._make(map(np.concatenate, zip(*(part.chains for part in parts), strict=True)))
        return Annealed(
            chains, np.concatenate([part.log_weights for part in parts]), sum(part.variances for part in parts)
        )  # type: ignore[arg-type]


def chart(engine: Engine, model: Model, hidden_anchors: np.ndarray, key: int = 0) -> Atlas:
    unused = np.zeros((len(hidden_anchors), model.visible.size), np.float32)
    anchors = engine.walk(model, Chains(unused, hidden_anchors), Walk(np.ones(2), derive(key, "anchors"))).chains
    visible_means = model.visible.mean(model.visible_field(hidden_anchors))
    hidden_means = engine.hidden_means(model, anchors.visible.__getitem__, len(unused), np.float64)
    centres = _cluster(visible_means, key)
    region = _nearest(visible_means, centres)
    expected = np.bincount(region, minlength=len(centres))

    def base_of(regions: np.ndarray) -> Base:
        members = regions[region]
        return matching_base(model, visible_means[members].mean(0), hidden_means[members].mean(0), 20 * members.sum())

    def reach(base: Base, regions: np.ndarray) -> np.ndarray:
        scouting = derive(key, regions.tobytes())
        ends = anneal(
            engine, model, base, draw_base(model, base, _SCOUTS, scouting), Path(_SCOUT_STEPS), scouting
        ).chains.visible
        arrivals = np.bincount(_nearest(ends, centres), minlength=len(centres)) / _SCOUTS
        return np.asarray(arrivals >= _LEAST_ARRIVALS * expected / expected[regions].sum())

    left, territories = expected > 0, []
    while left.any():
        base = base_of(left)
        claimed = left & reach(base, left)
        if not claimed.any():
            largest = np.arange(len(centres)) == np.argmax(expected * left)
            base = base_of(largest)
            claimed = largest | (left & reach(base, left))
        territories.append(Territory(base, claimed))
        left = left & ~claimed
    territories[0].regions[expected == 0] = True
    return Atlas(anchors, centres, base_of(expected > 0), territories)


def explore(engine: Engine, model: Model, key: int = 0) -> np.ndarray:
    """Anchors for a model that came without data: annealed chains, and chains dropped in at random."""
    flat = Base(np.zeros(model.visible.size), np.zeros(model.hidden.size))
    ends = []
    for at, base in enumerate((flat._replace(visible=model.visible_bias), flat)):
        start = draw_base(model, base, N_ANCHORS // 2, derive(key, at))
        ends.append(anneal(engine, model, base, select(start, np.arange(96)), Path(400), derive(key, at)).chains.hidden)
        ends.append(
            engine.walk(
                model, select(start, np.arange(96, N_ANCHORS // 2)), Walk(np.ones(400), derive(key, at))
            ).chains.hidden
        )
    return np.concatenate(ends, dtype=np.float32)


def _nearest(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return np.asarray((points @ centres.T - np.sum(centres**2, axis=1) / 2).argmax(1))


def _cluster(points: np.ndarray, key: int) -> np.ndarray:
    """k-means, seeded half by the farthest points so that small, distant modes get centres."""
    random, seeds, distances = generator(key, "clusters"), [], np.full(len(points), np.inf)
    for turn in range(_REGIONS):
        seeds.append(points[distances.argmax() if turn % 2 else random.integers(len(points))])
        distances = np.minimum(distances, np.sum((points - seeds[-1]) ** 2, axis=1))
    centres = np.array(seeds)
    for _ in range(5):
        region = _nearest(points, centres)
        centres = np.array([points[region == each].mean(0) for each in np.unique(region)])
    return centres
