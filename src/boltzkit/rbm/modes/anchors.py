"""Anchors: the hidden states of chains that began at rows of the data, and have had time to forget them."""

import numpy as np

from boltzkit.compute.random import derive
from boltzkit.rbm.annealing import resample
from boltzkit.rbm.atlas import N_ANCHORS, far_apart
from boltzkit.rbm.chains import Chains, Walk
from boltzkit.rbm.model import Model
from boltzkit.rbm.recipe import SWEEPS_TO_FORGET
from boltzkit.rbm.training import Context

_ANCHORS_FOR_EACH_FAR_ONE, _POOL_CELLS, _ANCHOR_CELLS = 10, 500_000, 2_500_000


def drop_anchors(context: Context) -> np.ndarray:
    """Renew the run's anchors, for the model as it is now. Modes without data that were met before keep theirs."""
    training, strays = context.training, context.training.modes.strays
    found = anchors_for(context, training.result(np.float32), derive(training.key, "anchors", training.clock.updates))
    training.modes.anchors = found if strays is None else np.concatenate([found, strays])
    return training.modes.anchors


def anchors_for(context: Context, model: Model, key: int) -> np.ndarray:
    """A young model has few modes, and forgets at once."""
    rows, updates = context.rows, context.training.clock.updates
    count = max(min(_ANCHOR_CELLS // rows.n_units, updates, N_ANCHORS), N_ANCHORS // 4)
    pool = rows.sample(max(count, _POOL_CELLS // rows.n_units), key)
    states = model.visible.states_of(pool.take(slice(None)).astype(np.float32))
    picks, n_far = resample(np.log(pool.relative_weights), count, key), count // _ANCHORS_FOR_EACH_FAR_ONE
    picks[:n_far] = far_apart(states, [0], n_far)  # rare modes need anchors too
    plan = Walk(np.ones(min(SWEEPS_TO_FORGET, 2 + updates // 40) + 1), key)
    return np.asarray(context.engine.walk(model, Chains(states[picks]), plan).chains.hidden, np.float32)
