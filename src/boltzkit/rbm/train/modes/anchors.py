"""Anchors: the hidden states of chains that began at rows of the data, and have had time to forget them."""

import numpy as np

from boltzkit.compute.random import derive
from boltzkit.rbm.backend.chains import Chains, SweepPlan
from boltzkit.rbm.inference.annealing import resample
from boltzkit.rbm.inference.mode_map import N_ANCHORS, far_apart
from boltzkit.rbm.model import Model
from boltzkit.rbm.train.recipe import SWEEPS_TO_FORGET
from boltzkit.rbm.train.state import Context

_ANCHORS_FOR_EACH_FAR_ONE, _POOL_CELLS, _ANCHOR_CELLS = 10, 500_000, 2_500_000


def drop_anchors(context: Context) -> np.ndarray:
    """Renew the run's anchors, for the model as it is now. Modes without data that were met before keep theirs."""
    training, spurious = context.training, context.training.modes.spurious
    found = anchors_for(context, training.result(np.float32), derive(training.key, "anchors", training.clock.updates))
    training.modes.anchors = found if spurious is None else np.concatenate([found, spurious])
    return training.modes.anchors


def anchors_for(context: Context, model: Model, key: int) -> np.ndarray:
    """A young model has few modes, and forgets at once."""
    rows, updates = context.rows, context.training.clock.updates
    count = max(min(_ANCHOR_CELLS // rows.n_units, updates, N_ANCHORS), N_ANCHORS // 4)
    pool = rows.sample(max(count, _POOL_CELLS // rows.n_units), key)
    states = model.visible.states_of(pool.take(slice(None)).astype(np.float32))
    picks, n_far = resample(np.log(pool.relative_weights), count, key), count // _ANCHORS_FOR_EACH_FAR_ONE
    picks[:n_far] = far_apart(states, [0], n_far)  # rare modes need anchors too
    plan = SweepPlan(np.ones(min(SWEEPS_TO_FORGET, 2 + updates // 40) + 1), key)
    return np.asarray(context.engine.run_chains(model, Chains(states[picks]), plan).chains.hidden, np.float32)
