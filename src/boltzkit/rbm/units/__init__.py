"""Unit types, one exponential family a file. `base.Units` says what a new one must provide."""

from boltzkit.rbm.units.base import UNIT_TYPES, Parameter, Units
from boltzkit.rbm.units.bernoulli import Bernoulli
from boltzkit.rbm.units.categorical import Categorical
from boltzkit.rbm.units.double_rectified import DoubleRectified
from boltzkit.rbm.units.gaussian import Gaussian, StandardNormal
from boltzkit.rbm.units.layer import Layer
from boltzkit.rbm.units.rectified import Rectified
from boltzkit.rbm.units.spin import Spin

__all__ = [
    "UNIT_TYPES",
    "Bernoulli",
    "Categorical",
    "DoubleRectified",
    "Gaussian",
    "Layer",
    "Parameter",
    "Rectified",
    "Spin",
    "StandardNormal",
    "Units",
]
