"""The search for a model's modes: from nothing, from rows, and from the modes that are known."""

import numpy as np

from boltzkit.compute.arrays import softmax
from boltzkit.compute.random import derive, generator
from boltzkit.rbm.backend.chains import Chains, SweepPlan
from boltzkit.rbm.backend.engine import Engine
from boltzkit.rbm.data.rows import Rows
from boltzkit.rbm.inference.annealing import Annealed, Path, anneal, draw_base, resample, select
from boltzkit.rbm.inference.mode_map import (
    N_ANCHORS,
    NEGLIGIBLE_SHARE,
    ModeMap,
    annealed_from,
    far_apart,
    map_modes,
    one_mode,
)
from boltzkit.rbm.model import Base, Model

_EXPLORING_STEPS, _QUICK_STEPS = 250, 64
_GLANCING_CHAINS = 64
_LEAST_WEIGHING_CHAINS, _WEIGHING_STEPS = 8, 128
_LEAST_NEW_SHARE = 1e-3
_HOPPERS, _HOPS = 128, 64
_POOL_CELLS, _FAR_ROWS, _SETTLING_SWEEPS = 2_000_000, N_ANCHORS // 8, 20
EXPLORING_SWEEPS = 6 * N_ANCHORS * _EXPLORING_STEPS


def explore(engine: Engine, model: Model, key: int = 0) -> np.ndarray:
    """Anchors for a model that came without data.

    Annealed chains and chains dropped in at random make a first mode map. Many will have stuck in traps of little
    mass, so its weighted samples join them. Where there are several modes there may be many, and many quick chains
    look for the rest.
    """
    anchors = _from_nowhere(engine, model, N_ANCHORS, _EXPLORING_STEPS, key)
    mode_map = map_modes(engine, model, anchors, key)
    homes = np.sort(np.arange(N_ANCHORS // 2) % mode_map.n_modes)
    arrived = mode_map.anneal(engine, model, homes, Path(_EXPLORING_STEPS, is_bent=True), key)
    picks = resample(np.maximum(arrived.log_weights, -1e300), len(homes), key)
    parting = SweepPlan(np.ones(_QUICK_STEPS), derive(key, "parting"))
    found = [anchors, engine.run_chains(model, select(arrived.chains, picks), parting).chains.hidden]
    if mode_map.n_modes > 1:
        found.append(_evenly_annealed(engine, model, mode_map.base, 2 * N_ANCHORS, _QUICK_STEPS, derive(key, "rest")))
    return np.concatenate(found, dtype=np.float32)


def glance(engine: Engine, model: Model, n_steps: int, key: int = 0) -> ModeMap:
    """One mode, for a model that came without data. It may miss far-off modes."""
    return one_mode(engine, model, _from_nowhere(engine, model, _GLANCING_CHAINS, n_steps, key), key)


def widened(engine: Engine, model: Model, known: ModeMap, rows: Rows, key: int = 0) -> ModeMap | None:
    """The map with the modes that these rows lead to. None if it had them all, or all that hold any mass."""
    anchors = np.concatenate([known.anchors.hidden, _anchors_at(engine, model, rows, key)])
    mode_map = map_modes(engine, model, anchors, key)
    is_new = np.bincount(mode_map.mode_of(known.anchors.visible), minlength=mode_map.n_modes) == 0
    if is_new.any() and _weighed(engine, model, mode_map, key)[1][is_new].sum() > _LEAST_NEW_SHARE:
        return mode_map
    return None


def with_neighbours(model: Model, anchors: np.ndarray, key: int = 0) -> np.ndarray:
    """Add the modes that lie some flips of hidden units away.

    A sweep cannot flip a unit with large weights, as the visible layer holds it in place. With that layer summed
    out, a Metropolis step can. Units are picked in proportion to their squared weights.
    """
    weights, values = np.ascontiguousarray(model.weights.T, np.float32), model.hidden.blocks[0].values
    if len(values) != 2 or not (strengths := np.einsum("hv,hv->h", weights, weights, dtype=float)).any():
        return anchors
    random, chains = generator(key, "hops"), np.arange(_HOPPERS)
    hidden = anchors[resample(np.zeros(len(anchors)), _HOPPERS, key)].astype(np.float32)
    fields = hidden @ weights + model.visible_bias.astype(np.float32)
    masses = model.visible.log_partition(fields).sum(1)
    for units in random.choice(len(weights), (_HOPS, _HOPPERS), p=strengths / strengths.sum()):
        changes = sum(values) - 2 * hidden[chains, units]
        moved = fields + changes[:, None] * weights[units]
        found = model.visible.log_partition(moved).sum(1)
        go = found - masses + changes * model.hidden_bias[units] > -random.exponential(size=_HOPPERS)
        hidden[chains, units] += go * changes
        fields[go], masses[go] = moved[go], found[go]
    return np.concatenate([anchors, hidden])


def redrawn_anchors(engine: Engine, model: Model, mode_map: ModeMap, key: int = 0) -> np.ndarray:
    """Anchors that are the model's own: annealed from independent units, in each mode that samples would reach."""
    (chains, log_weights, _), shares = _weighed(engine, model, mode_map, key)
    is_kept = np.isfinite(log_weights) & np.repeat(shares > NEGLIGIBLE_SHARE, len(log_weights) // len(shares))
    return np.asarray(chains.hidden[is_kept] if is_kept.any() else chains.hidden, np.float32)


def _weighed(engine: Engine, model: Model, mode_map: ModeMap, key: int) -> tuple[Annealed, np.ndarray]:
    """Equally many chains for each mode, and the modes' rough shares."""
    each = max(_LEAST_WEIGHING_CHAINS, N_ANCHORS // mode_map.n_modes)
    homes, path = np.repeat(np.arange(mode_map.n_modes), each), Path(_WEIGHING_STEPS, is_bent=True)
    arrived = mode_map.anneal(engine, model, homes, path, derive(key, "weigh"))
    return arrived, softmax(np.maximum(arrived.log_weights, -1e300)).reshape(-1, each).sum(1)


def _anchors_at(engine: Engine, model: Model, rows: Rows, key: int) -> np.ndarray:
    """Of chains that begin at some of the rows, and at the most unusual ones. Gaps begin at the columns' means."""
    pool = rows.sample(max(N_ANCHORS, _POOL_CELLS // rows.n_units), key)
    units = pool.take(slice(None)).astype(np.float32)
    states = model.visible.states_of(np.where(np.isnan(units), pool.means().astype(np.float32), units))
    picks = far_apart(states, [0], _FAR_ROWS) + resample(np.zeros(len(states)), N_ANCHORS - _FAR_ROWS, key).tolist()
    plan = SweepPlan(np.ones(_SETTLING_SWEEPS + 1), derive(key, "rows"))
    return np.asarray(engine.run_chains(model, Chains(states[picks]), plan).chains.hidden, np.float32)


def _from_nowhere(engine: Engine, model: Model, n_chains: int, n_steps: int, key: int) -> np.ndarray:
    """Each way of getting there favours other modes."""
    flat = Base(np.zeros(model.visible.size), np.zeros(model.hidden.size))
    ends = [_evenly_annealed(engine, model, flat, n_chains // 2, n_steps, key)]
    for at, base in enumerate((flat._replace(visible=model.visible_bias), flat)):
        ends.append(annealed_from(engine, model, base, n_chains // 8, n_steps, derive(key, at)).hidden)
        dropped = draw_base(model, base, n_chains // 8, derive(key, at, "drop"))
        ends.append(engine.run_chains(model, dropped, SweepPlan(np.ones(n_steps), derive(key, at))).chains.hidden)
    return np.concatenate(ends, dtype=np.float32)


def _evenly_annealed(engine: Engine, model: Model, base: Base, n_chains: int, n_steps: int, key: int) -> np.ndarray:
    start = draw_base(model, base, n_chains, key)
    return np.asarray(anneal(engine, model, base, start, Path(n_steps, is_bent=True), key).chains.hidden)
