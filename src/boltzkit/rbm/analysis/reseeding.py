"""Draws from a fitted model that leave its own sequence of draws alone."""

import copy
from typing import Any

from boltzkit.compute.random import root_key
from boltzkit.rbm.draws import Draws
from boltzkit.rbm.estimator import RBM


def reseeded(model: RBM, random_state: Any) -> RBM:
    """A twin to draw from. Score with the model itself: they share log Z, whose estimate depends on the seed."""
    twin = copy.copy(model)
    twin.random_state, twin._draws = None, Draws(root_key(random_state))
    return twin
